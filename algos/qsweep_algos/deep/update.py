"""One gradient step of a population's weights, and measurements of its losses."""

import copy
import functools
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from qsweep_algos.deep.losses.batch import LossBatch
from qsweep_algos.deep.members import Members
from qsweep_algos.deep.networks.augmentation import brighten, gather_augmented, shift
from qsweep_algos.deep.networks.q_network import OWN_ACTIONS, QNetwork, allowed
from qsweep_algos.deep.padding import start_as_alone
from qsweep_algos.deep.replay.batch import Batch
from qsweep_algos.nn.device import graphed
from qsweep_algos.nn.layers import Weights

_SHARED_NOISE = {"noise": 5}  # uniforms a sample: two shifts of two offsets, and one for a loss


class Learner:
    """An update is given the plan's schedules in one tensor, (schedules, members), and its `noise`
    streams' uniforms side by side in another.
    """

    def __init__(self, members: Members, device: torch.device) -> None:
        self._plan = plan = members.plan
        settings, seeds = plan.settings, members.seeds
        self.parameters = parameters = plan.parameters(seeds, device, members.trial_sizes)
        start_as_alone(parameters, members)
        self._read = parameters  # by an update's losses
        self.own_actions = parameters.current.get(OWN_ACTIONS)
        self._lagging = [pair for module in plan.modules for pair in module.lagging]
        self.errors: Tensor | None = None  # in Q, of the last update's samples
        if plan.prioritised:
            self.errors = torch.zeros(len(seeds), plan.batch_size, device=device)

        trained = [loss for loss in plan.losses if loss.weights]
        self.needs_next = any(loss.needs_next for loss in trained)
        self.horizon = max(loss.horizon for loss in trained)
        shared = any(loss.needs_noise for loss in trained) or settings.shift_pixels > 0
        self.augments = bool(settings.shift_pixels or settings.brightness_noise)
        self.frames: Tensor | None = None  # a replay's, if an update's observations are its rows
        widths = {name: width for loss in trained for name, width in loss.noise.items()}
        widths["brightness"] = 2 if settings.brightness_noise else 0
        widths["sequence augmentation"] = 3 * self.horizon if self.augments else 0
        self.noise = (_SHARED_NOISE if shared else {}) | {n: w for n, w in widths.items() if w}
        self.measured_noise = _SHARED_NOISE | {
            n: w for x in plan.losses for n, w in x.noise.items()
        }

        self.acting = parameters.target if plan.acts_with_target else parameters.current
        self.q = functools.partial(_q_values, plan.network, self.acting)
        self.graphed_q = graphed(self.q, device, eager=plan.unbatched)

    def update(self, scheduled: Tensor, noise: Tensor, *tensors: Tensor | None) -> None:
        """Tensors in, weights changed in place, no host sync: CUDA can capture it as a graph."""
        plan, now, uniforms = self._plan, self._named(scheduled), _split(noise, self.noise)
        sampled = self._masked(self._augmented(Batch._make(tensors), uniforms))
        batch = LossBatch(sampled, plan.network, self._read, now, uniforms, self.errors)

        # L = mean over samples of importance · Σ weight · term
        terms = {name: term for loss in plan.losses for name, term in loss.terms(batch).items()}
        first, *others = (terms[name] * now[name] for name in plan.terms)
        each = sum(others, first)
        if sampled.importance is not None:
            each = each * sampled.importance
        self.parameters.descend(each.sum() / plan.batch_size, now["step_size"])
        self._follow()

    def read_online_as_target(self) -> None:
        """For a loop in which they would be equal at every update, to spare it the copy."""
        self._read = copy.copy(self.parameters)
        self._read.target = self.parameters.current

    def _follow(self) -> None:
        """θ̄ ← θ̄ + τ·(θ − θ̄), for the target network and for each `Lagging` copy."""
        if self._plan.target_tau:
            self.parameters.update_target(self._plan.target_tau)
        for pair in self._lagging:
            self.parameters.follow(*pair)

    def _masked(self, batch: Batch) -> Batch:
        if self.own_actions is None:
            return batch
        own = self.own_actions.expand(-1, batch.action.shape[1], -1)
        return batch._replace(mask=own, bootstrap_mask=own)

    def _augmented(self, batch: Batch, uniforms: dict[str, Tensor]) -> Batch:
        settings, dtype = self._plan.settings, self._plan.network.dtype
        if not self.augments:
            return batch

        def changed(images: Tensor, offsets: Tensor, brightness: Tensor) -> Tensor:
            if self.frames is not None:
                amounts = settings.shift_pixels, settings.brightness_noise
                return gather_augmented(self.frames, images, offsets, brightness, *amounts, dtype)
            if settings.shift_pixels:
                images = shift(images, offsets, settings.shift_pixels)
            if settings.brightness_noise:
                floats = self._plan.packer.unpack(images, dtype)
                images = brighten(floats, brightness, settings.brightness_noise)
            return images

        # A stream that is missing is of a change that is off, and so is never read.
        unread = next(iter(uniforms.values()))
        offsets, brightness = uniforms.get("noise", unread), uniforms.get("brightness", unread)
        here, there = (
            (offsets[..., :2], brightness[..., 0]),
            (offsets[..., 2:4], brightness[..., 1]),
        )
        following, ahead = batch.next_observation, batch.ahead_observation
        if len(following):  # A pair changes together, or a model would have to predict the noise.
            following = changed(following, *here)
        if len(bootstrap := batch.bootstrap_observation):
            bootstrap = changed(bootstrap, *there)
        if ahead is not None:
            own = uniforms["sequence augmentation"].unflatten(2, (-1, 3)).flatten(1, 2)
            steps = changed(ahead.flatten(1, 2), own[..., :2], own[..., 2])
            ahead = steps.unflatten(1, ahead.shape[1:3])
        return batch._replace(
            observation=changed(batch.observation, *here),
            next_observation=following,
            bootstrap_observation=bootstrap,
            ahead_observation=ahead,
        )

    def measure(self, scheduled: Tensor, noise: Tensor, sampled: Batch) -> dict[str, Tensor]:
        """Diagnostics on one batch, a value for each member. `noise` is of `measured_noise`."""
        plan, uniforms = self._plan, _split(noise, self.measured_noise)
        sampled, now = self._masked(sampled), self._named(scheduled)
        batch = LossBatch(sampled, plan.network, self.parameters, now, uniforms)
        return {name: value for loss in plan.losses for name, value in loss.measure(batch).items()}

    def q_values(self, packed: NDArray[Any], normals: Tensor | None = None) -> NDArray[np.float32]:
        """For acting: (members, batch, ...) observations to (members, batch, actions)."""
        return self.graphed_q(torch.from_numpy(packed), normals).numpy(force=True)

    def _named(self, scheduled: Tensor) -> dict[str, Tensor]:
        return dict(zip(self._plan.schedules, scheduled.unsqueeze(2).unbind(), strict=True))


def _split(noise: Tensor, widths: dict[str, int]) -> dict[str, Tensor]:
    return dict(zip(widths, noise.split([*widths.values()], 2), strict=True)) if widths else {}


def _q_values(
    network: QNetwork, weights: Weights, packed: Tensor, normals: Tensor | None
) -> Tensor:
    if normals is not None:
        weights = network.perturbed(weights, normals)
    return allowed(network.q_values(weights, packed), weights.get(OWN_ACTIONS))
