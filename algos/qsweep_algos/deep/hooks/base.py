"""What you subclass to measure or change the network as it trains, and what it is given."""

from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np
from torch import Tensor


class SeedLearner(Protocol):
    """One seed's learner. A dense weight is (inputs, outputs), and a convolution's (outputs,
    height, width, inputs).
    """

    step: int  # env steps so far
    random: np.random.Generator
    weights: dict[str, Tensor]  # all that learn, by name. Change them in place, or assign
    target_weights: dict[str, Tensor]  # the target network's; PQN has none

    @property
    def total_steps(self) -> int | None:
        """The run's length. A sweep whose hook reads this cannot be extended by `steps`."""

    def fresh_weights(self) -> dict[str, Tensor]:
        """A new draw of `weights`, as they are initialised."""

    def activations(self) -> dict[str, Tensor]:
        """What comes out of each ReLU on a replayed batch, by layer. Units are the last axis."""

    def reset_optimizer(self) -> None:
        """Adam forgets its moments and its count."""

    def restart_annealing(self) -> None:
        """Under `anneal`, `n_step` and `gamma` go back to where they began."""


class Hook:
    """Called for each seed, every `period_steps`. It is made as `Class(**arguments)`.

    Each seed has an instance, whose numbers, arrays and tensors are checkpointed.
    """

    period_steps = 1_000  # unless the sweep file gives another
    delay_steps = 0  # With 1, an evaluation at a period's end sees the network from before the call

    def __call__(self, learner: SeedLearner) -> Mapping[str, Any] | None:
        """May return metrics: numbers by name, which are logged from the next evaluation on."""
        raise NotImplementedError("write `def __call__(self, learner)`")
