"""A class that `config` names, with the arguments that it is made with."""

import contextlib
import inspect
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from qsweep_algos import seeding
from qsweep_algos.deep.debugging import is_unbatched
from qsweep_algos.deep.parts.attributes import fingerprint, prints_of
from qsweep_algos.deep.parts.randomness import seeded
from qsweep_algos.deep.parts.settings import PartSettings
from qsweep_algos.errors import InputError, suggestion
from qsweep_algos.importing import import_named
from qsweep_algos.schedules import BaseSchedule

Value = Callable[[BaseSchedule, int], float]  # at a step of this run


class Part:
    """`name` is its dotted key under `config`. The class gets `given` before its own arguments.

    Two are equal if they make equal instances, so that a rehearsal can be cached.
    """

    def __init__(
        self,
        name: str,
        settings: PartSettings,
        base: type,
        shipped: Mapping[str, type],
        value: Value,
        *given: Any,
    ) -> None:
        self.name, self.reference, self._given, self._value = name, settings.reference, given, value
        self.is_shipped, self.unbatched = settings.reference in shipped, is_unbatched()
        self.schedules = settings.scheduled_arguments()
        self._arguments = (settings.model_extra or {}) | self.values_at(1)
        with self.blamed():
            self.kind = _class_of(settings.reference, base, shipped)
            self._check_arguments(
                [key for key in type(settings).model_fields if key != "reference"]
            )
            self._check_schedules()
        self._identity = name, self.kind, repr((given, self._arguments, [*self.schedules]))

    def __hash__(self) -> int:
        return hash(self._identity)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Part) and self._identity == other._identity

    def make(self, seed: int, *index: int, **changes: Any) -> Any:
        """Whatever it draws as it is made is the seed's own."""
        try:
            with seeded(seeding.integer(seed, self.name, *index)):
                return self.kind(*self._given, **self._arguments | changes)
        except Exception as error:  # The user's code may raise anything.
            raise InputError(f"making {self.reference} raised {error!r}") from error

    def values_at(self, step: int) -> dict[str, float]:
        """Of the arguments that are schedules."""
        return {name: self._value(schedule, step) for name, schedule in self.schedules.items()}

    @contextlib.contextmanager
    def blamed(self) -> Iterator[None]:
        """Gives a refusal this part's place in the sweep file."""
        try:
            yield
        except InputError as error:
            if error.key[:1] == ("config",):
                raise
            key = ("config", *self.name.split("."), *(error.key or ("class",)))
            raise InputError(f"config.{self.name}: {error}", key) from error

    def _check_arguments(self, ours: list[str]) -> None:
        signature = inspect.signature(self.kind)
        try:
            signature.bind(*self._given, **self._arguments)
        except TypeError as error:
            known = [*ours, *list(signature.parameters)[len(self._given) :]]
            if unknown := [key for key in self._arguments if key not in known]:
                message = f"{self.reference} takes no {unknown[0]!r}. "
                raise InputError(message + suggestion(unknown[0], known), (unknown[0],)) from None
            call = f"Class({'shapes, ' * len(self._given)}**its other keys)"
            raise InputError(f"{self.reference} is made as {call}, but: {error}") from None

    def _check_schedules(self) -> None:
        """A schedule's value is written to the attribute of its name, and so nowhere else."""
        for name in self.schedules:
            value = self._arguments[name] / 2 + 0.123
            usual, other = self.make(0), self.make(0, **{name: value})
            kept = fingerprint(vars(other).get(name)) == fingerprint(value)
            if not kept or prints_of(usual, [name]) != prints_of(other, [name]):
                raise InputError(
                    f"{self.reference} would not follow the schedule of {name}. In __init__, write "
                    f"`self.{name} = {name}` and compute nothing from it: that attribute is set to "
                    "the present value before each call",
                    (name,),
                )


def _class_of(reference: str, base: type, shipped: Mapping[str, type]) -> Any:
    if reference in shipped:
        return shipped[reference]
    if ":" not in reference:
        hint = suggestion(reference, (*shipped, "module:Class"))
        raise InputError(f"unknown {base.__name__.lower()} {reference!r}. {hint}")
    found = import_named(reference, ("class",))
    if not (isinstance(found, type) and issubclass(found, base)):
        raise InputError(f"{reference} must be a subclass of qsweep_algos.deep.{base.__name__}")
    return found
