"""Noisy layers (Fortunato et al. 2018), with factorised Gaussian noise."""

import math

import torch
from torch import Tensor

from qsweep_algos.nn.layers import Dense, Weights
from qsweep_algos.nn.operations import dense


class NoisyDense:
    """w = μ + σ ⊙ f(ε_in)·f(ε_out)ᵀ and b = μ + σ ⊙ f(ε_out), with `mean` as the layer of μ.

    The noise comes with the weights, from `perturbed`. Without any, the layer is its mean.
    """

    def __init__(self, mean: Dense, sigma: float = 0.5) -> None:
        """σ starts at `sigma`/√inputs."""
        self.mean, self._sigma = mean, sigma
        self.name, self.exact, self.relu = mean.name, mean.exact, mean.relu
        self.shapes = mean.shapes | {f"{name}_sigma": shape for name, shape in mean.shapes.items()}
        self.noise_name, self.noise_size = f"{mean.name}/noise", mean.inputs + mean.outputs

    def initial(self, seed: int) -> Weights:
        weights, sigma = self.mean.initial(seed), self._sigma / math.sqrt(self.mean.inputs)
        return weights | {f"{name}_sigma": torch.full_like(w, sigma) for name, w in weights.items()}

    def __call__(self, weights: Weights, x: Tensor) -> Tensor:
        mean = self.mean
        if self.noise_name not in weights:
            return mean(weights, x)
        weight, bias, weight_sigma, bias_sigma = (weights[name] for name in self.shapes)
        into, out = weights[self.noise_name].to(weight.dtype).split([mean.inputs, mean.outputs], 2)
        # The noise is of rank one, so it scales rows and columns, and w is never formed.
        y = dense(x, weight, bias, False) + dense(x * into, weight_sigma, bias_sigma, False) * out
        return y.relu_() if mean.relu else y


def perturbed(layers: list[NoisyDense], weights: Weights, normals: Tensor) -> Weights:
    """The weights with one draw of noise, from (members, the layers' `noise_size`s) normals."""
    scaled = normals.abs().sqrt().copysign(normals).unsqueeze(1)
    parts = scaled.split([layer.noise_size for layer in layers], 2)
    return weights | {layer.noise_name: part for layer, part in zip(layers, parts, strict=True)}
