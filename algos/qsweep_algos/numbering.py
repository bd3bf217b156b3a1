"""Numbers the observations of a discrete space, so that they can index a table."""

import math
from collections import Counter
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from qsweep_algos.errors import InputError


class Numbering:
    """Call it with an observation for its number, from 0 to `count` − 1.

    The space is Discrete, MultiDiscrete, MultiBinary, an integer Box, or a Tuple or Dict of them.
    """

    def __init__(self, space: gym.Space) -> None:
        self._space, self._digits = space, _digits(space, "the observation")
        sizes = Counter(digit.stop - digit.start for digit in self._digits)
        self.count: int = math.prod(size**times for size, times in sizes.items())

    def __call__(self, observation: Any) -> int:
        state = 0
        for number, digit in zip(_numbers(self._space, observation), self._digits, strict=True):
            if number not in digit:
                raise ValueError(f"observation {observation!r} is not in {self._space}")
            state = state * len(digit) + number - digit.start
        return state


def _digits(space: gym.Space, where: str) -> list[range]:
    """The values of each whole number in an observation."""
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
            parts = space.items() if isinstance(space, spaces.Dict) else enumerate(space)
            return [digit for key, part in parts for digit in _digits(part, f"{where}[{key!r}]")]
        case _:
            kind = "a Box of floats" if isinstance(space, spaces.Box) else type(space).__name__
            raise InputError(
                f"a table needs discrete observations, but {where} is {kind}", ("env",)
            )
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
