"""Envs that step on the GPU, on the pretend one."""

import copy

import numpy as np
import pytest
import torch
from benchmarks.pretend_gpu import pretend_gpu
from deep.parts import PARTS
from deep.toys import assert_same

from qsweep_algos import EnvSpec, Evaluation, Task
from qsweep_algos.deep import DeepMDPAgent, DeepQAgent, PQNAgent, device_checks
from qsweep_algos.deep.dqn import twin_loop as dqn_loop
from qsweep_algos.deep.pqn import twin_loop as pqn_loop
from qsweep_algos.deep.replay import device_collector
from qsweep_algos.envs.vector.device_pcg import first_uniforms
from qsweep_algos.envs.vector.device_twins import DEVICE_TWINS, SHORTEST_EPISODE
from qsweep_algos.envs.vector.factory import make_vector_env
from qsweep_algos.envs.vector.twins import CartPole

POLE = EnvSpec(id="CartPole-v1", args={"max_episode_steps": 12})  # Both kinds of ending come.
BOTH = {"hidden": [8], "epsilon": 0.8}
REPLAY = {"warmup_steps": 9, "steps_per_update": 2, "batch_size": 4, "target_period_steps": 21}
REPLAY |= {"replay_capacity": 30}
ROLLOUT = {"lanes": 2, "rollout_steps": 4, "epochs": 1, "minibatches": 2}
CASES = {
    "DQN": (DeepQAgent, REPLAY),
    "DeepMDP": (
        DeepMDPAgent,
        REPLAY
        | {"priority": True, "noisy": True, "anneal": {"updates": 9, "n_step": 3}}
        | {
            "target_tau": 0.1,
            "updates_per_burst": 2,
            "hooks": {"dormant": {"class": "dormant", "period_steps": 40}},
        },
    ),
    "no lag": (DeepQAgent, REPLAY | {"target_period_steps": 1, "steps_per_update": 3}),
    "PQN": (
        PQNAgent,
        ROLLOUT | {"target": PARTS["target"], "losses": {"spr": {"class": "spr", "horizon": 2}}},
    ),
}


@pytest.fixture(autouse=True)
def short_graphs(monkeypatch):
    """So that short runs capture them, and use up the first states that were drawn."""
    for module in dqn_loop, pqn_loop, device_checks:
        monkeypatch.setattr(module, "MOST_STEPS", 4)
    monkeypatch.setattr(device_collector, "_EPISODES_AHEAD", 4)


def make(case, seeds=(0, 1), gpu=1, env=POLE, **changes):
    kind, config = CASES[case]
    settings = kind.settings_type.from_config(BOTH | config | changes)
    return kind(settings, Task(env, seeds, 999, Evaluation(episodes=1), gpu=gpu))


def snapshot(agent):
    return copy.deepcopy(agent.get_state())


def test_first_uniforms_are_numpys():
    seeds = [0, 1, 2**31 - 1, *np.random.default_rng(0).integers(2**31, size=300).tolist()]
    expected = [np.random.default_rng(seed).random(4) for seed in seeds]
    np.testing.assert_array_equal(first_uniforms(torch.tensor(seeds), 4), expected)


@pytest.mark.parametrize("name", ["CartPole-v1", "MountainCar-v0", "Acrobot-v1"])
def test_a_device_twin_starts_and_moves_as_gymnasiums_twin(name):
    lanes, everyone = make_vector_env(EnvSpec(id=name), 200), np.arange(200)
    twin, random, ended = DEVICE_TWINS[type(lanes)], np.random.default_rng(0), 0
    lanes.reset(everyone, everyone)
    np.testing.assert_array_equal(twin.start(torch.tensor(everyone)), lanes.states)
    for number in range(150):
        # Pushing along the motion reaches the goals and the walls, and topples a pole soonest.
        along = (lanes.states[:, -1] > 0) * (lanes.action_space.n - 1)
        along = everyone % 2 if name == "CartPole-v1" else along
        actions = np.where(everyone < 150, along, random.integers(lanes.action_space.n, size=200))
        states, rewards, terminated = twin.move(torch.tensor(lanes.states), torch.tensor(actions))
        step = lanes.step(everyone, actions)
        np.testing.assert_allclose(states, lanes.states, atol=1e-11)
        np.testing.assert_allclose(twin.observe(states), step.observations, atol=1e-6)
        np.testing.assert_array_equal(rewards, step.rewards)
        np.testing.assert_array_equal(terminated, step.terminated)
        assert number >= SHORTEST_EPISODE or not step.terminated.any()
        lanes.reset(over := everyone[step.terminated], over)
        ended += len(over)
    assert ended > 50


def assert_close(state, expected):
    assert {key for key in state if not key.endswith("/twin")} == expected.keys()
    for key, value in expected.items():
        if isinstance(value, str):
            assert state[key] == value
        elif np.asarray(value).dtype.kind == "f":
            np.testing.assert_allclose(state[key], value, 2e-3, 2e-5, err_msg=key)
        else:
            np.testing.assert_array_equal(state[key], value, err_msg=key)
        assert np.asarray(state[key]).dtype == np.asarray(value).dtype, key


@pytest.mark.parametrize("case", CASES)
def test_it_trains_as_the_cpu_does_and_resumes_on_either(case):
    usual = make(case, gpu=0)
    usual.train(27)
    early = snapshot(usual)
    usual.train(36)
    with pretend_gpu():
        whole, resumed, moved = make(case), make(case), make(case, gpu=0)
        whole.train(27)
        assert_close(state := snapshot(whole), early)
        resumed.set_state(early)
        assert_close(snapshot(resumed), early)
        for agent in resumed, moved:
            agent.set_state(state)
        for agent, cuts in (whole, [36]), (resumed, [1, 2, 33]), (moved, [36]):
            for steps in cuts:
                agent.train(steps)
        assert_same(snapshot(whole), snapshot(resumed))
        for agent in whole, moved:
            assert_close(snapshot(agent), snapshot(usual))
        assert not (resumed.notes or moved.notes)
        values = whole.evaluate()
    for name, expected in usual.evaluate().items():
        np.testing.assert_allclose(values[name], expected, 1e-2, err_msg=name)


@pytest.mark.parametrize("case", ["DQN", "PQN"])
def test_the_host_never_waits_and_more_seeds_take_no_more_operations(case):
    counts, changes = [], {"target_period_steps": 999} if case == "DQN" else {"losses": {}}
    for seeds in (0, 1), (0, 1, 2, 3, 4):
        with pretend_gpu() as gpu:
            agent = make(case, seeds, **changes)
            gpu.counts.clear()
            agent.train(64)
            assert not gpu.counts["syncs"]
            gpu.counts.clear()
            agent.train(8)
        counts.append(gpu.counts)
    assert counts[0] == counts[1] and not counts[0]["syncs"]
    assert counts[0]["graphs"] <= {"DQN": 3, "PQN": 6}[case]


@pytest.mark.parametrize("case", ["DeepMDP", "PQN"])
def test_a_nan_stays_in_its_member(case):
    with pretend_gpu():
        sound, sick = make(case), make(case)
        state = snapshot(sick)
        state["weights/encoder/dense0/weight"][0] = np.nan
        sick.set_state(state)
        for agent in sound, sick:
            agent.train(24)
        assert sick.evaluate()["diverged"].tolist() == [1, 0]
        for key, value in snapshot(sound).items():
            if key.startswith("weights/"):
                np.testing.assert_array_equal(sick.get_state()[key][1], value[1], err_msg=key)


@pytest.mark.parametrize(
    ("env", "config", "told"),
    [
        ("CartPole-v1", {}, None),
        ("CartPole-v1", {"exploration": "boltzmann"}, "`exploration` runs on the host"),
        ("FrozenLake-v1", {}, "FrozenLake-v1 steps on the host"),
        ("ALE/Pong-v5", {}, None),
    ],
)
def test_check_says_when_a_gpu_would_be_slower_than_the_cores(env, config, told):
    settings = DeepQAgent.settings_type.from_config(config)
    assert not DeepQAgent.describe(settings, Task(EnvSpec(id=env))).notes
    notes = DeepQAgent.describe(settings, Task(EnvSpec(id=env), gpu=1)).notes
    assert [note.partition(",")[0] for note in notes] == [told] * bool(told)


def test_the_doctor_passes_sound_loops_and_fails_a_twin_that_starts_elsewhere(monkeypatch):
    monkeypatch.setitem(
        DEVICE_TWINS,
        CartPole,
        (twin := DEVICE_TWINS[CartPole])._replace(start=lambda seeds: twin.start(seeds + 1)),
    )
    lines = []
    with pretend_gpu():
        assert not device_checks.check_loops(lines.append)
    assert [line.partition(":")[0] for line in lines] == ["ok", "FAILED", "ok", "ok", "ok"], lines
