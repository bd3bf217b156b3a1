"""The first rival in the DeepMDP paper: the latent must give back the observation."""

from torch import Tensor

from qsweep_algos.deep.losses.base import Loss, Shapes, Transitions
from qsweep_algos.deep.losses.decoder import Decoder, Hidden


class Reconstruction(Loss):
    def __init__(self, shapes: Shapes, hidden: Hidden = 128, channels: int = 16) -> None:
        super().__init__()
        self.decoder = Decoder(shapes.latent_size, shapes, hidden, channels)

    def forward(self, batch: Transitions) -> Tensor:
        return self.decoder(batch.latent, batch.observation)
