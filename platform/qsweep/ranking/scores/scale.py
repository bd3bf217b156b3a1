"""The scale on which scores from several envs make one number, and the ends that bound them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from qsweep.ranking.scores.bounds import Bounds, known_bounds, random_return
from qsweep.ranking.scores.contenders import NO_RUNS, Contender
from qsweep.spec.file.model import Objective
from qsweep.spec.file.race import FrozenScale, ScaleKind
from qsweep.stats.estimates import EXACT, Floats
from qsweep.stats.samples import Aggregate
from qsweep.store.record import SweepRecord
from qsweep_algos.envs.atari.scores import human_scores_apply, random_and_human

_UNKNOWN = (math.nan, math.nan)


@dataclass(frozen=True)
class Scale:
    """Maps raw scores on each env to (score − zero) / (one − zero)."""

    kind: ScaleKind
    envs: tuple[str, ...]
    raw_sign: int  # 1 if a higher raw score is better, else −1
    aggregate: Aggregate = "mean"  # what ranks
    is_error: bool = False  # whether the metric is a size that reads best on a log axis
    counts_steps: bool = False  # whether a score is the steps to a threshold
    zero: Floats | float = 0.0
    one: Floats | float = 1.0
    negligible: Floats | None = None  # if given, log(score + this) stands for the score
    is_open: bool = False  # whether nobody chose it. It then orders, but decides nothing.
    made_from: str = ""  # the runs from which it was fixed for a race, in words
    level_envs: tuple[str, ...] = ()  # left out, since every run there has the same score
    known: Bounds = field(default_factory=dict)
    unplayed: frozenset[str] = frozenset()  # the envs that lack a random policy's score
    bounds: Bounds = field(default_factory=dict)  # those known, and the runs' own

    @property
    def sign(self) -> int:
        """1 if a higher score is better on this scale, else −1."""
        if self.kind in ("range", "table"):  # A table's 1 may stand for the lower raw score.
            return self.raw_sign if np.all(self.one > self.zero) else -self.raw_sign
        return self.raw_sign

    @property
    def is_raw(self) -> bool:
        """Whether its scores are one env's own."""
        return self.kind == "none" and len(self.envs) == 1

    def raw(self, env: str, aggregate: Aggregate = "mean") -> "Scale":
        raw = Scale("none", (env,), self.raw_sign, aggregate, self.is_error, self.counts_steps)
        return replace(raw, known=self.known, unplayed=self.unplayed, bounds=self.bounds)

    def spanning(self, contenders: Sequence[Contender]) -> "Scale":
        """With its bounds widened to these runs. One that diverged can only raise the best."""
        bounds, sign = {}, self.raw_sign
        complete = [(c, c.has_diverged) for c in contenders if c.progress == "complete"]
        for env in self.envs:
            worst, best = (sign * end for end in self.bounds.get(env, _UNKNOWN))
            for contender, has_diverged in complete:
                runs = contender.runs.get(env, NO_RUNS)
                best = np.fmax.reduce(sign * runs.scores, initial=best)
                if not has_diverged:
                    worst = np.fmin.reduce(sign * runs.scores, initial=worst)
                    worst = np.fmin(worst, sign * runs.worst) if env in self.unplayed else worst
            bounds[env] = (sign * float(worst), sign * float(best))
        level = (env for env in self.level_envs if not np.ptp(_sound_scores(contenders, env)))
        return replace(self, bounds=bounds, level_envs=tuple(level))

    @cached_property
    def floor_and_ceiling(self) -> Floats:
        """The bounds on this scale, as (2, tasks), signed so that higher is better."""
        ends = np.array([self.bounds.get(env, _UNKNOWN) for env in self.envs]).T
        return self.sign * self._mapped(ends)

    def frozen(self, env: str) -> FrozenScale:
        task = self.envs.index(env)
        zero, one = (float(np.broadcast_to(x, len(self.envs))[task]) for x in (self.zero, self.one))
        negligible = None if self.negligible is None else float(self.negligible[task])
        is_level = env in self.level_envs
        return FrozenScale(
            kind=self.kind, zero=zero, one=one, negligible=negligible, is_level=is_level
        )

    def thawed(self, by_env: Mapping[str, FrozenScale]) -> "Scale | None":
        """The scale of a race that froze these; None if this one weighs the envs otherwise."""
        parts = [by_env[env] for env in self.envs]
        zero, one, negligible = np.array([(p.zero, p.one, p.negligible) for p in parts], float).T
        is_linear = bool(np.isnan(negligible).any())
        if self.kind != "range":  # which may be the frozen one, pasted as a table
            alike = is_linear and np.allclose(one - zero, self.one - self.zero, rtol=0.01, atol=0)
            return self if alike else None
        if parts[0].kind != "range":
            return None
        return replace(
            self,
            zero=zero,
            one=one,
            negligible=None if is_linear else negligible,
            made_from=self.made_from or "the search",
            level_envs=tuple(env for env in self.envs if by_env[env].is_level),
        )

    def as_table(self) -> dict[str, list[float]]:
        """A range as `normalise` takes it. For errors, from the median run to none at all."""
        ends = np.array([self.zero, self.one]).T
        if self.negligible is not None:
            ends = np.outer(1000 * self.negligible, [1, 0])
        digits = [3 - math.floor(math.log10(abs(one - zero))) for zero, one in ends]
        return {
            env: [round(end, places if places > 0 else None) for end in pair]
            for env, pair, places in zip(self.envs, ends.tolist(), digits, strict=True)
        }

    def table(self, contender: Contender) -> Floats:
        """The contender's scores as (runs, tasks), without the runs that have none."""
        return self.normalised([contender.runs.get(env, NO_RUNS).scores for env in self.envs])

    def normalised(self, columns: Sequence[Floats]) -> Floats:
        columns = [scores[~np.isnan(scores)] for scores in columns]
        table = np.full((max(1, *map(len, columns)), len(columns)), np.nan)
        for task, scores in enumerate(columns):
            table[: len(scores), task] = scores
        return self._mapped(table)

    def _mapped(self, table: Floats) -> Floats:
        if self.is_error:
            table = np.where(np.abs(table) < EXACT, 0, table)
        if self.negligible is not None:
            table = np.log(table.clip(0) + self.negligible)
        table = (table - self.zero) / (self.one - self.zero)
        return table[:, [env not in self.level_envs for env in self.envs]]


def fixed_scale(objective: Objective, envs: Sequence[str]) -> Scale | None:
    """The scale that is known before any run. None if it must be made from the runs."""
    raw, asked = _raw_scale(objective, envs), objective.normalise
    if isinstance(asked, Mapping):
        zero, one = np.array([asked[env] for env in envs], dtype=float).T
        return replace(raw, kind="table", zero=zero, one=one)
    several = len(envs) > 1
    wants_human = asked == "human" or (asked == "auto" and several)
    if wants_human and human_scores_apply(objective.metric, envs):
        zero, one = np.array([random_and_human(env) for env in envs]).T
        # One game far past a human's score would decide a mean over games alone.
        aggregate = objective.aggregate or ("iqm" if several else "mean")
        return replace(raw, kind="human", zero=zero, one=one, aggregate=aggregate)
    return raw if asked == "none" or (asked != "range" and not several) else None


def scale_for(
    objective: Objective,
    envs: Sequence[str],
    contenders: Sequence[Contender],
    records: Sequence[SweepRecord] = (),
) -> Scale:
    """`records` are the sweeps, if any, that the contenders come from."""
    metric = records[0].metrics.get(objective.metric) if records else None
    is_error = bool(metric and metric.log_scale) and objective.summary != "steps_to"
    known = known_bounds(objective, envs, records, is_error=is_error)
    fixed = fixed_scale(objective, envs)
    scale = replace(fixed or _raw_scale(objective, envs), is_error=is_error, known=known)
    if fixed is None:
        scale = _range_scale(scale, [_sound_scores(contenders, env) for env in envs])
        scale = replace(scale, is_open=objective.normalise != "range")
    unplayed = frozenset(env for env in envs if random_return(objective, env, records) is None)
    return replace(scale, unplayed=unplayed, bounds=known).spanning(contenders)


def _raw_scale(objective: Objective, envs: Sequence[str]) -> Scale:
    aggregate, counts_steps = objective.aggregate or "mean", objective.summary == "steps_to"
    return Scale("none", tuple(envs), objective.sign, aggregate, counts_steps=counts_steps)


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
    level = [
        env
        for env, scores, is_level in zip(raw.envs, by_env, worst == best, strict=True)
        if is_level and len(scores) > 1
    ]
    worst = np.where(worst == best, best - raw.raw_sign * np.maximum(1, np.abs(best)), worst)
    scale = replace(raw, kind="range", zero=worst, one=best, negligible=negligible)
    return replace(scale, level_envs=tuple(level)) if len(level) < len(raw.envs) else scale
