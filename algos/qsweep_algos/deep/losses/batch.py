"""What a loss is given."""

from dataclasses import dataclass
from functools import cached_property

from torch import Tensor

from qsweep_algos.deep.network import QNetwork
from qsweep_algos.deep.replay import Batch
from qsweep_algos.nn.parameters import Parameters


@dataclass
class LossBatch:
    """Transitions, and what the network makes of them. Tensors are (members, batch, ...).

    Each property is computed when a loss first reads it, and then serves all the losses.
    """

    sampled: Batch
    network: QNetwork
    parameters: Parameters
    temperature: Tensor
    noise: Tensor  # (members, batch, 1) uniforms, for a loss that `needs_noise`

    @cached_property
    def latent(self) -> Tensor:
        return self.network.encode(self.parameters.online, self.sampled.observation)

    @cached_property
    def next_latent(self) -> Tensor:
        return self.network.encode(self.parameters.online, self.sampled.next_observation)

    @cached_property
    def detached_next_latent(self) -> Tensor:
        return self.network.encode(self.parameters.current, self.sampled.next_observation)

    @cached_property
    def outputs(self) -> Tensor:
        """The value head's, for every action."""
        return self.network.outputs(self.parameters.online, self.latent)
