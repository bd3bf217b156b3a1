"""`qsweep evaluate` on stored sweeps, whose agents are trained here."""

import json

import av
import numpy as np
import pytest
from PIL import Image
from stored import resume, start
from typer.testing import CliRunner

from qsweep.cli import app
from qsweep.spec.planning.agent_arguments import task_of
from qsweep_algos import InputError
from qsweep_algos.catalog import agent_class

LAKE = {
    "algorithm": "TabularQ",
    "env": {"id": "FrozenLake-v1", "is_slippery": False},
    "steps": 50_000,
    "config": {"epsilon": 1, "step_size": {"grid_search": [0, 0.5]}},
}
GAME = {
    "algorithm": "DeepQ",
    "env": "ALE/Pong-v5",
    "steps": 1,
    "config": {"encoder": "small"},
    "evaluation": {"points": 1, "episodes": 1, "max_episode_steps": 70},
}


def stored_sweep(storage, **sweep):
    sweep = {"name": "s", "seeds": 2, "objective": "return", "evaluation": {"points": 1}} | sweep
    folder, number = start(storage, **sweep)
    spec, kind = folder.read().spec, agent_class(sweep["algorithm"])
    for index, trial in enumerate(folder.trials.values()):
        agent = kind(
            kind.settings_type.from_config(trial.config), task_of(spec, trial.env, trial.seeds)
        )
        agent.train(spec.steps)
        attempt, _ = resume(folder, number, index)
        attempt.add_row(spec.steps, {k: v.tolist() for k, v in agent.evaluate().items()})
        attempt.checkpoint(spec.steps, agent.get_state(), keep=1)
        attempt.finish()
    return storage


def evaluate(storage, *args):
    command = ["evaluate", "s", "--storage", str(storage), *map(str, args)]
    return CliRunner().invoke(app, command, catch_exceptions=False).stdout


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    return stored_sweep(tmp_path_factory.mktemp("runs"), **LAKE)


def test_plays_the_best_configuration_or_a_chosen_one(lake):
    best = json.loads(evaluate(lake, "--json", "--episodes", 3))
    assert (best["config_id"], best["seed"], best["step"], best["return"]) == ("c001", 0, 50_000, 1)
    assert [episode["steps"] for episode in best["episodes"]] == [6] * 3  # the shortest way
    text = evaluate(lake, "--config", "c000", "--seed", 1)
    assert "seed 1" in text and text.endswith("Mean return 0\n")


@pytest.mark.parametrize("name", ["a b.gif", "lake.mp4", "LAKE.WEBM"])
def test_a_video_has_every_moment_of_the_first_episode(lake, tmp_path, name):
    assert json.loads(evaluate(lake, "--video", tmp_path / name, "--json"))["return"] == 1
    with av.open(tmp_path / name) as container:
        frames = [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]
    assert len(frames) == 7
    assert np.abs(frames[0].astype(int) - frames[-1]).max() > 100


def test_an_atari_video_is_in_colour_and_leaves_the_game_as_it_was(tmp_path):
    storage = stored_sweep(tmp_path, **GAME, seeds=1)
    played = json.loads(evaluate(storage, "--json", "--video", tmp_path / "pong.gif"))
    assert played == json.loads(evaluate(storage, "--json"))
    assert played["episodes"] == [{"score": -1, "steps": 70, "capped": True}]
    assert played["human_normalised"] == pytest.approx((-1 + 20.7) / (14.6 + 20.7))
    with Image.open(tmp_path / "pong.gif") as gif:
        gif.seek(gif.n_frames - 1)
        red, _, blue = gif.convert("RGB").getpixel((160, 100))
        assert gif.size == (320, 420) and red > 2 * blue  # Pong's court is brown.


@pytest.mark.parametrize(("name", "message"), [("x.avi", "must end in"), ("no/x.gif", "a folder")])
def test_a_bad_video_name_is_refused(lake, tmp_path, name, message):
    with pytest.raises(InputError, match=message):
        evaluate(lake, "--video", tmp_path / name)


def test_an_env_that_cannot_draw_is_played_but_not_filmed(tmp_path):
    storage = stored_sweep(tmp_path, algorithm="TabularQ", env="qsweep/Garnet-v0", steps=10)
    assert "1,000  stopped at the step cap" in evaluate(storage, "--episodes", 1)
    with pytest.raises(InputError, match="render mode rgb_array"):
        evaluate(storage, "--video", tmp_path / "x.gif")
