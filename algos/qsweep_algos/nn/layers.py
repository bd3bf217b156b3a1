"""Layers that run a whole population at once: inputs and weights lead with the member's axis.

A layer holds no weights, only their names and shapes. So one network serves the online weights,
the target's, and a single member's slice of either.
"""

import math
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from qsweep_algos import seeding
from qsweep_algos.errors import InputError
from qsweep_algos.importing import import_named
from qsweep_algos.nn.operations import convolve, convolve_together, dense

Weights = dict[str, Tensor]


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
    kaiming: bool = False

    def __post_init__(self) -> None:
        self._weight, self._bias = f"{self.name}/weight", f"{self.name}/bias"

    @property
    def exact(self) -> bool:
        return not self.relu  # An output: bf16 would round a Q of 100 to the nearest half.

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        return {self._weight: (self.inputs, self.outputs), self._bias: (self.outputs,)}

    def initial(self, seed: int) -> Weights:
        """Kaiming's normal, or else torch's default. A layer's numbers depend on no other layer."""
        random = seeding.generator(seed, self.name)
        shape = self.shapes[self._weight]
        scale = 1 / math.sqrt(math.prod(shape) / self.outputs)
        if self.kaiming:
            weight, bias = random.normal(0, math.sqrt(2) * scale, shape), np.zeros(self.outputs)
        else:
            weight, bias = (random.uniform(-scale, scale, size) for size in (shape, self.outputs))
        return {self._weight: torch.tensor(weight).float(), self._bias: torch.tensor(bias).float()}


class Dense(_Affine):
    """(M, B, inputs) to (M, B, outputs)."""

    def __call__(self, weights: Weights, x: Tensor) -> Tensor:
        return dense(x, weights[self._weight], weights[self._bias], self.relu)


def dense_layers(name: str, *sizes: int, relu_last: bool = False) -> list[Layer]:
    last = len(sizes) - 2
    return [
        Dense(f"{name}/dense{i}", sizes[i], sizes[i + 1], relu_last or i < last)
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
        members = zip(_split(x), _split(weight), _split(bias), strict=True)
        return _join([convolve(*each, self.stride, self.padding, self.relu) for each in members])


class UserEncoder:
    """The user's `torch.nn.Module`, made as `Class(space)`. Gives (M, B, *output_shape)."""

    exact = True  # Autocast picks the precision of each operation in it.

    def __init__(self, reference: str, input_shape: tuple[int, ...], dtype: torch.dtype) -> None:
        key = ("config", "encoder")
        self._class, self._dtype = import_named(reference, key), dtype
        shape = (input_shape[-1], *input_shape[:-1])
        self._space = spaces.Box(-np.inf, np.inf, shape, np.float32)
        try:
            self._module = self._make(seed=0)
            x = torch.linspace(0, 1, 2 * math.prod(shape)).view(2, *shape)
            before = [buffer.clone() for buffer in self._module.buffers()]
            y, again = self._module(x), self._module(x)
            repeats = torch.equal(y, again) and all(
                map(torch.equal, before, self._module.buffers())
            )
        except Exception as error:  # The user's code may raise anything.
            raise InputError(
                f"{reference} must be a torch.nn.Module, made as Class(observation_space), that "
                f"maps a batch of {shape} to a tensor. It raised {error!r}",
                key,
            ) from error
        if not repeats:
            raise InputError(
                f"{reference} uses dropout or running statistics, which would make a seed's result "
                "depend on other seeds and on evaluations. LayerNorm and GroupNorm are fine",
                key,
            )
        self.output_shape = (*y.shape[2:], y.shape[1]) if y.ndim == 4 else (y[0].numel(),)
        self.shapes = {name: tuple(value.shape) for name, value in self._trainable(self._module)}

    def _make(self, seed: int) -> torch.nn.Module:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seeding.integer(seed, "encoder"))
            return self._class(self._space)

    @staticmethod
    def _trainable(module: torch.nn.Module) -> list[tuple[str, Tensor]]:
        named = module.named_parameters()
        return [(f"encoder/{name}", value.detach()) for name, value in named if value.requires_grad]

    def initial(self, seed: int) -> Weights:
        return dict(self._trainable(self._make(seed)))

    def to(self, device: torch.device) -> None:
        self._module.to(device)

    def __call__(self, weights: Weights, x: Tensor) -> Tensor:
        split = {name.removeprefix("encoder/"): _split(weights[name]) for name in self.shapes}
        outputs = []
        low = self._dtype == torch.bfloat16
        with (
            torch.autocast(x.device.type, self._dtype, cache_enabled=False)
            if low
            else nullcontext()
        ):
            for member, inputs in enumerate(_split(x)):
                own = {name: values[member] for name, values in split.items()}
                inputs = inputs.movedim(-1, 1).contiguous()  # Users' modules call `view`.
                y = torch.func.functional_call(self._module, own, inputs)
                outputs.append(y.movedim(1, -1) if y.ndim == 4 else y.reshape(len(y), -1))
        return _join(outputs)


def _split(x: Tensor) -> tuple[Tensor, ...]:
    """As `unbind`, whose gradient would be a copy even for one member."""
    return (x.squeeze(0),) if len(x) == 1 else x.unbind()


def _join(members: list[Tensor]) -> Tensor:
    return members[0].unsqueeze(0) if len(members) == 1 else torch.stack(members)
