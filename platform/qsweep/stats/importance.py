"""Each setting's share of the variation in the score, from an additive model of it.

Every seed's scores are fitted on their own, as a sum of one effect for each setting. The variance
of an effect is then taken from products between different seeds, in which their noise cancels.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, special

from qsweep.stats.estimates import ALPHA, Floats

GRID = 41  # evenly spaced points at which a smooth effect is given
_MOST_SEGMENTS = 6
_STIFFNESS = 0.05  # a bend costs as much as this many configurations missed by as much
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
    at_points: Floats  # the levels, or the grid
    weights: Floats  # of the points, summing to the share of configurations with this setting
    penalty: Floats


def _basis(factor: Factor, segments: int, even: bool) -> _Basis:
    present = ~np.isnan(factor.values)
    x = factor.values[present]
    if factor.smooth:
        knots, points = np.linspace(0, 1, segments + 1), np.linspace(0, 1, GRID)
        weights = np.r_[0.5, np.ones(GRID - 2), 0.5]
    else:
        knots = points = np.arange(x.max() + 1)
        weights = np.ones(len(knots)) if even else np.bincount(x.astype(int)).astype(float)
    weights /= weights.sum()
    corners = np.eye(len(knots))
    at_points, at_x = (np.array([np.interp(p, knots, c) for c in corners]).T for p in (points, x))
    centred = linalg.null_space((weights @ at_points)[None])  # effects whose mean is 0
    at_configurations = np.zeros((len(present), centred.shape[1]))
    at_configurations[present] = at_x @ centred
    bends = np.diff(corners, 2, axis=0) @ centred * math.sqrt(_STIFFNESS * factor.smooth)
    return _Basis(at_configurations, at_points @ centred, weights * present.mean(), bends)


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


def effects(factors: Sequence[Factor], scores: Floats, *, even: bool = False) -> list[Effect]:
    """`scores` is (configurations, seeds), and higher is better. Empty if there are too few.

    A smooth setting counts evenly over its range. So do levels if `even`, as they should where a
    searcher crowded the good ones. What the shares leave of 1 is the settings' interplay.
    """
    count, seeds = scores.shape
    smooth = sum(factor.smooth for factor in factors)
    spare = count - 1 - sum(int(np.nanmax(f.values)) for f in factors if not f.smooth)
    if spare < 2 * smooth or (spare < 0 and len(factors) > count):
        return []
    bases = []
    for factor in factors:
        room = min(spare // max(1, smooth), int((~np.isnan(factor.values)).sum()))
        bases.append(_basis(factor, min(max(1, (room + 1) // 2), _MOST_SEGMENTS), even))
    scores = scores - scores.mean(axis=0)  # a seed's luck is no setting's doing
    scores = scores / (np.abs(scores).max() or 1)

    design = np.hstack([np.ones((count, 1)), *(basis.at_configurations for basis in bases)])
    penalty = linalg.block_diag(np.zeros((1, 1)), *(basis.penalty for basis in bases))
    solve = np.linalg.pinv(np.vstack([design, penalty]), rcond=1e-9)[:, :count]
    residuals = scores - design @ (solve @ scores)
    freedom = count - float((design * solve.T).sum())
    # On a grid, interplay is at right angles to every effect. Among samples it leaks into them.
    sampled = smooth > 0 and freedom > 0.5
    interplay = _squared_mean(residuals).clip(0) / (freedom if sampled else count)

    ends = np.cumsum([1, *(basis.at_points.shape[1] for basis in bases)])
    curves, variances, stands_out = [], [], []
    for basis, start, end in zip(bases, ends, ends[1:], strict=False):
        fit, root = basis.at_points @ solve[start:end], np.sqrt(basis.weights)[:, None]
        curves.append(fit @ scores)
        variance = _squared_mean(root * curves[-1])
        leak = interplay * ((root * fit) ** 2).sum() * sampled
        variances.append((variance - leak).clip(0))
        chance = special.fdtri(end - start, max(freedom, 1), 1 - ALPHA)
        stands_out.append(variance[0] > chance * leak[0])
    total = np.sum(variances, axis=0) + interplay
    shares = np.array(variances) / np.where(total > 0, total, 1)

    if not _differ(scores):
        return [Effect(0.0, 0.0, 1.0, np.ones(len(curve), dtype=bool), 0) for curve in curves]
    found = []
    for (share, *without_each), curve, sure in zip(shares, curves, stands_out, strict=True):
        half = math.nan
        if without_each:  # the jackknife
            error = math.sqrt((seeds - 1) * np.var(without_each))
            half = special.stdtrit(seeds - 1, 1 - ALPHA / 2) * error
        low, high = np.clip([share - half if sure else 0, share + half], 0, 1).tolist()
        found.append(Effect(float(share), low, high, *_good(curve)))
    return found


def _good(curve: Floats) -> tuple[NDArray[np.bool_], int]:
    """Where an effect is near its best, or cannot be told from it; and where it is best."""
    seeds, effect = curve.shape[1], curve.mean(axis=1)
    best = int(effect.argmax())
    loss = curve[best] - curve
    noise = 2 * loss.std(axis=1, ddof=1) / math.sqrt(seeds) if seeds > 1 else 0
    return loss.mean(axis=1) <= np.maximum(_GOOD * np.ptp(effect), noise), best
