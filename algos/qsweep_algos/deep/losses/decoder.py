"""From a latent back to an observation."""

import itertools
import math
from collections.abc import Sequence

from torch import Tensor, nn

from qsweep_algos.deep.losses.base import Shapes

_SEED_SIDE = 8  # The first feature map is at most this high and wide.

Hidden = int | Sequence[int]


class Decoder(nn.Module):
    """Dense layers. On images, transposed convolutions of `channels` then double the sides until
    they fit; with 0 channels there are none.
    """

    def __init__(self, inputs: int, shapes: Shapes, hidden: Hidden, channels: int) -> None:
        super().__init__()
        self.shape, self.convolves = shapes.observation, len(shapes.observation) == 3 and channels
        sizes = [inputs, *([hidden] if isinstance(hidden, int) else hidden)]
        layers: list[nn.Module] = []
        for pair in itertools.pairwise(sizes):
            layers += [nn.Linear(*pair), nn.ReLU()]
        if self.convolves:
            depth, *sides = self.shape
            doublings = max(1, math.ceil(math.log2(max(sides) / _SEED_SIDE)))
            first = (channels, *(math.ceil(side / 2**doublings) for side in sides))
            layers += [nn.Linear(sizes[-1], math.prod(first)), nn.Unflatten(1, first)]
            for outputs in [channels] * (doublings - 1) + [depth]:
                layers += [nn.ReLU(), nn.ConvTranspose2d(channels, outputs, 4, 2, 1)]
        else:
            layers.append(nn.Linear(sizes[-1], math.prod(self.shape)))
        self.layers = nn.Sequential(*layers)

    def forward(self, x: Tensor, observation: Tensor) -> Tensor:
        """The mean squared error of each decoded sample."""
        decoded = self.layers(x)
        if self.convolves:
            decoded = decoded[..., : self.shape[1], : self.shape[2]]
        else:
            observation = observation.movedim(1, -1).flatten(1)
        return (decoded - observation).square().flatten(1).mean(1)
