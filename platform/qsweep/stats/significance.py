"""Which rivals can be told from the leader, and how many more seeds would tell the rest."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import special

from qsweep.stats.estimates import ALPHA, Estimate, Floats
from qsweep_algos.fields import MAX_SEEDS

_POWER = 0.8
_ROUNDING = 1e-12  # a smaller relative gap is floating-point noise


@dataclass(frozen=True)
class Lead:
    """How far the leader is ahead of one rival."""

    gap: float
    variance: float  # NaN if either has a single run
    freedom: float
    runs: int  # of whichever has fewer

    @property
    def p_value(self) -> float:
        """One-sided, by Student's t."""
        if self.gap <= 0 or not math.isfinite(self.variance):
            return 1.0
        if self.variance == 0:
            # Two seeds agree by chance too often where scores take few values.
            return 0.0 if self.runs > 2 else 1.0
        return float(special.stdtr(self.freedom, -self.gap / math.sqrt(self.variance)))

    def runs_needed(self, level: float) -> float:
        """How many runs would pass a test at this level, were the gap and the spread as seen."""
        if self.gap <= 0 or not math.isfinite(self.variance):
            return math.inf
        runs = np.unique(np.geomspace(self.runs + 1, self.runs + MAX_SEEDS, 200).round())
        freedom = self.freedom * (runs - 1) / (self.runs - 1)
        margin = special.stdtrit(freedom, 1 - level) + special.stdtrit(freedom, _POWER)
        enough = self.gap >= margin * np.sqrt(self.variance * self.runs / runs)
        return float(runs[enough.argmax()]) if enough.any() else math.inf


def lead(leader: Estimate, rival: Estimate, *, paired: bool) -> Lead:
    """Higher is better. Unpaired estimates are compared as in Welch's test."""
    gap = leader.value - rival.value
    if gap <= _ROUNDING * max(abs(leader.value), abs(rival.value)):
        gap = 0.0
    runs = int(min(leader.runs.min(), rival.runs.min()))
    if paired:
        variance, freedom = leader.minus_paired(rival).uncertainty
    else:
        (a, a_freedom), (b, b_freedom) = leader.uncertainty, rival.uncertainty
        variance, freedom = a + b, runs - 1
        if 0 < variance < math.inf:
            freedom = 1 / ((a / variance) ** 2 / a_freedom + (b / variance) ** 2 / b_freedom)
    if math.sqrt(variance) <= _ROUNDING * gap:
        variance = 0.0
    return Lead(gap, variance, freedom, runs)


@np.errstate(all="ignore")
def without_disasters(rival: Floats, leader: Floats) -> Floats:
    """The rival's scores, with any that lie very far below the leader's raised to a floor.

    One dreadful run inflates a variance more than it moves a mean, so it would save a rival that
    loses on every seed. Raising it only flatters the rival.
    """
    if min((~np.isnan(scores)).sum(axis=0).min() for scores in (rival, leader)) < 2:
        return rival
    centre = np.nanmean(leader, axis=0)
    distances = np.sort(np.abs(rival - centre), axis=0)  # NaN sorts last
    median = distances[(~np.isnan(rival)).sum(axis=0) // 2, np.arange(rival.shape[1])]
    usual = median + np.nanstd(leader, axis=0, ddof=1)
    return np.where(usual > 0, np.maximum(rival, centre - 3 * usual), rival)


def divergence_p_value(leader_runs: int, rival_runs: int, rival_diverged: int) -> float:
    """Fisher's exact test: the chance that every diverged run falls to the rival."""
    both = leader_runs + rival_runs
    return math.prod((rival_runs - i) / (both - i) for i in range(rival_diverged))


def _levels(p_values: Floats, picked_from: int) -> tuple[NDArray[np.intp], Floats]:
    """The rivals from the clearest loser to the closest, and the level that each must pass."""
    in_the_running = np.arange(len(p_values), 0, -1) + 1
    return np.argsort(p_values, kind="stable"), ALPHA / (in_the_running * picked_from)


def told_apart(p_values: Sequence[float], picked_from: int = 1) -> NDArray[np.bool_]:
    """Holm's step-down, with the leader counted among those still in the running.

    Counting it pays for having picked it from the same data: the last rival faces a two-sided
    test. `picked_from` is how many candidates the leader had already been picked from.
    """
    p = np.asarray(p_values, dtype=np.float64)
    order, levels = _levels(p, picked_from)
    apart = np.zeros(len(p), dtype=bool)
    apart[order] = np.logical_and.accumulate(p[order] <= levels)
    return apart


def more_seeds(leads: Sequence[Lead], picked_from: int = 1) -> int | None:
    """How many more seeds each would settle these leads; None if no allowed number would."""
    order, levels = _levels(np.array([lead.p_value for lead in leads]), picked_from)
    needed = max(
        leads[rival].runs_needed(level) - leads[rival].runs
        for rival, level in zip(order, levels, strict=True)
    )
    if math.isinf(needed):
        return None
    unit = 10 ** max(0, len(str(int(needed))) - 2)  # an estimate, so two digits
    return math.ceil(needed / unit) * unit
