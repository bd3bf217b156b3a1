"""Holds what a GPU does in the host's place to the host's own way, for `doctor`."""

import copy
import dataclasses
import functools
from collections.abc import Callable
from contextlib import closing
from typing import Any

import numpy as np
from gymnasium import spaces

from qsweep_algos.agent import State, Task
from qsweep_algos.deep.agent import NetworkAgent
from qsweep_algos.deep.dqn.agent import DeepQAgent
from qsweep_algos.deep.networks.observations import Packer
from qsweep_algos.deep.pqn.agent import PQNAgent
from qsweep_algos.deep.replay.agreement import disagreement
from qsweep_algos.deep.replay.device_collector import MOST_STEPS
from qsweep_algos.envs.spec import EnvSpec
from qsweep_algos.nn import device

_TOLERANCE = 0.05  # of how far training moved the weights
_RANDOM = {"epsilon": 1, "hidden": [16]}  # so that rounding changes no action
_REPLAY = {"warmup_steps": 4, "steps_per_update": 4, "batch_size": 4, "replay_capacity": 99}
_ROLLOUT = {"lanes": 2, "rollout_steps": 4, "epochs": 1, "minibatches": 2}


def check_loops(say: Callable[[str], None]) -> bool:
    faults = []
    for name, check in _CHECKS.items():
        faults.append(fault := check())
        say(f"FAILED: {name}. It differs in {fault}" if fault else f"ok: {name}")
    return not any(faults)


def _replay() -> str | None:
    stacks = Packer(spaces.Box(0, 255, (4, 84, 84), np.uint8), 4)
    return disagreement(device.choose(1.0), stacks, 11, 30)


def _twin(kind: type[NetworkAgent], name: str, config: dict[str, Any]) -> str | None:
    task = Task(EnvSpec(id=name, args={"max_episode_steps": 20}), (0, 1))
    settings, steps = kind.settings_type.from_config(_RANDOM | config), 6 * MOST_STEPS
    _, found = _trained(kind(settings, dataclasses.replace(task, gpu=1.0)), steps)
    return _unlike(found, *_trained(kind(settings, task), steps))


def _games() -> str | None:
    config = _RANDOM | _REPLAY | {"preset": "drq", "encoder": "small", "steps_per_update": 1}
    settings = DeepQAgent.settings_type.from_config(config)
    trials = [(settings, Task(EnvSpec(id=f"ALE/{x}-v5"), gpu=1.0)) for x in ("Breakout", "Pong")]
    _, found = _trained(DeepQAgent.of_trials(trials), 10)
    return _unlike(found, *_trained(DeepQAgent(*trials[0]), 10))


def _trained(agent: NetworkAgent, steps: int) -> tuple[State, State]:
    """Its first trial's state, before and after."""
    with closing(agent):
        before = copy.deepcopy(agent.trial_state(0))
        agent.train(steps)
        return before, agent.trial_state(0)


def _unlike(found: State, before: State, expected: State) -> str | None:
    weights = [key for key in expected if key.startswith("weights/")]
    for key, value in expected.items():
        if np.shape(found[key]) != np.shape(value):
            return f"the shape of {key}"
        is_learnt = key.startswith(("weights/", "target/", "adam/")) or key.endswith("/value")
        if not (is_learnt or np.allclose(found[key], value, rtol=0.01, atol=1e-4)):
            return key
    gap, moved = (
        np.linalg.norm([np.linalg.norm(state[key] - expected[key]) for key in weights])
        for state in (found, before)
    )
    return None if gap <= _TOLERANCE * moved else f"the weights, by {gap / moved:.0%}"


_CHECKS: dict[str, Callable[[], str | None]] = {
    "the GPU's replay and priorities, against the host's": _replay,
    "DeepQ with CartPole on the GPU, against the CPU": functools.partial(
        _twin, DeepQAgent, "CartPole-v1", _REPLAY
    ),
    **{
        f"PQN with {name} on the GPU, against the CPU": functools.partial(
            _twin, PQNAgent, name, _ROLLOUT
        )
        for name in ("Acrobot-v1", "MountainCar-v0")
    },
    "Breakout in a pack with Pong, against Breakout alone": _games,
}
