"""A convolution with output channels of its own for each action."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from qsweep_algos import seeding
from qsweep_algos.nn.cuda.convolution import convolve_together
from qsweep_algos.nn.layers import Weights
from qsweep_algos.nn.operations import compiles, convolve, dense

_KERNEL = 3
_LARGE_MAP = 2048  # Then a kernel for each sample costs a CPU more than a call for each action.


class ActionConv:
    """Linear and 3×3, from (M, B, H, W, C) to the same shape.

    Only the taken action's channels are computed.
    """

    exact = False

    def __init__(self, name: str, channels: int, actions: int) -> None:
        self._name, self._inputs = name, _KERNEL**2 * channels
        self.shapes: dict[str, tuple[int, ...]] = {
            f"{name}/weight": (actions, _KERNEL, _KERNEL, channels, channels),  # inputs first
            f"{name}/bias": (actions, channels),
        }

    def initial(self, seed: int) -> Weights:
        random, scale = seeding.generator(seed, self._name), 1 / math.sqrt(self._inputs)
        return {
            name: torch.tensor(random.uniform(-scale, scale, shape)).float()
            for name, shape in self.shapes.items()
        }

    def __call__(self, weights: Weights, maps: Tensor, one_hot: Tensor) -> Tensor:
        """`one_hot` is (M, B, actions)."""
        weight, bias = (weights[name] for name in self.shapes)
        if compiles(weight) and maps[0, 0].numel() >= _LARGE_MAP:
            members = zip(maps, weight, bias, one_hot, strict=True)
            return torch.stack([_in_groups(*member) for member in members])
        # Each sample gets its own kernel, so that no shape depends on the actions.
        height, width, channels = maps.shape[2:]
        every = (weight if weight.is_cpu else weight.movedim(5, 2)).flatten(2), bias
        # A product picks the kernels, as its gradient is summed in a fixed order on any device.
        kernels, biases = (
            dense(one_hot, each, each.new_zeros(len(each), each.shape[2]), False) for each in every
        )
        if not weight.is_cpu:  # As a population whose members each have one sample.
            kernels = kernels.view(-1, channels, _KERNEL, _KERNEL, channels)
            alone = maps.flatten(0, 1).unsqueeze(1), kernels, biases.flatten(0, 1)
            return convolve_together(*alone, 1, 1, False).view(maps.shape)
        padded = functional.pad(maps, (0, 0, 1, 1, 1, 1))
        lines = torch.cat([padded[:, :, :, j : j + width] for j in range(_KERNEL)], -1)
        patches = torch.cat([lines[:, :, i : i + height] for i in range(_KERNEL)], -1)
        return dense(
            patches.view(-1, height * width, self._inputs),
            kernels.view(-1, self._inputs, channels),
            biases.view(-1, channels),
            False,
        ).view(maps.shape)


def _in_groups(maps: Tensor, weight: Tensor, bias: Tensor, one_hot: Tensor) -> Tensor:
    """One member's samples, by an ordinary convolution for each action."""
    order = one_hot.byte().argmax(1).argsort(stable=True)
    groups = maps.index_select(0, order).split(one_hot.count_nonzero(0).tolist())
    kernels = weight.permute(0, 4, 1, 2, 3).contiguous()
    parts = zip(groups, kernels.unbind(), bias.unbind(), strict=True)
    results = [convolve(x, kernel, b, 1, 1, False) for x, kernel, b in parts if len(x)]
    return torch.cat(results).index_select(0, order.argsort())
