"""Runs a `Loss`, which is written for one seed, for all of a population's seeds at once."""

import contextlib
import inspect
import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from qsweep_algos import seeding
from qsweep_algos.deep.losses.base import BatchedLoss
from qsweep_algos.deep.losses.batch import LossBatch
from qsweep_algos.deep.losses.loss import Loss, Shapes, Transitions
from qsweep_algos.deep.losses.mico import MICo
from qsweep_algos.deep.losses.next_observation import NextObservation
from qsweep_algos.deep.losses.reconstruction import Reconstruction
from qsweep_algos.deep.losses.rehearsal import rehearse
from qsweep_algos.deep.network import QNetwork
from qsweep_algos.deep.settings import LossSettings
from qsweep_algos.errors import InputError, suggestion
from qsweep_algos.importing import import_named
from qsweep_algos.metrics import Metric
from qsweep_algos.nn.layers import Weights

SHIPPED: dict[str, type[Loss]] = {
    "reconstruction": Reconstruction,
    "next_observation": NextObservation,
    "mico": MICo,
}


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
            self._module = module = StackedModule(self._term, settings, shapes)
            self._reads = rehearse(module, shapes, batch_size)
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


class StackedModule:
    """A `Loss` as a layer: its tensors are among the population's, one of each for each seed."""

    exact = True

    def __init__(self, part: str, settings: LossSettings, shapes: Shapes) -> None:
        self.reference, self._part, self._shapes = settings.reference, part, shapes
        self._class, self._arguments = _loss_class(settings.reference), settings.model_extra or {}
        self._check_arguments()
        try:
            self.template = self._make(seed=0)
        except Exception as error:  # The user's code may raise anything.
            raise InputError(f"making {self.reference} raised {error!r}") from error
        # Frozen parameters and buffers go under another part than the term's, so none is trained.
        self._names = {
            name: f"{part}{'' if tensor.requires_grad else '.fixed'}/{name}"
            for name, tensor in _floats(self.template).items()
        }
        self.shapes = {name: tuple(tensor.shape) for name, tensor in self.initial(0).items()}

    def _check_arguments(self) -> None:
        signature = inspect.signature(self._class)
        try:
            signature.bind(self._shapes, **self._arguments)
        except TypeError as error:
            known = ["weight", *list(signature.parameters)[1:]]
            if unknown := [key for key in self._arguments if key not in known]:
                message = f"{self.reference} takes no {unknown[0]!r}. "
                raise InputError(message + suggestion(unknown[0], known), (unknown[0],)) from None
            message = f"{self.reference} is made as Class(shapes, **its other keys), but: {error}"
            raise InputError(message) from None

    def _make(self, seed: int) -> Loss:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seeding.integer(seed, self._part))
            return self._class(self._shapes, **self._arguments)

    def initial(self, seed: int) -> Weights:
        return {self._names[name]: t.detach() for name, t in _floats(self._make(seed)).items()}

    def __call__(self, weights: Weights, fields: dict[str, Tensor]) -> Tensor:
        """From fields (M, B, ...) to losses (M, B)."""
        own = {name: weights[stored] for name, stored in self._names.items()}
        device = next(iter(fields.values())).device
        # A `torch.arange(n)` in the loss is then made where its batch is.
        placed: Any = contextlib.nullcontext() if device.type == "cpu" else device
        with placed, warnings.catch_warnings():
            # For an operation that it cannot batch, vmap loops over the seeds, and says so.
            warnings.filterwarnings("ignore", "There is a performance drop")
            return torch.func.vmap(self._one_seed)(own, fields)

    def _one_seed(self, own: Weights, fields: dict[str, Tensor]) -> Tensor:
        batch = Transitions()
        vars(batch).update(fields)
        return torch.func.functional_call(self.template, own, (batch,))


def _loss_class(reference: str) -> type[Loss]:
    if reference in SHIPPED:
        return SHIPPED[reference]
    if ":" not in reference:
        hint = suggestion(reference, (*SHIPPED, "module:Class"))
        raise InputError(f"unknown loss {reference!r}. {hint}")
    found = import_named(reference, ("class",))
    if not (isinstance(found, type) and issubclass(found, Loss)):
        raise InputError(f"{reference} must be a subclass of qsweep_algos.deep.Loss")
    return found


def _floats(module: Loss) -> Weights:
    named = (*module.named_parameters(), *module.named_buffers())
    return {name: tensor for name, tensor in named if tensor.is_floating_point()}
