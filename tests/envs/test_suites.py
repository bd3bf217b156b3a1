"""MinAtar's and MiniGrid's ids, on the real packages."""

import sys

import numpy as np
import pytest
from envs.learners import learner

from qsweep_algos import EnvSpec, Evaluation, InputError
from qsweep_algos.evaluation import evaluation_rules


@pytest.mark.parametrize(
    ("env_id", "shape", "cap"),
    [("MinAtar/Breakout-v1", (10, 10, 4), 5_000), ("MiniGrid-DoorKey-5x5-v0", (7, 7, 3), 250)],
)
def test_a_game_is_seen_as_a_grid_and_resumes_exactly(env_id, shape, cap):
    spec = EnvSpec(id=env_id)
    assert evaluation_rules(spec, Evaluation()).cap == cap
    before, after = (learner("DeepQ", spec, (0,), steps_per_update=10) for _ in "ab")
    assert before.observation_space.shape == shape
    before.train(70)
    after.set_state(before.get_state())
    for agent in (before, after):
        agent.train(30)
    np.testing.assert_equal(after.get_state(), before.get_state())
    assert not after.notes


def test_a_minatar_episode_does_not_depend_on_the_one_before():
    """Under a sticky action, the first move would repeat the last game's last."""
    env = EnvSpec(id="MinAtar/Breakout-v1", args={"sticky_action_prob": 1.0}).make()
    firsts = []
    for last_action in (1, 3):
        env.unwrapped.game.last_action = last_action
        env.reset(seed=0)
        firsts.append(env.step(0)[0])
    assert np.array_equal(*firsts)


@pytest.mark.parametrize("env_id", ["MinAtar/Asterix-v1", "MiniGrid-Empty-5x5-v0"])
def test_a_game_renders_large_enough_to_watch(env_id):
    env = EnvSpec(id=env_id, args={"render_mode": "rgb_array"}).make()
    env.reset(seed=0)
    picture = env.render()
    assert picture.dtype == np.uint8 and picture.shape[0] > 100 and picture.std() > 0


def test_a_misspelt_game_or_a_missing_package_is_named(monkeypatch):
    with pytest.raises(InputError, match="Did you mean 'MinAtar/Breakout-v1'"):
        EnvSpec(id="MinAtar/Brekout-v1").make()
    monkeypatch.setitem(sys.modules, "minatar.gym", None)
    with pytest.raises(InputError, match=r"pip install 'qsweep\[minatar\]'"):
        EnvSpec(id="MinAtar/Pong-v1").make()
