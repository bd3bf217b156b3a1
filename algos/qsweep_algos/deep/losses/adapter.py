"""Puts a `Loss`, which is written for one seed, among the losses of a population."""

from collections.abc import Callable
from typing import Any

from torch import Tensor

from qsweep_algos.deep.losses.base import Loss, Shapes
from qsweep_algos.deep.losses.batch import LossBatch
from qsweep_algos.deep.losses.batched import BatchedLoss
from qsweep_algos.deep.losses.mico import MICo
from qsweep_algos.deep.losses.next_observation import NextObservation
from qsweep_algos.deep.losses.reconstruction import Reconstruction
from qsweep_algos.deep.losses.spr import SPR
from qsweep_algos.deep.losses.stacked import StackedLoss, everything, rehearsed
from qsweep_algos.deep.networks.q_network import QNetwork
from qsweep_algos.deep.parts.part import Part, Value
from qsweep_algos.deep.parts.settings import LossSettings
from qsweep_algos.metrics import Metric

SHIPPED: dict[str, type[Loss]] = {
    "reconstruction": Reconstruction,
    "next_observation": NextObservation,
    "mico": MICo,
    "spr": SPR,
}
_BELOW_ONE = 1 - 2**-24  # in fp32


def _input(batch: LossBatch, packed: Any, channels_at: int = 2) -> Tensor:
    return batch.network.inputs(packed).float().movedim(-1, channels_at).contiguous()


_FIELDS: dict[str, Callable[[LossBatch], Any]] = {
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
    "ahead.action": lambda batch: batch.sampled.ahead_action,
    "ahead.reward": lambda batch: batch.sampled.ahead_reward,
    "ahead.observation": lambda batch: _input(batch, batch.sampled.ahead_observation, 3),
    "ahead.latent": lambda batch: batch.ahead_latent.float(),
    "ahead.target_latent": lambda batch: batch.ahead_target_latent.float(),
    "ahead.valid": lambda batch: batch.sampled.ahead_valid,
}


class AdaptedLoss(BatchedLoss):
    """Raises `InputError` for a loss that cannot be made, or that fails its rehearsal."""

    def __init__(
        self, name: str, settings: LossSettings, network: QNetwork, batch_size: int, value: Value
    ) -> None:
        self._term, self._metric = f"losses.{name}", f"{name}_loss"
        super().__init__({self._term: settings.weight} if settings.weight.extremes()[1] > 0 else {})
        *sides, channels = network.input_shape
        shapes = Shapes(
            network.latent_size,
            network.actions,
            (channels, *sides),
            network.latent_shape,
            network.projection_size,
        )
        part = Part(self._term, settings, Loss, SHIPPED, value, shapes)
        arguments = part, shapes, len(network.projection), batch_size
        with part.blamed():
            self._module = module = StackedLoss(*arguments)
            module.needs = needs = everything(module) if part.unbatched else rehearsed(*arguments)
        # Q's hidden layer is large, so finding out whether it batches exactly would cost more.
        module.gains_by_batching = not any("project" in field for field in needs.fields)
        self.layers, self.schedules = [module], module.schedules
        self.metrics = {self._metric: Metric(f"Loss: {name}", "min")}
        self.noise = {f"{self._term} noise": needs.noise} if needs.noise else {}
        self.needs_next = bool(self.weights) and any("next" in field for field in needs.fields)
        self.horizon = module.horizon if any("ahead" in field for field in needs.fields) else 0

    def terms(self, batch: LossBatch) -> dict[str, Tensor]:
        return {self._term: self._losses(batch)} if self.weights else {}

    def measure(self, batch: LossBatch) -> dict[str, Tensor]:
        return {self._metric: self._losses(batch).mean(1)}

    def _losses(self, batch: LossBatch) -> Tensor:
        fields = {name: self._field(name, batch) for name in self._module.needs.fields}
        return self._module.run(batch.parameters.online, batch.scheduled, fields)

    def _field(self, name: str, batch: LossBatch) -> Tensor:
        if name == "noise":
            return batch.noise[f"{self._term} noise"].float().clamp(max=_BELOW_ONE)
        if name in _FIELDS:  # Another loss may look further ahead.
            field = _FIELDS[name](batch)
            return field[:, :, : self.horizon] if name.startswith("ahead.") else field
        which, layer, tensor = name.split(".")
        weights = batch.parameters.online if which == "project" else batch.parameters.target
        return weights[f"{batch.network.projection[int(layer)]}/{tensor}"].float()
