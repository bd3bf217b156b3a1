"""What gets ranked, be it a sweep's configuration or a method in a file, and on what scale."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from qsweep.analysis.statistics import Floats
from qsweep.spec.model import Objective
from qsweep_algos.envs.atari_scores import random_and_human

Progress = Literal["complete", "unfinished", "pruned", "failed"]

_GAME_SCORES = ("return", "train_return", "score")  # the metrics that a human's score compares with


@dataclass(frozen=True)
class Runs:
    """One contender's runs on one env, in order of seed."""

    seeds: tuple[int | str, ...]
    scores: Floats  # NaN where a run diverged or has no value
    diverged: NDArray[np.bool_]


NO_RUNS = Runs((), np.zeros(0), np.zeros(0, dtype=bool))


@dataclass(frozen=True)
class Contender:
    name: str
    label: str
    runs: dict[str, Runs]  # by env
    progress: Progress = "complete"
    step: int | None = None  # at which the scores were taken
    shared_streams: bool = False  # whether a seed draws the same random numbers on every env
    picked_from: int = 1  # how many candidates it was picked from, by these same scores


@dataclass(frozen=True)
class Scale:
    """Maps raw scores on each env to (score − zero) / (one − zero)."""

    kind: Literal["human", "range", "none"]
    envs: tuple[str, ...]
    zero: Floats
    one: Floats
    raw_sign: int  # 1 if a higher raw score is better, else −1

    @property
    def sign(self) -> int:
        """1 if a higher score is better on this scale, else −1."""
        return 1 if self.kind == "range" else self.raw_sign

    @property
    def statistic(self) -> Literal["mean", "iqm"]:
        """What ranks. One game far past a human's score would decide a mean over games alone."""
        return "iqm" if self.kind == "human" and len(self.envs) > 1 else "mean"

    def raw(self, env: str) -> "Scale":
        return Scale("none", (env,), np.zeros(1), np.ones(1), self.raw_sign)

    def table(self, contender: Contender) -> Floats:
        """The contender's scores as (runs, tasks), without the runs that have none."""
        columns = [contender.runs.get(env, NO_RUNS).scores for env in self.envs]
        columns = [scores[~np.isnan(scores)] for scores in columns]
        table = np.full((max(1, *map(len, columns)), len(columns)), np.nan)
        for task, scores in enumerate(columns):
            table[: len(scores), task] = scores
        return (table - self.zero) / (self.one - self.zero)


def human_scores_apply(metric: str, envs: Iterable[str]) -> bool:
    return metric in _GAME_SCORES and all(random_and_human(env) for env in envs)


def scale_for(objective: Objective, envs: Sequence[str], contenders: Sequence[Contender]) -> Scale:
    """Human normalisation falls back to the default where there are no human scores."""
    sign = -1 if objective.mode == "min" else 1
    asked, several = objective.normalise, len(envs) > 1
    wants_human = asked == "human" or (asked == "auto" and several)
    if wants_human and human_scores_apply(objective.metric, envs):
        zero, one = np.array([random_and_human(env) for env in envs]).T
        return Scale("human", tuple(envs), zero, one, sign)
    if asked == "range" or (asked != "none" and several):
        zero, one = np.array([_worst_and_best(contenders, env, sign) for env in envs]).T
        return Scale("range", tuple(envs), zero, one, sign)
    return Scale("none", tuple(envs), np.zeros(len(envs)), np.ones(len(envs)), sign)


def _worst_and_best(contenders: Sequence[Contender], env: str, sign: int) -> tuple[float, float]:
    """Over single runs: the range of the means would blow noise up to the whole scale."""
    runs = [(c.progress, c.runs.get(env, NO_RUNS)) for c in contenders]
    # What is left of a diverged contender may be about to overflow, and would flatten the scale.
    sound = [r for progress, r in runs if progress == "complete" and not r.diverged.any()]
    scores = np.concatenate([r.scores for r in (NO_RUNS, *(sound or [r for _, r in runs]))])
    scores = sign * scores[~np.isnan(scores)]
    if len(scores) == 0:
        return 0.0, sign
    worst, best = float(scores.min()), float(scores.max())
    if worst == best:
        worst -= max(1.0, abs(best))
    return sign * worst, sign * best
