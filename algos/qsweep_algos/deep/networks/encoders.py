"""Encoders: the layers from an observation to the latent."""

import contextlib
import math
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from qsweep_algos import seeding
from qsweep_algos.deep.debugging import is_unbatched, unseen
from qsweep_algos.deep.networks.observations import SMALLEST_IMAGE_SIDE, Packer
from qsweep_algos.deep.parts.modules import StackedModule
from qsweep_algos.deep.parts.randomness import seeded
from qsweep_algos.deep.parts.rehearsal import rehearse_alone
from qsweep_algos.deep.settings import NetworkSettings
from qsweep_algos.errors import InputError
from qsweep_algos.importing import import_named
from qsweep_algos.nn.layers import (
    Conv,
    Initialisation,
    Layer,
    Weights,
    dense_layers,
    join_members,
    split_members,
)
from qsweep_algos.nn.residual import MaxPool, Relu, Residual

Shape = tuple[int, ...]

# (channels, kernel, stride, padding) of each convolution
_CONVOLUTIONS = {
    "nature": ((32, 8, 4, 0), (64, 4, 2, 0), (64, 3, 1, 0)),  # Mnih et al. 2015
    "small": ((32, 5, 5, 0), (64, 5, 5, 0)),  # van Hasselt et al. 2019
    "tiny": ((2, 4, 2, 1), (4, 4, 2, 1), (8, 4, 2, 1)),  # Gelada et al. 2019, for DonutWorld
    "grid": ((16, 3, 1, 0),),  # Young and Tian 2019, for MinAtar
}
_IMPALA_CHANNELS = (16, 32, 32)  # Espeholt et al. 2018
CONVOLUTIONAL = (*_CONVOLUTIONS, "impala")
HIDDEN = {"mlp": (64, 64), "nature": (512,), "tiny": (32,), "grid": (128,)}  # and else (256,)
_SMALLEST_SIDE_FOR_NATURE = 64
_KEY = ("config", "encoder")


def default_encoder(packer: Packer) -> str:
    if packer.kind != "image":
        return "mlp"
    if (side := min(packer.shape[:2])) < SMALLEST_IMAGE_SIDE:
        return "grid"
    return "nature" if side >= _SMALLEST_SIDE_FOR_NATURE else "tiny"


def encoder_layers(
    name: str, settings: NetworkSettings, packer: Packer, hidden: Shape, start: Initialisation
) -> tuple[list[Layer], Shape]:
    """Also gives the shape of their output, with a map's channels last."""
    shape, width = packer.input_shape, settings.encoder_width
    if name not in CONVOLUTIONAL and width > 1:
        message = f"encoder_width multiplies our convolutions' channels, and {name} has none"
        raise InputError(message, ("config", "encoder_width"))
    if name == "mlp":
        sizes = (math.prod(shape), *hidden)
        return dense_layers("encoder", *sizes, relu_last=True, initialisation=start), sizes[-1:]
    if name not in CONVOLUTIONAL:
        encoder = UserEncoder(name, shape, low_precision=settings.precision == "bf16")
        return [encoder], encoder.output_shape
    if packer.kind != "image":
        raise InputError(f"the {name} encoder needs images, and this env has none. Use mlp", _KEY)
    if name == "impala":
        return _impala(shape, width, start)
    layers: list[Layer] = []
    for i, (channels, kernel, stride, padding) in enumerate(_CONVOLUTIONS[name]):
        if settings.padded:  # Enough that the output has side/stride pixels, rounded up.
            padding = max((kernel - (side - 1) % stride) // 2 for side in shape[:2])
        geometry = kernel, stride, padding
        conv = Conv(f"encoder/conv{i}", shape[2], width * channels, True, start, *geometry)
        layers.append(conv)
        shape = (conv.side(shape[0]), conv.side(shape[1]), conv.outputs)
    if min(shape) < 1:
        sides = "×".join(map(str, packer.shape[:2]))
        raise InputError(f"{sides} images are too small for {name}. Use tiny or mlp", _KEY)
    return layers, shape


def _impala(shape: Shape, width: int, start: Initialisation) -> tuple[list[Layer], Shape]:
    layers: list[Layer] = []
    for stage, size in enumerate(width * channels for channels in _IMPALA_CHANNELS):
        name = f"encoder/stage{stage}"
        layers += [Conv(f"{name}/conv", shape[2], size, False, start, padding=1), MaxPool()]
        for block in f"{name}/block0", f"{name}/block1":
            first = Conv(f"{block}/conv0", size, size, True, start, padding=1)
            second = Conv(f"{block}/conv1", size, size, False, start, padding=1)
            layers.append(Residual([Relu(block, size), first, second]))
        shape = (-(-shape[0] // 2), -(-shape[1] // 2), size)
    return [*layers, Relu("encoder", shape[2])], shape


class UserEncoder(StackedModule):
    """The user's `torch.nn.Module`, made as `Class(space)`. Gives (M, B, *output_shape)."""

    name, relu = "encoder", True  # Its output counts among the activations.

    def __init__(self, reference: str, input_shape: Shape, *, low_precision: bool) -> None:
        kind, shape = import_named(reference, _KEY), (input_shape[-1], *input_shape[:-1])
        self._low_precision = low_precision

        def make(seed: int) -> Any:
            with seeded(seeding.integer(seed, "encoder")):
                return kind(spaces.Box(-np.inf, np.inf, shape, np.float32))

        x = torch.linspace(0, 1, 2 * math.prod(shape)).view(2, *shape)
        try:
            super().__init__(reference, "encoder", make)
            with unseen():
                y = self.template(x)
            self.output_shape = (*y.shape[2:], y.shape[1]) if y.ndim == 4 else (y[0].numel(),)
            if not is_unbatched():
                advice = "An encoder may use neither dropout nor running statistics"
                rehearse_alone(reference, self.template, lambda: self.template(x), advice)
        except InputError as error:
            raise InputError(str(error), _KEY) from error
        except Exception as error:  # The user's code may raise anything.
            raise InputError(
                f"{reference} must be a torch.nn.Module, made as Class(observation_space), that "
                f"maps a batch of {shape} to a tensor. It raised {error!r}",
                _KEY,
            ) from error

    def __call__(self, weights: Weights, x: Tensor) -> Tensor:
        split = {name: split_members(tensor) for name, tensor in self.own(weights).items()}
        outputs = []
        with (
            torch.autocast(x.device.type, torch.bfloat16, cache_enabled=False)
            if self._low_precision
            else contextlib.nullcontext()
        ):
            for member, inputs in enumerate(split_members(x)):
                own = {name: values[member] for name, values in split.items()}
                y = self.call(own, inputs.movedim(-1, 1).contiguous())  # Users call `view`.
                outputs.append(y.movedim(1, -1) if y.ndim == 4 else y.reshape(len(y), -1))
        return join_members(outputs)
