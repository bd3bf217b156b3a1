"""The rate at which an error falls: the slope of its mean curve on log-log axes."""

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from qsweep.stats.estimates import ALPHA, EXACT, Floats

_FEWEST_POINTS = 3


def fitted_slope(steps: ArrayLike, errors: Floats) -> tuple[float, float, float]:
    """Least squares over the last tenfold of steps, with a 95% interval; NaN where there is none.

    `errors` is (steps, seeds). A curve's points are far from independent, so the interval comes
    from the spread between seeds, by the delta method, and not from the residuals.
    """
    steps = np.asarray(steps, dtype=np.float64)
    if len(steps) < _FEWEST_POINTS:
        return math.nan, math.nan, math.nan
    late = steps >= min(steps[-1] / 10, steps[-_FEWEST_POINTS])
    errors = errors[late][:, np.isfinite(errors[late]).all(axis=0)]
    if errors.size == 0 or (mean := errors.mean(axis=1)).min() < EXACT:
        return math.nan, math.nan, math.nan
    x = np.log(steps[late]) - np.log(steps[late]).mean()
    weights = x / (x @ x)
    slope, by_seed = float(weights @ np.log(mean)), (weights / mean) @ errors
    if (seeds := len(by_seed)) < 2:
        return slope, math.nan, math.nan
    half = float(special.stdtrit(seeds - 1, 1 - ALPHA / 2) * by_seed.std(ddof=1) / math.sqrt(seeds))
    return slope, slope - half, slope + half
