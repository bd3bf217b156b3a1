"""Gathers a sweep's trials into configurations, and scores these at equal steps."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Literal, Protocol

import numpy as np
from numpy.typing import NDArray

from qsweep.ranking.scores.contenders import NO_RUNS, Contender, Progress, Runs
from qsweep.ranking.scores.copies import copies_among
from qsweep.ranking.scores.measures import measure_of
from qsweep.ranking.scores.seeds import breakdowns, diverged_seeds, seed_scores
from qsweep.spec.file.model import Objective, SweepSpec
from qsweep.spec.trial import Phase, Trial
from qsweep.stats.estimates import Floats
from qsweep.store.record import SweepRecord, TrialRecord
from qsweep.store.upgrade import lost_replay, noted_cuts, noted_last_step
from qsweep_algos.metrics import CUT_AT, ground_truth, last_step_key

_NUMBER = re.compile(r"(?<![\w.])-?\d[\d.]*(e[+-]\d+)?")

Curve = tuple[Floats, Floats]
"""One run's steps and values, where it has any."""


class Curves(Protocol):
    def each_run(self, env: str, metric: str) -> list[Curve]:
        """In order of seed."""

    def curves(self, env: str, metric: str) -> tuple[NDArray[np.int64], Floats]:
        """The steps, and a metric as (steps, seeds) with NaN where a seed has no value."""


def _last_step(trial: TrialRecord) -> int:
    return int(trial.steps[-1]) if len(trial.steps) else 0


@dataclass(frozen=True)
class Configuration:
    """The trials of one configuration in one phase."""

    trials: list[TrialRecord]
    envs: tuple[str, ...]  # those of the sweep, whether or not it has begun on them
    name: str
    settings_label: str  # the swept settings in a few words
    spec: SweepSpec
    heeds_seeds: Callable[[str | None], bool]  # whether any two seeds of a method have differed

    @property
    def first(self) -> Trial:
        """Any of its trials: they agree on the settings."""
        return self.trials[0].trial

    @property
    def label(self) -> str:
        if len(lineage := self.trials[0].lineage) > 1:  # PBT has left its first values behind.
            last = ", ".join(f"{name}={value:.3g}" for name, value in lineage[-1][1].items())
            return f"ends at {last}"
        if method := self.first.method:
            return f"{method} ({self.settings_label})" if self.first.swept else method
        return self.settings_label or self.first.config_id

    @cached_property
    def by_env(self) -> dict[str, list[TrialRecord]]:
        """The trials that have rows."""
        found: dict[str, list[TrialRecord]] = {env: [] for env in self.envs}
        for trial in self.trials:
            if len(trial.steps):
                found[trial.trial.env.label].append(trial)
        return found

    @cached_property
    def reach(self) -> int:
        """The last step at which it has rows on every env."""
        return min(max(map(_last_step, trials), default=0) for trials in self.by_env.values())

    @cached_property
    def stopped(self) -> Literal["failed", "pruned"] | None:
        statuses = {trial.status for trial in self.trials}
        return "failed" if "failed" in statuses else "pruned" if "pruned" in statuses else None

    def is_done(self, steps: int) -> bool:
        """Whether running the sweep again would add nothing to it, short of retrying a failure."""
        begun = len({trial.trial.env for trial in self.trials}) == len(self.envs)
        ended = all(t.status == "finished" or _last_step(t) >= steps for t in self.trials)
        return self.stopped is not None or (begun and ended)

    def curves(self, env: str, metric: str) -> tuple[NDArray[np.int64], Floats]:
        """The steps and a metric as (steps, seeds), NaN from where a seed diverged or ends."""
        trials = [trial for trial in self.by_env.get(env, []) if metric in trial.values]
        steps = np.unique(np.concatenate([np.zeros(0, np.int64), *(t.steps for t in trials)]))
        blocks = [np.zeros((len(steps), 0))]
        for trial in trials:
            values = trial.values[metric]
            lost = np.logical_or.accumulate(breakdowns(self.spec.objective, trial.values))
            lost |= np.isinf(values)
            block = np.full((len(steps), values.shape[1]), np.nan)
            block[np.searchsorted(steps, trial.steps)] = np.where(lost, np.nan, values)
            blocks.append(block)
        return steps, np.hstack(blocks)

    def train_seconds(self, env: str, steps: NDArray[np.int64]) -> Floats:
        """A seed's mean training time by each of these steps. NaN unless all have stored it."""
        total, seeds = np.zeros(len(steps)), np.zeros(len(steps))
        for trial in self.by_env.get(env, []):
            if len(trial.train_seconds_by_row) != len(trial.steps):
                return total * np.nan
            count = len(trial.trial.seeds) * (steps <= _last_step(trial))
            total += count * np.interp(steps, trial.steps, trial.train_seconds_by_row)
            seeds += count
        return total / seeds

    def each_run(self, env: str, metric: str) -> list[Curve]:
        steps, values = self.curves(env, metric)
        seeds = [seed for t in self.by_env[env] if metric in t.values for seed in t.trial.seeds]
        columns = values.T[np.argsort(seeds)]
        return [(steps[~np.isnan(run)].astype(float), run[~np.isnan(run)]) for run in columns]

    def contender(self, objective: Objective, horizon: int) -> Contender:
        """Its scores at the horizon or, if it has not got that far, as far as it has got."""
        progress: Progress = "complete" if 0 < horizon <= self.reach else "unfinished"
        step = min(horizon, self.reach) if self.stopped is None else self.reach
        runs = {
            env: _runs(objective.on(env), trials, step or horizon, max(step, horizon))
            for env, trials in self.by_env.items()
        }
        between = next((t.failed_between for t in self.trials if t.status == "failed"), None)
        return Contender(
            self.name,
            self.label,
            runs,
            self.stopped or progress,
            step,
            shared_streams=True,
            failed_between=between,
            method=self.first.method,
            measure=measure_of(self.spec, self.first.method, objective.metric),
            truth=ground_truth(objective.metric, self.first.resolved),
            copies=self._copies(objective.metric, runs),
            cut_at=self._cut_at(objective, step or horizon),
            lost_replay=any(map(lost_replay, self.trials)),
        )

    def _cut_at(self, objective: Objective, step: int) -> int:
        is_played = objective.metric in ("return", "human_normalised")
        if not is_played or self.spec.evaluation.max_episode_steps:
            return 0
        caps = [t.values.get(CUT_AT, noted_cuts(t))[t.steps <= step] for t in self.trials]
        read = [rows[-1:] for rows in caps] if objective.summary == "final" else caps
        return int(max(np.nan_to_num(rows).max(initial=0) for rows in read))

    def _copies(self, metric: str, runs: dict[str, Runs]) -> tuple[int, ...]:
        """A seed's curve is that of every metric, on every env."""
        if any(len(set(r.scores.tolist())) == len(r.seeds) > 1 for r in runs.values()):
            return ()
        is_script = bool(self.spec.method(self.first.method).command)
        curves: dict[int, list[bytes]] = defaultdict(list)
        moves = set()
        for trial in (t for trials in self.by_env.values() for t in trials if metric in t.values):
            for column, seed in enumerate(trial.trial.seeds):
                own = trial.values[metric][:, column]
                if is_moving := len(np.unique(own[np.isfinite(own)])) > 1:
                    moves.add(seed)
                # A script's other metrics may be timings, which differ whatever the seed.
                names = [metric] if is_script and is_moving else sorted(trial.values)
                curves[seed] += [trial.values[name][:, column].tobytes() for name in names]
        seeds = ((tuple(curve), seed not in moves) for seed, curve in curves.items())
        return copies_among(seeds, lambda: self.heeds_seeds(self.first.method))


def _runs(objective: Objective, trials: list[TrialRecord], step: int, budget: int) -> Runs:
    """The seeds that have reached the step. One that diverged counts whenever it did so."""
    seeds: list[int] = []
    scores, diverged, ends, began = [], [], [step], 0
    worse, worst = np.fmax if objective.mode == "min" else np.fmin, math.nan
    for trial in trials:
        lost = diverged_seeds(objective, trial.values)
        rows = int(np.searchsorted(trial.steps, step, side="right"))
        if rows and _last_step(trial) >= step:
            values = {key: block[:rows] for key, block in trial.values.items()}
            lost |= diverged_seeds(objective, values)
            found = seed_scores(objective, trial.steps[:rows], values, budget)
            scores.append(np.where(lost, np.nan, found))
            ends += _early_end(trial, objective.metric, step)
            if objective.metric in values:
                known = np.isfinite(curves := values[objective.metric])
                began = max(began, int(trial.steps[known.argmax(axis=0).max()]))
                worst = float(worse.reduce(curves[known], initial=worst))
        elif lost.any():
            scores.append(np.full(len(lost), np.nan))
        else:
            continue
        seeds += trial.trial.seeds
        diverged.append(lost)
    if not seeds:
        return NO_RUNS
    order = np.argsort(seeds)
    return Runs(
        tuple(sorted(seeds)),
        np.concatenate(scores)[order],
        np.concatenate(diverged)[order],
        (min(ends), step),
        began,
        budget if objective.summary == "steps_to" else worst,
    )


def _early_end(trial: TrialRecord, metric: str, step: int) -> list[int]:
    """Where a script's reports stopped, if that was early."""
    stated = trial.values.get(last_step_key(metric))
    last = noted_last_step(trial, metric) if stated is None else int(stated.min())
    return [] if last is None else [min(step, last)]


def env_labels(record: SweepRecord, *, fresh: bool = False) -> tuple[str, ...]:
    """As the trials name them, for a trial's `path` argument may have been made absolute."""
    if fresh and (test := record.spec.test) and test.env:
        return tuple(env.label for env in test.env)
    labels = tuple(dict.fromkeys(t.trial.env.label for t in record.trials if not t.trial.held_out))
    return labels or tuple(env.label for env in record.spec.env)


def configurations(record: SweepRecord, phase: Phase, prefix: str = "") -> dict[str, Configuration]:
    return gathered(record, (t for t in record.trials if t.trial.phase == phase), prefix)


def gathered(
    record: SweepRecord, trials: Iterable[TrialRecord], prefix: str = ""
) -> dict[str, Configuration]:
    groups = defaultdict(list)
    for trial in trials:
        groups[trial.trial.config_id].append(trial)
    envs = env_labels(record, fresh=any(own[0].trial.held_out for own in groups.values()))
    labels = _labels(record) if groups else {}
    heeds = cache(lambda method: _heeds_seeds(record, method))
    return {
        prefix + name: Configuration(group, envs, prefix + name, labels[name], record.spec, heeds)
        for name, group in groups.items()
    }


def _heeds_seeds(record: SweepRecord, method: str | None) -> bool:
    metric = record.spec.objective.metric
    first: dict[tuple[str, str, int], bytes] = {}
    for each in record.trials:
        if each.trial.method == method and metric in each.values:
            for curve in each.values[metric].T:
                work = each.trial.config_id, each.trial.env.label, len(curve)
                if first.setdefault(work, curve.tobytes()) != curve.tobytes():
                    return True
    return False


def sampled_values(trial: Trial) -> dict[str, float]:
    """What it drew from continuous ranges, by domain. A draw from a list is a whole number."""
    return {domain: draw for domain, draw in trial.draws.items() if draw % 1}


def _labels(record: SweepRecord) -> dict[str, str]:
    """Sampled values to 3 digits, or to more where two labels would be the same."""

    def rounded(trial: Trial, digits: int) -> str:
        short = {
            f"{x:.6g}": f"{float(f'{x:.{digits}g}'):.12g}" for x in sampled_values(trial).values()
        }
        return _NUMBER.sub(lambda n: short.get(n[0], n[0]), trial.label) if short else trial.label

    left = {each.trial.config_id: each.trial for each in reversed(record.trials)}
    labels: dict[str, str] = {}
    for digits in range(3, 13):
        labels |= {name: rounded(trial, digits) for name, trial in left.items()}
        uses = Counter((trial.method, labels[name]) for name, trial in left.items())
        left = {name: t for name, t in left.items() if uses[t.method, labels[name]] > 1}
    return labels | {name: f"{labels[name]} [{name}]" for name in left}


def horizon(found: dict[str, Configuration], objective: Objective) -> int:
    """The step to compare at: the last that more than half of those under way have reached."""
    begun = [c for c in found.values() if c.reach]
    sound = [
        c
        for c in begun
        if c.stopped is None
        and not any(diverged_seeds(objective, t.values).any() for t in c.trials if len(t.steps))
    ]
    if not sound:
        return max((_last_step(t) for c in found.values() for t in c.trials), default=0)
    return sorted(c.reach for c in sound)[(len(sound) - 1) // 2]
