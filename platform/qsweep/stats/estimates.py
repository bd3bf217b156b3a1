"""The mean and the interquartile mean of a runs-by-tasks array, with 95% intervals.

Tasks are fixed and count equally; only the runs are random. A task with fewer runs than the
others has NaN at the end of its column.
"""

import functools
import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import special  # scipy.stats would add a second to every command

Floats = NDArray[np.float64]

ALPHA = 0.05
EXACT = 1e-10  # an error below this is rounding
RESAMPLES = 2_000
_MOST_DRAWS = 60_000_000  # resamples × scores: the bytes that a bootstrap holds
_BLOCK = 50_000  # draws worked on at once, to stay in the CPU's cache


@np.errstate(all="ignore")
def mean_interval(x: ArrayLike) -> tuple[Floats, Floats, Floats]:
    """Along the last axis: the finite values' mean, and Student's interval (NaN for one value)."""
    x = np.asarray(x, dtype=np.float64)
    known = np.isfinite(x)
    count = known.sum(-1)
    centre = np.where(known, x, 0).sum(-1) / count
    squares = (np.where(known, x - np.expand_dims(centre, -1), 0) ** 2).sum(-1)
    half = special.stdtrit(count - 1, 1 - ALPHA / 2) * np.sqrt(squares / (count * (count - 1)))
    return centre, centre - half, centre + half


@dataclass(frozen=True)
class Estimate:
    value: float
    # To first order the estimate is a constant plus the sum of these, one for each score.
    shares: Floats
    # Whether row i is one seed on every task, with the same random streams on each.
    linked: bool = False
    replicates: Floats | None = None  # by stratified bootstrap, where there is no closed form
    trimmed: int = 0  # the runs that Yuen's variance does not count
    repeats: float = 1  # how often each distinct run stands among the runs

    def times(self, sign: int) -> "Estimate":
        if sign == 1:
            return self
        replicates = None if self.replicates is None else -self.replicates
        return replace(self, value=-self.value, shares=-self.shares, replicates=replicates)

    def minus_paired(self, other: "Estimate") -> "Estimate":
        """The difference from the same statistic of other scores on the same seeds."""
        replicates = None
        if self.replicates is not None and other.replicates is not None:
            replicates = self.replicates - other.replicates
        return replace(
            self,
            value=self.value - other.value,
            shares=self.shares - other.shares,
            linked=self.linked or other.linked,
            replicates=replicates,
            repeats=max(self.repeats, other.repeats),
        )

    @functools.cached_property
    def runs(self) -> NDArray[np.int64]:
        return (~np.isnan(self.shares)).sum(axis=0)

    @functools.cached_property
    @np.errstate(all="ignore")
    def uncertainty(self) -> tuple[float, float]:
        """The estimate's variance and that variance's degrees of freedom; NaN for one run."""
        runs = (self.runs - self.trimmed) / self.repeats
        if (fewest := float(runs.min())) < 2:
            return math.nan, math.nan
        known = ~np.isnan(self.shares)
        centred = np.where(known, self.shares - self.shares.sum(0, where=known) / self.runs, 0)
        by_task = (centred**2).sum(axis=0) * self.repeats * runs / (runs - 1)
        variance = total = float(by_task.sum())
        # Resampling n runs understates a variance by (n − 1)/n.
        unbiased = self.repeats * fewest / (fewest - 1)
        if self.replicates is not None:
            variance = float((self.replicates - self.replicates[0]).var()) * unbiased
        if not 0 < total < math.inf:
            return variance, fewest - 1
        freedom = 1 / float(((by_task / total) ** 2 / (runs - 1)).sum())  # Satterthwaite
        if self.linked:
            # A seed that is lucky on one task may be lucky on all: Kish's design effect.
            effect = max(1.0, float((centred.sum(axis=1) ** 2).sum()) * unbiased / total)
            return variance * effect, max(fewest - 1, freedom / effect)
        return variance, freedom

    @property
    def interval(self) -> tuple[float, float, float]:
        """The value, and the low and high ends of its interval."""
        variance, freedom = self.uncertainty
        half = float(special.stdtrit(freedom, 1 - ALPHA / 2)) * math.sqrt(variance)
        if self.replicates is None or not 0 < half < math.inf:
            return self.value, self.value - half, self.value + half
        # The percentile interval, stretched as Student's is against the normal one.
        stretch = half / (special.ndtri(1 - ALPHA / 2) * self.replicates.std())
        low, high = np.quantile(self.replicates - self.value, [ALPHA / 2, 1 - ALPHA / 2]) * stretch
        return self.value, self.value + min(0, float(low)), self.value + max(0, float(high))


def _weights(scores: Floats) -> Floats:
    """Each score's part of the whole, such that tasks count equally. NaN if a task has none."""
    known = ~np.isnan(scores)
    with np.errstate(invalid="ignore"):
        return known / (known.sum(axis=0) * scores.shape[1])


def mean(scores: Floats, *, linked: bool = False) -> Estimate:
    weights = _weights(scores)
    if np.isnan(weights).any():
        return Estimate(math.nan, scores)
    # Taken from the first run, so that equal scores have exactly their value as their mean.
    shares = (scores - scores[0]) * weights
    value = scores[0].mean() + shares.sum(where=weights > 0)
    return Estimate(float(value), shares, linked)


def iqm(scores: Floats, *, linked: bool = False, resamples: int = RESAMPLES) -> Estimate:
    """The mean of the middle half. With equal runs on each task, `scipy.stats.trim_mean`'s.

    Without resamples its variance is the first-order one, on one task Yuen's times n/(n − 1).
    """
    weights = _weights(scores)
    if np.isnan(weights).any():
        return Estimate(math.nan, scores)
    known = weights.T > 0  # task by task, as `_resample_counts` lists the scores
    order = np.argsort(scores.T[known])
    values, mass = scores.T[known][order], weights.T[known][order]
    dropped = len(values) // 4
    cut, centre = dropped / len(values), values[len(values) // 2]

    def middle(masses: Floats) -> Floats:
        kept = np.diff(masses.cumsum(axis=-1).clip(cut, 1 - cut), axis=-1, prepend=cut)
        kept[kept < 1e-12] = 0  # rounding must not let in a sliver of a huge outlier
        return centre + kept @ (values - centre) / (1 - 2 * cut)

    replicates = None  # Of very many scores, the first-order variance is as good.
    if resamples and len(values) * RESAMPLES <= _MOST_DRAWS:
        counts = _resample_counts(tuple(known.sum(axis=1).tolist()), resamples)
        blocks = np.array_split(counts, math.ceil(counts.size / _BLOCK))
        replicates = np.concatenate([middle(block.take(order, axis=1) * mass) for block in blocks])
    winsorised = scores.clip(values[dropped], values[-1 - dropped]) - centre
    shares = winsorised * weights / (1 - 2 * cut)
    trimmed = 2 * dropped if replicates is None and scores.shape[1] == 1 else 0
    if trimmed:  # Yuen's own is a little narrow: it covers 93% on 5 normal runs.
        shares = shares * math.sqrt(len(values) / (len(values) - 1))
    return Estimate(float(middle(mass)), shares, linked, replicates, trimmed)


@functools.lru_cache(maxsize=4)
def _resample_counts(runs: tuple[int, ...], resamples: int) -> NDArray[np.uint8]:
    """How often each resample draws each score, as (resamples, scores), within each task.

    The draws depend on the shape alone, so estimates on the same seeds are resampled in pairs.
    """
    counts = np.empty((min(resamples, _MOST_DRAWS // sum(runs)), sum(runs)), np.uint8)
    rng = np.random.default_rng(0)
    for task in np.split(counts, np.cumsum(runs)[:-1], axis=1):
        for block in np.array_split(task, math.ceil(task.size / _BLOCK)):
            rows, n = block.shape
            draws = rng.integers(n, size=(rows, n)) + n * np.arange(rows)[:, None]
            block[:] = np.bincount(draws.ravel(), minlength=draws.size).reshape(rows, n)
    return counts


@np.errstate(all="ignore")
def profile(scores: Floats, thresholds: Floats) -> tuple[Floats, Floats, Floats]:
    """The share of runs above each threshold, with a pointwise interval stratified by task."""
    runs = (~np.isnan(scores)).sum(axis=0)
    above = (scores[None] > thresholds[:, None, None]).sum(axis=1) / runs
    share = above.mean(axis=1)
    error = np.sqrt((above * (1 - above) / (runs - 1)).sum(axis=1)) / len(runs)
    half = special.stdtrit((runs - 1).sum(), 1 - ALPHA / 2) * error
    return share, (share - half).clip(0, 1), (share + half).clip(0, 1)
