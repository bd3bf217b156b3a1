"""Layer normalisation (Ba et al. 2016) for a population, over the last axis."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from qsweep_algos.compiling import vectorised
from qsweep_algos.nn.layers import Conv, Dense, Layer, Weights
from qsweep_algos.nn.operations import compiles
from qsweep_algos.nn.residual import Relu, Residual

EPSILON = 1e-5


@dataclass
class LayerNorm:
    """Gives each row mean 0 and variance 1, then a gain, a bias and a ReLU."""

    name: str
    size: int
    exact = relu = True

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        return {f"{self.name}/gain": (self.size,), f"{self.name}/bias": (self.size,)}

    def initial(self, seed: int) -> Weights:
        return dict(zip(self.shapes, (torch.ones(self.size), torch.zeros(self.size)), strict=True))

    def __call__(self, weights: Weights, x: Tensor) -> Tensor:
        gain, bias = (weights[name] for name in self.shapes)
        rows = x.reshape(len(x), -1, self.size).float()
        if compiles(gain):
            return _Normalise.apply(rows.contiguous(), gain, bias).view(x.shape)
        standard = functional.layer_norm(rows, (self.size,), eps=EPSILON)
        return torch.addcmul(bias[:, None], standard, gain[:, None]).relu_().view(x.shape)


def normalised(layers: list[Layer]) -> list[Layer]:
    """With a normalisation before each ReLU."""
    result: list[Layer] = []
    for layer in layers:
        if isinstance(layer, Dense | Conv) and layer.relu:
            result += [replace(layer, relu=False), LayerNorm(f"{layer.name}/norm", layer.outputs)]
        elif isinstance(layer, Relu):
            result.append(LayerNorm(f"{layer.name}/norm", layer.outputs))
        elif isinstance(layer, Residual):
            result.append(Residual(normalised(layer.layers)))
        else:
            result.append(layer)
    return result


class _Normalise(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, gain: Tensor, bias: Tensor) -> Tensor:
        y, ctx.moments = _forward(x.numpy(), gain.numpy(), bias.numpy())
        ctx.save_for_backward(x, gain, result := torch.from_numpy(y))
        return result

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, ...]:
        arrays = (tensor.numpy() for tensor in (*ctx.saved_tensors, gradient.contiguous()))
        return tuple(map(torch.from_numpy, _backward(*arrays, ctx.moments)))


@vectorised
def _forward(x: Any, gains: Any, biases: Any) -> Any:
    """Also gives each row's mean, and the reciprocal of its deviation."""
    members, rows, size = x.shape
    y, moments = np.empty_like(x), np.empty((members, rows, 2), np.float32)
    zero, share = np.float32(0), np.float32(1 / size)
    for m in range(members):
        gain, bias = gains[m].copy(), biases[m].copy()
        for i in range(rows):
            total = squares = zero
            for j in range(size):
                total += x[m, i, j]
            mean = total * share
            for j in range(size):
                squares += (x[m, i, j] - mean) ** 2
            scale = np.float32(1) / np.sqrt(squares * share + np.float32(EPSILON))
            moments[m, i, 0], moments[m, i, 1] = mean, scale
            for j in range(size):
                value = (x[m, i, j] - mean) * scale * gain[j] + bias[j]
                y[m, i, j] = zero if value < 0 else value
    return y, moments


@vectorised
def _backward(x: Any, gains: Any, y: Any, gradient: Any, moments: Any) -> Any:
    members, rows, size = x.shape
    into_x = np.empty_like(x)
    into_gain, into_bias = np.zeros((2, members, size), np.float32)
    zero, share = np.float32(0), np.float32(1 / size)
    passed, standard = np.empty((2, size), np.float32)
    for m in range(members):
        gain = gains[m].copy()
        for i in range(rows):
            mean, scale = moments[m, i, 0], moments[m, i, 1]
            for j in range(size):
                arriving = gradient[m, i, j]
                passed[j] = zero if y[m, i, j] <= 0 else arriving
                standard[j] = (x[m, i, j] - mean) * scale
            for j in range(size):
                into_bias[m, j] += passed[j]
                into_gain[m, j] += passed[j] * standard[j]
            total = along = zero
            for j in range(size):
                total += passed[j] * gain[j]
                along += passed[j] * gain[j] * standard[j]
            for j in range(size):
                own = passed[j] * gain[j] - (total + along * standard[j]) * share
                into_x[m, i, j] = own * scale
    return into_x, into_gain, into_bias
