"""RLlib's own algorithms, as agents."""

import numpy as np
import pytest

from qsweep_algos import EnvSpec, Evaluation, InputError, Task
from qsweep_algos.catalog import agent_class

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


def test_a_seed_depends_on_neither_its_neighbours_nor_evaluation():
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


@pytest.mark.parametrize(
    ("name", "config", "env"), [("PPO", PPO, "Pendulum-v1"), ("DQN", DQN, "FrozenLake-v1")]
)
def test_a_restored_baseline_acts_the_same_goes_on_and_says_what_it_lost(name, config, env):
    agent, restored = build(name, config, env), build(name, config, env, seeds=(5,))
    agent.train(128 if name == "PPO" else 32)
    restored.set_state(agent.get_state())
    agent.observation_space.seed(0)
    observations = np.array([agent.observation_space.sample() for _ in range(8)])
    assert np.array_equal(agent.act(observations), restored.act(observations))
    assert np.array_equal(weights(agent, 0), weights(restored, 0))
    assert "replay buffer" in restored.notes[0]
    restored.train(128 if name == "PPO" else 32)
    assert restored.evaluate()["sampled"][0] == 2 * agent.evaluate()["sampled"][0]


@pytest.mark.parametrize(
    ("config", "message"),
    [({"clip_parm": 0.1}, "Did you mean 'clip_param'"), ({}, "one iteration takes 4,000 steps")],
)
def test_bad_configs_are_refused(config, message):
    with pytest.raises(InputError, match=message):
        build("PPO", config)
