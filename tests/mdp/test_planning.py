import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mdps import iterated_q, model, random_mdp, tables
from scipy.special import logsumexp

from qsweep_algos import InputError
from qsweep_algos.mdp import FiniteMDP, evaluate_policy, linear, q_error, regret, solve
from qsweep_algos.mdp.planning import backup, improve

seeds = st.integers(0, 2**32)
gammas = st.sampled_from([0.0, 0.5, 0.9])
temperatures = st.sampled_from([0.01, 1.0, 30.0])


@pytest.mark.parametrize(
    ("env", "value"),
    [
        ("FrozenLake-v1", 0.542026),
        ("FrozenLake8x8-v1", 0.414640),
        ("Taxi-v3", 6.327464),
        ("CliffWalking-v1", -12.247898),
    ],
)
def test_optimal_values_of_the_toy_text_envs(env, value):
    assert solve(model(env), 0.99).value == pytest.approx(value, abs=1e-6)


@pytest.mark.parametrize("gamma", [0.25, 0.6, 0.9, 0.999999])
def test_the_hard_mdp_has_its_closed_form(gamma):
    q = solve(model("qsweep/Hard-v0", gamma=gamma), gamma).q
    paid = 3 / (4 * (1 - gamma))
    np.testing.assert_allclose(q.T, [[gamma * paid, paid, paid, 0, 0]] * 2, rtol=1e-8)


def test_the_soft_forms_disagree_on_exit_or_stay():
    mdp = FiniteMDP.from_outcomes([0, 0], [0, 1], [0, 0], [1, 1], [1, 0], [True, False])
    np.testing.assert_allclose(solve(mdp, 0.9, 1, "entropy").q, [[1, 2.256]], atol=5e-4)
    np.testing.assert_allclose(solve(mdp, 0.9, 1, "kl").q, [[1, 0.824]], atol=5e-4)


@given(seeds, gammas, temperatures)
def test_solutions_equal_value_iteration(seed, gamma, tau):
    rng = np.random.default_rng(seed)
    mdp, prior = random_mdp(rng, actions=3), rng.dirichlet(np.ones(3), 6)

    def soft(weights):
        return lambda q: tau * np.logaddexp.reduce(q / tau + np.log(weights), axis=1)

    for found, value_of in [
        (solve(mdp, gamma), lambda q: q.max(axis=1)),
        (solve(mdp, gamma, tau), soft(1)),
        (solve(mdp, gamma, tau, "kl", prior), soft(prior)),
    ]:
        np.testing.assert_allclose(found.q, iterated_q(mdp, gamma, value_of), atol=1e-9)


@given(seeds, gammas, st.sampled_from([0.0, 0.01, 1.0]), st.booleans())
def test_every_operator_contracts_by_gamma(seed, gamma, tau, with_prior):
    rng = np.random.default_rng(seed)
    mdp = random_mdp(rng, actions=3)
    weights = rng.dirichlet(np.ones(3), 6) if with_prior else np.ones(3)
    one, other = rng.normal(0, 10, (2, 6, 3))
    images = [
        backup(mdp.continuing, mdp.expected_reward, gamma, improve(q, tau, weights)[1])
        for q in (one, other)
    ]
    assert np.abs(images[0] - images[1]).max() <= gamma * np.abs(one - other).max() + 1e-12


@given(seeds, temperatures, st.booleans())
def test_soft_values_bracket_the_hard_ones(seed, tau, ends):
    mdp = random_mdp(np.random.default_rng(seed), actions=3, ends=ends)
    c = 0.9 * tau * np.log(3) / 0.1
    hard, entropy, kl = solve(mdp, 0.9).q, solve(mdp, 0.9, tau).q, solve(mdp, 0.9, tau, "kl").q
    assert (kl <= hard + 1e-9).all()
    assert (hard <= entropy + 1e-9).all()
    assert (entropy <= hard + c + 1e-9).all()
    if not ends:
        np.testing.assert_allclose(kl, entropy - c, atol=1e-8)


@pytest.mark.filterwarnings("error")
def test_extreme_temperatures_and_priors():
    taxi = model("Taxi-v3")
    np.testing.assert_allclose(solve(taxi, 0.99, 1e-310).q, solve(taxi, 0.99).q)
    uniform = evaluate_policy(taxi, 0.9, np.full((500, 6), 1 / 6))
    np.testing.assert_allclose(solve(taxi, 0.9, 1e7, "kl").v, uniform, atol=1e-3)
    # A prior on one action leaves no choice, however good the others are.
    south = solve(taxi, 0.9, 1e-3, "kl", np.eye(6)[0]).v
    np.testing.assert_allclose(south, -10)
    hot = solve(taxi, 0.9, 1000.0)
    np.testing.assert_allclose(hot.v, 1000 * logsumexp(hot.q / 1000, axis=1))


@given(seeds, gammas, st.integers(1, 5))
def test_policy_values_and_regret_equal_a_dense_solve(seed, gamma, successors):
    rng = np.random.default_rng(seed)
    mdp = random_mdp(rng, states=30, actions=3, successors=successors)
    P, R = tables(mdp)
    policies, each = rng.integers(3, size=(4, 30)), np.arange(30)
    values = [np.linalg.solve(np.eye(30) - gamma * P[each, p, :-1], R[each, p]) for p in policies]
    np.testing.assert_allclose(evaluate_policy(mdp, gamma, policies[0]), values[0], atol=1e-10)
    expected = solve(mdp, gamma).value - np.mean(values, axis=1)
    np.testing.assert_allclose(regret(mdp, gamma, policies), expected, atol=1e-10)


@pytest.mark.parametrize(
    ("method", "env", "args", "gamma"),
    [
        ("krylov", "qsweep/Garnet-v0", {"states": 600, "actions": 1}, 0.99),
        ("lu", "qsweep/Chain-v0", {"states": 600, "slip": 0.3}, 0.9999),
        ("series", "qsweep/Chain-v0", {"states": 600, "slip": 0.3}, 0.99),
    ],
)
def test_each_method_for_large_blocks(method, env, args, gamma, monkeypatch):
    if method != "krylov":
        monkeypatch.setattr(linear.sparse.linalg, "bicgstab", lambda _, b, **options: (b, 1))
    if method != "lu":
        monkeypatch.setattr(linear.sparse.linalg, "spsolve", None)
        monkeypatch.setattr(linear, "_bandwidth", {"series": lambda _: 10**6}.get(method))
    mdp = model(env, **args)
    P, R = tables(mdp)
    expected = np.linalg.solve(np.eye(600) - gamma * P[:-1, -1, :-1], R[:-1, -1])
    found = evaluate_policy(mdp, gamma, np.full(600, mdp.actions - 1))
    np.testing.assert_allclose(found, expected, atol=1e-8)


def test_100_000_states():
    mdp = model("qsweep/Garnet-v0", states=100_000, actions=2)
    best = solve(mdp, 0.95)
    later = np.bincount(mdp.pair, mdp.probability * (mdp.reward + 0.95 * best.v[mdp.next_state]))
    np.testing.assert_allclose(later.reshape(-1, 2).max(axis=1), best.v, atol=1e-9)
    assert mdp.nbytes < 100e6


def test_a_long_corridor():
    v = solve(model("qsweep/Chain-v0", states=3000, slip=0, lure=0), 0.999).v
    np.testing.assert_allclose(v[:-1], 0.999 ** np.arange(2999)[::-1])


def test_every_optimal_policy_has_a_regret_of_exactly_0():
    taxi = model("Taxi-v3")
    noise = np.random.default_rng(0).normal(0, 1e-9, (8, 500, 6))
    policies = (solve(taxi, 0.99).q + noise).argmax(axis=2)
    assert len(np.unique(policies, axis=0)) == 8
    assert (regret(taxi, 0.99, policies) == 0).all()
    assert regret(taxi, 0.99, np.zeros(500, int)) == pytest.approx(106.327464)


def test_q_error_counts_only_live_states():
    taxi = model("Taxi-v3")
    q_star = solve(taxi, 0.9).q
    q = np.stack([np.where(taxi.live[:, None], q_star, 1e6)] * 2)
    q[1, np.flatnonzero(taxi.live)[7], 2] -= 0.25
    np.testing.assert_allclose(q_error(taxi, q, q_star), [0, 0.25])


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ((1.0,), "below 1"),
        ((np.nan,), "below 1"),
        ((0.9, -1), "temperature"),
        ((0.9, 1, "KL"), "Did you mean 'kl'"),
        ((0.9, 1, "entropy", [0.25] * 4), "needs the form kl"),
        ((0.9, 1, "kl", [0.5, 0.5]), "4 actions"),
        ((0.9, 1, "kl", [1, 1, 1, 1]), "sum to 1"),
    ],
)
def test_bad_arguments(args, message):
    with pytest.raises(InputError, match=message):
        solve(model("FrozenLake-v1"), *args)
