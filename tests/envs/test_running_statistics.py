"""Wrappers that remember: observation statistics are the seed's, and returns are the env's own."""

import io

import numpy as np
import pytest
from envs.learners import both, learner, quirk, trained
from stored import run

from qsweep.policies.playback import play
from qsweep.policies.restore import restore_agent
from qsweep_algos import EnvSpec, Evaluation, Task
from qsweep_algos.catalog import agent_class
from qsweep_algos.checkpoint import read_checkpoint, write_checkpoint
from qsweep_algos.envs.checks.random_play import notes_on
from qsweep_algos.stepping import SeedEnvs
from qsweep_algos.upgrade import CONVENTIONS

OBSERVATIONS = "gymnasium.wrappers:NormalizeObservation"
REWARDS = "gymnasium.wrappers:NormalizeReward"
CLIP = {"class": "gymnasium.wrappers:ClipReward", "min_reward": -9, "max_reward": 0.5}


def thermometer(*wrappers):
    return EnvSpec(id="envs.remembering:Thermometer", args={"wrappers": list(wrappers)})


def stored(state):
    write_checkpoint(file := io.BytesIO(), state, {})
    file.seek(0)
    return read_checkpoint(file)[0]


@pytest.mark.parametrize("wrapper", [OBSERVATIONS, "envs.remembering:Centred"])
def test_evaluation_has_the_seeds_statistics_frozen_and_a_resume_keeps_them(wrapper):
    env = thermometer(wrapper, REWARDS)
    assert not list(notes_on(env, False))
    agent = trained("DeepQ", env, 200, gamma=0.1)
    resumed = learner("DeepQ", env, gamma=0.1)
    resumed.set_state(stored(agent.get_state()))
    for each in agent, resumed:
        assert each.evaluate()["return"] == pytest.approx([1, 1]) and not each.notes
        each.train(20)
    np.testing.assert_equal(resumed.get_state(), agent.get_state())
    for member in 0, 1:
        frozen = resumed.evaluation_env(member)
        readings = {frozen.reset(seed=seed)[0].item() for seed in range(20)}
        assert sorted(readings) == pytest.approx([-1, 1], abs=0.25)


@both
@pytest.mark.parametrize("wrappers", [[REWARDS, CLIP], ["envs.remembering:Novelty"]])
def test_a_reward_with_a_history_shapes_learning_alone(algorithm, wrappers):
    agent = trained(algorithm, quirk("Marathon", length=7, wrappers=wrappers), 60, gamma=0.0)
    results = agent.evaluate()
    assert results["return"].tolist() == [7, 7] and results["train_return"] == pytest.approx([7, 7])
    assert abs(agent.q_values([0]).mean() - 1) > 0.05


def test_an_earlier_releases_sweep_goes_on_with_wrapped_rewards():
    env = quirk("Marathon", length=7, wrappers=[REWARDS, CLIP])
    agent = learner("TabularQ", env.model_copy(update={"conventions": CONVENTIONS["0.2.0"]}))
    assert agent.evaluate()["return"].max() <= 3.5


def test_the_envs_of_a_users_agent_keep_them():
    envs, resumed = (SeedEnvs(thermometer(OBSERVATIONS), (0, 1), False) for _ in range(2))
    for _ in range(10):
        envs[1].step(0)
    assert not resumed.set_state(stored(envs.get_state()))
    np.testing.assert_equal(resumed.statistics(1), envs.statistics(1))


def test_an_rllib_baseline_keeps_them():
    kind, task = (
        agent_class("PPO"),
        Task(thermometer(OBSERVATIONS, REWARDS), (0,), 64, Evaluation()),
    )
    config = {"train_batch_size_per_learner": 32, "minibatch_size": 32, "num_epochs": 1}
    agent, resumed = (kind(kind.settings_type.from_config(config), task) for _ in range(2))
    agent.train(32)
    resumed.set_state(stored(agent.get_state()))
    assert abs(resumed.evaluation_env().reset(seed=0)[0].item()) == pytest.approx(1, abs=0.5)
    assert 0 < agent.evaluate()["return"] == resumed.evaluate()["return"] <= 1


def test_a_stored_policy_is_played_with_them(tmp_path):
    env = {"id": "envs.remembering:Thermometer", "wrappers": [OBSERVATIONS, REWARDS]}
    config = {"gamma": 0.1, "step_size": 0.02, "warmup_steps": 40, "steps_per_update": 1}
    record = run(tmp_path, algorithm="DeepQ", env=env, steps=200, config=config)
    assert play(record, record.trials[0], 1, 10, None, print).mean == pytest.approx(1)
    assert restore_agent(record, record.trials[0]).evaluate()["return"] == pytest.approx([1, 1])
