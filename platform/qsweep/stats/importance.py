"""Each setting's share of the variation in the score, from an additive model of it.

A grid has every configuration, so only the seeds' noise leaves its shares in doubt. A sample also
leaves open what lies between its configurations, so its shares are drawn from a posterior.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, special

from qsweep.stats.estimates import ALPHA, Floats

GRID = 41  # evenly spaced points at which a smooth effect is given
# A smooth effect is a sum of Legendre polynomials and of steep rises, each in its own stretch.
_DEGREES, _CLIFFS, _CLIFF_SIZE = np.arange(1, 5), 20, 0.5
_DRAWS, _BURN_IN = 600, 100
_NEGLIGIBLE = 0.01  # a share that is as good as none, which no draw ever is
_NOISE_LEVEL = 0.01  # of the test that the configurations differ at all
_GOOD = 0.15  # of an effect's span: how far below its best a value is still good


@dataclass(frozen=True)
class Factor:
    """One setting's value in each configuration; NaN where a configuration has no such setting."""

    values: Floats  # a level's index or, if smooth, a place between 0 and 1
    smooth: bool = False


@dataclass(frozen=True)
class Effect:
    share: float
    low: float
    high: float
    good: NDArray[np.bool_]  # at each level, or each point of the grid
    best: int


@dataclass(frozen=True)
class _Basis:
    at_configurations: Floats
    at_points: Floats  # the levels, or the grid; each column's mean is 0
    weights: Floats  # of the points, summing to the share of configurations with this setting
    prior: Floats  # each column's standard deviation, but for a factor that all share


def _shapes(places: Floats) -> Floats:
    curves = special.eval_sh_legendre(_DEGREES, places[:, None]) * np.sqrt(2 * _DEGREES + 1)
    return np.c_[curves, (places[:, None] * _CLIFFS - np.arange(_CLIFFS)).clip(0, 1)]


def _basis(factor: Factor, even: bool) -> _Basis:
    present = ~np.isnan(factor.values)
    x = factor.values[present]
    if factor.smooth:
        weights = np.r_[0.5, np.ones(GRID - 2), 0.5]
        at_points, at_x = _shapes(np.linspace(0, 1, GRID)), _shapes(x)
        middle = weights @ at_points / weights.sum()
        at_points, at_x = at_points - middle, at_x - middle
        prior = np.r_[_DEGREES**-1.5, np.full(_CLIFFS, _CLIFF_SIZE)]
    else:
        counts = np.bincount(x.astype(int)).astype(float)
        weights = np.ones(len(counts)) if even else counts
        at_points = linalg.null_space(weights[None])
        at_x, prior = at_points[x.astype(int)], np.ones(len(counts) - 1)
    at_configurations = np.zeros((len(present), len(prior)))
    at_configurations[present] = at_x
    return _Basis(at_configurations, at_points, weights / weights.sum() * present.mean(), prior)


def _squared_mean(by_seed: Floats) -> Floats:
    """Unbiased for the squared length of the columns' expectation: of all, then without each."""
    seeds = by_seed.shape[1]
    total, own = by_seed.sum(axis=1), (by_seed**2).sum(axis=0)
    if seeds == 1:
        return own
    products = total @ total - own.sum()
    whole = products / (seeds * (seeds - 1))
    if seeds == 2:
        return np.array([whole])
    return np.r_[whole, (products - 2 * (total @ by_seed - own)) / ((seeds - 1) * (seeds - 2))]


@np.errstate(all="ignore")
def _differ(scores: Floats) -> bool:
    """Whether the rows differ by more than seeds do: the F test of a two-way layout."""
    count, seeds = scores.shape
    means = scores.mean(axis=1, keepdims=True)
    if seeds == 1:
        return bool(np.ptp(means) > 0)
    noise = ((scores - means) ** 2).sum() / ((count - 1) * (seeds - 1))
    ratio = seeds * means.var(ddof=1) / noise
    return bool(special.fdtrc(count - 1, (count - 1) * (seeds - 1), ratio) < _NOISE_LEVEL)


def effects(
    factors: Sequence[Factor], scores: Floats, *, even: bool = False, is_grid: bool = True
) -> list[Effect]:
    """`scores` is (configurations, seeds), and higher is better. Empty if there are too few.

    A smooth setting counts evenly over its range. So do levels if `even`, as they should where a
    searcher crowded the good ones. What the shares leave of 1 is the settings' interplay.
    """
    count, smooth = len(scores), sum(factor.smooth for factor in factors)
    spare = count - 1 - sum(int(np.nanmax(f.values)) for f in factors if not f.smooth)
    if spare < 2 * smooth or (spare < 0 and len(factors) > count):
        return []
    bases = [_basis(factor, even) for factor in factors]
    scores = scores - scores.mean(axis=0)  # a seed's luck is no setting's doing
    scores = scores / (np.abs(scores).max() or 1)
    if not _differ(scores):
        return [Effect(0.0, 0.0, 1.0, np.ones(len(b.weights), dtype=bool), 0) for b in bases]
    design = np.hstack([np.ones((count, 1)), *(basis.at_configurations for basis in bases)])
    if smooth or (len(factors) > 1 and not is_grid):
        return [*_of_a_sample(bases, design, scores)]
    return [*_seed_by_seed(bases, design, scores, np.linalg.pinv(design, rcond=1e-9) @ scores)]


def _curves(bases: Sequence[_Basis], coefficients: Floats) -> list[Floats]:
    """Each effect at its points, for each column of coefficients."""
    parts = np.split(coefficients[1:], np.cumsum([len(basis.prior) for basis in bases])[:-1])
    return [basis.at_points @ part for basis, part in zip(bases, parts, strict=True)]


def _seed_by_seed(
    bases: Sequence[_Basis], design: Floats, scores: Floats, coefficients: Floats
) -> Iterator[Effect]:
    """From each seed's own fit. Their noise cancels in products between different seeds."""
    count, seeds = scores.shape
    curves = _curves(bases, coefficients)
    weighted = (np.sqrt(b.weights)[:, None] * c for b, c in zip(bases, curves, strict=True))
    variances = np.array([*map(_squared_mean, weighted)]).clip(0)
    total = variances.sum(axis=0) + _squared_mean(scores - design @ coefficients).clip(0) / count
    shares = variances / np.where(total > 0, total, 1)
    for own, variance, curve in zip(shares, variances, curves, strict=True):
        share, half = float(own[0]), _half_width(own[1:])
        low, high = np.clip([share - half, share + half], 0, 1).tolist()
        # Where little else varies, even an effect that may be nothing has a steady share.
        if math.sqrt(variance[0]) <= _half_width(np.sqrt(variance[1:])):
            low = 0.0
        yield Effect(share, low, high, *_good(curve, max(1, seeds - 1)))


def _half_width(without_each: Floats) -> float:
    """Of the jackknife's interval, from the estimates that leave out one seed."""
    if not (seeds := len(without_each)):
        return math.nan
    error = math.sqrt((seeds - 1) * without_each.var())
    return float(special.stdtrit(seeds - 1, 1 - ALPHA / 2)) * error


def _of_a_sample(bases: Sequence[_Basis], design: Floats, scores: Floats) -> Iterator[Effect]:
    """The posterior's median and middle 95%, widened to the interval over seeds.

    The posterior takes all runs as independent, but a seed may favour like values in all of them.
    """
    (count, seeds), means = scores.shape, scores.mean(axis=1)
    scores, means = scores / means.std(), means / means.std()
    noise = ((scores - means[:, None]) ** 2).sum() / ((count - 1) * max(1, seeds - 1) * seeds)
    coefficients, unexplained, penalty = _posterior(bases, design, means, max(noise, 1e-6))
    fits = np.linalg.solve(design.T @ design + np.diag(penalty), design.T @ scores)
    curves = _curves(bases, coefficients)
    variances = np.array([b.weights @ c**2 for b, c in zip(bases, curves, strict=True)])
    shares = variances / (variances.sum(axis=0) + (unexplained - noise).clip(0))
    over_seeds = _seed_by_seed(bases, design, scores, fits)
    for own, curve, other in zip(shares, curves, over_seeds, strict=True):
        low, share, high = np.quantile(own, [ALPHA / 2, 0.5, 1 - ALPHA / 2]).tolist()
        low, high = float(np.fmin(low, other.low)), float(np.fmax(high, other.high))
        yield Effect(share, low * (low >= _NEGLIGIBLE), max(high, _NEGLIGIBLE), *_good(curve, 1))


def _posterior(
    bases: Sequence[_Basis], design: Floats, means: Floats, noise: float
) -> tuple[Floats, Floats, Floats]:
    """Gibbs draws of the coefficients and of the residual variance, and the typical penalty.

    Each effect's size has a half-Cauchy prior (Makalic and Schmidt 2016), and each coefficient a
    Student's t within it, so that an effect may be nothing, a gentle slope or a cliff.
    """
    rng, sizes = np.random.default_rng(0), np.array([len(basis.prior) for basis in bases])
    owner, prior = np.repeat(range(len(bases)), sizes), np.hstack([b.prior for b in bases]) ** 2
    gram, moments = design.T @ design, design.T @ means
    size, own, residual = np.ones(len(bases)), np.ones(len(prior)), 0.5
    draws, penalties = [], []

    def inverse_gamma(shape: Floats | float, scale: Floats) -> Floats:
        return scale / rng.gamma(shape, size=len(scale))

    for _ in range(_BURN_IN + _DRAWS):
        # The floor keeps an exact fit, by shapes that no sample tells apart, within rounding.
        penalties.append(np.r_[0, (residual / (size[owner] * own * prior)).clip(1e-9 * len(means))])
        root = np.linalg.cholesky(gram + np.diag(penalties[-1]))
        shifted = linalg.solve_triangular(root, moments, lower=True, check_finite=False)
        shifted += math.sqrt(residual) * rng.normal(size=len(moments))
        drawn = linalg.solve_triangular(root.T, shifted, check_finite=False)
        squares, missed = drawn[1:] ** 2 / prior, means - design @ drawn
        own = inverse_gamma(1.5, (2 + squares / size[owner]) / 2)
        mixing = inverse_gamma(1, 1 + 1 / size)
        size = inverse_gamma((sizes + 1) / 2, 1 / mixing + np.bincount(owner, squares / own) / 2)
        residual = (missed @ missed + noise) / rng.chisquare(len(means) + 1)
        draws.append(np.r_[drawn, residual])
    kept = np.array(draws[_BURN_IN:]).T
    return kept[:-1], kept[-1], np.median(penalties[_BURN_IN:], axis=0)


def _good(curve: Floats, worth: int) -> tuple[NDArray[np.bool_], int]:
    """Where an effect is near its best, or cannot be told from it; and where it is best.

    The variance of its columns is `worth` times that of its estimate.
    """
    effect = curve.mean(axis=1)
    best = int(effect.argmax())
    loss = curve[best] - curve
    noise = 2 * loss.std(axis=1) / math.sqrt(worth)
    return loss.mean(axis=1) <= np.maximum(_GOOD * np.ptp(effect), noise), best
