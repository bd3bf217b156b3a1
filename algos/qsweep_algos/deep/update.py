"""Puts the losses together: one update of a population's weights, and measurements of them."""

import functools
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from qsweep_algos.deep.losses.batch import LossBatch
from qsweep_algos.deep.networks.observations import shift
from qsweep_algos.deep.networks.q_network import QNetwork
from qsweep_algos.deep.plan import LearnerPlan
from qsweep_algos.deep.replay.frames import Batch
from qsweep_algos.nn.device import graphed
from qsweep_algos.nn.layers import Weights
from qsweep_algos.nn.parameters import Parameters
from qsweep_algos.schedules import Constant

NOISE_SIZE = 5  # uniforms a sample: two shifts of two offsets, and one for the losses


def _q_values(
    network: QNetwork, weights: Weights, packed: Tensor, normals: Tensor | None
) -> Tensor:
    if normals is not None:
        weights = network.perturbed(weights, normals)
    return network.q_values(weights, packed)


class Learner:
    def __init__(self, plan: LearnerPlan, seeds: tuple[int, ...], device: torch.device) -> None:
        self._settings = settings = plan.settings
        self._network = network = plan.network
        self._losses = losses = plan.losses
        weights = {name: weight for loss in losses for name, weight in loss.weights.items()}
        self._trained = tuple(weights)
        self.needs_next = any(loss.needs_next for loss in losses)
        self.needs_noise = any(loss.needs_noise for loss in losses) or settings.shift_pixels > 0
        # An update is given their values at the current step, as `scheduled`.
        temperature = settings.target_temperature or Constant(value=0.0)
        self.schedules = [settings.step_size, temperature, *weights.values()]
        parts = {"encoder", *weights}
        self.parameters = Parameters(plan.layers, parts, seeds, network.dtype, device)
        if not plan.has_target:
            self.parameters.target = self.parameters.current
        self.errors: Tensor | None = None  # in Q, of the last update's samples
        if settings.priority:
            self.errors = torch.zeros(len(seeds), settings.batch_size, device=device)
        for loss in losses:
            loss.to(device)
        self._q = graphed(functools.partial(_q_values, network, self.parameters.current), device)

    def q_values(self, packed: NDArray[Any], normals: Tensor | None = None) -> NDArray[np.float32]:
        """For acting: (members, batch, ...) observations to (members, batch, actions)."""
        return self._q(torch.from_numpy(packed), normals).numpy(force=True)

    def update(self, scheduled: Tensor, noise: Tensor, *tensors: Tensor | None) -> None:
        """Tensors in, weights changed in place, no host sync: CUDA can capture it as a graph."""
        settings = self._settings
        step_size, temperature, *weights = scheduled.unbind()
        sampled = Batch._make(tensors)
        if settings.shift_pixels:
            sampled = self._augment(sampled, noise)
        batch = LossBatch(
            sampled, self._network, self.parameters, temperature, noise[..., 4:], self.errors
        )
        terms = {name: term for loss in self._losses for name, term in loss.terms(batch).items()}
        weighted = [
            terms[name] * weight for name, weight in zip(self._trained, weights, strict=True)
        ]
        each = sum(weighted[1:], weighted[0])
        if sampled.importance is not None:
            each = each * sampled.importance
        total = each.sum() / settings.batch_size
        self.parameters.descend(total, step_size, settings.adam_epsilon, settings.max_gradient_norm)

    def measure(self, scheduled: Tensor, noise: Tensor, sampled: Batch) -> dict[str, Tensor]:
        """Diagnostics on one batch, a value for each member."""
        batch = LossBatch(sampled, self._network, self.parameters, scheduled[1], noise[..., 4:])
        return {name: value for loss in self._losses for name, value in loss.measure(batch).items()}

    def _augment(self, batch: Batch, noise: Tensor) -> Batch:
        pixels, following = self._settings.shift_pixels, batch.next_observation
        if len(following):  # A pair moves together, or f would have to predict the noise.
            following = shift(following, noise[..., :2], pixels)
        return batch._replace(
            observation=shift(batch.observation, noise[..., :2], pixels),
            next_observation=following,
            bootstrap_observation=shift(batch.bootstrap_observation, noise[..., 2:4], pixels),
        )
