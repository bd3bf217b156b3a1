"""Schedules for step sizes, exploration, temperatures and loss weights.

A schedule maps a count n = 1, 2, ... to a value. What n counts is up to `count`: by default
visits to the pair for a tabular step size, and env steps for everything else.
"""

import itertools
import math
from abc import abstractmethod
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, model_validator

from qsweep_algos.errors import InputError
from qsweep_algos.fields import Count, Model, Number, Positive
from qsweep_algos.importing import import_named

Floats = NDArray[np.float64]
NonNegative = Annotated[Number, Field(ge=0)]
_PROBES = 500  # how many counts a user's function is tried on, evenly and again on a log scale


@dataclass(frozen=True)
class Convergence:
    """Whether Σα = ∞ and Σα² < ∞ hold for every pair (Robbins-Monro: sufficient, not necessary)."""

    label: Literal["converges", "slow", "noise floor", "outside theorem", "stalls", "unproven"]
    reason: str
    rate: float | None = None  # the theory's log-log slope of error against n, where it gives one


_NOISE_FLOOR = Convergence("noise floor", "Σα² = ∞: the error settles near √α and stays there", 0.0)
_STALLS = Convergence("stalls", "Σα < ∞: learning stops before it reaches the fixed point", 0.0)


class BaseSchedule(Model):
    count: Literal["visits", "steps"] | None = None

    def at(self, n: ArrayLike, gamma: float, total_steps: int | None = None) -> Floats:
        """The values at counts `n`. Only some kinds use the discount or the run's length."""
        return self._at(np.asarray(n, dtype=np.float64), gamma, total_steps)

    @property
    def needs_total_steps(self) -> bool:
        return False

    def check(self, total_steps: int | None) -> None:
        """Raises `InputError` if a value within a run of this length is seen to be unusable."""

    @abstractmethod
    def extremes(self) -> tuple[float, float]:
        """Bounds on the values over all n >= 1 and all discounts."""

    def convergence(self, gamma: float, *, every_pair_each_step: bool = False) -> Convergence:
        """Judges the formula as a tabular step size."""
        convergence = self._convergence(gamma)
        by_step = self.count == "steps" and not every_pair_each_step
        if by_step and convergence.label in ("converges", "slow"):
            return Convergence(
                "unproven",
                "counted by global step: a pair that is visited ever more rarely can have Σα < ∞",
            )
        return convergence

    @abstractmethod
    def _at(self, n: Floats, gamma: float, total_steps: int | None) -> Floats: ...

    def _convergence(self, gamma: float) -> Convergence:
        """Right for every kind that reaches its last value at least geometrically fast."""
        return _NOISE_FLOOR if self.at(np.inf, gamma, 1) > 0 else _STALLS


def _one_over_n(a: float, gamma: float) -> Convergence:
    """The convergence of a step size that ends as a/n."""
    exponent = a * (1 - gamma)
    if exponent > 0.5:
        return Convergence("converges", "Σα = ∞ and Σα² < ∞; the error falls as n^-0.5", -0.5)
    reason = f"Σα = ∞ and Σα² < ∞, but the error may fall as slowly as n^-{exponent:.2g}"
    return Convergence("slow", reason, -exponent)


class Constant(BaseSchedule):
    kind: Literal["constant"] = "constant"
    value: NonNegative

    def _at(self, n: Floats, gamma: float, total_steps: int | None) -> Floats:
        return np.full_like(n, self.value)

    def extremes(self) -> tuple[float, float]:
        return self.value, self.value


class Polynomial(BaseSchedule):
    """max(floor, scale · n^−power)"""

    kind: Literal["polynomial"] = "polynomial"
    power: Positive
    scale: Positive = 1.0
    floor: NonNegative = 0.0

    def _at(self, n: Floats, gamma: float, total_steps: int | None) -> Floats:
        return np.maximum(self.floor, self.scale * np.power(n, -self.power))

    def extremes(self) -> tuple[float, float]:
        return self.floor, max(self.floor, self.scale)

    def _convergence(self, gamma: float) -> Convergence:
        if self.floor > 0:
            return _NOISE_FLOOR
        if self.power > 1:
            return _STALLS
        if self.power == 1:
            return _one_over_n(self.scale, gamma)
        rate = -self.power / 2
        if self.power <= 0.5:
            return Convergence("outside theorem", "Σα² = ∞: the power is at most ½", rate)
        return Convergence(
            "converges", f"Σα = ∞ and Σα² < ∞; the error falls as n^{rate:.3g}", rate
        )


class RescaledLinear(BaseSchedule):
    """scale / (1 + (1−γ)·n)"""

    kind: Literal["rescaled_linear"] = "rescaled_linear"
    scale: Positive = 1.0

    def _at(self, n: Floats, gamma: float, total_steps: int | None) -> Floats:
        return self.scale / (1 + (1 - gamma) * n)

    def extremes(self) -> tuple[float, float]:
        return 0.0, self.scale

    def _convergence(self, gamma: float) -> Convergence:
        return _one_over_n(self.scale / (1 - gamma), gamma)


class Harmonic(BaseSchedule):
    """a / (b + n)"""

    kind: Literal["harmonic"] = "harmonic"
    a: Positive = 1.0
    b: NonNegative = 0.0

    def _at(self, n: Floats, gamma: float, total_steps: int | None) -> Floats:
        return self.a / (self.b + n)

    def extremes(self) -> tuple[float, float]:
        return 0.0, self.a / (self.b + 1)

    def _convergence(self, gamma: float) -> Convergence:
        return _one_over_n(self.a, gamma)


class _FromStartToEnd(BaseSchedule):
    start: NonNegative = 1.0
    end: NonNegative = 0.0

    def extremes(self) -> tuple[float, float]:
        return min(self.start, self.end), max(self.start, self.end)

    def _blend(self, share_of_start: Floats) -> Floats:
        return self.end + (self.start - self.end) * share_of_start


class Exponential(_FromStartToEnd):
    """The distance to `end` halves every `half_life` counts."""

    kind: Literal["exponential"] = "exponential"
    half_life: Positive

    def _at(self, n: Floats, gamma: float, total_steps: int | None) -> Floats:
        return self._blend(np.exp2(-n / self.half_life))


class _Ramp(_FromStartToEnd):
    """Reaches `end` at n = `steps`, by default the length of the run, and stays there."""

    steps: Count | None = None

    @property
    def needs_total_steps(self) -> bool:
        return self.steps is None

    def _progress(self, n: Floats, total_steps: int | None) -> Floats:
        steps = self.steps or total_steps
        if steps is None:
            raise InputError("a linear or cosine schedule needs `steps` when the run has no length")
        return np.minimum(n / steps, 1.0)


class Linear(_Ramp):
    kind: Literal["linear"] = "linear"

    def _at(self, n: Floats, gamma: float, total_steps: int | None) -> Floats:
        return self._blend(1 - self._progress(n, total_steps))


class Cosine(_Ramp):
    kind: Literal["cosine"] = "cosine"

    def _at(self, n: Floats, gamma: float, total_steps: int | None) -> Floats:
        return self._blend((1 + np.cos(np.pi * self._progress(n, total_steps))) / 2)


class Piecewise(BaseSchedule):
    """Through `[n, value]` knots, and flat outside them. `step` holds a value to the next knot."""

    kind: Literal["piecewise"] = "piecewise"
    knots: tuple[tuple[NonNegative, NonNegative], ...] = Field(min_length=1)
    interpolation: Literal["linear", "step"] = "linear"

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if any(a[0] >= b[0] for a, b in itertools.pairwise(self.knots)):
            raise ValueError("the knots' first numbers must increase")
        return self

    def _at(self, n: Floats, gamma: float, total_steps: int | None) -> Floats:
        counts, values = np.array(self.knots).T
        if self.interpolation == "linear":
            return np.interp(n, counts, values)
        return values[np.maximum(np.searchsorted(counts, n, side="right") - 1, 0)]

    def extremes(self) -> tuple[float, float]:
        values = [value for _, value in self.knots]
        return min(values), max(values)


class Custom(BaseSchedule):
    """The user's `function(n, **other_keys)`, which maps an array of counts to their values."""

    model_config = ConfigDict(extra="allow")

    kind: Literal["custom"] = "custom"
    function: str
    _most: float = math.inf  # that the setting allows

    @model_validator(mode="after")
    def _callable(self) -> Self:
        self.check(2)
        return self

    def at_most(self, most: float) -> "Custom":
        bounded = self.model_copy()
        bounded._most = most
        bounded.check(2)
        return bounded

    def check(self, total_steps: int | None) -> None:
        last = total_steps or 2
        spread = (np.geomspace(1, last, _PROBES), np.linspace(1, last, _PROBES))
        counts = np.unique(np.rint(spread))
        whole = self._at(counts, 0.0, None)
        parts = [self._at(part, 0.0, None) for part in np.array_split(counts, 2) if part.size]
        if not np.allclose(whole, np.concatenate(parts), rtol=1e-9, atol=0):
            raise InputError(
                f"{self.function} gave two values for one count. It is called on any part of the "
                "counts, so a value must follow from its own count and the schedule's keys alone"
            )

    def extremes(self) -> tuple[float, float]:
        return 0.0, self._most

    def _at(self, n: Floats, gamma: float, total_steps: int | None) -> Floats:
        function = import_named(self.function, ())
        counts = np.clip(n.ravel(), 1, total_steps)  # Tables of values reach past the run's ends.
        try:
            returned = function(counts.copy(), **self.model_extra or {})
            values = np.broadcast_to(np.asarray(returned, np.float64), counts.shape)
        except Exception as error:  # The user's code may raise anything.
            raise InputError(
                f"{self.function} must map a NumPy array of counts to as many values (so use "
                f"np.where for `if`), but that raised {type(error).__name__}: {error}"
            ) from error
        if (
            wrong := np.flatnonzero(~((values >= 0) & (values <= self._most) & (values < np.inf)))
        ).size:
            allowed = "finite and at least 0" if self._most == math.inf else "between 0 and 1"
            raise InputError(
                f"{self.function} gives {values[wrong[0]]:g} at n = {counts[wrong[0]]:,.0f}, "
                f"but its values must be {allowed}"
            )
        return values.reshape(n.shape).copy()

    def _convergence(self, gamma: float) -> Convergence:
        return Convergence("unproven", "your own function: Σα and Σα² cannot be told from samples")


def _number_as_constant(value: Any) -> Any:
    if isinstance(value, dict | BaseSchedule):
        return value
    if isinstance(value, list | tuple):
        raise ValueError("a list is no schedule. To try each value, write {grid_search: [...]}")
    if isinstance(value, str) and value.isidentifier():
        raise ValueError(f"a schedule is a number or a mapping. Write {{kind: {value}}}")
    return {"kind": "constant", "value": value}


def _at_most_one(schedule: BaseSchedule) -> BaseSchedule:
    if isinstance(schedule, Custom):
        return schedule.at_most(1.0)
    if (largest := schedule.extremes()[1]) > 1:
        raise ValueError(f"must stay between 0 and 1, but reaches {largest:g}")
    return schedule


_Kinds = (
    Constant
    | Polynomial
    | RescaledLinear
    | Harmonic
    | Exponential
    | Linear
    | Cosine
    | Piecewise
    | Custom
)
Schedule = Annotated[
    _Kinds,
    Field(discriminator="kind"),
    BeforeValidator(_number_as_constant, json_schema_input_type=float | _Kinds),
]
UnitSchedule = Annotated[Schedule, AfterValidator(_at_most_one)]
