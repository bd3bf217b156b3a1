"""Random numbers that depend on a seed and a counter alone, so they need no saving."""

import math

import numpy as np
from numpy.typing import NDArray

from qsweep_algos import seeding

_NUMBERS_PER_BLOCK = 8192


class Stream:
    """`stream[i]` is the i-th draw of uniforms in [0, 1) for each seed: (seeds, *shape).

    With `normal` they are standard normals.
    """

    def __init__(
        self, seeds: tuple[int, ...], name: str, *shape: int, normal: bool = False
    ) -> None:
        self._seeds, self._name, self._normal = seeds, name, normal
        self._shape = (max(1, _NUMBERS_PER_BLOCK // math.prod(shape)), *shape)
        self._block = -1
        self._numbers = np.zeros(0)

    def __getitem__(self, index: int) -> NDArray[np.float64]:
        block, row = divmod(index, self._shape[0])
        if block != self._block:
            drawn = {seed: self._draw(seed, block) for seed in set(self._seeds)}
            self._numbers = np.stack([drawn[seed] for seed in self._seeds], 1)
            self._block = block
        return self._numbers[row]

    def _draw(self, seed: int, block: int) -> NDArray[np.float64]:
        random = seeding.generator(seed, self._name, block)
        return (random.standard_normal if self._normal else random.random)(self._shape)
