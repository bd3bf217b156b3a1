import json

import numpy as np
import pytest
from harness import qsweep
from mdps import model
from PIL import Image
from typer.testing import CliRunner

from qsweep.cli import app
from qsweep_algos import InputError
from qsweep_algos.mdp import solve


def run(*args):
    return CliRunner().invoke(app, list(map(str, args)), catch_exceptions=False)


def test_solve_prints_json_alone():
    done = qsweep("solve", "Taxi-v3", "--gamma", 0.99, "--json")
    found = json.loads(done.stdout)
    assert (done.returncode, done.stderr) == (0, "")
    assert found["value"] == pytest.approx(6.327464)
    assert len(found["v"]) == 500


def test_a_bad_table_gets_one_line_and_exit_2(tmp_path):
    np.savez(tmp_path / "my mdp.npz", P=np.full((2, 1, 2), 0.4), R=np.zeros((2, 1)))
    done = qsweep("solve", "qsweep/Table-v0", "--env-arg", "path=my mdp.npz", cwd=tmp_path)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert "my mdp.npz: the probabilities of state 0, action 0 sum to 0.8" in done.stderr


def test_env_arguments_are_read_as_in_a_sweep_file():
    args = ["--env-arg", "is_slippery=False", "--env-arg", "desc=[SF, HG]"]
    assert (
        "start distribution: 0.900000"
        in run("solve", "FrozenLake-v1", "--gamma", 0.9, *args).stdout
    )
    args = ["--env-arg", "states=1e1", "--temperature", 0.5, "--form", "kl", "--json"]
    found = json.loads(run("solve", "qsweep/Chain-v0", *args).stdout)
    assert found["value"] == solve(model("qsweep/Chain-v0"), 0.99, 0.5, "kl").value


def test_the_users_module_is_found_in_the_current_folder(tmp_path, monkeypatch):
    (tmp_path / "short_lakes.py").write_text(
        "import gymnasium as gym\n"
        "gym.register('Short-v0', 'gymnasium.envs.toy_text:FrozenLakeEnv', kwargs={'desc': ['SG']})"
    )
    monkeypatch.chdir(tmp_path)
    found = json.loads(run("solve", "short_lakes:Short-v0", "--gamma", 0.5, "--json").stdout)
    assert found["value"] == pytest.approx(0.5)  # v = 1/3 + (2/3)·γ·v


def test_bisim_writes_a_quotient_with_the_same_value_and_a_picture(tmp_path):
    small, picture = tmp_path / "small.npz", tmp_path / "metric.png"
    done = run("bisim", "FrozenLake8x8-v1", "--json", "--quotient", small, "--picture", picture)
    found = json.loads(done.stdout)
    assert np.shape(found["metric"]) == (64, 64)
    assert max(found["classes"]) + 1 == 64 - 10  # Ten holes join the goal.
    assert '"max_episode_steps": 200' in done.stderr
    assert len(Image.open(picture).getcolors(10**6)) > 100
    solved = json.loads(run("solve", small, "--json").stdout)
    assert (len(solved["v"]), solved["value"]) == (54, pytest.approx(0.414640, abs=1e-6))


@pytest.mark.parametrize("states", [1, 2])
def test_the_smallest_mdps_can_be_shown(tmp_path, states):
    np.savez(tmp_path / "m.npz", P=np.eye(states)[:, None], R=np.arange(states)[:, None])
    done = run("bisim", tmp_path / "m.npz", "--picture", tmp_path / "m.svg")
    assert f"{states} bisimulation class" in done.stdout
    assert "<svg" in (tmp_path / "m.svg").read_text()


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ("solve Blackjack-v1", "has no exact model"),
        ("solve Taxi-v3 --env-arg fickle_passenger=true", "fickle"),
        ("solve Taxi-v3 --gamma 1", "below 1"),
        ("solve Taxi-v3 --form kl", "needs --temperature"),
        ("solve Taxi-v3 --env-arg is_rainy", "write KEY=VALUE"),
        ("solve Taxi-v3 --env-arg is_rainy=[", "--env-arg is_rainy: not valid YAML"),
        ("bisim qsweep/Chain-v0 --env-arg states=1e5", "limited to 5,000 states"),
        ("bisim Taxi-v3 --picture metric.txt", "must end in"),
        ("bisim Taxi-v3 --quotient no/such/folder.npz", "a folder that exists"),
    ],
)
def test_bad_input(args, message):
    with pytest.raises(InputError, match=message):
        run(*args.split())
