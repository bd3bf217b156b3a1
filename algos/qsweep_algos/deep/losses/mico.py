"""MICo (Castro et al. 2021): distances between latents learn a relative of the bisimulation metric.

For two states, U(x, y) = |r_x − r_y| + γ·E[U(x′, y′)], where x′ and y′ are drawn independently.
"""

import torch
from torch import Tensor
from torch.nn import functional

from qsweep_algos.deep.losses.base import Loss, Shapes, Transitions

_TINY = 1e-6  # Keeps the angle's gradient finite where it is 0, or a latent is.


class MICo(Loss):
    def __init__(self, shapes: Shapes, beta: float = 0.1) -> None:
        super().__init__()
        self.beta = float(beta)

    def forward(self, batch: Transitions) -> Tensor:
        """Each sample's mean over its pairs with the whole batch."""
        reward, discount = batch.reward, batch.discount
        # An ending is an absorbing, unpaid state. That has U = 0 to itself, so it is the origin.
        ahead = batch.target_next_latent * (discount > 0)[:, None]
        gamma = torch.maximum(discount[:, None], discount)
        target = (reward[:, None] - reward).abs() + gamma * self.distances(ahead, ahead)
        found = self.distances(batch.latent, batch.target_latent)
        return functional.huber_loss(found, target, reduction="none").mean(1)

    def distances(self, x: Tensor, y: Tensor) -> Tensor:
        """U = (‖x‖² + ‖y‖²)/2 + β·angle(x, y), between each row of x and each of y."""
        xx, yy = x.square().sum(1, keepdim=True), y.square().sum(1)
        cosine = x @ y.T / (xx * yy + _TINY**2).sqrt()
        return (xx + yy) / 2 + self.beta * cosine.clamp(_TINY - 1, 1 - _TINY).acos()
