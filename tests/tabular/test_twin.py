"""The kernels against a naive twin."""

import numpy as np
import pytest
from tabular.cases import LEGAL, env_of, power, ragged, table, trained
from tabular.twin import Twin

from qsweep_algos.envs.spec import EnvSpec

COOLING = {"kind": "linear", "start": 2, "end": 0.1, "steps": 200}
BACKUPS = {
    "hard": {},
    "entropy": {"temperature": 0.5},
    "kl": {"temperature": COOLING, "form": "kl", "prior": [0.1, 0.2, 0.3, 0.4]},
}
COMB = {"kind": "custom", "function": "tabular.cases:comb", "period": 3}
BY_STATE = power(0.3, count="visits")


def compare(env, steps, **config):
    # The seed sits in the second group of lanes.
    agent = trained(env, steps, seeds=range(34), gamma=0.9, **config)
    twin, state = Twin(env, 33, agent.settings), agent.get_state()
    if agent.settings.synchronous:
        twin.sweep(steps)
    else:
        twin.walk(steps)
        np.testing.assert_array_equal(state["visits"][33], twin.visits[0])
        recent = np.mean(twin.returns[-100:] or np.nan)
        assert agent.evaluate()["train_return"][33] == pytest.approx(recent, nan_ok=True)
    assert twin.q.std() > 0
    np.testing.assert_allclose(table(agent)[33], twin.q, rtol=0, atol=1e-11)
    if agent.settings.variant != "standard":
        np.testing.assert_allclose(state["weights/other_q"][33], twin.other_q, rtol=0, atol=1e-11)


@pytest.mark.parametrize("backup", BACKUPS)
@pytest.mark.parametrize("exploration", ["epsilon_greedy", "boltzmann"])
@pytest.mark.parametrize("variant", ["standard", "double", "averaged"])
def test_trajectory(variant, exploration, backup):
    compare(ragged(), 700, variant=variant, exploration=exploration, **BACKUPS[backup])


@pytest.mark.parametrize("backup", BACKUPS)
@pytest.mark.parametrize("variant", ["standard", "double", "averaged", "speedy"])
def test_synchronous(variant, backup):
    compare(ragged(), 25, variant=variant, sampling="synchronous", initial_q=1, **BACKUPS[backup])


@pytest.mark.parametrize("backup", BACKUPS)
@pytest.mark.parametrize("variant", ["standard", "double"])
@pytest.mark.parametrize("way", [{}, {"exploration": "boltzmann"}, {"sampling": "synchronous"}])
def test_masks(way, variant, backup):
    # Illegal entries keep their first value, which is far above any other.
    config = {"variant": variant, "initial_q": 9, "action_mask": True, **way, **BACKUPS[backup]}
    compare(ragged(legal=LEGAL), 25 if "sampling" in way else 400, **config)


@pytest.mark.parametrize(
    "config",
    [
        {"step_size": power(0.6, count="steps")},
        {"step_size": {"kind": "cosine", "steps": 30}, "initial_q": 3},
        {"epsilon": {"kind": "linear", "steps": 400}},
        {"step_size": COMB, "epsilon": COMB | {"count": "visits"}, "variant": "double"},
        {"step_size": COMB | {"count": "steps"}, "epsilon": COMB, "temperature": COMB},
        {"epsilon": BY_STATE},
        {"epsilon": BY_STATE, "variant": "double"},
        {"exploration": "boltzmann", "exploration_temperature": BY_STATE},
        {"exploration": "boltzmann", "exploration_temperature": 2, "temperature": 0.1},
    ],
)
def test_schedules(config):
    compare(ragged(), 700, **config)


@pytest.mark.parametrize("env", ["FrozenLake-v1", "Taxi-v3"])
def test_envs_with_many_ties(env):
    compare(EnvSpec(id=env), 4000, step_size=0.5)


def test_more_actions_than_a_mask_holds():
    compare(env_of([[[(1.0, 0, a / 40, a % 2 == 0)] for a in range(40)]]), 300)
