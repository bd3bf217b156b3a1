"""A copy of a module that follows it slowly, as the target of a self-supervised loss does."""

import copy
from typing import Any

import torch


class Lagging(torch.nn.Module):
    """After each update, it moves the share `tau` of the way to `module`. It has no gradient.

    `module` must also be an attribute of the loss or encoder that holds this copy.
    """

    def __init__(self, module: torch.nn.Module, tau: float = 0.01) -> None:
        super().__init__()
        if not 0 < tau <= 1:
            raise ValueError(f"tau must be above 0 and at most 1, not {tau}")
        self.tau, self.copy = float(tau), copy.deepcopy(module).requires_grad_(False)
        self.followed = tuple(module.parameters())  # in a tuple, so that they are not registered

    def forward(self, *arguments: Any, **named: Any) -> Any:
        with torch.no_grad():
            return self.copy(*arguments, **named)
