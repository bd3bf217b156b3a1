"""A `Loss` as a layer: what it is given, and whether it can serve."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from qsweep_algos.deep.debugging import unseen
from qsweep_algos.deep.losses.base import Ahead, Shapes, Transitions
from qsweep_algos.deep.parts.batching import BatchedModule
from qsweep_algos.deep.parts.part import Part
from qsweep_algos.deep.parts.rehearsal import described, rehearse_alone, rehearse_batched
from qsweep_algos.errors import InputError, suggestion
from qsweep_algos.importing import cached_until_unload
from qsweep_algos.nn.layers import Weights

_TRAINED = ("latent", "next_latent", "q", "ahead.latent", "project")
_LONGEST_HORIZON = 1_000


@dataclass(frozen=True)
class Needs:
    fields: tuple[str, ...] = ()  # by dotted name, as `ahead.action` and `project.0.weight`
    noise: int = 0  # uniforms for each sample


class _Fields:
    """Looks up each field as it is first read, and gives a copy that the loss may write to."""

    def __init__(self, read: Callable[[str], Tensor], prefix: str = "") -> None:
        self._read, self._prefix = read, prefix

    def __getattr__(self, name: str) -> Tensor:
        if name.startswith("_"):
            raise AttributeError(name)
        vars(self)[name] = self._read(self._prefix + name).clone()
        return vars(self)[name]


class _GivenAhead(_Fields, Ahead):
    pass


class _Given(_Fields, Transitions):
    def __init__(self, read: Callable[[str], Tensor], projections: int) -> None:
        super().__init__(read)
        self.ahead, self._projections, self.drawn = _GivenAhead(read, "ahead."), projections, 0

    def noise(self, n: int) -> Tensor:
        self.drawn += n
        return self._uniforms()[:, self.drawn - n : self.drawn].clone()

    def _uniforms(self) -> Tensor:
        if (uniforms := self._read("noise")).shape[1] < self.drawn:
            raise InputError("a loss must ask for as much noise in every call as in its first")
        return uniforms

    def project(self, latents: Tensor) -> Tensor:
        return self._projected("project", latents)

    def target_project(self, latents: Tensor) -> Tensor:
        return self._projected("target_project", latents)

    def _projected(self, name: str, latents: Tensor) -> Tensor:
        layers = (f"{name}.{i}" for i in range(self._projections))
        outputs = [latents @ self._read(f"{x}.weight") + self._read(f"{x}.bias") for x in layers]
        return torch.cat(outputs, -1) if outputs else latents


class StackedLoss(BatchedModule):
    """`projections` is the number of layers that `batch.project` sets side by side."""

    def __init__(self, part: Part, shapes: Shapes, projections: int, batch_size: int) -> None:
        super().__init__(part, batch_size)
        self._shapes, self.projections, self.needs = shapes, projections, Needs()
        self.horizon: Any = self.template.horizon
        if not (isinstance(self.horizon, int) and 0 <= self.horizon <= _LONGEST_HORIZON):
            raise InputError(f"{part.reference}'s horizon must be a whole number up to 1,000")

    def arguments(self, inputs: Weights) -> tuple[Any, ...]:
        def read(name: str) -> Tensor:
            if name not in inputs:
                raise AttributeError(f"batch.{name} must be read in every call, or in none")
            return inputs[name]

        return (_Given(read, self.projections),)

    def field_shapes(self, size: int) -> dict[str, tuple[int, ...]]:
        """Of every field but the noise, in one seed's batch of this size."""
        shapes = self._shapes
        tails = {"observation": shapes.observation, "latent": (shapes.latent_size,)}
        tails["q"] = (shapes.actions,)
        found = {
            n: (size, *tails.get(n.rpartition("_")[2], ())) for n in Transitions.__annotations__
        }
        for name in Ahead.__annotations__ if self.horizon else ():
            found[f"ahead.{name}"] = (size, self.horizon, *tails.get(name.rpartition("_")[2], ()))
        for i in range(self.projections):
            for layer in f"project.{i}", f"target_project.{i}":
                found[f"{layer}.bias"] = units = (shapes.projection_size // self.projections,)
                found[f"{layer}.weight"] = (shapes.latent_size, *units)
        return found

    def made_up_field(self, name: str, shape: tuple[int, ...], random: torch.Generator) -> Tensor:
        if name.endswith("action"):
            return torch.randint(self._shapes.actions, shape, generator=random)
        numbers = torch.rand(shape, generator=random)
        if name.endswith("valid"):
            return numbers < 0.9
        return numbers.requires_grad_(name in _TRAINED or name.startswith("project."))

    def made_up_inputs(self, members: int) -> Weights:
        shapes = self.field_shapes(self.batch_size) | {"noise": (self.batch_size, self.needs.noise)}
        random = torch.Generator().manual_seed(0)
        return {n: self.made_up_field(n, (members, *shapes[n]), random) for n in self.needs.fields}


class _Rehearsed(_Given):
    """A batch of made-up numbers, the same each time, which notes what is read."""

    def __init__(self, loss: StackedLoss, size: int) -> None:
        super().__init__(self._made_up, loss.projections)
        self._loss, self._size, self._shapes = loss, size, loss.field_shapes(size)
        self._random = torch.Generator().manual_seed(0)
        self.fields: Weights = {}

    def _made_up(self, name: str) -> Tensor:
        if name.startswith("ahead.") and not self._loss.horizon:
            raise AttributeError("batch.ahead needs `horizon = K` in the loss, for K steps")
        if name not in self._shapes:
            raise AttributeError(f"a batch has no {name!r}. {suggestion(name, self._shapes)}")
        if name not in self.fields:
            self.fields[name] = self._loss.made_up_field(name, self._shapes[name], self._random)
        return self.fields[name]

    def _uniforms(self) -> Tensor:
        self.fields["noise"] = torch.rand(self._size, self.drawn, generator=self._random)
        return self.fields["noise"]


@cached_until_unload(256)
def rehearsed(part: Part, shapes: Shapes, projections: int, batch_size: int) -> Needs:
    """What the loss reads of a batch. Raises `InputError` if it cannot serve."""
    if part.is_shipped:  # These take a batch of any size, so only their arguments are in doubt.
        batch_size = 1
    loss = StackedLoss(part, shapes, projections, batch_size)
    with torch.enable_grad():
        loss.needs = _alone(loss, batch_size)
        own, inputs = loss.made_up_own(2), loss.made_up_inputs(2)
        rehearse_batched(part.reference, lambda: loss.batched(own, inputs))
        try:
            if not part.is_shipped:
                _alone(loss, batch_size + 1)
        except InputError as error:
            raise InputError(f"it is also measured on batches of another size: {error}") from error
    return loss.needs


def everything(loss: StackedLoss) -> Needs:
    """For debugging: whatever goes wrong is left to happen on a real batch."""
    batch = _Rehearsed(loss, loss.batch_size)
    with unseen(), contextlib.suppress(Exception):
        loss.part.make(0)(batch)
    return Needs((*loss.field_shapes(1), *["noise"] * (batch.drawn > 0)), batch.drawn)


def _alone(loss: StackedLoss, size: int) -> Needs:
    who, batches = loss.part.reference, []

    def call() -> Any:
        batches.append(batch := _Rehearsed(loss, size))
        try:
            found = loss.template(batch)
            if isinstance(found, Tensor) and found.requires_grad:
                found.sum().backward()
        except Exception as error:  # The user's code may raise anything.
            sizes = ", ".join(f"{name} {tuple(x.shape)}" for name, x in batch.fields.items())
            after = f", having read {sizes}" if sizes else ""
            raise InputError(f"{who} raised {type(error).__name__}: {error}{after}") from error
        return found

    found = rehearse_alone(who, loss.template, call, "Draw uniforms with `batch.noise(n)`")
    if not isinstance(found, Tensor) or found.shape != (size,):
        raise InputError(
            f"{who} must return one loss for each sample, a tensor of shape ({size},), but "
            f'returned {described(found)}. Use reduction="none", and average over all axes but '
            "the first"
        )
    if not (found.requires_grad and batches[0].fields):
        raise InputError(
            f"{who} would train nothing: its result must follow from the batch, and have a "
            f"gradient to its own parameters or to batch.{', batch.'.join(_TRAINED)}"
        )
    return Needs(tuple(batches[0].fields), batches[0].drawn)
