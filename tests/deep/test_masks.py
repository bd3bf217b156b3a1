"""Under `action_mask`, no forbidden action is taken, and none is bootstrapped from."""

import gymnasium as gym
import numpy as np
import pytest
from deep.toys import assert_same, make, snapshot, toy
from gymnasium import spaces

from qsweep_algos import EnvSpec, Evaluation, Task
from qsweep_algos.deep import DeepQAgent, PQNAgent, PQNSettings
from qsweep_algos.envs.exact.model import model_of
from qsweep_algos.mdp import solve


class Doors(gym.Env):
    """Two rooms in a row, each with one open door of three. The open one costs 1."""

    observation_space, action_space = spaces.Discrete(6), spaces.Discrete(3)

    def enter(self, room):
        self.room, self.open = room, int(self.np_random.integers(3))
        return 3 * room + self.open, {"action_mask": np.eye(3, dtype=np.int8)[self.open]}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.enter(0)

    def step(self, action):
        assert action == self.open, "illegal move"
        over, (observation, info) = self.room == 1, self.enter(1)
        return observation, -1.0, over, False, info


SHARED = {"action_mask": True, "gamma": 0.5, "epsilon": 0.5, "step_size": 0.01, "hidden": [16]}


def pqn():
    settings = PQNSettings(lanes=2, rollout_steps=4, minibatches=1, td_lambda=0, **SHARED)
    return PQNAgent(
        settings, Task(toy(Doors), (0,), evaluation=Evaluation(episodes=5, epsilon=0.5))
    )


@pytest.mark.parametrize(
    "new", [lambda: make(Doors, evaluation={"episodes": 5, "epsilon": 0.5}, **SHARED), pqn]
)
def test_acting_targets_and_a_restore_obey_it(new):
    agent, resumed = new(), new()
    agent.train(299)
    resumed.set_state(agent.get_state())
    for each in agent, resumed:
        each.train(21)
    assert_same(snapshot(agent), snapshot(resumed))
    assert agent.evaluate()["return"] == -2
    # A shut door's Q is never trained, and stays above −1: a target that saw it would be higher.
    legal = np.tile(np.eye(3, dtype=bool), (2, 1))
    np.testing.assert_allclose(agent.q_values(range(6))[legal], [-1.5] * 3 + [-1] * 3, atol=0.08)
    assert agent.act(range(6), masks=legal).tolist() == [0, 1, 2] * 2


def test_the_exact_metrics_are_those_of_the_masked_mdp():
    taxi = EnvSpec(id="Taxi-v3")
    agent = make(taxi, kind=DeepQAgent, action_mask=True, gamma=0.9, hidden=[])
    mdp, state = model_of(taxi, masked=True), agent.get_state()
    state["weights/q/dense0/weight"][0] = np.where(mdp.legal, solve(mdp, 0.9).q, 1e3)
    state["weights/q/dense0/bias"][:] = 0
    agent.set_state(state)
    results = agent.evaluate()
    assert results["regret"] < 1e-6 and results["q_error"] < 1e-4 and results["return"] > 0
