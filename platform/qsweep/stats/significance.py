"""How far the leader is ahead of each rival, and which rivals can be told from it."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from qsweep.stats.estimates import ALPHA, Estimate, Floats

Test = Callable[[int, float], bool]
"""Whether the rival at this place is behind the leader, at this one-sided level."""

ROUNDING = 1e-12  # a smaller relative gap is floating-point noise
FEWEST_WITHOUT_SPREAD = 3  # Two seeds agree by chance too often where scores take few values.


@dataclass(frozen=True)
class Lead:
    """How far the leader is ahead of one rival."""

    gap: float
    variance: float  # NaN if either has a single run
    freedom: float
    runs: int  # the distinct ones, of whichever has fewer

    @cached_property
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
    runs = int(min(each.runs.min() / each.repeats for each in (leader, rival)))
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


def level_after(earlier_looks: int) -> float:
    """The first verdict cannot know of others, and takes all 5%. Look k takes 1/(k(k+1)) of it."""
    return ALPHA / ((earlier_looks + 1) * (earlier_looks + 2)) if earlier_looks else ALPHA


def risk_after(earlier_looks: int) -> float:
    """The most that the chance of a false winner can be over all these looks: under 7.5%."""
    return ALPHA * (1.5 - 1 / (earlier_looks + 2))


def told_apart(
    is_behind: Test, rivals: int, picked_from: int = 1, level: float = ALPHA
) -> set[int]:
    """Holm's step-down, with the leader counted among those still in the running.

    Counting it pays for having picked it from the same data: the last rival faces a two-sided
    test. `picked_from` is how many candidates the leader had already been picked from.
    """
    left = set(range(rivals))
    while behind := {r for r in left if is_behind(r, level / (len(left) + 1) / picked_from)}:
        left -= behind
    return set(range(rivals)) - left
