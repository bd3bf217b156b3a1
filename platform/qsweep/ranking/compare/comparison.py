"""Ranks sweeps and outside score files against each other."""

import dataclasses
import os
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from qsweep.ranking.board import Board, Row, finite
from qsweep.ranking.compare.alignment import aligned
from qsweep.ranking.compare.outside import outside_methods
from qsweep.ranking.leaderboard import Leaderboard, leaderboard
from qsweep.ranking.scores.configurations import Configuration, Curves, env_labels
from qsweep.ranking.scores.contenders import Contender
from qsweep.ranking.scores.ranking import rank
from qsweep.ranking.scores.scale import scale_for
from qsweep.ranking.scores.standings import IN_THE_RUNNING
from qsweep.ranking.text import notes, wording
from qsweep.ranking.text.notes import metric_name
from qsweep.ranking.verdict import advice
from qsweep.ranking.verdict.edits import edits_between
from qsweep.ranking.verdict.gate import reasons_against, verdict_on
from qsweep.ranking.verdict.reasons import GO_ON, Reason, may_be_tested
from qsweep.ranking.verdict.sentences import sentence
from qsweep.spec.file.model import Objective
from qsweep.spec.planning.objective import check_direction
from qsweep.stats.samples import Aggregate
from qsweep.store import storage_or_default
from qsweep.store.folder import SweepFolder
from qsweep.store.record import SweepRecord
from qsweep_algos.envs.atari.scores import human_scores_apply
from qsweep_algos.errors import InputError, suggestion
from qsweep_algos.metrics import Metric
from qsweep_algos.validation import validated

_NOT_ATARI = "human normalisation needs returns on Atari games, such as ALE/Pong-v5"


@dataclass(frozen=True, repr=False)
class Comparison(Board):
    sources: list[str]
    configurations: Mapping[str, Curves]  # of the methods that have curves
    metrics: dict[str, Metric]  # the one compared, if there are curves of it
    alone: Leaderboard | None = None  # that of a sweep which is the only source

    @property
    def gap_caption(self) -> str:
        return self.alone.gap_caption if self.alone else super().gap_caption

    @property
    def how_compared(self) -> str:
        return self.alone.how_compared if self.alone else super().how_compared

    def _findings(self) -> list[str]:
        return self.alone.findings if self.alone else super()._findings()

    def _warnings(self) -> list[str]:
        return self.alone.warnings if self.alone else super()._warnings()

    def curves_of(self, row: Row) -> Curves | None:
        return self.configurations.get(row.name)

    def as_json(self) -> dict[str, Any]:
        """With null for what is not there, such as the interval of a single seed."""
        found = {}
        for row in self.rows:
            keys = ("iqm", "low", "high", "mean", "mean_low", "mean_high")
            values = (*row.standing.iqm.interval, *row.standing.mean.interval)
            numbers = dict(zip(keys, values, strict=True)) | row.figures
            found[row.name] = {key: finite(value) for key, value in numbers.items()}
        return self.status_json() | {"ranked_by": self.deciding.scale.aggregate, "methods": found}


def compare(
    *sources: str | Path,
    storage: str | Path | None = None,
    metric: str | None = None,
    mode: Literal["min", "max"] | None = None,
    normalise: Literal["auto", "human", "range", "none"] | Mapping[str, Sequence[float]] = "auto",
    aggregate: Aggregate | None = None,
    all_configurations: bool = False,
) -> Comparison:
    """Each source is a sweep's name or folder, or a CSV file of `method, env, seed, score`.

    A sweep enters its best configuration; all of them if so asked, or if it is the only source.
    """
    names = [os.fspath(source) for source in sources]
    if not names:
        raise InputError("name the sweeps or score files to compare")
    files = [name for name in names if _is_score_file(name)]
    storage = storage_or_default(storage)
    records = [SweepFolder.open(storage, name).read() for name in names if name not in files]
    objective = shared_objective(records, metric, mode)
    asked = {
        "normalise": normalise,
        "aggregate": aggregate or _shared_aggregate(records, objective),
    }
    objective = validated(Objective, objective.model_dump() | asked)
    everyone = all_configurations or len(names) == 1
    return comparison_of(records, [Path(name) for name in files], objective, everyone=everyone)


def comparison_of(
    records: Sequence[SweepRecord], files: Sequence[Path], objective: Objective, *, everyone: bool
) -> Comparison:
    if len(records) == 1 and not files and everyone:
        return _alone(records[0], objective)
    warnings: list[str] = []
    entries = [
        entry for record in records for entry in _entries(record, objective, everyone, warnings)
    ]
    ours = {contender.name: found for contender, found in entries}
    outside = outside_methods(files, objective, _meant_envs(records))
    contenders = [contender for contender, _ in entries] + [each.contender for each in outside]
    if twice := [name for name, n in Counter(c.name for c in contenders).items() if n > 1]:
        raise InputError(f"two of the sources give a method named {twice[0]!r}")
    envs = _shared_envs(contenders, warnings)
    logged: dict[str, Curves] = {**ours, **{each.contender.name: each for each in outside}}
    contenders = [dataclasses.replace(c, runs={e: c.runs[e] for e in envs}) for c in contenders]
    for env in envs:
        contenders = aligned(contenders, logged, objective, env)
    objective = _with_scale(objective, envs, records)
    warnings += notes.without_human_scores(objective, envs) + _unknown_steps(contenders)

    looks, (across, edited) = sum(record.looks for record in records), edits_between(records)
    warnings += [f"{r.spec.name}: {r.code_note}" for r in records if r.code_note]
    warnings += edited + notes.mixed_versions(records) + notes.looks(looks)
    reasons = _unfinished(records) + reasons_against(contenders, objective, records) + across
    scale = scale_for(objective, envs, contenders, records)
    ranking = rank(contenders, scale, test=may_be_tested(reasons), looks=looks)
    verdict = verdict_on(ranking, reasons)
    is_tie = not verdict.reasons and ranking.marked("tied")
    how = advice.how_many_seeds(ranking) if is_tie else ""
    metric = records[0].metrics[objective.metric] if records else None
    curves: dict[str, Curves] = {
        **ours,
        **{each.contender.name: each for each in outside if each.has_curves},
    }
    return Comparison(
        title=" vs ".join(c.name for c in contenders) if 1 < len(contenders) <= 3 else "Comparison",
        metric=metric_name(objective),
        ranking=ranking,
        verdict=verdict,
        rows=[Row(standing, standing.mark, ranking) for standing in ranking.standings],
        sentence=sentence(verdict, metric_name(objective), "method", advice=how),
        explanation=notes.explanation(objective, metric, ranking),
        cautions=warnings,
        sources=[*(record.spec.name for record in records), *(path.name for path in files)],
        configurations=curves,
        metrics={objective.metric: metric or Metric(objective.metric)} if curves else {},
    )


def _with_scale(objective: Objective, envs: list[str], records: Sequence[SweepRecord]) -> Objective:
    """`auto` is the sweeps' own table, or else human even on one game, as papers have it."""
    is_atari = human_scores_apply(objective.metric, envs)
    if objective.normalise == "human" and not is_atari:
        lacking = [env for env in envs if not human_scores_apply(objective.metric, [env])]
        raise InputError(
            f"{_NOT_ATARI}, and there is no human score for {wording.some_of(lacking)}"
        )
    if isinstance(table := objective.normalise, dict):
        if lacking := [env for env in envs if env not in table]:
            raise InputError(f"--normalise has no entry for {wording.some_of(lacking)}")
        check_direction({env: table[env] for env in envs})
    if objective.normalise != "auto":
        return objective
    own = [r.spec.objective for r in records if r.spec.objective.metric == objective.metric]
    scales = [each.normalise for each in own if each.normalise not in ("auto", "human")]
    chosen = [{env: s[env] for env in envs} if isinstance(s, dict) else s for s in scales]
    if chosen and all(scale == chosen[0] for scale in chosen):
        return objective.model_copy(update={"normalise": chosen[0]})
    return objective.model_copy(update={"normalise": "human"}) if is_atari else objective


def _unfinished(records: Sequence[SweepRecord]) -> list[Reason]:
    names = [r.spec.name for r in records if r.status in ("running", "interrupted")]
    clause = f"{wording.some_of(names)} {'are' if len(names) > 1 else 'is'} unfinished"
    return [Reason("unfinished", clause, GO_ON)] if names else []


def _unknown_steps(contenders: Sequence[Contender]) -> list[str]:
    scored = [c for c in contenders if not all(r.diverged.all() for r in c.runs.values())]
    silent = [c.name for c in scored if not any(r.ended_between for r in c.runs.values())]
    note = (
        f"No `step` column says how long {wording.some_of(silent)} trained: it is taken on trust."
    )
    return [note] if 0 < len(silent) < len(scored) else []


def _alone(record: SweepRecord, objective: Objective) -> Comparison:
    """One sweep by itself is its leaderboard, under the objective that was asked for."""
    sweep, own = record.spec.name, record.spec.objective
    is_raced = any(each.trial.race for each in record.trials)
    fits = objective.metric == own.metric or own.normalise in ("range", "none")
    if objective.normalise == "auto" and fits:
        objective = objective.model_copy(update={"normalise": own.normalise})
    envs = list(env_labels(record))
    if objective.aggregate == scale_for(own, envs, []).aggregate:
        objective = objective.model_copy(update={"aggregate": own.aggregate})
    if not (is_raced and objective == own):
        objective = _with_scale(objective, envs, [record])
    if objective != own:
        record = _under(objective, record)
    board = leaderboard(record, prefix=f"{sweep}/")
    if not board.step:
        raise InputError(f"the sweep {sweep!r} has no results yet")
    return Comparison(
        **{field.name: getattr(board, field.name) for field in dataclasses.fields(Board)},
        sources=[sweep],
        configurations={row.name: board.curves_of(row) for row in board.rows},
        metrics={objective.metric: record.metrics[objective.metric]},
        alone=board,
    )


def _under(objective: Objective, record: SweepRecord) -> SweepRecord:
    """A race's rounds were for its own objective. For another, its seeds give one more look."""
    rerun = {"phase": "confirm", "race": None}
    trials = [
        dataclasses.replace(each, trial=each.trial.model_copy(update=rerun)) if race else each
        for each in record.trials
        if not (race := each.trial.race) or race.steps == record.spec.steps
    ]
    spec = record.spec.model_copy(update={"objective": objective, "until": None})
    looks = record.looks + any(each.trial.race for each in record.trials)
    return dataclasses.replace(record, spec=spec, trials=trials, looks=looks)


def _is_score_file(source: str) -> bool:
    path = Path(source)
    return path.suffix.lower() in (".csv", ".tsv") or (path.exists() and not path.is_dir())


def shared_objective(
    records: Sequence[SweepRecord], metric: str | None, mode: Literal["min", "max"] | None
) -> Objective:
    if not records:
        return Objective(metric=metric or "score", mode=mode or "max")
    own = [record.spec.objective for record in records]
    if metric is None:
        if len({(o.metric, o.mode, o.summary) for o in own}) > 1:
            aims = ", ".join(f"{r.spec.name} has {metric_name(r.spec.objective)}" for r in records)
            raise InputError(f"the sweeps' objectives differ: {aims}. Choose one with --metric.")
        return own[0].model_copy(update={"mode": mode or own[0].mode})
    for record in records:
        if metric not in record.metrics:
            hint = suggestion(metric, record.metrics)
            raise InputError(f"{record.spec.name} has no metric {metric!r}. {hint}")
    if (mode := mode or records[0].metrics[metric].mode) is None:
        raise InputError(f"say whether more {metric} is better, with --mode max or --mode min")
    return Objective(metric=metric, mode=mode)


def _shared_aggregate(records: Sequence[SweepRecord], objective: Objective) -> Aggregate | None:
    own = (record.spec.objective for record in records)
    asked = {each.aggregate for each in own if each.metric == objective.metric and each.aggregate}
    if len(asked) > 1:
        raise InputError("the sweeps' aggregates differ. Choose one with --aggregate.")
    return next(iter(asked), None)


def _entries(
    record: SweepRecord, objective: Objective, everyone: bool, warnings: list[str]
) -> list[tuple[Contender, Configuration]]:
    """A sweep's contenders. Which is its best is decided by its own objective."""
    board, sweep = leaderboard(record), record.spec.name
    if not board.step:
        raise InputError(f"the sweep {sweep!r} has no results yet")
    best = [method.row for method in board.methods] or board.rows[:1]
    # One that diverged may yet be the sweep's best, and stands in the way here as it does there.
    in_doubt = {standing.contender.name for standing in board.deciding.in_doubt}
    beside = [row for row in board.rows if row.name in in_doubt and not any(row is b for b in best)]
    entries = []
    for row in board.rows if everyone else best + beside:
        part = row.name if everyone or any(row is b for b in beside) else row.method
        name = f"{sweep}/{part}" if part else sweep
        found, picked_from = board.configurations[row.name], 1
        if not everyone:
            found, picked_from = _entered(board, row, name, warnings)
        said = found.settings_label if row.method and not everyone else row.label
        label = (
            f"{name} ({said})" if len(board.rows) > 1 and (row.swept or not row.method) else name
        )
        contender = found.contender(objective, board.step)
        renamed = dataclasses.replace(
            contender,
            name=name,
            label=label,
            picked_from=picked_from,
            method=f"{sweep}/{row.name if everyone else row.method}",
            diverged_elsewhere=row.standing.diverged
            * (found is not board.configurations[row.name]),
        )
        entries.append((renamed, found))
    return entries


def _entered(
    board: Leaderboard, row: Row, name: str, warnings: list[str]
) -> tuple[Configuration, int]:
    """The trials that stand for a best configuration, and how many it was picked from by them."""
    if row.confirmed and row.confirmed.contender.progress == "complete":
        found = board.fresh[row.name]
        rivals = [r for r in board.rows if r.confirmed and r.method == row.method]
        picked_from = sum(rival.mark in IN_THE_RUNNING for rival in rivals)
        warnings.append(f"{name} is scored on its fresh seeds.")
    else:
        found = board.configurations[row.name]
        own = [standing.contender for standing in board.search.by_method[row.method]]
        alone = rank(own, board.ranking.scale, test=board.ranking.is_tested)
        picked_from = len(alone.marked(*IN_THE_RUNNING, "pruned"))
    if picked_from > 1:
        warnings.append(
            f"{name} enters the best of {picked_from} configurations that these same seeds "
            "could not rank, so its score is flattered. The verdict allows for that."
        )
    return found, max(1, picked_from)


def _meant_envs(records: Sequence[SweepRecord]) -> dict[str, str]:
    """A file's bare id stands for the sweeps' one env of that id."""
    labels = defaultdict(set)
    for trial in (trial for record in records for trial in record.trials):
        labels[trial.trial.env.id].add(trial.trial.env.label)
    return {env: found.pop() for env, found in labels.items() if len(found) == 1}


def _shared_envs(contenders: Sequence[Contender], warnings: list[str]) -> list[str]:
    """An aggregate over different envs for each method would compare nothing."""
    everywhere = sorted({env for contender in contenders for env in contender.runs})
    shared = [env for env in everywhere if all(env in c.runs for c in contenders)]
    if not shared:
        have = [f"{c.name} has {wording.some_of(list(c.runs))}" for c in contenders[:6]]
        raise InputError(f"no env has scores from every method: {'; '.join(have)}")
    if dropped := [env for env in everywhere if env not in shared]:
        lacking = [c.name for c in contenders if len(c.runs) < len(everywhere)]
        warnings.append(
            f"Left out for want of scores from {wording.some_of(lacking)}: "
            f"{wording.some_of(dropped, 8)}."
        )
    return shared
