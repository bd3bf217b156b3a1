"""On the pretend device: the replay that is kept there, and packs of several Atari games."""

import contextlib

import numpy as np
import pytest
import torch
from benchmarks.pretend_gpu import META, pretend_gpu
from deep.toys import assert_same
from gymnasium import spaces

from qsweep_algos import EnvSpec, Evaluation, Task
from qsweep_algos.deep import DeepMDPAgent, DeepQAgent, PQNAgent
from qsweep_algos.deep.dqn import agent as dqn_agent
from qsweep_algos.deep.exploration.epsilon_greedy import epsilon_greedy, epsilon_greedy_on_device
from qsweep_algos.deep.losses.adapter import SHIPPED
from qsweep_algos.deep.networks.observations import Packer
from qsweep_algos.deep.replay import device_frames
from qsweep_algos.deep.replay.agreement import disagreement
from qsweep_algos.envs.vector.emulators import JoinedEmulators, SharedEmulator

LARGE = Packer(spaces.Box(0, 255, (4, 66, 66), np.uint8), 4)  # Short episodes push steps out.
SMALL = Packer(spaces.Box(0, 255, (2,)))
BRIEF = {"warmup_steps": 3, "batch_size": 2, "replay_capacity": 30, "steps_per_update": 1}
BRIEF |= {"encoder": "small", "hidden": [8], "step_size": 1e-3}


@pytest.mark.parametrize(("packer", "capacity"), [(LARGE, 1), (LARGE, 11), (SMALL, 20)])
def test_the_devices_replay_gives_the_hosts_samples_and_state(packer, capacity):
    with pretend_gpu() as gpu:
        assert disagreement(META, packer, capacity, 45) is None
        assert gpu.counts["graphs"] > 80


def test_a_replay_that_kept_overwritten_steps_would_be_caught(monkeypatch):
    def advance(self, frames):
        self._written.add_(frames)
        self._depth.add_(frames).clamp_(max=4)

    monkeypatch.setattr(device_frames.DeviceReplay, "_advance", advance)
    with pretend_gpu():
        assert disagreement(META, LARGE, 11, 45)


@pytest.mark.parametrize("masked", [False, True])
def test_the_device_explores_as_the_host_does(masked):
    random = np.random.default_rng(0)
    q, uniforms = random.normal(size=(9, 30, 4)).astype("f4"), random.random((9, 2, 30))
    masks, epsilons = random.random(q.shape) < 0.5 if masked else None, random.random((30, 9))
    q = np.where(masks, q, -np.inf) if masked else q
    tensors = (x if x is None else torch.from_numpy(x) for x in (q, masks, uniforms, epsilons.T))
    expected = epsilon_greedy(q, masks, uniforms, epsilons, 0)[0]
    np.testing.assert_array_equal(epsilon_greedy_on_device(*tensors), expected)


def trial(kind, game, config, seeds=(0,), gpu=1):
    env = EnvSpec(id=f"ALE/{game}-v5", args={"protocol": "atari100k"})
    evaluation = Evaluation(episodes=1, epsilon=0.5, max_episode_steps=5)
    return kind.settings_type.from_config(config), Task(env, seeds, 99, evaluation, gpu=gpu)


def copied(state):
    return {key: np.array(value) for key, value in state.items()}


PADDED = {
    "drq with every loss": (
        DeepMDPAgent,
        BRIEF | {"preset": "drq", "epsilon": 0.5, "losses": {n: {"class": n} for n in SHIPPED}},
    ),
    "soft C51": (
        DeepMDPAgent,
        BRIEF
        | {"atoms": 3, "dueling": "separate", "temperature": 0.5, "form": "kl"}
        | {"transition_model": "conv1", "priority": True},
    ),
    "PQN": (PQNAgent, {"encoder": "small", "lanes": 1, "rollout_steps": 4, "minibatches": 2}),
}


@pytest.mark.parametrize("case", PADDED)
def test_a_game_trains_beside_one_with_more_actions_as_it_does_alone(case):
    kind, config = PADDED[case]
    trials = [trial(kind, game, config) for game in ("Breakout", "Pong")]  # 4 actions, and 6
    assert len({kind.packing(*each).key for each in trials}) == 1
    with pretend_gpu():
        pack, alone = kind.of_trials(trials), kind(*trials[0])
        first = copied(alone.get_state())
        assert_same(pack.trial_state(0), first)
        for agent in pack, alone:
            agent.train(8)
        ours, expected = pack.trial_state(0), alone.get_state()
        assert ours.keys() == expected.keys()
        for key, value in expected.items():
            if key.startswith(("weights/", "target/", "adam/")):
                change = np.linalg.norm(value - first[key])
                assert np.linalg.norm(ours[key] - value) <= 0.02 * change + 1e-9, key
            else:
                np.testing.assert_allclose(ours[key], value, rtol=1e-3, err_msg=key)
        if case == "soft C51":
            values, own = pack.evaluate_trials()[0], alone.evaluate()
            for name in "return", "human_normalised", "q_loss", "q_mean", "reward_loss":
                np.testing.assert_allclose(values[name], own[name], rtol=1e-3, err_msg=name)


def test_a_pack_of_games_resumes_to_the_bit_in_halves_and_a_nan_stays_in_its_member(monkeypatch):
    monkeypatch.setattr(dqn_agent, "_HALVED_FROM", 3)
    config = BRIEF | {"preset": "der", "atoms": 3, "precision": "bf16"}
    trials = [trial(DeepQAgent, game, config) for game in ("Breakout", "Freeway", "Pong")]
    with pretend_gpu() as gpu:
        whole, resumed = DeepQAgent.of_trials(trials), DeepQAgent.of_trials(trials)
        whole.train(7)
        states = [copied(whole.trial_state(number)) for number in range(3)]
        states[1]["weights/encoder/conv0/weight"].fill(np.nan)
        resumed.set_trial_states(states)
        resumed.train(3)
        gpu.counts.clear()
        whole.train(3)
        assert gpu.counts["syncs"] == 2 * 3  # for each half's step
        for number in 0, 2:
            assert_same(whole.trial_state(number), resumed.trial_state(number))
        assert np.isnan(resumed.trial_state(1)["weights/q/dense1/bias"]).all()
        assert not resumed.notes
    with contextlib.closing(DeepQAgent(*trial(DeepQAgent, "Breakout", config, gpu=0))) as on_cpu:
        on_cpu.set_state(states[0])
        assert_same(on_cpu.get_state(), states[0])


def test_a_step_on_atari_waits_once_and_takes_no_more_operations_for_more_games():
    config, counts = BRIEF | {"preset": "drq", "priority": True}, []
    for games in ("Pong", "Freeway"), ("Pong", "Freeway", "Breakout", "Pong"):
        with pretend_gpu() as gpu:
            agent = DeepQAgent.of_trials([trial(DeepQAgent, game, config) for game in games])
            agent.train(7)
            gpu.counts.clear()
            agent.train(1)
        counts.append(gpu.counts)
    assert counts[0] == counts[1]
    assert (counts[0]["syncs"], counts[0]["graphs"]) == (1, 3)  # act, update, store


def test_games_with_unlike_actions_do_not_pack_if_a_users_part_would_see_the_padding():
    for part in (
        {"losses": {"own": {"class": "deep.toys:InverseDynamics"}}},
        {"exploration": "boltzmann"},
    ):
        trials = (trial(DeepQAgent, game, BRIEF | part) for game in ("Pong", "Qbert", "Freeway"))
        pong, qbert, freeway = (DeepQAgent.packing(*each).key for each in trials)
        assert pong == qbert != freeway


def test_joined_emulators_play_each_lane_as_its_own_game_on_fewer_threads_than_games():
    games, random = ["breakout", "freeway", "breakout"], np.random.default_rng(0)
    joined, own = JoinedEmulators(games, {}, 1), [SharedEmulator(x, {}, 1, 1) for x in games]
    firsts = [game.reset([0], [seed]) for seed, game in enumerate(own)]
    np.testing.assert_array_equal(joined.reset([0, 1, 2], [0, 1, 2]), np.concatenate(firsts))
    for number, actions in enumerate(random.integers(3, size=(30, 3))):
        if number == 20:
            np.testing.assert_array_equal(joined.reset([2], [None]), own[2].reset([0], [None]))
        steps = [game.step([0], [action]) for game, action in zip(own, actions, strict=True)]
        for ours, *each in zip(joined.step([0, 1, 2], actions), *steps, strict=True):
            np.testing.assert_array_equal(ours, np.concatenate(each))


def test_a_pack_that_does_not_fit_its_gpu_raises_so_that_it_is_split():
    trials = [trial(DeepQAgent, "Pong", {"preset": "drq"}, (seed,)) for seed in range(2)]
    with pretend_gpu(memory_bytes=10 * 2**30), pytest.raises(MemoryError, match="does not fit"):
        DeepQAgent.of_trials(trials)
