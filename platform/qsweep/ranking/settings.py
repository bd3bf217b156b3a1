"""The swept settings as axes: their values, their influence, and whether the best is at an edge."""

import bisect
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from qsweep.ranking import wording

FEW_VALUES = 16  # up to this many are drawn one by one; more are taken for a continuous range
_NEAR_EDGE = 0.05  # of the range tried


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def text(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.4g}"
    return str(value).lower() if isinstance(value, bool) else str(value)


@dataclass(frozen=True)
class Setting:
    name: str
    values: dict[str, float | str]  # by config id, for the configurations that have this setting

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
        return self.is_numeric and len(self.numbers) > FEW_VALUES

    @property
    def is_logarithmic(self) -> bool:
        """Whether its numbers are spread more evenly on a log axis."""
        low, high = self.numbers[0], self.numbers[-1]
        if low <= 0 or high < 10 * low:
            return False
        middle = float(np.median(self.numbers))
        return abs(math.log(middle / low, high / low) - 0.5) < abs(
            (middle - low) / (high - low) - 0.5
        )

    def contains(self, other: "Setting") -> bool:
        return other.name.startswith(f"{self.name}.")

    def _bin(self, value: float | str) -> float | str:
        """A continuous setting is cut into fifths."""
        if isinstance(value, str) or not self.is_continuous:
            return value
        return 5 * bisect.bisect_left(self.numbers, value) // len(self.numbers)

    def influence(self, places: Mapping[str, int]) -> float:
        """The share of the variance in leaderboard places that goes with this setting (ε²)."""
        groups = defaultdict(list)
        for name, value in self.values.items():
            if name in places:
                groups[self._bin(value)].append(places[name])
        everything = [place for group in groups.values() for place in group]
        if len(everything) <= len(groups):
            return float(len(groups) > 1)
        within = sum(np.var(group) * len(group) for group in groups.values())
        return 1 - float(within / (len(everything) - len(groups)) / np.var(everything, ddof=1))

    def edge_warning(self, best: str) -> str | None:
        value = self.values.get(best)
        if value is None or isinstance(value, str) or len(self.numbers) < 2:
            return None
        warp = math.log if self.is_logarithmic else float
        low, high = self.numbers[0], self.numbers[-1]
        place = (warp(value) - warp(low)) / (warp(high) - warp(low))
        margin = _NEAR_EDGE if self.is_continuous else 0
        if margin < place < 1 - margin:
            return None
        side = "lower" if place < 0.5 else "upper"
        advice = "" if value == 0 else ": a better value may lie beyond it"
        tried = f"{wording.number(low)} to {wording.number(high)}"
        return (
            f"The best {self.name}, {text(value)}, lies at the {side} edge of the range tried "
            f"({tried}){advice}."
        )


def swept_settings(swept: Iterable[tuple[str, Mapping[str, Any]]]) -> list[Setting]:
    """Those that take two values or more, from each config id's swept values."""
    values: dict[str, dict[str, float | str]] = defaultdict(dict)
    for config_id, settings in swept:
        for name, value in settings.items():
            values[name][config_id] = value if is_number(value) else text(value)
    found = [Setting(name, by_config) for name, by_config in values.items()]
    return [setting for setting in found if len(setting.levels) > 1]
