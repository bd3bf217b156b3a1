"""From one trial's rows to a score for each seed, and to the one number that a search sees."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from qsweep.ranking.scores.scale import Scale
from qsweep.spec.file.model import Objective
from qsweep.stats import estimates
from qsweep.stats.samples import Aggregate
from qsweep_algos.metrics import last_step_key

Floats = NDArray[np.float64]
Values = Mapping[str, ArrayLike]  # each metric as (steps, seeds)

# Tune interpolates between scores, which infinities would turn into NaN.
_HEALTHY_LIMIT = 1e30
_NO_VALUE = -1e31
_DIVERGED = -1e32


def _curves(objective: Objective, values: Values) -> Floats:
    if objective.metric in values:
        return np.asarray(values[objective.metric], dtype=np.float64)
    return np.full(np.shape(values.get("diverged", np.zeros((0, 0)))), np.nan)


def _rows(objective: Objective, values: Values) -> Floats:
    """The rows of the objective that its summary reads."""
    curves = _curves(objective, values)
    return curves[-1:] if objective.summary == "final" else curves


def breakdowns(objective: Objective, values: Values) -> NDArray[np.bool_]:
    """As (steps, seeds): where a seed says that it diverged, or its objective turned into NaN.

    A NaN before the first value only means that there is none yet, and a script may have stopped.
    """
    missing = np.isnan(_curves(objective, values))
    lost = missing & ~np.logical_and.accumulate(missing)
    lost &= last_step_key(objective.metric) not in values
    return lost | (np.asarray(values["diverged"]) > 0) if "diverged" in values else lost


def diverged_seeds(objective: Objective, values: Values) -> NDArray[np.bool_]:
    """Which seeds broke down, or have an infinite score."""
    infinite = np.isinf(_rows(objective, values)).any(axis=0)
    return np.asarray(infinite | breakdowns(objective, values).any(axis=0))


def seed_scores(objective: Objective, steps: ArrayLike, values: Values, budget: int = 0) -> Floats:
    """Each seed's summary; NaN if it diverged or has no value. `objective` is `on` one env."""
    rows = _rows(objective, values)
    if len(rows) == 0:
        return np.full(rows.shape[1], np.nan)
    scores = summarised(objective, np.asarray(steps, np.float64), rows, budget)
    return np.where(diverged_seeds(objective, values) | np.isinf(scores), np.nan, scores)


def summarised(objective: Objective, steps: Floats, curves: Floats, budget: int = 0) -> Floats:
    """Of (steps, seeds). One that never reaches the threshold counts as `budget`, if any."""
    if objective.summary == "steps_to":
        beyond = np.less_equal if objective.mode == "min" else np.greater_equal
        reached = beyond(curves, np.array(objective.threshold, np.float64))
        first = np.where(reached.any(axis=0), steps[reached.argmax(axis=0)], max(budget, steps[-1]))
        return np.where(np.isnan(curves).all(axis=0), np.nan, first)
    is_last = objective.summary == "final" or len(curves) == 1
    return curves[-1] if is_last else _mean_height(steps, curves)


def _mean_height(steps: Floats, curves: Floats) -> Floats:
    known = np.isfinite(curves)
    filled = np.where(known, curves, np.nan)
    # A seed whose first value came late is averaged over the same steps as the others.
    for seed in np.flatnonzero(known.any(axis=0) & ~known.all(axis=0)):
        rows = known[:, seed]
        filled[:, seed] = np.interp(steps, steps[rows], curves[rows, seed])
    with np.errstate(over="ignore", invalid="ignore"):
        return np.trapezoid(filled, steps / (steps[-1] - steps[0]), axis=0)


def search_score(objective: Objective, steps: ArrayLike, values: Values) -> float:
    """The seeds' aggregate, signed so that higher is better, and always finite.

    Below every such score comes a trial with no value yet, and below that one with diverged seeds:
    the larger their share, the lower.
    """
    diverged = diverged_seeds(objective, values)
    if diverged.any():
        return _DIVERGED * (1 + float(diverged.mean()))
    scores = seed_scores(objective, steps, values)
    scores = scores[~np.isnan(scores)].clip(-_HEALTHY_LIMIT, _HEALTHY_LIMIT)
    if len(scores) == 0:
        return _NO_VALUE
    score = _aggregated(scores[:, None], "iqm") if objective.aggregate == "iqm" else scores.mean()
    return objective.sign * float(score)


def _aggregated(table: Floats, aggregate: Aggregate) -> float:
    found = estimates.iqm(table, resamples=0) if aggregate == "iqm" else estimates.mean(table)
    return found.value


def suite_score(
    objective: Objective, scale: Scale, trials: Sequence[tuple[str, ArrayLike, Values]]
) -> float:
    """`search_score` for all of a configuration's trials, each given as its env, steps and values.

    It is the statistic that ranks the leaderboard, on a scale from `fixed_scale`.
    """
    diverged = np.concatenate([diverged_seeds(objective, values) for _, _, values in trials])
    if diverged.any():
        return _DIVERGED * (1 + float(diverged.mean()))
    by_env: dict[str, list[float]] = {env: [] for env in scale.envs}
    for env, steps, values in trials:
        by_env[env] += seed_scores(objective.on(env), steps, values).tolist()
    table = scale.normalised([np.array(scores) for scores in by_env.values()])
    table = table.clip(-_HEALTHY_LIMIT, _HEALTHY_LIMIT)
    score = _aggregated(table, scale.aggregate)
    return _NO_VALUE if np.isnan(score) else scale.sign * score
