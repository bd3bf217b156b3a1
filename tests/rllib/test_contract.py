"""What every one of our algorithms promises as an RLlib algorithm."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.core.rl_module.rl_module import RLModule

from qsweep_algos import (
    DeepMDPConfig,
    DeepQConfig,
    InputError,
    PQNConfig,
    SoftQConfig,
    TabularQConfig,
    check_agent,
)
from qsweep_algos.catalog import built_in_agent

DEEP = {"warmup_steps": 32, "batch_size": 8, "hidden": [16], "replay_capacity": 256}
CASES = {
    "TabularQ": (TabularQConfig, "FrozenLake-v1", {"initial_q": 1}),
    "SoftQ": (SoftQConfig, "Taxi-v3", {}),
    "DeepQ": (DeepQConfig, "CartPole-v1", DEEP),
    "DeepMDP": (DeepMDPConfig, "CartPole-v1", DEEP),
    "PQN": (PQNConfig, "CartPole-v1", {"lanes": 3, "rollout_steps": 8, "hidden": [16]}),
}


@pytest.fixture(params=CASES)
def config(request):
    config_type, env, settings = CASES[request.param]
    return (
        config_type()
        .environment(env)
        .training(gamma=0.9, seeds=2, **settings)
        .reporting(min_sample_timesteps_per_iteration=200)
        .evaluation(evaluation_duration=2)
    )


def same(a, b):
    assert a.keys() == b.keys()
    assert a
    return all(np.array_equal(a[key], b[key]) for key in a)


def trained(config, iterations=1):
    algo = config.build_algo()
    for _ in range(iterations):
        algo.train()
    return algo


def test_it_is_an_rllib_algorithm_that_trains_and_reports(config):
    algo = config.build_algo()
    assert isinstance(config, AlgorithmConfig)
    assert isinstance(algo, Algorithm)
    before = algo.get_weights()
    algo.train()
    result = algo.train()
    assert not same(before, algo.get_weights())
    assert result["training_iteration"] == 2
    assert result["num_env_steps_sampled_lifetime"] == 400
    assert result["return"] == pytest.approx(np.mean(result["per_seed"]["return"]))
    assert result["evaluation"]["env_runners"]["episode_return_mean"] == result["return"]
    assert result["config"]["gamma"] == 0.9
    assert algo.evaluate()["per_seed"]["return"] == result["per_seed"]["return"]


@pytest.mark.parametrize("name", CASES)
def test_its_agent_passes_the_checks_that_a_users_must(name):
    _, env, settings = CASES[name]
    check_agent(built_in_agent(name), env, settings, steps=150)


def test_rllibs_seed_is_the_first_of_the_population(config):
    assert config.debugging(seed=5).task().seeds == (5, 6)


def test_a_checkpoint_at_a_relative_path_carries_on_bit_for_bit(config, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    algo = trained(config)
    algo.save_to_path("saved here")
    algo.save("through tune")
    algo.train()
    restored = config.build_algo()
    restored.restore(str(tmp_path / "through tune"))
    for other in (Algorithm.from_checkpoint(tmp_path / "saved here"), restored):
        assert other.train()["training_iteration"] == 2
        assert same(algo.get_weights(), other.get_weights())
    assert type(algo).from_checkpoint("saved here").steps == 200


def test_a_state_is_a_snapshot_and_holds_no_setting(config):
    algo = trained(config)
    state, weights = algo.get_state(), algo.get_weights()
    algo.train()
    frozen = config.copy().training(step_size=0).build_algo()
    frozen.set_state(state)
    frozen.train()
    assert same(weights, frozen.get_weights())


def test_the_module_acts_as_the_agent_and_follows_set_weights(config):
    algo, fresh = trained(config, 3), config.copy().debugging(seed=7).build_algo()
    module = fresh.get_module()
    assert isinstance(module, RLModule)
    fresh.set_weights(algo.get_weights())
    space = module.observation_space
    if isinstance(space, gym.spaces.Discrete):
        observations = np.arange(space.n)
    else:
        observations = np.random.default_rng(0).normal(size=(64, 4)).astype(np.float32)
    actions = module.forward_inference({"obs": torch.as_tensor(observations)})["actions"]
    assert actions.tolist() == algo.agent.act(observations).tolist()
    assert fresh.get_module(8) is not None
    assert fresh.get_module(0) is None


def test_callbacks_fire_in_order(config, tmp_path):
    calls = []

    class Recorder(RLlibCallback):
        pass

    events = ["on_algorithm_init", "on_evaluate_start", "on_evaluate_end", "on_train_result"]
    for event in [*events, "on_checkpoint_loaded"]:
        setattr(Recorder, event, lambda self, event=event, **_: calls.append(event))
    trained(config).save(str(tmp_path))
    trained(config.callbacks(Recorder)).restore(str(tmp_path))
    assert calls == [*events, "on_checkpoint_loaded"]


def test_a_reused_actor_equals_a_new_one(config):
    algo = trained(config)
    other = config.copy().training(gamma=0.5)
    assert algo.reset(other.to_dict())
    assert algo.train()["training_iteration"] == 1
    assert same(algo.get_weights(), trained(other).get_weights())


def test_lr_is_a_constant_step_size(config):
    by_lr, by_name = config.copy().training(lr=0.01), config.copy().training(step_size=0.01)
    assert same(trained(by_lr).get_weights(), trained(by_name).get_weights())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda c: c.training(gama=0.9), "Did you mean 'gamma'"),
        (lambda c: c.update_from_dict({"gama": 0.9}), "Did you mean 'gamma'"),
        (lambda c: c.env_runners(num_env_runners=2), "no effect"),
        (lambda c: c.resources(num_gpus=0.25), "num_gpus_per_learner"),
        (lambda c: c.callbacks(on_episode_end=lambda **_: None), "no effect"),
        (lambda c: c.rl_module(model_config={"fcnet_hiddens": [8]}), "model_config.*no effect"),
        (lambda c: c.env_runners(env_to_module_connector=lambda *_: []), "connector.*no effect"),
        (lambda c: c.env_runners(module_to_env_connector=lambda *_: []), "connector.*no effect"),
        (lambda c: c.training(gamma=2), "gamma"),
        (lambda c: c.environment("Pendulum-v1"), "Pendulum"),
    ],
)
def test_nothing_is_silently_ignored(config, change, message):
    with pytest.raises(InputError, match=message):
        change(config).build_algo()


def test_the_resource_request_has_the_gpu_share_and_the_memory(config):
    asked = config.learners(num_gpus_per_learner=0.25 if config.env == "CartPole-v1" else 0)
    (bundle,) = config.algo_class.default_resource_request(asked.to_dict()).bundles
    assert bundle.get("GPU", 0) == asked.num_gpus_per_learner
    assert bundle["memory"] > 0
