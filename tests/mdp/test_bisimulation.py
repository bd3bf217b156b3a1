import numpy as np
import ot
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mdps import from_tables, iterated_metric, model, random_mdp, random_rows, tables
from scipy import sparse
from scipy.spatial.distance import cdist

from qsweep_algos import InputError
from qsweep_algos.mdp import FiniteMDP, bisimulate, solve
from qsweep_algos.mdp.transport import wasserstein

seeds = st.integers(0, 2**32)


def with_copies(rng, states, successors):
    """A random MDP in which each state is split into copies, and which state each was."""
    P, R = tables(random_mdp(rng, states, successors=successors))
    origin = rng.permutation(np.append(np.arange(states), rng.integers(states, size=states)))
    shares = rng.random((2 * states, 2, 2 * states))
    shares /= shares @ (origin[:, None] == origin)
    moves = np.dstack([P[origin][..., origin] * shares, P[origin, :, -1]])
    return from_tables(moves, R[origin].round()), origin


@given(seeds, st.integers(2, 25), st.integers(1, 25), st.booleans())
def test_transport_equals_pots(seed, points, successors, ties):
    rng = np.random.default_rng(seed)
    rows, places = random_rows(rng, (8, points), successors), rng.normal(size=(points, 3))
    if ties:  # Equal masses and costs make degenerate problems.
        rows, places = (rows > 0) / (rows > 0).sum(axis=1, keepdims=True), places.round()
    metric = cdist(places, places, "cityblock")
    found = wasserstein(sparse.csr_array(rows), np.arange(4), np.arange(4, 8), metric)
    expected = [ot.emd2(rows[k], rows[k + 4], metric) for k in range(4)]
    np.testing.assert_allclose(found, expected, atol=1e-12)


@settings(max_examples=12)
@given(seeds, st.integers(1, 4))
def test_the_metric_is_the_limit_of_its_operator_and_its_zeros_are_the_classes(seed, successors):
    mdp, _ = with_copies(np.random.default_rng(seed), 3, successors)
    found, expected = bisimulate(mdp, 0.5), iterated_metric(mdp, 0.5, sweeps=32)
    np.testing.assert_allclose(found.metric, expected, atol=1e-8)
    assert ((expected < 1e-12) == (found.classes[:, None] == found.classes)).all()


@given(seeds, st.integers(1, 9), st.integers(1, 4), st.sampled_from([0.3, 0.9, 0.99]))
def test_the_metric_bounds_values_and_the_quotient_keeps_them(seed, states, successors, gamma):
    mdp, origin = with_copies(np.random.default_rng(seed), states, successors)
    found, best = bisimulate(mdp, gamma), solve(mdp, gamma)
    d, together = found.metric, found.classes[:, None] == found.classes
    assert together[origin[:, None] == origin].all()
    assert ((d == 0) == together).all()
    assert (np.abs(best.v[:, None] - best.v) <= d / (1 - gamma) + 1e-9).all()
    assert (d[:, None, :] <= d[:, :, None] + d[None] + 1e-9).all()
    small = solve(found.quotient, gamma)
    np.testing.assert_allclose(small.q[found.classes], best.q, atol=1e-9)
    assert small.value == pytest.approx(best.value)


@pytest.mark.parametrize(
    ("env", "args"), [("FrozenLake8x8-v1", {}), ("Taxi-v3", {}), ("qsweep/GridWorld-v0", {})]
)
def test_larger_metrics_are_fixed_points(env, args):
    mdp, gamma = model(env, **args), 0.99
    P, R = tables(mdp)
    closed = FiniteMDP.from_arrays(P, R)
    d = bisimulate(closed, gamma).metric
    np.testing.assert_allclose(bisimulate(mdp, gamma).metric, d[:-1, :-1], atol=1e-9)
    for s, t in np.random.default_rng(0).integers(len(d), size=(20, 2)):
        moved = [ot.emd2(P[s, a], P[t, a], d) for a in range(mdp.actions)]
        image = ((1 - gamma) * np.abs(R[s] - R[t]) + gamma * np.array(moved)).max()
        assert d[s, t] == pytest.approx(image, abs=1e-10)


def test_two_absorbing_states_are_as_far_apart_as_their_rewards():
    mdp = FiniteMDP.from_arrays(np.eye(2)[:, None], [[0.0], [3.0]])
    assert bisimulate(mdp, 0.9).metric[0, 1] == pytest.approx(3)


def test_an_ending_is_told_from_going_on():
    mdp = FiniteMDP.from_outcomes([0, 1], [0, 0], [0, 1], [1, 1], [1, 1], [True, False])
    assert bisimulate(mdp, 0.9).metric[0, 1] == pytest.approx(0.9)


def test_the_lakes_holes_and_goal_are_one_class():
    found = bisimulate(model("FrozenLake-v1"), 0.9)
    assert found.classes.tolist() == [0, 1, 2, 3, 4, 5, 6, 5, 7, 8, 9, 5, 5, 10, 11, 5]
    assert found.quotient.time_limit == 100


def test_states_far_from_any_reward_stay_apart():
    found = bisimulate(model("qsweep/Chain-v0", states=80, slip=0.1, lure=0), 0.3)
    assert np.count_nonzero(found.metric) == 80 * 79


def test_an_mdp_without_rewards_is_one_class():
    found = bisimulate(FiniteMDP.from_arrays(np.full((3, 2, 3), 1 / 3), np.zeros((3, 2))), 0.9)
    assert (found.quotient.states, found.metric.any()) == (1, False)


def test_progress_is_reported():
    reports = []
    bisimulate(model("FrozenLake-v1"), 0.9, lambda stage, share: reports.append(stage))
    assert reports[0] == "Round 1: coupling"
    assert any(stage.startswith("Round 2 (error below") for stage in reports)


@pytest.mark.parametrize(
    ("env", "states", "limit"),
    [("qsweep/Chain-v0", 5001, "5,000 states"), ("qsweep/Garnet-v0", 2000, "20,000,000 classes")],
)
def test_limits(env, states, limit):
    with pytest.raises(InputError, match=f"limited to {limit}"):
        bisimulate(model(env, states=states), 0.9)
