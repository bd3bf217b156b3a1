"""Repeatability, envs without a model, metrics and refusals."""

import copy
import itertools
import json
import os
import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from tabular.cases import build, env_of, power, ragged, table, trained

from qsweep_algos.envs.spec import EnvSpec
from qsweep_algos.errors import InputError

FALLING = {"kind": "cosine", "end": 0.1, "steps": 50_000}
THREE_STEPS = [[[(1.0, min(s + 1, 2), 1.0, s == 2)]] for s in range(3)]
RUNS = {
    "plain": ("FrozenLake-v1", 70_000, {"step_size": power(0.8), "epsilon": FALLING}),
    "by step": ("Taxi-v3", 70_000, {"step_size": power(0.3, count="steps")}),
    "double": (ragged(), 70_000, {"variant": "double", "exploration": "boltzmann"}),
    "soft": (ragged(), 70_000, {"variant": "averaged", "temperature": FALLING}),
    "speedy": (ragged(), 40_000, {"variant": "speedy", "sampling": "synchronous"}),
    "no model": (ragged(model=False), 200, {"variant": "double"}),
    "blackjack": ("Blackjack-v1", 100, {}),
}


def saved(agent):
    return {
        key: value.copy() if isinstance(value, np.ndarray) else json.loads(json.dumps(value))
        for key, value in agent.get_state().items()
    }


@pytest.mark.parametrize("name", RUNS)
def test_a_seed_does_not_depend_on_company_threads_cuts_or_restores(name):
    env, steps, config = RUNS[name]
    alone = trained(env, steps, seeds=[7], **config)
    agent = build(env, [3, 5, 7], threads=2, **config)
    for cut in np.diff([0, 1, 2, 13, steps // 2, steps - 1, steps]):
        agent.train(int(cut))
        state = saved(agent)
        agent.evaluate()
        np.testing.assert_equal(saved(agent), state)
        agent = build(env, [3, 5, 7], threads=2, **config)
        agent.set_state(state)
    assert not agent.notes
    np.testing.assert_array_equal(table(agent)[2], table(alone)[0])
    assert (table(agent)[1] != table(agent)[2]).any()
    np.testing.assert_equal({k: v[2:] for k, v in agent.evaluate().items()}, alone.evaluate())


def test_a_step_schedule_equals_changing_a_constant():
    def knots(first, second):
        points = [[0, first], [20_002, second]]
        return {"kind": "piecewise", "interpolation": "step", "count": "steps", "knots": points}

    second = build(ragged(), step_size=0.01, epsilon=0.9)
    second.set_state(trained(ragged(), 20_001, step_size=0.5, epsilon=0.2).get_state())
    second.train(100)
    replay = trained(ragged(), 20_101, step_size=knots(0.5, 0.01), epsilon=knots(0.2, 0.9))
    np.testing.assert_equal(saved(replay), saved(second))


@pytest.mark.parametrize("ramp", [{"steps": 500, "count": "steps"}, {}])
def test_a_step_size_that_reaches_zero_stops_learning_there(ramp):
    config = {"step_size": {"kind": "linear", **ramp}, "total_steps": 500}
    agent = build(ragged(), **config)
    agent.set_state(trained(ragged(), 300, **config).get_state())
    tables = []
    for steps in (198, 1, 500):
        agent.train(steps)
        tables.append(table(agent).copy())
    assert (tables[0] != tables[1]).any() and (tables[1] == tables[2]).all()


@pytest.mark.parametrize("variant", ["standard", "double", "averaged"])
def test_stepping_an_env_equals_simulating_its_model(variant):
    """The env is deterministic, so only the learner's own draws matter."""
    ring = [[[(1.0, (s + a) % 5, s * a / 7, s + a == 7)] for a in range(4)] for s in range(5)]
    simulated, stepped = (
        trained(env_of(ring, model, max_episode_steps=6, first=-2), 500, variant=variant)
        for model in (True, False)
    )
    state = saved(stepped)
    del state["episode_actions"]
    np.testing.assert_equal(state, saved(simulated))
    assert stepped.evaluate()["return"] == simulated.evaluate()["return"]
    assert "regret" in simulated.evaluate() and "regret" not in stepped.evaluate()


@pytest.mark.parametrize("model", [True, False])
def test_spaces_need_not_start_at_zero(model):
    agent = trained(env_of([[[(1.0, 0, a % 2, True)] for a in range(2)]], model, first=10), 50)
    assert agent.act([10, 10]).tolist() == [11, 11]
    assert agent.evaluate()["return"] == 1


@pytest.mark.parametrize("model", [True, False])
def test_episodes_of_three_steps_return_three(model):
    agent = trained(env_of(THREE_STEPS, model), 2, seeds=range(3))
    assert np.isnan(agent.evaluate()["train_return"]).all()
    assert not agent.evaluate()["diverged"].any()
    agent.train(400)
    assert (
        agent.evaluate()["return"].tolist() == agent.evaluate()["train_return"].tolist() == [3] * 3
    )


def test_blackjack_is_learnt():
    agent = trained("Blackjack-v1", 8000, step_size=power(1), epsilon=1)
    assert agent.act([(20, 10, 0), (21, 10, 1)]).tolist() == [0, 0]
    low_hands = list(itertools.product(range(9, 12), range(2, 11), [0]))
    assert agent.act(low_hands).mean() > 0.7


def test_a_fickle_taxi_has_no_exact_metrics():
    agent = trained(EnvSpec(id="Taxi-v3", args={"fickle_passenger": True}), 10)
    assert set(agent.evaluate()) == {"return", "train_return", "coverage", "diverged"}


def test_a_random_lake_is_one_lake():
    lake = EnvSpec(id="FrozenLake-v1", args={"map_name": None, "is_slippery": False})
    agent = trained(lake, 100, sampling="synchronous", step_size=1)
    env = lake.make()
    (state, _), over = env.reset(), False
    while not over:
        state, reward, *ends, _ = env.step(agent.act([state])[0])
        over = any(ends)
    assert reward == 1


@pytest.mark.parametrize(("evaluation", "steps"), [({}, 1000), ({"max_episode_steps": 30}, 30)])
def test_evaluating_a_policy_that_loops_ends(evaluation, steps):
    assert build("CliffWalking-v1", evaluation=evaluation).evaluate()["return"] == -steps


@pytest.mark.parametrize("model", [True, False])
def test_evaluation_can_explore(model):
    bandit = env_of([[[(1.0, 0, 1.0, True)], [(1.0, 0, 0.0, True)]]], model)
    agent = build(bandit, evaluation={"epsilon": 0.5, "episodes": 1000})
    assert agent.evaluate()["return"] == pytest.approx(0.75, abs=0.045)


def test_coverage_counts_reachable_pairs():
    unreachable = [[(1.0, 3, 0.0, False)]]
    agent = trained(env_of([*THREE_STEPS, unreachable]), 2)
    assert agent.evaluate()["coverage"] == pytest.approx(2 / 3)
    agent.train(29)
    assert (agent.evaluate()["coverage"], agent.evaluate()["min_visits"]) == (1, 10)


@pytest.mark.parametrize("name", RUNS)
def test_describe_lists_what_evaluate_gives_and_bounds_the_memory(name):
    env, _, config = RUNS[name]
    agent = build(env, range(4), **config)
    description = agent.describe(agent.settings, agent.task)
    assert set(agent.evaluate()) - {"cut_at"} == {*description.metrics, "diverged"}
    assert description.memory_bytes > sum(np.asarray(v).nbytes for v in saved(agent).values())


class Shaped(gym.Env):
    """Shows random observations, whatever its seed, and pays `reward`."""

    action_space = spaces.Discrete(2)

    def __init__(self, space, reward=0.0):
        self.observation_space, self.reward = copy.deepcopy(space), reward

    def reset(self, *, seed=None, options=None):
        return self.observation_space.sample(), {}

    def step(self, action):
        return self.observation_space.sample(), self.reward, False, False, {}


def shaped(space, **args):
    return EnvSpec(id="shaped", factory=lambda _: Shaped(space, **args))


@pytest.mark.parametrize(
    ("space", "states"),
    [
        (spaces.MultiDiscrete([2, 3], start=[-1, 4]), 6),
        (spaces.Tuple([spaces.Discrete(2, start=1), spaces.MultiBinary(2)]), 8),
        (spaces.Dict(at=spaces.Box(1, 2, (2,), int), key=spaces.Discrete(3)), 12),
    ],
)
def test_each_observation_has_its_own_row(space, states):
    agent = trained(shaped(space), 500, evaluation={"max_episode_steps": 1})
    assert table(agent).shape == (1, states, 2)
    assert agent.evaluate()["coverage"] == 1


def test_an_env_that_ignores_its_seed_is_restored_with_a_note():
    agent = trained(shaped(spaces.Discrete(10**4)), 5, seeds=range(3))
    agent.set_state(saved(agent))
    assert "restarted" in agent.notes[0]


def test_values_that_overflow_count_as_divergence():
    env, once = shaped(spaces.Discrete(2), reward=1e308), {"episodes": 1, "max_episode_steps": 1}
    values = trained(env, 50, step_size=1, evaluation=once).evaluate()
    assert values["diverged"] == 1 and np.isnan(values["return"])


@pytest.mark.parametrize(
    ("config", "label"),
    [
        ({}, "converges"),
        ({"step_size": power(1)}, "slow"),
        ({"step_size": power(0.7, count="steps")}, "unproven"),
        ({"step_size": power(0.7, count="steps"), "sampling": "synchronous"}, "converges"),
        ({"step_size": power(1), "sampling": "synchronous", "variant": "speedy"}, "converges"),
        ({"step_size": 0.1, "sampling": "synchronous", "variant": "speedy"}, "unproven"),
        ({"step_size": 0.1, "variant": "averaged"}, "noise floor"),
    ],
)
def test_verdicts(config, label):
    agent = build(ragged(), **config)
    assert agent.describe(agent.settings, agent.task).verdict.label == label


@pytest.mark.parametrize(
    ("env", "config", "key", "words"),
    [
        ("CartPole-v1", {}, "env", "discrete observations"),
        ("Pendulum-v1", {}, "env", "Discrete actions"),
        (shaped(spaces.Box(0, 255, (84, 84), np.uint8)), {}, "env", "100,000,000 pairs"),
        ("Blackjack-v1", {"sampling": "synchronous"}, "sampling", "needs a model"),
        ("Taxi-v3", {"variant": "speedy"}, "variant", "sampling: synchronous"),
        ("Taxi-v3", {"epsilon": {"kind": "linear"}, "total_steps": None}, "epsilon", "no length"),
        ("Taxi-v3", {"step_size": {"kind": "linear", "count": "visits"}}, "step_size", "`steps`"),
        ("Taxi-v3", {"temperature": power(1, count="visits")}, "temperature", "not visits"),
        ("Taxi-v3", {"temperature": 1, "prior": [0.5, 0.5]}, "prior", "6 probabilities"),
        ("Taxi-v3", {"temperature": 1, "prior": [[1], [0.5, 0.5]]}, "prior", "6 probabilities"),
        ("Taxi-v3", {"temperature": 1, "prior": []}, "prior", "6 probabilities"),
        ("Taxi-v3", {"temperature": 1, "prior": [0.5] * 6}, "prior", "not 3"),
    ],
)
def test_refusals(env, config, key, words):
    with pytest.raises(InputError, match=words) as refusal:
        build(env, **{"total_steps": 100} | config)
    assert refusal.value.key[-1] == key


def test_a_state_of_another_shape_is_refused():
    with pytest.raises(InputError, match="another env, variant or number of seeds"):
        build("Taxi-v3", [0, 1]).set_state(build("Taxi-v3").get_state())


def test_kernels_run_where_no_folder_can_hold_their_cache():
    code = (
        "from tabular.cases import trained; from qsweep_algos.tabular import kernels\n"
        "assert trained('FrozenLake-v1', 10).get_state()['visits'].sum() == 10\n"
        "assert kernels.play.stats.cache_path is None"
    )
    # Leaves Numba only the cache in a folder that the user names, and names none.
    env = os.environ | {
        "NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator",
        "NUMBA_CACHE_DIR": "",
        "PYTHONPATH": os.pathsep.join(sys.path),
    }
    subprocess.run([sys.executable, "-c", code], env=env, check=True)
