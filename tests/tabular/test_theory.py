"""Closed forms, rates of convergence and known effects."""

import numpy as np
import pytest
from scipy.optimize import brentq
from tabular.cases import build, env_of, power, ragged, table, trained

from qsweep_algos.envs.spec import EnvSpec

RESCALED = {"kind": "rescaled_linear"}
ONE_STATE = env_of([[[(1.0, 0, 1.0, False)]]])
EXIT_OR_STAY = env_of([[[(1.0, 0, 1.0, True)], [(1.0, 0, 0.0, False)]]])
HARD = "qsweep/Hard-v0"


def errors(agent, counts):
    """The mean over seeds after each of these numbers of steps."""
    means = []
    for steps in np.diff(counts, prepend=0):
        agent.train(int(steps))
        means.append(agent.evaluate()["q_error"].mean())
    return np.array(means)


def slope(x, y):
    return np.polyfit(np.log(x), np.log(y), 1)[0]


@pytest.mark.parametrize("sampling", ["trajectory", "synchronous"])
@pytest.mark.parametrize(("gamma", "figure"), [(0.7, 0.01221), (0.9, 0.23506), (0.99, 0.86588)])
def test_one_over_n_leaves_the_exact_product(gamma, figure, sampling):
    agent = trained(ONE_STATE, 10**6, gamma=gamma, step_size=power(1), sampling=sampling)
    relative = agent.evaluate()["q_error"].item() * (1 - gamma)
    assert relative == pytest.approx(np.prod(1 - (1 - gamma) / np.arange(1, 10**6 + 1)), rel=1e-8)
    assert relative == pytest.approx(figure, abs=5e-6)


@pytest.mark.parametrize(
    ("step_size", "error", "rate"),
    [
        (power(1), 1.48, -0.135),
        (power(0.55), 0.215, -0.30),
        (power(0.75), 0.081, -0.37),
        (RESCALED, 0.080, -0.50),
        (0.1, 1.68, 0),
        (0.01, 0.527, 0),
    ],
)
def test_the_hard_mdp(step_size, error, rate):
    agent = build(HARD, range(200), gamma=0.9, step_size=step_size, sampling="synchronous")
    # Until about 10⁴ steps the low start and the upward bias of the maximum partly cancel.
    counts = np.geomspace(2.5e4, 1e5, 16).round()
    curve = errors(agent, counts)
    # The figures are means of 50 runs, each good to about 7%.
    assert curve[-1] == pytest.approx(error, rel=0.2)
    assert slope(counts, curve) == pytest.approx(rate, abs=0.05)


@pytest.mark.parametrize("step_size", [RESCALED, power(0.75)])
def test_the_hard_mdp_takes_the_fourth_power_of_the_horizon(step_size):
    horizons, needed = np.geomspace(2.5, 10, 4), []
    for gamma in 1 - 1 / horizons:
        env = EnvSpec(id=HARD, args={"gamma": gamma})
        agent = build(
            env,
            range(200),
            gamma=gamma,
            step_size=step_size,
            sampling="synchronous",
            evaluation={"episodes": 1},
        )
        steps = 0
        while errors(agent, [more := max(10, steps // 10)]) > np.exp(-2):
            steps += more
            assert steps < 10**5
        needed.append(steps + more)
    assert slope(horizons, needed) == pytest.approx(4, abs=0.5)


@pytest.mark.parametrize("variant", ["speedy", "averaged"])
def test_variants_reach_the_rate_that_their_verdict_gives(variant):
    step_size = power(1 if variant == "speedy" else 0.7)
    env = env_of([[[(0.5, 0, 1.0, False), (0.5, 1, 0.0, False)]]] * 2)
    agent = build(
        env, range(200), gamma=0.7, step_size=step_size, sampling="synchronous", variant=variant
    )
    counts = np.geomspace(1e3, 1e5, 9).round()
    assert agent.settings.convergence().rate == -0.5
    assert slope(counts, errors(agent, counts)) == pytest.approx(-0.5, abs=0.07)


def test_double_q_removes_the_bias_of_the_maximum():
    """The first state leads to a choice among four fair bets."""
    bet = [(0.5, 0, 1.0, True), (0.5, 0, -1.0, True)]
    env = env_of([[[(1.0, 1, 0.0, False)]] * 4, [bet] * 4])
    standard, double = (
        table(trained(env, 4000, seeds=range(200), step_size=0.1, epsilon=1, variant=v))[
            :, 0
        ].mean()
        for v in ("standard", "double")
    )
    assert standard > 0.2
    assert abs(double) < 0.02


@pytest.mark.parametrize("sampling", ["trajectory", "synchronous"])
@pytest.mark.parametrize(("form", "stay", "greedy"), [("entropy", 2.256, 1), ("kl", 0.824, 0)])
def test_the_soft_forms_disagree_on_leaving(form, stay, greedy, sampling):
    agent = trained(
        EXIT_OR_STAY, 5000, gamma=0.9, step_size=1, temperature=1, form=form, sampling=sampling
    )
    assert table(agent).ravel() == pytest.approx([1, stay], abs=5e-4)
    assert agent.act([0]) == [greedy]
    assert agent.evaluate()["q_error"] < 1e-9
    assert agent.evaluate()["regret"] == pytest.approx(greedy)
    assert agent.evaluate()["limit_regret"] == pytest.approx(greedy)


@pytest.mark.parametrize("prior", [[0.2, 0.8], [[0.2, 0.8]]])
def test_a_prior_moves_the_fixed_point(prior):
    agent = trained(
        EXIT_OR_STAY, 5000, gamma=0.9, step_size=1, temperature=1, form="kl", prior=prior
    )
    stay = brentq(lambda q: 0.9 * np.log(0.2 * np.e + 0.8 * np.exp(q)) - q, 0, 5)
    assert table(agent).ravel() == pytest.approx([1, stay])
    assert agent.evaluate()["q_error"] < 1e-9


@pytest.mark.parametrize("temperature", [0, 1e-320, 1e-12])
def test_a_cold_soft_learner_is_the_hard_one(temperature):
    hard, soft = trained(ragged(), 2000), trained(ragged(), 2000, temperature=temperature)
    assert table(soft) == pytest.approx(table(hard), abs=1e-9)
    assert soft.evaluate()["q_error"] == pytest.approx(hard.evaluate()["q_error"], abs=1e-9)


def test_the_error_is_to_the_fixed_point_of_the_present_temperature():
    knots = {"kind": "piecewise", "interpolation": "step", "knots": [[0, 1], [501, 0.1]]}
    agent = build(EXIT_OR_STAY, gamma=0.9, step_size=1, sampling="synchronous", temperature=knots)
    before, just_after, later = errors(agent, [500, 501, 1000])
    assert before < 1e-9 and just_after > 1 and later < 1e-9


@pytest.mark.parametrize("model", [True, False])
def test_a_time_limit_bootstraps_from_the_true_last_state(model):
    """State 1 pays 1 a step. Episodes are cut there, and start again in the unpaid state 0."""
    env = env_of([[[(1.0, 1, 0.0, False)]], [[(1.0, 1, 1.0, False)]]], model, max_episode_steps=2)
    assert table(trained(env, 200, gamma=0.5, step_size=1)).ravel() == pytest.approx([1, 2])


@pytest.mark.parametrize("env", ["Taxi-v3", "CliffWalking-v1"])
def test_an_ending_stops_bootstrapping(env):
    values = trained(env, 10**6, step_size=1, epsilon=1).evaluate()
    assert values["regret"] == 0
    assert values["coverage"] == 1
    agent = trained(env, 300, step_size=1, sampling="synchronous", gamma=0.9)
    assert agent.evaluate()["q_error"] < 1e-9
