"""The transitions that one update learns from."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

Masks = NDArray[np.bool_] | None


class Batch(NamedTuple):
    """Each is (members, batch, ...). The first four are one step, whatever `n_step` is."""

    observation: Tensor
    action: Tensor
    reward: Tensor
    next_observation: Tensor
    n_step_return: Tensor
    discount: Tensor  # γ^steps, or 0 after a termination
    bootstrap_observation: Tensor
    step_discount: Tensor  # the same for one step
    mask: Tensor | None = None  # the actions allowed: (members, batch, actions)
    bootstrap_mask: Tensor | None = None
    importance: Tensor | None = None  # prioritised replay's weight on each sample's losses
    normals: Tensor | None = None  # for noisy layers: (members, 3, noise size)
    # For a loss with a horizon K, each (members, batch, K, ...): the steps from this one on, and
    # the states that they lead to. Past an episode's end they are 0, and its last state.
    ahead_action: Tensor | None = None
    ahead_reward: Tensor | None = None
    ahead_observation: Tensor | None = None
    ahead_valid: Tensor | None = None

    def to(self, device: torch.device) -> "Batch":
        return Batch._make(None if tensor is None else tensor.to(device) for tensor in self)
