"""A `Loss` as a layer: made once for each seed, and run for all of them at once."""

import contextlib
import inspect
import warnings
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from qsweep_algos import seeding
from qsweep_algos.deep.losses.base import Loss, Shapes, Transitions
from qsweep_algos.deep.losses.mico import MICo
from qsweep_algos.deep.losses.next_observation import NextObservation
from qsweep_algos.deep.losses.reconstruction import Reconstruction
from qsweep_algos.deep.settings import LossSettings
from qsweep_algos.errors import InputError, suggestion
from qsweep_algos.importing import import_named
from qsweep_algos.nn.layers import Weights

SHIPPED: dict[str, type[Loss]] = {
    "reconstruction": Reconstruction,
    "next_observation": NextObservation,
    "mico": MICo,
}
GRADIENT_FIELDS = ("latent", "next_latent", "q")
_VECTOR_LOOP = 32  # floats. Torch rounds what is left over differently, and so by member.

Fields = dict[str, Tensor]


class StackedModule:
    """Its tensors are among the population's weights. `template` only lends its code."""

    exact = True

    def __init__(self, part: str, settings: LossSettings, shapes: Shapes, batch_size: int) -> None:
        self.reference, self._part, self._shapes = settings.reference, part, shapes
        self._batch_size = batch_size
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

    def __call__(self, weights: Weights, fields: Fields) -> Tensor:
        """From fields (M, B, ...) to losses (M, B)."""
        if next(iter(fields.values())).is_cpu and not self._batches_exactly:
            own, given = (
                {name: x.unbind() for name, x in each.items()}
                for each in (self._own(weights), fields)
            )
            members = range(len(next(iter(fields.values()))))
            return torch.stack([self._one_seed(_at(own, m), _at(given, m)) for m in members])
        return self.batched(weights, fields)

    def batched(self, weights: Weights, fields: Fields) -> Tensor:
        device = next(iter(fields.values())).device
        # A `torch.arange(n)` in the loss is then made where its batch is.
        placed: Any = contextlib.nullcontext() if device.type == "cpu" else device
        with placed, warnings.catch_warnings():
            # For an operation that it cannot batch, vmap loops over the seeds, and says so.
            warnings.filterwarnings("ignore", "There is a performance drop")
            return torch.func.vmap(self._one_seed)(self._own(weights), fields)

    def _own(self, weights: Weights) -> Weights:
        return {name: weights[stored] for name, stored in self._names.items()}

    def _one_seed(self, own: Weights, fields: Fields) -> Tensor:
        """On copies, so that no place in memory affects the rounding, and it may write to them."""
        batch = Transitions()
        vars(batch).update({name: field.clone() for name, field in fields.items()})
        copies = {name: tensor.clone() for name, tensor in own.items()}
        return torch.func.functional_call(self.template, copies, (batch,))

    @cached_property
    def _batches_exactly(self) -> bool:
        """Whether a seed's numbers are the same to the bit alone as among others, on this CPU.

        The BLAS picks its kernel by a matrix's size and address. If not, the seeds take turns.
        """
        if self._batch_size % _VECTOR_LOOP:
            return False
        weights, fields = self.made_up(members=3)

        def results(members: slice) -> list[Tensor]:
            parts = ({name: x[members] for name, x in each.items()} for each in (weights, fields))
            inputs = [x for x in (*weights.values(), *fields.values()) if x.requires_grad]
            losses = self.batched(*parts)
            gradients = torch.autograd.grad(losses.square().sum(), inputs, materialize_grads=True)
            return [losses, *(gradient[members] for gradient in gradients)]

        with torch.enable_grad():
            alone = zip(*(results(slice(m, m + 1)) for m in range(3)), strict=True)
            return all(map(torch.equal, results(slice(None)), map(torch.cat, alone)))

    def made_up(self, members: int) -> tuple[Weights, Fields]:
        """Weights, and a batch of random numbers."""
        shapes, size = self._shapes, (members, self._batch_size)
        tails = {"observation": shapes.observation, "latent": (shapes.latent_size,)}
        tails["q"], random = (shapes.actions,), torch.Generator().manual_seed(0)
        fields = {
            name: torch.rand(*size, *tails.get(name.rpartition("_")[2], ()), generator=random)
            for name in Transitions.__annotations__
        }
        fields["action"] = torch.randint(shapes.actions, size, generator=random)
        weights = {name: torch.stack([w] * members) for name, w in self.initial(0).items()}
        trained = (w for name, w in weights.items() if name.startswith(f"{self._part}/"))
        for tensor in *trained, *(fields[name] for name in GRADIENT_FIELDS):
            tensor.requires_grad_()
        return weights, fields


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


def _at(split: dict[str, tuple[Tensor, ...]], member: int) -> dict[str, Tensor]:
    return {name: tensors[member] for name, tensors in split.items()}


def _floats(module: Loss) -> Weights:
    named = (*module.named_parameters(), *module.named_buffers())
    return {name: tensor for name, tensor in named if tensor.is_floating_point()}
