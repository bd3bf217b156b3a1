"""εz-greedy (Dabney et al. 2021): with chance ε, repeats a random action for n steps, n ∝ n⁻²."""

import numpy as np
from numpy.typing import NDArray

from qsweep_algos.deep.exploration.base import Exploration


class Persistent(Exploration):
    def __init__(self, epsilon: float = 0.05, exponent: float = 2.0, longest: int = 10_000) -> None:
        if not (0 <= epsilon <= 1 and exponent > 1 and longest >= 1):
            raise ValueError("it needs 0 ≤ epsilon ≤ 1, exponent > 1 and longest ≥ 1")
        self.epsilon, self.exponent, self.longest = epsilon, exponent, longest
        self.action = self.left = 0

    def act(self, q: NDArray[np.float64], random: np.random.Generator, first: bool) -> int:
        if first or not self.left or q[self.action] == -np.inf:
            self.action, self.left = int(q.argmax()), 1
            if random.random() < self.epsilon:
                self.action = int(random.choice(np.flatnonzero(q > -np.inf)))
                self.left = min(int(random.zipf(self.exponent)), int(self.longest))
        self.left -= 1
        return self.action
