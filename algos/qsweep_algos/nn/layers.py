"""Layers that run a whole population at once: inputs and weights lead with the member's axis.

A layer holds no weights, only their names and shapes. So one network serves the online weights,
the target's, and a single member's slice of either.
"""

import math
from dataclasses import dataclass
from typing import Literal, Protocol

import numpy as np
import torch
from torch import Tensor

from qsweep_algos import seeding
from qsweep_algos.nn.cuda.convolution import convolve_together
from qsweep_algos.nn.operations import convolve, dense

Weights = dict[str, Tensor]
Initialisation = Literal["torch", "kaiming", "xavier", "variance_scaling"]


class Layer(Protocol):
    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """Of one member's weights."""

    @property
    def exact(self) -> bool:
        """Whether the weights are used in fp32, whatever the precision."""

    def initial(self, seed: int) -> Weights: ...

    def __call__(self, weights: Weights, x: Tensor) -> Tensor: ...


def run(layers: list[Layer], weights: Weights, x: Tensor) -> Tensor:
    for layer in layers:
        x = layer(weights, x)
    return x


@dataclass
class _Affine:
    name: str
    inputs: int
    outputs: int
    relu: bool = True
    initialisation: Initialisation = "torch"

    def __post_init__(self) -> None:
        self._weight, self._bias = f"{self.name}/weight", f"{self.name}/bias"

    @property
    def exact(self) -> bool:
        return not self.relu  # An output: bf16 would round a Q of 100 to the nearest half.

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        return {self._weight: (self.inputs, self.outputs), self._bias: (self.outputs,)}

    def initial(self, seed: int) -> Weights:
        """A layer's numbers depend on no other layer."""
        random = seeding.generator(seed, self.name)
        shape, bias = self.shapes[self._weight], np.zeros(self.outputs)
        fan_in, fan_out = math.prod(shape) / self.outputs, math.prod(shape) / self.inputs
        scale = 1 / math.sqrt(fan_in)
        if self.initialisation == "torch":
            weight, bias = (random.uniform(-scale, scale, size) for size in (shape, self.outputs))
        elif self.initialisation == "kaiming":
            weight = random.normal(0, math.sqrt(2) * scale, shape)
        else:  # Dopamine's C51 has a variance of 1/(√3·fan_in).
            xavier = self.initialisation == "xavier"
            variance = 2 / (fan_in + fan_out) if xavier else 1 / (math.sqrt(3) * fan_in)
            weight = math.sqrt(3 * variance) * random.uniform(-1, 1, shape)
        return {self._weight: torch.tensor(weight).float(), self._bias: torch.tensor(bias).float()}


class Dense(_Affine):
    """(M, B, inputs) to (M, B, outputs)."""

    def __call__(self, weights: Weights, x: Tensor) -> Tensor:
        return dense(x, weights[self._weight], weights[self._bias], self.relu)


def dense_layers(
    name: str, *sizes: int, relu_last: bool = False, initialisation: Initialisation = "torch"
) -> list[Layer]:
    last = len(sizes) - 2
    return [
        Dense(f"{name}/dense{i}", sizes[i], sizes[i + 1], relu_last or i < last, initialisation)
        for i in range(last + 1)
    ]


@dataclass
class Conv(_Affine):
    """(M, B, H, W, inputs) to (M, B, H', W', outputs): channels-last, for weights too."""

    kernel: int = 3
    stride: int = 1
    padding: int = 0

    @property
    def exact(self) -> bool:
        return False

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        weight = (self.outputs, self.kernel, self.kernel, self.inputs)
        return {self._weight: weight, self._bias: (self.outputs,)}

    def side(self, side: int) -> int:
        return (side + 2 * self.padding - self.kernel) // self.stride + 1

    def __call__(self, weights: Weights, x: Tensor) -> Tensor:
        weight, bias = weights[self._weight], weights[self._bias]
        if not weight.is_cpu:
            return convolve_together(x, weight, bias, self.stride, self.padding, self.relu)
        members = zip(split_members(x), split_members(weight), split_members(bias), strict=True)
        return join_members(
            [convolve(*each, self.stride, self.padding, self.relu) for each in members]
        )


def split_members(x: Tensor) -> tuple[Tensor, ...]:
    """As `unbind`, whose gradient would be a copy even for one member."""
    return (x.squeeze(0),) if len(x) == 1 else x.unbind()


def join_members(members: list[Tensor]) -> Tensor:
    return members[0].unsqueeze(0) if len(members) == 1 else torch.stack(members)
