"""RLlib's own algorithms, as agents."""

import io
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import stored
import torch

from qsweep.store.upgrade import lost_replay
from qsweep_algos import EnvSpec, Evaluation, InputError, Task
from qsweep_algos.catalog import agent_class
from qsweep_algos.checkpoint import read_checkpoint, write_checkpoint
from qsweep_algos.resuming import through_a_file
from qsweep_algos.rllib.baseline_env import ModelInput

PPO = {"train_batch_size_per_learner": 128, "minibatch_size": 64, "num_epochs": 1}
DQN = {"min_sample_timesteps_per_iteration": 16, "num_steps_sampled_before_learning_starts": 16}


def build(name, config, env="CartPole-v1", seeds=(0,)):
    agent_type = agent_class(name)
    settings = agent_type.settings_type.from_config(config)
    task = Task(EnvSpec(id=env), seeds, 1000, Evaluation(episodes=2))
    agent_type.describe(settings, task)
    return agent_type(settings, task)


def weights(agent, member):
    return next(agent._algorithms[member].get_module().parameters()).detach().numpy().copy()


def test_a_seed_depends_on_neither_its_neighbours_nor_evaluation_and_leaves_torch_as_it_was():
    torch.use_deterministic_algorithms(False)
    pair, alone = build("PPO", PPO, seeds=(0, 1)), build("PPO", PPO, seeds=(1,))
    untrained = weights(alone, 0)
    pair.train(150)
    pair.evaluate()
    pair.train(150)
    alone.train(300)
    assert np.array_equal(weights(pair, 1), weights(alone, 0))
    assert not np.array_equal(weights(pair, 0), weights(pair, 1))
    assert not np.array_equal(untrained, weights(alone, 0))
    assert pair.evaluate()["return"][1] == alone.evaluate()["return"][0]
    assert pair.evaluate()["sampled"].tolist() == [256, 256]  # never more than the budget
    assert not torch.are_deterministic_algorithms_enabled()


@pytest.mark.parametrize(
    ("name", "config", "env"), [("PPO", PPO, "Pendulum-v1"), ("DQN", DQN, "FrozenLake-v1")]
)
def test_a_restored_baseline_acts_the_same_and_goes_on(name, config, env):
    agent, restored = build(name, config, env), build(name, config, env, seeds=(5,))
    agent.train(128 if name == "PPO" else 32)
    restored.set_state(agent.get_state())
    agent.observation_space.seed(0)
    observations = np.array([agent.observation_space.sample() for _ in range(8)])
    assert np.array_equal(agent.act(observations), restored.act(observations))
    assert np.array_equal(weights(agent, 0), weights(restored, 0))
    assert not restored.notes
    restored.train(128 if name == "PPO" else 32)
    assert restored.evaluate()["sampled"][0] == 2 * agent.evaluate()["sampled"][0]


@pytest.mark.parametrize("kind", ["PrioritizedEpisodeReplayBuffer", "EpisodeReplayBuffer"])
def test_a_restored_baseline_replays_what_it_would_have(kind):
    config = DQN | {"replay_buffer_config": {"type": kind, "capacity": 50}}
    agent, restored = build("DQN", config), build("DQN", config)
    agent.train(96)
    restored.set_state(through_a_file(agent.get_state()))

    def replayed(each):
        replay = each._algorithms[0].local_replay_buffer
        episodes = replay.sample(num_items=20, n_step=1, beta=0.4, sample_episodes=True)
        return replay.get_num_timesteps(), [e.get_observations(0).tolist() for e in episodes]

    assert replayed(restored) == replayed(agent)
    assert replayed(agent)[0] > 16
    restored.train(96)  # by when it has evicted what it was given
    assert restored._algorithms[0].local_replay_buffer.get_added_timesteps() == 192


def test_a_stored_baseline_begins_again_if_its_replay_is_or_was_lost(tmp_path, capsys):
    def run(steps, edits=None):
        keys = {"algorithm": "DQN", "config": DQN, "seeds": 1, "env": "CartPole-v1"}
        record = stored.run(
            tmp_path, edits, **keys, steps=steps, evaluation={"points": 1, "episodes": 1}
        )
        return record.trials[0], lost_replay(record.trials[0])

    old, _ = run(16)
    with Path(old.checkpoint).open("r+b") as file:  # as format 2 had it
        state, about = read_checkpoint(io.BytesIO(file.read()))
        del state["replays"]
        file.seek(0)
        write_checkpoint(file, state, about)
        file.truncate()
    again, _ = run(32)
    assert (again.steps.tolist(), again.notes) == ([16, 32], [])
    assert again.times[0] > old.times[0]
    assert run(48)[0].times[0] == again.times[0]

    rows = next(tmp_path.glob("runs/s/trials/*/000003-*.all.json"))
    note = "resumed at step 32 from RLlib's own state, which leaves out the replay buffer and the"
    rows.write_text(rows.read_text().replace('"notes":[]', f'"notes":["{note}"]'))
    assert run(48)[1] and "--redo-stale" in capsys.readouterr().err
    redone, is_lost = run(48, "redo")
    assert (redone.steps.tolist(), is_lost) == ([16, 32, 48], False)


@pytest.mark.parametrize(
    ("config", "message"),
    [({"clip_parm": 0.1}, "Did you mean 'clip_param'"), ({}, "one iteration takes 4,000 steps")],
)
def test_bad_configs_are_refused(config, message):
    with pytest.raises(InputError, match=message):
        build("PPO", config)


class Endless(gym.Env):
    """Pays 1 a step for ever, and shows a given space."""

    action_space = gym.spaces.Discrete(2)

    def __init__(self, space):
        self.observation_space = space

    def reset(self, *, seed=None, options=None):
        return self.observation_space.sample(), {}

    def step(self, action):
        return self.observation_space.sample(), 1.0, False, False, {}


@pytest.mark.parametrize(
    ("space", "cap", "expected"),
    [
        (gym.spaces.Box(0, 1, (3, 5)), None, 1_000),
        (gym.spaces.Box(0, 1, (10, 10, 4), bool), 5, 5),
        (gym.spaces.Box(0, 255, (4, 84, 84), np.uint8), 5, 5),
    ],
)
def test_baselines_take_any_grid_and_are_capped_as_we_are(space, cap, expected):
    env = EnvSpec(id="Endless", factory=lambda _: Endless(space))
    task, kind = (
        Task(env, (0,), 1000, Evaluation(episodes=1, max_episode_steps=cap)),
        agent_class("PPO"),
    )
    agent = kind(kind.settings_type.from_config(PPO), task)
    steps = 0 if space.dtype == np.uint8 else 128  # Atari's network is slow to train.
    agent.train(steps)
    values = agent.evaluate()
    assert (values["return"], values["sampled"]) == (expected, steps)
    assert agent.act(np.array([space.sample()])).shape == (1,)
    (note,) = agent.notes
    assert note.startswith("1 of 1 evaluation episodes") and "max_episode_steps" in note


def test_a_baseline_takes_actions_that_do_not_start_at_0():
    class PaysItsAction(Endless):
        action_space = gym.spaces.Discrete(2, start=5)

        def step(self, action):
            return 0, float(action), True, False, {}

    env = EnvSpec(id="Pays", factory=lambda _: PaysItsAction(gym.spaces.Discrete(1)))
    kind = agent_class("PPO")
    agent = kind(kind.settings_type.from_config(PPO), Task(env, (0,), 1000, Evaluation(episodes=1)))
    assert agent.evaluate()["return"].tolist() == agent.act([0]).tolist() in ([5], [6])
    assert not agent.notes


def test_ataris_bytes_reach_a_baseline_channels_last_and_from_0_to_1():
    frames = np.zeros((4, 84, 84), np.uint8)
    frames[3, 1, 2] = 255
    seen = ModelInput(gym.spaces.Box(0, 255, frames.shape, np.uint8), own_filters=False)
    assert seen(frames) in seen.space and seen(frames)[1, 2].tolist() == [0, 0, 0, 1]
