"""The swept settings as axes: their values, and whether the best is at an edge."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from qsweep.ranking.scores.configurations import Configuration, sampled_values
from qsweep.ranking.text import wording
from qsweep.spec.file.model import SweepSpec
from qsweep.spec.file.space import Space, brief, layered
from qsweep.spec.trial import Trial

FEW_VALUES = 16  # up to this many are drawn one by one; more are taken for a continuous range
_NEAR_EDGE = 0.05  # of the range tried


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def text(value: Any, digits: int = 4) -> str:
    if isinstance(value, float):
        return f"{float(f'{value:.{digits}g}'):g}"
    return str(value).lower() if isinstance(value, bool) else str(value)


@dataclass(frozen=True)
class Setting:
    name: str
    values: dict[str, float | str]  # by config id, for the configurations that have this setting
    drawn_from: str | None = None  # `uniform` or `loguniform`, if it was sampled from a range
    ends: tuple[float, ...] = ()  # of the ranges that it was sampled from

    @property
    def sampled(self) -> bool:
        return self.drawn_from is not None

    def shown(self, value: float | str) -> str:
        return text(value, 3 if self.sampled else 4)

    @cached_property
    def levels(self) -> list[float | str]:
        """Its distinct values: numbers in order, then the rest as first met."""
        return [*self.numbers, *dict.fromkeys(v for v in self.values.values() if not is_number(v))]

    @cached_property
    def numbers(self) -> list[float]:
        return sorted({value for value in self.values.values() if not isinstance(value, str)})

    @property
    def is_numeric(self) -> bool:
        return len(self.numbers) == len(self.levels)

    @property
    def is_continuous(self) -> bool:
        return self.is_numeric and (self.sampled or len(self.numbers) > FEW_VALUES)

    @cached_property
    def is_logarithmic(self) -> bool:
        """Whether its numbers are spread more evenly on a log axis."""
        low, high = self.numbers[0], self.numbers[-1]
        if self.sampled or low <= 0 or high < 10 * low:
            return self.drawn_from == "loguniform" and low > 0
        middle = float(np.median(self.numbers))
        return abs(math.log(middle / low, high / low) - 0.5) < abs(
            (middle - low) / (high - low) - 0.5
        )

    def place(self, value: float) -> float:
        """On its axis, from 0 at the least value tried to 1 at the greatest."""
        warp = math.log if self.is_logarithmic else float
        low, high = warp(self.numbers[0]), warp(self.numbers[-1])
        return (warp(value) - low) / (high - low)

    def at(self, place: float) -> float:
        low, high = self.numbers[0], self.numbers[-1]
        return low * (high / low) ** place if self.is_logarithmic else low + (high - low) * place

    @cached_property
    def whole_range(self) -> "Setting":
        """As if the ends of its ranges had been tried too."""
        return replace(self, values=self.values | {f"end {end}": end for end in self.ends})

    def contains(self, other: "Setting") -> bool:
        return other.name.startswith(f"{self.name}.")

    def edge_warning(self, best: str) -> str | None:
        value = self.values.get(best)
        if value is None or isinstance(value, str) or len(self.numbers) < 2:
            return None
        low, high, place = self.numbers[0], self.numbers[-1], self.place(value)
        margin = _NEAR_EDGE if self.is_continuous else 0
        if margin < place < 1 - margin:
            return None
        side = "lower" if place < 0.5 else "upper"
        advice = "" if value == 0 else ": a better value may lie beyond it"
        tried = f"{wording.number(low)} to {wording.number(high)}"
        return (
            f"The best {self.name}, {self.shown(value)}, lies at the {side} edge of the range "
            f"tried ({tried}){advice}."
        )


def swept_settings(spec: SweepSpec, found: Mapping[str, Configuration]) -> list[Setting]:
    """Those that take two values or more. A schedule is its kind, and each number inside it."""
    ranges = {
        (method, domain.name): domain
        for method in spec.method_names
        for domain in Space(layered(spec.config, spec.method(method).config)).domains
    }
    trials = {name: configuration.first for name, configuration in found.items()}
    parts = {name: dict(_parts(trial)) for name, trial in trials.items()}
    schedules = {
        setting
        for trial in trials.values()
        for setting in trial.swept
        if isinstance(node := _written(trial, setting), dict) and "kind" in node
    }
    values: dict[str, dict[str, float | str]] = defaultdict(dict)
    drawn_from: dict[str, str] = {}
    ends: dict[str, set[float]] = defaultdict(set)
    for name, trial in trials.items():
        draws = {draw: domain for domain, draw in sampled_values(trial).items()}
        for setting, value in parts[name].items():
            key = setting
            if setting in schedules and is_number(value):  # which is short for a constant
                values[setting][name], key = "constant", f"{setting}.value"
            values[key][name] = value if is_number(value) else text(value)
            if is_number(value) and value in draws:
                domain = ranges.get((trial.method, draws[value]))
                drawn_from[key] = domain.kind if domain else "uniform"
                ends[key].update(domain.ends() if domain else ())
    settings = [
        Setting(key, own, drawn_from.get(key), (*ends[key],)) for key, own in values.items()
    ]
    return [setting for setting in settings if len(setting.levels) > 1]


def _parts(trial: Trial) -> Iterator[tuple[str, Any]]:
    for setting, value in trial.swept.items():
        node = _written(trial, setting)
        if not isinstance(node, dict):
            yield setting, value
        elif "kind" in node:
            yield setting, node["kind"]
            for key, item in node.items():
                if key != "kind":
                    yield f"{setting}.{key}", item if is_number(item) else brief(item)
        else:
            yield setting, brief(_without_swept(node, setting, trial)) or "{}"


def _written(trial: Trial, setting: str) -> Any:
    node: Any = trial.config
    for key in setting.split("."):
        node = node.get(key) if isinstance(node, dict) else None
    return node


def _without_swept(node: dict[str, Any], path: str, trial: Trial) -> dict[str, Any]:
    return {
        key: _without_swept(item, f"{path}.{key}", trial) if isinstance(item, dict) else item
        for key, item in node.items()
        if f"{path}.{key}" not in trial.swept
    }
