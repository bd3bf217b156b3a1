"""From a latent back to an observation."""

import math

from torch import Tensor, nn

from qsweep_algos.deep.losses.base import Shapes

_SEED_SIDE = 8  # The first feature map is at most this high and wide.


class Decoder(nn.Module):
    """Two dense layers. On images, transposed convolutions then double the sides until they fit."""

    def __init__(self, inputs: int, shapes: Shapes, hidden: int, channels: int) -> None:
        super().__init__()
        self.shape = shapes.observation
        layers: list[nn.Module] = [nn.Linear(inputs, hidden), nn.ReLU()]
        if len(self.shape) == 3:
            depth, *sides = self.shape
            doublings = max(1, math.ceil(math.log2(max(sides) / _SEED_SIDE)))
            first = (channels, *(math.ceil(side / 2**doublings) for side in sides))
            layers += [nn.Linear(hidden, math.prod(first)), nn.Unflatten(1, first)]
            for outputs in [channels] * (doublings - 1) + [depth]:
                layers += [nn.ReLU(), nn.ConvTranspose2d(channels, outputs, 4, 2, 1)]
        else:
            layers.append(nn.Linear(hidden, math.prod(self.shape)))
        self.layers = nn.Sequential(*layers)

    def forward(self, x: Tensor, observation: Tensor) -> Tensor:
        """The mean squared error of each decoded sample."""
        decoded = self.layers(x)
        if len(self.shape) == 3:
            decoded = decoded[..., : self.shape[1], : self.shape[2]]
        return (decoded - observation).square().flatten(1).mean(1)
