"""Puts a `Loss`, which is written for one seed, among the losses of a population."""

from collections.abc import Callable

import torch
from torch import Tensor

from qsweep_algos.deep.losses.base import Shapes
from qsweep_algos.deep.losses.batch import LossBatch
from qsweep_algos.deep.losses.batched import BatchedLoss
from qsweep_algos.deep.losses.rehearsal import rehearse
from qsweep_algos.deep.losses.stacked import StackedModule
from qsweep_algos.deep.networks.q_network import QNetwork
from qsweep_algos.deep.settings import LossSettings
from qsweep_algos.errors import InputError
from qsweep_algos.metrics import Metric


def _input(batch: LossBatch, packed: Tensor) -> Tensor:
    return batch.network.inputs(packed).float().movedim(-1, 2).contiguous()


_FIELDS: dict[str, Callable[[LossBatch], Tensor]] = {
    "observation": lambda batch: _input(batch, batch.sampled.observation),
    "action": lambda batch: batch.sampled.action,
    "reward": lambda batch: batch.sampled.reward,
    "discount": lambda batch: batch.sampled.step_discount,
    "next_observation": lambda batch: _input(batch, batch.sampled.next_observation),
    "latent": lambda batch: batch.latent.float(),
    "next_latent": lambda batch: batch.next_latent.float(),
    "target_latent": lambda batch: batch.target_latent.float(),
    "target_next_latent": lambda batch: batch.target_next_latent.float(),
    "q": lambda batch: batch.network.head.expectation(batch.outputs),
}


class AdaptedLoss(BatchedLoss):
    """Raises `InputError` for a loss that cannot be made, or that fails its rehearsal."""

    def __init__(
        self, name: str, settings: LossSettings, network: QNetwork, batch_size: int
    ) -> None:
        self._term, self._metric = f"losses.{name}", f"{name}_loss"
        super().__init__({self._term: settings.weight} if settings.weight.extremes()[1] > 0 else {})
        inputs = network.input_shape
        shapes = Shapes(network.latent_size, network.actions, (inputs[-1], *inputs[:-1]))
        try:
            self._module = module = StackedModule(self._term, settings, shapes, batch_size)
            self._reads = rehearse(module)
        except InputError as error:
            key = ("config", "losses", name, *(error.key or ("class",)))
            raise InputError(f"config.losses.{name}: {error}", key) from error
        self.layers = [module]
        self.metrics = {self._metric: Metric(f"Loss: {name}", "min")}
        self.needs_next = bool(self.weights) and any("next" in field for field in self._reads)

    def to(self, device: torch.device) -> None:
        self._module.template.to(device)

    def terms(self, batch: LossBatch) -> dict[str, Tensor]:
        return {self._term: self._losses(batch)} if self.weights else {}

    def measure(self, batch: LossBatch) -> dict[str, Tensor]:
        return {self._metric: self._losses(batch).mean(1)}

    def _losses(self, batch: LossBatch) -> Tensor:
        fields = {name: _FIELDS[name](batch) for name in self._reads}
        return self._module(batch.parameters.online, fields)
