"""A race by seeds: double the survivors' seeds, and drop whoever is surely behind someone.

Higher is better here. Every look at the scores takes its own part of the 5%, and the parts sum to
5% however many looks there are, so a race may stop, or go on, for any reason.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy import special

from qsweep.stats import guard
from qsweep.stats.estimates import ALPHA, Floats
from qsweep.stats.samples import Sample
from qsweep.stats.significance import FEWEST_WITHOUT_SPREAD, ROUNDING

Outcome = Literal["winner", "within", "undecided"]

FIRST_SEEDS = 5
SEEDS_TO_TRUST_A_TIE = 20  # five scores of 500 each say little of the sixth
_MOST_DIFFERENCES = 4_000_000  # held at once. In a larger field, only the best drop others.
_LIKELY = 1.0  # standard errors on either side of a forecast


def level_of(look: int, entrants: int) -> float:
    """Of each pair's two-sided interval. The sum of 1/(k(k+1)) over all looks k is 1."""
    return ALPHA / (look * (look + 1)) / max(1, entrants - 1)


def guard_level(survivors: int) -> float:
    """For unseen outcomes. It takes no share a round, since "none seen so far" only gets rarer."""
    return ALPHA / 2 / max(1, survivors - 1)


def next_seeds(seeds: int, max_seeds: int) -> int:
    return min(2 * seeds, max_seeds)


@np.errstate(all="ignore")
def paired_gaps(
    field: Sequence[Sample], ahead: Sequence[int], level: float, rare: float
) -> tuple[Floats, Floats, Floats]:
    """How far each of `ahead` leads each of the field, which all ran the same seeds.

    Then the half-widths of the t intervals, and the margins that rare outcomes leave open.
    """
    found, rows = [sample.estimate for sample in field], list(ahead)
    values, repeats = np.array([(each.value, each.repeats) for each in found]).T
    shares = np.array([each.shares.sum(axis=1) for each in found])
    repeats = np.maximum(repeats[rows, None], repeats)
    seeds, kept = shares.shape[1] / repeats, (shares.shape[1] - found[0].trimmed) / repeats
    squares = (shares[rows, None] - shares).var(axis=-1) * shares.shape[1]
    gap, error = values[rows, None] - values, np.sqrt(squares * repeats * kept / (kept - 1))
    rounding = ROUNDING * np.abs(values[rows, None])
    gap, error = np.where(np.abs(gap) <= rounding, 0, gap), np.where(error <= rounding, 0, error)
    half = special.stdtrit(kept - 1, 1 - level / 2) * error
    enough = seeds >= np.where(gap == 0, SEEDS_TO_TRUST_A_TIE, FEWEST_WITHOUT_SPREAD)
    half = np.where(np.isnan(half) | (kept < 2) | ((error == 0) & ~enough), np.inf, half)
    falls = [[field[row].fall(level / 2, rare)] for row in rows]
    rises = [each.rise(level / 2, rare) for each in field]
    return gap, half, np.maximum(falls, rises)


@dataclass(frozen=True)
class Look:
    """What one round showed. Its arrays have an entry for each who ran in it."""

    leader: int
    gaps: Floats  # behind the leader
    noise: Floats  # the half-widths of their t intervals
    margins: Floats  # what rare outcomes leave open
    dropped: NDArray[np.bool_]

    @property
    def half_widths(self) -> Floats:
        return np.maximum(self.noise, self.margins)

    @property
    def bound(self) -> float:
        """How much better than the leader a survivor may still be."""
        return float((self.half_widths - self.gaps)[~self.dropped].max(initial=0))


def outcome(survivors: int, bound: float, within: float | None, is_spent: bool) -> Outcome | None:
    """None if the race goes on."""
    if survivors == 1:
        return "winner"
    if within is not None and bound <= within:
        return "within"
    return "undecided" if is_spent else None


def judge(field: Sequence[Sample], level: float, tasks: Sequence[Sequence[Sample]] = ()) -> Look:
    """Given the field on each of the `tasks` alone, one is dropped only for losing on all of them.

    A task on which all runs of two have one score does not count between them.
    """
    order = np.argsort([-sample.estimate.value for sample in field], kind="stable")
    best = order[: max(1, _MOST_DIFFERENCES // (len(field) * len(field[0].scores)))].tolist()
    rare = guard_level(len(field))
    gaps, noise, margins = paired_gaps(field, best, level, rare)
    beats = gaps > np.maximum(noise, margins)
    if tasks:
        ahead, level_with = [], []
        for task in tasks:
            gap, *widths = paired_gaps(task, best, level, rare)
            constants = np.array([sample.constant for sample in task])
            ahead.append(gap > np.maximum(*widths))
            level_with.append(constants[best, None] == constants)
        beats = np.any(ahead, axis=0) & np.logical_or(ahead, level_with).all(axis=0)
    noise[0, best[0]] = margins[0, best[0]] = 0
    beats[:, best[0]] = False
    return Look(best[0], gaps[0], noise[0], margins[0], np.asarray(beats.any(axis=0)))


@dataclass(frozen=True)
class Rivals:
    """What the seeds so far showed of each rival."""

    gaps: Floats  # behind the leader
    spreads: Floats  # the standard deviations of one seed's gap
    reaches: Floats  # how far an outcome that they did not show may lie
    seeds: int
    trimmed: bool = False  # whether the aggregate passes over rare outcomes


@dataclass(frozen=True)
class Forecast:
    """What a race is likely to take, from a lucky case to an unlucky one."""

    seeds: tuple[int, int]  # of the last survivors
    runs: tuple[int, int]  # of all entrants together


def forecast(
    seen: Rivals,
    *,
    within: float,
    seeds: range,
    spent: int = 0,
    look: int = 1,
    entrants: int | None = None,
    both_ways: bool = False,
) -> Forecast:
    """The race's next round has `seeds.start` seeds, of which `spent` have been run, and none has
    more than `seeds.stop`. The lucky case has larger gaps and less spread than were seen.

    With `both_ways`, a rival must also be no more than `within` behind.
    """
    entrants = entrants or len(seen.gaps) + 1

    def cost(luck: float) -> tuple[int, int]:
        gap = (seen.gaps + luck * seen.spreads / math.sqrt(seen.seeds)).clip(0)
        spread = seen.spreads * math.exp(-luck / math.sqrt(2 * (seen.seeds - 1)))
        left, runs, before, now, k = np.ones(len(gap), dtype=bool), 0, spent, seeds.start, look
        while True:
            survivors = int(left.sum()) + 1
            runs += survivors * (now - before)
            quantile = special.stdtrit(now - 1, 1 - level_of(k, entrants) / 2)
            unseen = guard.unseen_share(now, guard_level(survivors), trimmed=seen.trimmed)
            error = spread / math.sqrt(now)
            half = np.maximum(quantile * error, unseen * seen.reaches) - luck * error
            half[(spread == 0) & (gap == 0) & (now < SEEDS_TO_TRUST_A_TIE)] = np.inf
            left &= gap <= half
            if (
                now >= seeds.stop
                or (half + (gap if both_ways else -gap))[left].max(initial=0) <= within
            ):
                return now, runs
            before, now, k = now, next_seeds(now, seeds.stop), k + 1

    (few_seeds, few_runs), (many_seeds, many_runs) = cost(_LIKELY), cost(-_LIKELY)
    return Forecast((few_seeds, many_seeds), (few_runs, many_runs))
