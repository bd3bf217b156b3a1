"""The layers that a residual network adds to convolutions. Maps are (M, B, H, W, C)."""

from dataclasses import dataclass
from typing import Any

from torch import Tensor
from torch.nn import functional

from qsweep_algos.nn.layers import Layer, Weights, run


class _Weightless:
    exact = True

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        return {}

    def initial(self, seed: int) -> Weights:
        return {}


@dataclass
class Relu(_Weightless):
    name: str
    outputs: int
    relu = True

    def __call__(self, weights: Weights, x: Tensor) -> Tensor:
        return x.relu()


class MaxPool(_Weightless):
    """3×3 with stride 2, so that each side is halved and rounded up."""

    def __call__(self, weights: Weights, x: Tensor) -> Tensor:
        pooled = functional.max_pool2d(x.flatten(0, 1).permute(0, 3, 1, 2), 3, 2, 1)
        return pooled.permute(0, 2, 3, 1).unflatten(0, x.shape[:2])


@dataclass
class Residual(_Weightless):
    """x + f(x). The weights are those of f's `layers`, which `unnested` lists."""

    layers: list[Layer]

    def __call__(self, weights: Weights, x: Tensor) -> Tensor:
        return x + run(self.layers, weights, x)


def unnested(layers: list[Layer]) -> list[Layer]:
    return [x for each in layers for x in (each.layers if isinstance(each, Residual) else [each])]


def run_recording(found: Weights, layers: list[Any], weights: Weights, x: Tensor) -> Tensor:
    """As `run`, and keeps in `found` what comes out of each ReLU, by its layer's name."""
    for layer in layers:
        if isinstance(layer, Residual):
            x = x + run_recording(found, layer.layers, weights, x)
        else:
            x = layer(weights, x)
            if getattr(layer, "relu", False):
                found[layer.name] = x
    return x
