"""Alias tables, the table of step sizes, and the random stream."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from tabular.cases import env_of, power, table, trained

from qsweep_algos.envs.exact.model import model_of
from qsweep_algos.envs.spec import EnvSpec
from qsweep_algos.tabular.layout import SLOT_BITS, slot_counts
from qsweep_algos.tabular.simulated import alias_tables, sampler_of

WEIGHTS = st.floats(1e-12, 1) | st.sampled_from([0.25, 0.5, 1.0])


def yielded(indptr, keep, alias):
    """The probability with which the tables give each outcome."""
    rows = np.repeat(np.arange(len(indptr) - 1), np.diff(indptr))
    others, stays = np.arange(len(keep)) + alias, (keep + 1.0) / 2**32
    assert (rows[others] == rows).all()
    return (stays + np.bincount(others, 1 - stays, len(keep))) / np.diff(indptr)[rows]


@given(st.lists(st.lists(WEIGHTS, min_size=1, max_size=12), min_size=1, max_size=6))
def test_alias_tables_give_each_outcome_its_probability(rows):
    indptr = np.cumsum([0, *map(len, rows)])
    cumulative = np.concatenate([np.cumsum(row) / np.cumsum(row)[-1] for row in rows])
    expected = np.concatenate([np.divide(row, sum(row)) for row in rows])
    assert yielded(indptr, *alias_tables(indptr, cumulative)) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("env", ["FrozenLake8x8-v1", "Taxi-v3", "qsweep/RandomDense-v0"])
def test_the_sampler_holds_the_model_and_its_start_states(env):
    mdp = model_of(EnvSpec(id=env))
    indptr, outcomes, _ = sampler_of(mdp)
    expected = np.append(mdp.probability, mdp.start[outcomes["next_state"][indptr[-2] :]])
    assert expected[indptr[-2] :].sum() == pytest.approx(1)
    assert np.abs(yielded(indptr, outcomes["keep"], outcomes["alias"]) - expected).max() < 1e-9


def test_seeds_draw_independent_outcomes_with_the_right_law():
    """With α = 1/n and γ = 0, Q is the mean of 1,000 coins."""
    coin = env_of([[[(0.3, 0, 1.0, False), (0.7, 0, 0.0, False)]]])
    means = table(trained(coin, 1000, seeds=range(2000), gamma=0, step_size=power(1))).ravel()
    z = (means - 0.3) / np.sqrt(0.21 / 1000)
    assert stats.kstest(z, "norm").statistic < 0.045
    assert abs(np.corrcoef(z[1:], z[:-1])[0, 1]) < 0.07


def test_ties_and_exploration_treat_all_actions_alike():
    unpaid = env_of([[[(1.0, 0, reward, True)] for reward in (0, 0, -1, 0)]])
    visits = trained(unpaid, 100_000, epsilon=0.2).get_state()["visits"].ravel()
    tied = 0.05 + 0.8 / 3
    assert visits / 100_000 == pytest.approx([tied, tied, 0.05, tied], abs=0.005)


@pytest.mark.parametrize("count", [1, 2**14 - 1, 2**14, 2**14 + 1, 10**6, 2**31, 10**15])
def test_the_step_size_of_any_count_comes_from_a_small_table(count):
    agent = trained(env_of([[[(1.0, 0, 1.0, True)]]]), 0, step_size=power(1))
    state = agent.get_state()
    agent.set_state(state | {"steps": count - 1, "visits": state["visits"] + count - 1})
    agent.train(1)
    tolerance = 1e-15 if count < 2**SLOT_BITS else 2**-SLOT_BITS
    assert table(agent).item() * count == pytest.approx(1, abs=tolerance)
    assert slot_counts(count).nbytes < 4e6
