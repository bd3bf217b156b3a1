"""What gets ranked, be it a sweep's configuration or a method in a file, and on what scale."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from qsweep.spec.model import Objective
from qsweep.spec.race import FrozenScale, ScaleKind
from qsweep.stats.estimates import EXACT, Floats
from qsweep_algos.envs.atari.scores import human_scores_apply, random_and_human

Progress = Literal["complete", "unfinished", "pruned", "failed"]


@dataclass(frozen=True)
class Runs:
    """One contender's runs on one env, in order of seed."""

    seeds: tuple[int | str, ...]
    scores: Floats  # NaN where a run diverged or has no value
    diverged: NDArray[np.bool_]
    ended_between: tuple[int, int] | None = None  # the last steps, of a score file's runs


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
    failed_between: tuple[int, int] | None = None  # the steps, where they are known


@dataclass(frozen=True)
class Scale:
    """Maps raw scores on each env to (score − zero) / (one − zero)."""

    kind: ScaleKind
    envs: tuple[str, ...]
    raw_sign: int  # 1 if a higher raw score is better, else −1
    is_error: bool = False  # whether the metric is a size that reads best on a log axis
    zero: Floats | float = 0.0
    one: Floats | float = 1.0
    negligible: Floats | None = None  # if given, log(score + this) stands for the score
    by_mean: bool = False  # whether the mean ranks in any case, as in a race

    @property
    def sign(self) -> int:
        """1 if a higher score is better on this scale, else −1."""
        if self.kind in ("range", "table"):  # A table's 1 may stand for the lower raw score.
            return self.raw_sign if np.all(self.one > self.zero) else -self.raw_sign
        return self.raw_sign

    @property
    def statistic(self) -> Literal["mean", "iqm"]:
        """What ranks. One game far past a human's score would decide a mean over games alone."""
        return "iqm" if self.kind == "human" and len(self.envs) > 1 and not self.by_mean else "mean"

    def raw(self, env: str) -> "Scale":
        return Scale("none", (env,), self.raw_sign, self.is_error)

    def frozen(self, env: str) -> FrozenScale:
        task = self.envs.index(env)
        zero, one = (float(np.broadcast_to(x, len(self.envs))[task]) for x in (self.zero, self.one))
        negligible = None if self.negligible is None else float(self.negligible[task])
        return FrozenScale(kind=self.kind, zero=zero, one=one, negligible=negligible)

    def thawed(self, by_env: Mapping[str, FrozenScale]) -> "Scale":
        """The scale that was frozen, for this one's metric and envs."""
        parts = [by_env[env] for env in self.envs]
        zero, one, negligible = np.array([(p.zero, p.one, p.negligible) for p in parts], float).T
        return replace(
            self,
            kind=parts[0].kind,
            zero=zero,
            one=one,
            negligible=None if np.isnan(negligible).any() else negligible,
            by_mean=True,
        )

    def table(self, contender: Contender) -> Floats:
        """The contender's scores as (runs, tasks), without the runs that have none."""
        return self.normalised([contender.runs.get(env, NO_RUNS).scores for env in self.envs])

    def normalised(self, columns: Sequence[Floats]) -> Floats:
        columns = [scores[~np.isnan(scores)] for scores in columns]
        table = np.full((max(1, *map(len, columns)), len(columns)), np.nan)
        for task, scores in enumerate(columns):
            table[: len(scores), task] = scores
        if self.is_error:
            table[np.abs(table) < EXACT] = 0
        if self.negligible is not None:
            table = np.log(table.clip(0) + self.negligible)
        return (table - self.zero) / (self.one - self.zero)


def fixed_scale(objective: Objective, envs: Sequence[str]) -> Scale | None:
    """The scale that is known before any run: the user's table, or human scores. Else None."""
    raw = Scale("none", tuple(envs), -1 if objective.mode == "min" else 1)
    asked = objective.normalise
    if isinstance(asked, Mapping):
        zero, one = np.array([asked[env] for env in envs], dtype=float).T
        return replace(raw, kind="table", zero=zero, one=one)
    wants_human = asked == "human" or (asked == "auto" and len(envs) > 1)
    if wants_human and human_scores_apply(objective.metric, envs):
        zero, one = np.array([random_and_human(env) for env in envs]).T
        return replace(raw, kind="human", zero=zero, one=one)
    return raw if asked == "none" else None


def scale_for(
    objective: Objective,
    envs: Sequence[str],
    contenders: Sequence[Contender],
    *,
    is_error: bool = False,
) -> Scale:
    """Human normalisation falls back to the default where there are no human scores."""
    if fixed := fixed_scale(objective, envs):
        return replace(fixed, is_error=is_error)
    raw = Scale("none", tuple(envs), -1 if objective.mode == "min" else 1, is_error)
    if objective.normalise == "range" or len(envs) > 1:
        return _range_scale(raw, [_sound_scores(contenders, env) for env in envs])
    return raw


def _sound_scores(contenders: Sequence[Contender], env: str) -> Floats:
    """What is left of a diverged contender may be about to overflow, and would flatten a scale."""
    runs = [(c.progress, c.runs.get(env, NO_RUNS)) for c in contenders]
    sound = [r for progress, r in runs if progress == "complete" and not r.diverged.any()]
    scores = np.concatenate([r.scores for r in (NO_RUNS, *(sound or [r for _, r in runs]))])
    return scores[~np.isnan(scores)] if not np.isnan(scores).all() else np.zeros(1)


def _range_scale(raw: Scale, by_env: Sequence[Floats]) -> Scale:
    """From the worst run to the best: the range of the means would blow noise up to full size."""
    ends = np.array([(scores.min(), scores.max()) for scores in by_env]).T[:: raw.raw_sign]
    negligible = None
    if raw.is_error:
        # A linear range gives every good contender a 1, and a plain log gives one env that can
        # be solved exactly the whole say.
        negligible = np.array([max(EXACT, np.median(scores) / 1000) for scores in by_env])
        ends = np.log(np.where(ends < EXACT, 0, ends) + negligible)
    worst, best = ends
    worst = np.where(worst == best, best - raw.raw_sign * np.maximum(1, np.abs(best)), worst)
    return replace(raw, kind="range", zero=worst, one=best, negligible=negligible)
