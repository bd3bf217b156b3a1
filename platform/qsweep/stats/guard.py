"""How far rare outcomes could move a mean or an IQM, given the runs that were seen.

A t test takes the spread that it sees for the true one. Ten runs without a failure still leave
open a failure in three runs of ten, and no spread shows that. Higher is better here.
"""

import functools
import math

import numpy as np
from scipy import special

from qsweep.stats.estimates import Floats

# An unseen run may lie this many times as far out as the farthest seen. Heavy tails need it: it
# was set by simulation on lognormal scores, where the best run of a few says little of the next.
_BEYOND_THE_SEEN = 2.5


@functools.lru_cache(maxsize=256)
def unseen_share(runs: float, level: float, *, trimmed: bool = False) -> float:
    """The most weight, in a mean or an IQM, of an outcome that none of so many runs has shown."""
    return float(_weight(1 - level ** (1 / runs), trimmed))


def depth(scores: Floats, centre: float, floor: float) -> float:
    """How far below the centre an unseen run may lie."""
    return max(centre - floor, _BEYOND_THE_SEEN * (centre - float(scores.min())))


def shortfall(
    scores: Floats,
    centre: float,
    floor: float,
    level: float,
    unseen_level: float,
    *,
    trimmed: bool,
    repeats: float = 1,
) -> float:
    """How far below `centre`, the mean or the IQM of one task's scores, the truth may lie.

    Outcomes at the floor were seen in no run, and those as bad as the j-th worst in j runs. Each
    kind may come as often as Clopper and Pearson's one-sided bound allows. The answer is the most
    that one kind could cost. Each distinct run stands `repeats` times.
    """
    unseen = unseen_share(len(scores) / repeats, unseen_level, trimmed=trimmed)
    depths = centre - np.sort(scores)[: len(scores) // 2]
    seen = _open_shares(len(scores), level, trimmed, repeats) * depths
    return float(seen.max(initial=unseen * depth(scores, centre, floor)))


@functools.lru_cache(maxsize=256)
def _open_shares(runs: int, level: float, trimmed: bool, repeats: float) -> Floats:
    """For each j: of the weight that the other runs have, the share that j's kind may take."""
    worst, cut = np.arange(1, runs // 2 + 1), runs // 4 * trimmed
    rate = special.betaincinv(worst / repeats + 1, (runs - worst) / repeats, 1 - level)
    seen = ((worst - cut) / (runs - 2 * cut)).clip(0)
    return (_weight(rate, trimmed) - seen) / (1 - seen)


def _weight(rate: Floats | float, trimmed: bool) -> Floats:
    """The IQM is blind to the lowest quarter, and weighs the middle half double."""
    return np.clip(2 * rate - 0.5 if trimmed else rate, 0, 1)


def runs_to_close(share: float, level: float, *, trimmed: bool = False) -> float:
    """The inverse of `unseen_share`."""
    rate = (share + 0.5) / 2 if trimmed else share
    return math.log(level) / math.log1p(-rate) if 0 < rate < 1 else 1 if rate >= 1 else math.inf
