"""The second rival in the DeepMDP paper: latent and action must predict the next observation."""

import torch
from torch import Tensor

from qsweep_algos.deep.losses.base import Loss, Shapes, Transitions
from qsweep_algos.deep.losses.decoder import Decoder, Hidden


class NextObservation(Loss):
    def __init__(self, shapes: Shapes, hidden: Hidden = 128, channels: int = 16) -> None:
        super().__init__()
        self.actions = shapes.actions
        self.decoder = Decoder(shapes.latent_size + shapes.actions, shapes, hidden, channels)

    def forward(self, batch: Transitions) -> Tensor:
        one_hot = batch.action[:, None] == torch.arange(self.actions)
        return self.decoder(torch.cat([batch.latent, one_hot.float()], 1), batch.next_observation)
