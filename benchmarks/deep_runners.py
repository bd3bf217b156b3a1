"""One library on one piece of work, as a process that `benchmarks.deep` times in turns.

All libraries get the same network, batch, updates a step, target period, ε and loss, with plain
DQN targets. The clock starts after the warm-up and some updates, and leaves out evaluation.
"""

import functools
import json
import math
import os
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any
from unittest import mock

import numpy as np
import torch

STEPS_PER_UPDATE, TARGET_PERIOD, EPSILON, STEP_SIZE = 4, 500, 0.05, 5e-4
LANES, ROLLOUT_STEPS, EPOCHS, MINIBATCHES = 32, 25, 2, 4  # PQN's


@dataclass(frozen=True)
class Work:
    env: str
    batch_size: int
    capacity: int
    warmup_steps: int
    hidden: tuple[int, ...]
    chunk_steps: int


WORKS = {
    "cartpole": Work("CartPole-v1", 64, 50_000, 1_000, (64, 64), 200),
    "pqn": Work("CartPole-v1", 200, 0, 1_600, (64, 64), 2 * LANES * ROLLOUT_STEPS),
    # A warm-up of several games, because frames that are alike would flatter our convolutions.
    "pong": Work("ALE/Pong-v5", 32, 10_000, 4_000, (512,), 40),
    "kung-fu": Work("ALE/KungFuMaster-v5", 32, 10_000, 4_000, (512,), 40),
}

Train = Callable[[int], int]  # Takes about so many steps of each seed; returns the steps of all.


def _leave_out(kernel: str) -> None:
    from qsweep_algos.deep.fused import learner
    from qsweep_algos.nn import operations
    from qsweep_algos.nn.kernels import patches

    def every_patch(x: Any, geometry: Any) -> tuple[Any, Any]:
        numbers = np.arange(len(x) * math.prod(patches.output_sides(x, geometry)))
        return numbers, numbers

    if kernel in ("update", "matrix"):
        learner._MOST_WEIGHTS = 0
    if kernel == "matrix":  # The other two multiply by this one, so they go too.
        operations.compiles = lambda _: False
    elif kernel == "patch":
        operations.distinct = every_patch


def _step_sizes(count: int) -> list[float]:
    return [STEP_SIZE * 1.2 ** (n - count // 2) for n in range(count)]


def qsweep(
    work: Work,
    seeds: int = 1,
    algorithm: str = "DeepQ",
    without: str = "",
    step_sizes: int = 1,
    **changes: Any,
) -> Train:
    from qsweep_algos import EnvSpec, Task
    from qsweep_algos.catalog import built_in_agent

    if without:
        _leave_out(without)
    config: dict[str, Any] = {"epsilon": EPSILON, "hidden": work.hidden}
    if work is WORKS["pqn"]:
        algorithm = "PQN"
        config |= {"lanes": LANES, "rollout_steps": ROLLOUT_STEPS}
        config |= {"epochs": EPOCHS, "minibatches": MINIBATCHES}
    else:
        config |= {"batch_size": work.batch_size, "replay_capacity": work.capacity}
        config |= {"warmup_steps": work.warmup_steps, "steps_per_update": STEPS_PER_UPDATE}
        config |= {"target_period_steps": TARGET_PERIOD, "double": False}
    kind = built_in_agent(algorithm)
    task = Task(EnvSpec(id=work.env), tuple(range(seeds)))
    configs = (config | {"step_size": size} | changes for size in _step_sizes(step_sizes))
    trials = [(kind.settings_type.from_config(each), task) for each in configs]
    agent = kind.of_trials(trials) if step_sizes > 1 else kind(*trials[0])

    def train(steps: int) -> int:
        agent.train(steps)
        return steps * seeds * step_sizes

    return train


def rejax(work: Work, seeds: int = 16, capacity: int = 2_000, step_sizes: int = 1) -> Train:
    """All in JAX, the envs too. It slows with the size of its replay, so it gets a small one."""
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})  # XLA makes a thread for each core.
    import jax
    from rejax import DQN, PQN

    shared = {"env": work.env, "learning_rate": STEP_SIZE, "max_grad_norm": 10.0}
    shared |= {"eps_start": EPSILON, "eps_end": EPSILON}
    if work is WORKS["pqn"]:
        each = LANES * ROLLOUT_STEPS
        sizes = {"num_steps": ROLLOUT_STEPS, "num_epochs": EPOCHS, "num_minibatches": MINIBATCHES}
        algorithm = PQN.create(**shared, num_envs=LANES, td_lambda=0.65, **sizes)
    else:
        each = STEPS_PER_UPDATE  # It updates once for each step of all its envs.
        algorithm = DQN.create(
            **shared,
            num_envs=each,
            batch_size=work.batch_size,
            buffer_size=capacity,
            fill_buffer=work.warmup_steps,
            target_update_freq=TARGET_PERIOD,
            ddqn=False,
            agent_kwargs={"activation": "relu"},
        )

    def at_step_size(size: Any, state: Any) -> Any:
        """The optimiser is a static part of the state, so each member's own is put in here."""
        own = algorithm.replace(learning_rate=size).init_state(jax.random.key(0)).q_ts.tx
        after = algorithm.train_iteration(state.replace(q_ts=state.q_ts.replace(tx=own)))
        return after.replace(q_ts=after.q_ts.replace(tx=state.q_ts.tx))

    iterate = jax.vmap(algorithm.train_iteration)
    if step_sizes > 1:
        sizes_of_all = np.repeat(np.float32(_step_sizes(step_sizes)), seeds)
        iterate, seeds = functools.partial(jax.vmap(at_step_size), sizes_of_all), len(sizes_of_all)
    advance = jax.jit(lambda state, n: jax.lax.fori_loop(0, n, lambda _, s: iterate(s), state))
    state = advance(jax.vmap(algorithm.init_state)(jax.random.split(jax.random.key(0), seeds)), 1)

    def train(steps: int) -> int:
        nonlocal state
        state = jax.block_until_ready(advance(state, steps // each))
        return steps // each * each * seeds

    return train


def _wrapped_atari(work: Work) -> Any:
    """The usual preprocessing, with the same sticky actions as ours."""
    import ale_py
    import gymnasium as gym

    gym.register_envs(ale_py)
    env = gym.wrappers.AtariPreprocessing(gym.make(work.env, frameskip=1), noop_max=0)
    return gym.wrappers.FrameStackObservation(env, 4)


def stable_baselines3(work: Work) -> Train:
    from stable_baselines3 import DQN

    atari = work.env.startswith("ALE/")
    model = DQN(
        "CnnPolicy" if atari else "MlpPolicy",
        _wrapped_atari(work) if atari else work.env,
        policy_kwargs={"net_arch": [] if atari else list(work.hidden)},  # Its CNN ends in 512.
        learning_rate=STEP_SIZE,
        buffer_size=work.capacity,
        learning_starts=work.warmup_steps,
        batch_size=work.batch_size,
        train_freq=STEPS_PER_UPDATE,
        target_update_interval=TARGET_PERIOD,
        exploration_initial_eps=EPSILON,
        exploration_final_eps=EPSILON,
        device="cpu",
        seed=0,
    )

    def train(steps: int) -> int:
        model.learn(steps, reset_num_timesteps=False)
        return steps

    return train


def rllib(work: Work) -> Train:
    import gymnasium as gym
    import numpy as np
    from ray.rllib.algorithms.dqn import DQN, DQNConfig
    from ray.rllib.core.rl_module.default_model_config import DefaultModelConfig

    from qsweep_algos.rllib.rllib_private import NoLogFolder

    class Atari(gym.wrappers.TransformObservation):
        def __init__(self, config: Any) -> None:
            space = gym.spaces.Box(0, 1, (84, 84, 4), np.float32)
            scaled = lambda frames: frames.transpose(1, 2, 0) / np.float32(255)  # noqa: E731
            super().__init__(_wrapped_atari(work), scaled, space)

    if work.env.startswith("ALE/"):
        filters = [[32, 8, 4, "valid"], [64, 4, 2, "valid"], [64, 3, 1, "valid"]]
        env: Any = Atari
        model = DefaultModelConfig(conv_filters=filters, head_fcnet_hiddens=list(work.hidden))
    else:
        env = work.env
        model = DefaultModelConfig(
            fcnet_hiddens=list(work.hidden), fcnet_activation="relu", head_fcnet_hiddens=[]
        )
    config = DQNConfig().environment(env).rl_module(model_config=model).debugging(seed=0)
    config.env_runners(num_env_runners=0, rollout_fragment_length=STEPS_PER_UPDATE)
    config.reporting(
        min_time_s_per_iteration=0, min_sample_timesteps_per_iteration=work.chunk_steps
    )
    config.training(
        lr=STEP_SIZE,
        epsilon=EPSILON,
        train_batch_size_per_learner=work.batch_size,
        replay_buffer_config={"type": "EpisodeReplayBuffer", "capacity": work.capacity},
        num_steps_sampled_before_learning_starts=work.warmup_steps,
        target_network_update_freq=TARGET_PERIOD,
        double_q=False,
        dueling=False,
    )
    # It would start Ray only to share its config and weights with env runners that it lacks.
    mock.patch("ray.put", lambda value: value).start()
    algorithm = type("DQN", (NoLogFolder, DQN), {})(config)

    def train(steps: int) -> int:
        iterations = range(steps // work.chunk_steps)
        return sum(algorithm.train()["env_runners"]["num_env_steps_sampled"] for _ in iterations)

    return train


def main(module: str, name: str, options: str) -> None:
    """For each line of input, trains for about so many CPU-seconds and prints steps per second."""
    torch.set_num_threads(1)
    work = WORKS[name]
    libraries = {"qsweep_algos": qsweep, "rejax": rejax, "ray": rllib}
    train = (libraries | {"stable_baselines3": stable_baselines3})[module](
        work, **json.loads(options)
    )
    train(work.warmup_steps + work.chunk_steps)
    for line in sys.stdin:
        began, steps = time.process_time(), 0
        while time.process_time() - began < float(line):
            steps += train(work.chunk_steps)
        print("rate", steps / (time.process_time() - began), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
