"""What you subclass to add a loss of your own, and what it is given."""

from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class Shapes:
    latent_size: int
    actions: int
    observation: tuple[int, ...]  # of the encoder's input; an image's channels come first


class Transitions:
    """One seed's batch. Each spans one step, whatever `n_step` is, and costs only if it is read."""

    observation: Tensor  # (B, *shapes.observation) floats, as the encoder gets them
    action: Tensor  # (B,) integers from 0
    reward: Tensor  # (B,)
    discount: Tensor  # (B,): γ, or 0 if the step terminated the episode
    next_observation: Tensor
    latent: Tensor  # (B, shapes.latent_size). Its gradient trains the encoder, as the next one's
    next_latent: Tensor
    target_latent: Tensor  # of the target network, with no gradient
    target_next_latent: Tensor
    q: Tensor  # (B, shapes.actions). Its gradient trains the encoder and the value head


class Loss(torch.nn.Module):
    """An auxiliary loss, written for one seed. It is made as `Class(shapes, **arguments)`.

    Each seed gets parameters of its own, which learn with the agent's.
    """

    def __init__(self, shapes: Shapes | None = None) -> None:
        super().__init__()

    def forward(self, batch: Transitions) -> Tensor:
        """One loss for each sample: (B,)."""
        raise NotImplementedError("write `def forward(self, batch)`")
