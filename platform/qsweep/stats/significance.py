"""How far the leader is ahead of each rival, and which rivals can be told from it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import special

from qsweep.stats.estimates import ALPHA, Estimate, Floats

ROUNDING = 1e-12  # a smaller relative gap is floating-point noise
FEWEST_WITHOUT_SPREAD = 3  # Two seeds agree by chance too often where scores take few values.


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
            return 0.0 if self.runs >= FEWEST_WITHOUT_SPREAD else 1.0
        return float(special.stdtr(self.freedom, -self.gap / math.sqrt(self.variance)))

    def half_width(self, level: float = ALPHA) -> float:
        """Of the gap's two-sided interval; NaN for a single run."""
        return float(special.stdtrit(self.freedom, 1 - level / 2)) * math.sqrt(self.variance)


def lead(leader: Estimate, rival: Estimate, *, paired: bool) -> Lead:
    """Higher is better. Unpaired estimates are compared as in Welch's test."""
    gap = leader.value - rival.value
    if abs(gap) <= ROUNDING * max(abs(leader.value), abs(rival.value)):
        gap = 0.0
    runs = int(min(leader.runs.min(), rival.runs.min()))
    if paired:
        variance, freedom = leader.minus_paired(rival).uncertainty
    else:
        (a, a_freedom), (b, b_freedom) = leader.uncertainty, rival.uncertainty
        variance, freedom = a + b, runs - 1
        if 0 < variance < math.inf:
            freedom = 1 / ((a / variance) ** 2 / a_freedom + (b / variance) ** 2 / b_freedom)
    if math.sqrt(variance) <= ROUNDING * abs(gap):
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


def probability_of_improvement(ours: Floats, theirs: Floats) -> float:
    """The chance that a run of ours beats one of theirs on a random task. A draw counts half."""
    chances = []
    for a, b in zip(ours.T, theirs.T, strict=True):
        a, b = a[~np.isnan(a)], np.sort(b[~np.isnan(b)])
        beaten = np.searchsorted(b, a, "left") + np.searchsorted(b, a, "right")
        chances.append(beaten.sum() / (2 * len(a) * len(b)))
    return float(np.mean(chances))


def unseen_failure_rate(seeds: int) -> float:
    """The largest rate of failure that so many seeds without one do not rule out."""
    return float(1 - ALPHA ** (1 / seeds))


def level_after(earlier_looks: int) -> float:
    """The first verdict cannot know of others, and takes all 5%. Look k takes 1/(k(k+1)) of it."""
    return ALPHA / ((earlier_looks + 1) * (earlier_looks + 2)) if earlier_looks else ALPHA


def risk_after(earlier_looks: int) -> float:
    """The most that the chance of a false winner can be over all these looks: under 7.5%."""
    return ALPHA * (1.5 - 1 / (earlier_looks + 2))


def told_apart(
    p_values: Sequence[float], picked_from: int = 1, level: float = ALPHA
) -> NDArray[np.bool_]:
    """Holm's step-down, with the leader counted among those still in the running.

    Counting it pays for having picked it from the same data: the last rival faces a two-sided
    test. `picked_from` is how many candidates the leader had already been picked from.
    """
    p = np.asarray(p_values, dtype=np.float64)
    order, in_the_running = np.argsort(p, kind="stable"), np.arange(len(p), 0, -1) + 1
    apart = np.zeros(len(p), dtype=bool)
    apart[order] = np.logical_and.accumulate(p[order] <= level / (in_the_running * picked_from))
    return apart
