"""With `action_mask`, no illegal action is taken, bootstrapped from or graded."""

import gymnasium as gym
import numpy as np
import pytest
from tabular.cases import LEGAL, env_of, power, ragged, table, trained

from qsweep_algos import check_agent
from qsweep_algos.tabular.agent import SoftQAgent

# One state. The illegal action would pay 10, and the others pay 1 and 2.
TEMPTING = [[[(1.0, 0, reward, False)] for reward in (10.0, 1.0, 2.0)]]


@pytest.mark.parametrize("model", [True, False])
@pytest.mark.parametrize(
    ("config", "value"),
    [
        ({}, 2 / 0.5),
        ({"variant": "double"}, 2 / 0.5),
        ({"temperature": 1}, np.log(np.e + np.e**2) / 0.5),
        (
            {"temperature": 1, "form": "kl", "prior": [0.6, 0.1, 0.3], "exploration": "boltzmann"},
            np.log(0.25 * np.e + 0.75 * np.e**2) / 0.5,
        ),
    ],
)
def test_it_learns_the_values_of_the_legal_actions_alone(config, value, model):
    env = env_of(TEMPTING, model, legal=[[0, 1, 1]], max_episode_steps=50)
    given = {"gamma": 0.5, "step_size": 1, "initial_q": 99, "action_mask": True, **config}
    agent = trained(env, 1500, evaluation={"epsilon": 1, "episodes": 20}, **given)
    assert table(agent)[0, 0] == pytest.approx([99, 1 + value / 2, 2 + value / 2])
    assert agent.act([0], 0, [[False, True, True]]).tolist() == [2]
    values = agent.evaluate()
    assert values["return"] == pytest.approx(75, abs=3)  # legal moves, evenly drawn
    if model:
        assert agent.act([0]).tolist() == [2]
        assert (values["regret"], values["coverage"]) == (0, 1) and values["q_error"] < 1e-9


def test_taxi_is_solved_without_a_move_that_its_mask_forbids():
    agent = trained("Taxi-v3", 10**6, action_mask=True, gamma=0.9, step_size=power(0.01), epsilon=1)
    taxi, visits = gym.make("Taxi-v3").unwrapped, agent.get_state()["visits"][0]
    assert not visits[np.array([taxi.action_mask(s) for s in range(500)]) == 0].any()
    values = agent.evaluate()
    assert values["regret"] == 0 and values["coverage"] == 1 and values["q_error"] < 1e-3


def test_a_stepped_env_with_masks_keeps_the_contract():
    check_agent(SoftQAgent, ragged(False, legal=LEGAL), {"action_mask": True, "form": "kl"}, 100)
