"""What you subclass to change Q-learning's target."""

import torch
from torch import Tensor


class Target(torch.nn.Module):
    """What the state that a return bootstraps from is worth, written for one seed.

    It is made as `Class(**arguments)`.
    """

    def __init__(self) -> None:
        super().__init__()

    def forward(self, q: Tensor, target_q: Tensor) -> Tensor:
        """From the online and the target network's (B, actions), −∞ where illegal, to (B,)."""
        raise NotImplementedError("write `def forward(self, q, target_q)`")
