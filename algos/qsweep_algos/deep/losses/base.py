"""What you subclass to add a loss of your own, and what it is given."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor


@dataclass(frozen=True)
class Shapes:
    latent_size: int
    actions: int
    observation: tuple[int, ...]  # of the encoder's input; an image's channels come first
    latent: tuple[int, ...] = ()  # what a latent unflattens to: (H, W, C) if it is a feature map
    projection_size: int = 0  # of `batch.project`


class Ahead:
    """For a loss whose `horizon` is K: the K steps from each sample on, and where they lead."""

    action: Tensor  # (B, K), the present one first
    reward: Tensor  # (B, K)
    observation: Tensor  # (B, K, *shapes.observation), the next one first
    latent: Tensor  # (B, K, shapes.latent_size)
    target_latent: Tensor
    valid: Tensor  # (B, K): false past the end of the episode, or of the data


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

    @cached_property
    def ahead(self) -> Ahead:
        return Ahead()

    def noise(self, n: int) -> Tensor:
        """(B, n) new uniforms in [0, 1), from the seed's own stream."""
        raise NotImplementedError

    def project(self, latents: Tensor) -> Tensor:
        """Q's first hidden layer, before its ReLU and without noise. With none, the latents."""
        raise NotImplementedError

    def target_project(self, latents: Tensor) -> Tensor:
        """The same in the target network."""
        raise NotImplementedError


class Loss(torch.nn.Module):
    """An auxiliary loss, written for one seed. It is made as `Class(shapes, **arguments)`.

    Each seed gets parameters of its own, which learn with the agent's.
    """

    horizon = 0  # the steps in `batch.ahead`

    def __init__(self, shapes: Shapes | None = None) -> None:
        super().__init__()

    def forward(self, batch: Transitions) -> Tensor:
        """One loss for each sample: (B,)."""
        raise NotImplementedError("write `def forward(self, batch)`")
