"""`qsweep slurm render`. tests/deployment runs the script on a real Slurm."""

import subprocess

import pytest
from typer.testing import CliRunner

from qsweep.cli import app
from qsweep.cluster.sizing import Workers
from qsweep.cluster.slurm import Request, render
from qsweep_algos import InputError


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


@pytest.mark.parametrize(
    ("asked", "expected"),
    [
        (Request(), ["--mem-per-cpu=3072M", "--gpus-per-task=1"]),
        (Request(mem="32G", gpu_type="a100"), ["--mem=32G", "--gpus-per-task=a100:1"]),
        (Request(mem_per_gpu="9000"), ["--mem-per-gpu=9000", "--gpus-per-task=1"]),
    ],
)
def test_there_is_one_request_for_memory_and_one_for_gpus(asked, expected):
    lines = render("s", Workers(2, 1, 2, 1, 4096), asked, [], []).splitlines()
    options = [line.removeprefix("#SBATCH ") for line in lines if line.startswith("#SBATCH")]
    assert [each for each in options if each.startswith(("--mem", "--gpu"))] == expected


@pytest.mark.parametrize(
    ("asked", "gpus", "message"),
    [
        (Request(mem="1G", mem_per_gpu="1G"), 1, "not both"),
        (Request(gpu_type="a100"), 0, "asks for no GPU"),
        (Request(gpu_type="a100\nrm"), 1, "takes a name"),
        (Request(mem="lots"), 0, "such as 32G"),
    ],
)
def test_a_bad_request_is_refused(asked, gpus, message):
    with pytest.raises(InputError, match=message):
        render("s", Workers(2, 1, 2, gpus, 4096), asked, [], [])
