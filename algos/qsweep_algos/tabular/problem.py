"""An env as a table sees it: numbered states and actions, and its model if it has one."""

import functools
import math
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from qsweep_algos.envs.model import model_of
from qsweep_algos.envs.spec import EnvSpec
from qsweep_algos.errors import InputError
from qsweep_algos.mdp import FiniteMDP

MAX_PAIRS = 10**8


@dataclass(frozen=True)
class Problem:
    observation_space: gym.Space
    action_space: spaces.Discrete
    digits: tuple[range, ...]  # the values of each whole number in an observation
    mdp: FiniteMDP | None

    @property
    def states(self) -> int:
        return math.prod(map(len, self.digits))

    @property
    def actions(self) -> int:
        return int(self.action_space.n)

    def state_of(self, observation: Any) -> int:
        state = 0
        numbers = _numbers(self.observation_space, observation)
        for number, digit in zip(numbers, self.digits, strict=True):
            if number not in digit:
                raise ValueError(f"observation {observation!r} is not in {self.observation_space}")
            state = state * len(digit) + number - digit.start
        return state


def problem_of(spec: EnvSpec) -> Problem:
    """Raises `InputError` for an env that a table cannot hold."""
    return _problem(spec, model_of(spec))


@functools.lru_cache(maxsize=16)
def _problem(spec: EnvSpec, mdp: FiniteMDP | None) -> Problem:
    with spec.make() as env:
        observations, actions = env.observation_space, env.action_space
    if not isinstance(actions, spaces.Discrete):
        raise InputError(f"a table needs Discrete actions; {spec.label} has {actions}", ("env",))
    digits = _digits(observations)
    if digits is None:
        raise InputError(
            f"a table needs discrete observations; those of {spec.label} are not. Try DeepQ",
            ("env",),
        )
    log_states = sum(math.log(digit.stop - digit.start) for digit in digits)
    if log_states > math.log(MAX_PAIRS / int(actions.n)):
        raise InputError(
            f"{spec.label} has more than {MAX_PAIRS:,} pairs of state and action, "
            "the limit for a table. Try DeepQ",
            ("env",),
        )
    numbered = isinstance(observations, spaces.Discrete)
    return Problem(observations, actions, tuple(digits), mdp if numbered else None)


def _digits(space: gym.Space) -> list[range] | None:
    low: Any
    high: Any
    match space:
        case spaces.Discrete():
            low, high = space.start, int(space.start) + int(space.n) - 1
        case spaces.MultiDiscrete():
            low, high = space.start, space.start + space.nvec - 1
        case spaces.MultiBinary():
            low, high = np.zeros(space.shape), np.ones(space.shape)
        case spaces.Box() if not np.issubdtype(space.dtype, np.floating):
            low, high = space.low, space.high
        case spaces.Tuple() | spaces.Dict():
            parts = [
                _digits(p) for p in (space.values() if isinstance(space, spaces.Dict) else space)
            ]
            return None if None in parts else [digit for part in parts for digit in part or ()]
        case _:
            return None
    return [range(int(a), int(b) + 1) for a, b in zip(np.ravel(low), np.ravel(high), strict=True)]


def _numbers(space: gym.Space, observation: Any) -> list[int]:
    match space:
        case spaces.Discrete():
            return [int(observation)]
        case spaces.Tuple():
            parts = zip(space, observation, strict=True)
            return [number for part, value in parts for number in _numbers(part, value)]
        case spaces.Dict():
            return [n for key, part in space.items() for n in _numbers(part, observation[key])]
    return [int(number) for number in np.ravel(observation)]
