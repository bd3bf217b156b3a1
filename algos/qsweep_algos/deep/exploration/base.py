"""What you subclass to explore in another way than ε-greedy."""

import numpy as np
from numpy.typing import NDArray


class Exploration:
    """Chooses the actions of one training env. It is made as `Class(**arguments)`.

    Each env has an instance, whose numbers and arrays are checkpointed.
    """

    def act(self, q: NDArray[np.float64], random: np.random.Generator, first: bool) -> int:
        """An index into `q`, which is −∞ where illegal. `first` is true as an episode starts."""
        raise NotImplementedError("write `def act(self, q, random, first)`")
