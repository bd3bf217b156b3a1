"""`qsweep slurm render`. tests/deployment runs the script on a real Slurm."""

import subprocess

from typer.testing import CliRunner

from qsweep.cli import app


def test_arguments_stay_text_and_only_the_first_start_accepts_edits(tmp_path):
    file = tmp_path / "it's $(a) folder" / "s.yaml"
    file.parent.mkdir()
    file.write_text("algorithm: TabularQ\nenv: FrozenLake-v1\nsteps: 100\n")
    command = ["slurm", "render", str(file), "--storage=a b;c", "--accept-edits"]
    script = CliRunner().invoke(app, command, catch_exceptions=False).stdout
    choosing = script[script.index("\nset -- ") : script.index("\nqsweep run ")]

    def arguments(**env):
        printing = ["bash", "-c", f'{choosing}\nprintf "%s\\n" "$@"']
        return subprocess.check_output(printing, env=env, text=True).splitlines()

    assert arguments() == [str(file), "--storage=a b;c", "--accept-edits"]
    assert arguments(SLURM_RESTART_COUNT="1") == [str(file), "--storage=a b;c"]
