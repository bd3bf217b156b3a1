"""Takes each action with a chance ∝ exp(Q/temperature)."""

import numpy as np
from numpy.typing import NDArray

from qsweep_algos.deep.exploration.base import Exploration


class Boltzmann(Exploration):
    def __init__(self, temperature: float = 1.0) -> None:
        if temperature < 0:
            raise ValueError("temperature must be at least 0")
        self.temperature = temperature

    def act(self, q: NDArray[np.float64], random: np.random.Generator, first: bool) -> int:
        return int(np.argmax(q + self.temperature * random.gumbel(size=len(q))))
