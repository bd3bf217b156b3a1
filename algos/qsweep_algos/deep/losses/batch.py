"""What a loss is given."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from qsweep_algos.deep.networks.q_network import QNetwork
from qsweep_algos.deep.replay.batch import Batch
from qsweep_algos.nn.layers import Weights
from qsweep_algos.nn.parameters import Parameters


@dataclass
class LossBatch:
    """Transitions, and what the network makes of them. Tensors are (members, batch, ...).

    Each property is computed when a loss first reads it, and then serves all the losses.
    """

    sampled: Batch
    network: QNetwork
    parameters: Parameters
    scheduled: dict[str, Tensor]  # each schedule's present values, (members, 1)
    noise: dict[str, Tensor]  # (members, batch, width) uniforms, by stream
    errors: Tensor | None = None  # (members, batch), for the value loss to fill in

    @cached_property
    def online(self) -> Weights:
        """These three are the parameters', each with its own draw for any noisy layers."""
        return self._perturbed(self.parameters.online, 0)

    @cached_property
    def current(self) -> Weights:
        return self._perturbed(self.parameters.current, 1)

    @cached_property
    def target(self) -> Weights:
        return self._perturbed(self.parameters.target, 2)

    def _perturbed(self, weights: Weights, draw: int) -> Weights:
        normals = self.sampled.normals
        return weights if normals is None else self.network.perturbed(weights, normals[:, draw])

    @cached_property
    def latent(self) -> Tensor:
        return self.network.encode(self.parameters.online, self.sampled.observation)

    @cached_property
    def next_latent(self) -> Tensor:
        return self.network.encode(self.parameters.online, self.sampled.next_observation)

    @cached_property
    def bootstrap_latent(self) -> Tensor:
        """The online network's, with no gradient."""
        if self.sampled.next_observation is self.sampled.bootstrap_observation:
            return self.next_latent.detach()
        return self.network.encode(self.parameters.current, self.sampled.bootstrap_observation)

    @cached_property
    def detached_next_latent(self) -> Tensor:
        if self.sampled.next_observation is self.sampled.bootstrap_observation:
            return self.bootstrap_latent
        return self.network.encode(self.parameters.current, self.sampled.next_observation)

    @cached_property
    def target_latent(self) -> Tensor:
        return self.network.encode(self.parameters.target, self.sampled.observation)

    @cached_property
    def target_next_latent(self) -> Tensor:
        if self.sampled.next_observation is self.sampled.bootstrap_observation:
            return self.target_bootstrap_latent
        return self.network.encode(self.parameters.target, self.sampled.next_observation)

    @cached_property
    def target_bootstrap_latent(self) -> Tensor:
        return self.network.encode(self.parameters.target, self.sampled.bootstrap_observation)

    @cached_property
    def ahead_latent(self) -> Tensor:
        return self._encode_ahead(self.parameters.online)

    @cached_property
    def ahead_target_latent(self) -> Tensor:
        return self._encode_ahead(self.parameters.target)

    def _encode_ahead(self, weights: Weights) -> Tensor:
        frames = self.sampled.ahead_observation
        assert frames is not None
        if frames.is_cpu:  # A step at a time, so that no feature map is K times as large.
            steps = (each.contiguous() for each in frames.unbind(2))
            return torch.stack([self.network.encode(weights, each) for each in steps], 2)
        return self.network.encode(weights, frames.flatten(1, 2)).unflatten(1, frames.shape[1:3])

    @cached_property
    def outputs(self) -> Tensor:
        """The value head's, for every action."""
        return self.network.outputs(self.online, self.latent)
