"""What is known of the worst and the best that a run may score, apart from the runs' scores."""

import math
from collections.abc import Iterable, Sequence

from qsweep.spec.file.model import Objective
from qsweep.store.record import SweepRecord
from qsweep_algos.envs.atari.scores import human_scores_apply, random_and_human

Bounds = dict[str, tuple[float, float]]
"""By env, in raw units: the worst and the best. NaN where nothing is known."""

_RETURNS = ("return", "train_return")
_REGRETS = ("regret", "limit_regret")


def known_bounds(
    objective: Objective, envs: Iterable[str], records: Sequence[SweepRecord], *, is_error: bool
) -> Bounds:
    """A failure scores as a random policy or, with none to ask, 0. No error is below 0."""
    if objective.summary == "steps_to":  # The worst is the budget, which each run's `worst` gives.
        return dict.fromkeys(envs, (math.nan, 0.0))
    is_size = objective.mode == "min" and (is_error or objective.metric in _REGRETS)
    best = 0.0 if is_size else math.nan
    return {env: (random_return(objective, env, records) or 0.0, best) for env in envs}


def random_return(objective: Objective, env: str, records: Sequence[SweepRecord]) -> float | None:
    if objective.summary == "steps_to":
        return None
    if human_scores_apply(objective.metric, [env]) and (published := random_and_human(env)):
        return published[0]
    played = (record.random_returns.get(env) for record in records if objective.metric in _RETURNS)
    return next((score for score in played if score is not None), None)
