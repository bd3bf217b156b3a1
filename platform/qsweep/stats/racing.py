"""A race by seeds: double the survivors' seeds, and drop whoever is surely behind someone.

Higher is better here. Every look at the scores takes its own part of the 5%, and the parts sum to
5% however many looks there are, so a race may stop, or go on, for any reason.
"""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy import special

from qsweep.stats.estimates import ALPHA, Floats
from qsweep.stats.significance import FEWEST_WITHOUT_SPREAD, ROUNDING

Outcome = Literal["winner", "within", "undecided"]

FIRST_SEEDS = 5
_SEEDS_TO_TRUST_A_TIE = 20  # five scores of 500 each say little of the sixth
_MOST_DIFFERENCES = 4_000_000  # held at once. In a larger field, only the best drop others.
_LIKELY = 1.0  # standard errors on either side of a forecast


def level_of(look: int, entrants: int) -> float:
    """Of each pair's two-sided interval. The sum of 1/(k(k+1)) over all looks k is 1."""
    return ALPHA / (look * (look + 1)) / max(1, entrants - 1)


def next_seeds(seeds: int, max_seeds: int) -> int:
    return min(2 * seeds, max_seeds)


@np.errstate(all="ignore")
def paired_gaps(ahead: Floats, behind: Floats, level: float) -> tuple[Floats, Floats]:
    """The mean differences along the last axis, and the half-widths of their intervals."""
    differences, seeds = ahead - behind, ahead.shape[-1]
    gap, spread = differences.mean(axis=-1), differences.std(axis=-1, ddof=1)
    rounding = ROUNDING * np.abs(ahead).mean(axis=-1)
    gap, spread = np.where(np.abs(gap) <= rounding, 0, gap), np.where(spread <= rounding, 0, spread)
    half = special.stdtrit(seeds - 1, 1 - level / 2) * spread / math.sqrt(seeds)
    enough = seeds >= np.where(gap == 0, _SEEDS_TO_TRUST_A_TIE, FEWEST_WITHOUT_SPREAD)
    return gap, np.where(np.isnan(half) | ((spread == 0) & ~enough), np.inf, half)


@dataclass(frozen=True)
class Look:
    """What one round showed. Its arrays have an entry for each who ran in it."""

    seeds: int
    level: float
    leader: int
    means: Floats
    gaps: Floats  # behind the leader
    half_widths: Floats
    dropped: NDArray[np.bool_]

    @property
    def bound(self) -> float:
        """How much better than the leader a survivor may still be."""
        rivals = ~self.dropped
        rivals[self.leader] = False
        return float((self.half_widths - self.gaps)[rivals].max(initial=0))

    def outcome(self, within: float | None, max_seeds: int) -> Outcome | None:
        """None if the race goes on."""
        if (~self.dropped).sum() == 1:
            return "winner"
        if within is not None and self.bound <= within:
            return "within"
        return "undecided" if self.seeds >= max_seeds else None


def judge(scores: Floats, level: float) -> Look:
    """`scores` is (survivors, seeds), with the same seed in each column."""
    means = scores.mean(axis=1)
    best = np.argsort(-means, kind="stable")[: max(1, _MOST_DIFFERENCES // scores.size)]
    gaps, halves = paired_gaps(scores[best, None], scores[None], level)
    dropped = np.asarray((gaps > halves).any(axis=0))
    halves[0, best[0]] = 0
    return Look(scores.shape[1], level, int(best[0]), means, gaps[0], halves[0], dropped)


@dataclass(frozen=True)
class Forecast:
    """What a race is likely to take, from a lucky case to an unlucky one."""

    seeds: tuple[int, int]  # of the last survivors
    runs: tuple[int, int]  # of all entrants together


def forecast(
    gaps: Floats,
    spreads: Floats,
    seen: int,
    *,
    within: float,
    seeds: range,
    spent: int = 0,
    look: int = 1,
    entrants: int | None = None,
) -> Forecast:
    """From each rival's gap to the leader and its standard deviation, as `seen` seeds showed them.

    The race's next round has `seeds.start` seeds, of which `spent` have been run, and none has
    more than `seeds.stop`. The lucky case has larger gaps and less spread than were seen.
    """
    entrants = entrants or len(gaps) + 1

    def cost(luck: float) -> tuple[int, int]:
        gap = (gaps + luck * spreads / math.sqrt(seen)).clip(0)
        spread = spreads * math.exp(-luck / math.sqrt(2 * (seen - 1)))
        left, runs, before, now, k = np.ones(len(gaps), dtype=bool), 0, spent, seeds.start, look
        while True:
            runs += (int(left.sum()) + 1) * (now - before)
            quantile = special.stdtrit(now - 1, 1 - level_of(k, entrants) / 2)
            half = (quantile - luck) * spread / math.sqrt(now)
            half[(spread == 0) & (gap == 0) & (now < _SEEDS_TO_TRUST_A_TIE)] = np.inf
            left &= gap <= half
            if now >= seeds.stop or (half - gap)[left].max(initial=0) <= within:
                return now, runs
            before, now, k = now, next_seeds(now, seeds.stop), k + 1

    (few_seeds, few_runs), (many_seeds, many_runs) = cost(_LIKELY), cost(-_LIKELY)
    return Forecast((few_seeds, many_seeds), (few_runs, many_runs))
