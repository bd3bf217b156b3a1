"""An auxiliary loss of your own: two successive latents must tell which action was taken."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from qsweep_algos.deep import Loss, Shapes, Transitions


class InverseDynamics(Loss):
    def __init__(self, shapes: Shapes, hidden: int = 64) -> None:
        super().__init__()
        self.head = nn.Sequential(
            nn.Linear(2 * shapes.latent_size, hidden), nn.ReLU(), nn.Linear(hidden, shapes.actions)
        )

    def forward(self, batch: Transitions) -> Tensor:
        logits = self.head(torch.cat([batch.latent, batch.next_latent], 1))
        return functional.cross_entropy(logits, batch.action, reduction="none")
