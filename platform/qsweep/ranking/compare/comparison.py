"""Ranks sweeps and outside score files against each other."""

import dataclasses
import os
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from qsweep.ranking.board import Board, Row, finite
from qsweep.ranking.colours import comparison_colours
from qsweep.ranking.compare.alignment import aligned
from qsweep.ranking.compare.entries import entries_of, passed_over
from qsweep.ranking.compare.objective import (
    has_same_units,
    shared_aggregate,
    shared_objective,
    with_scale,
)
from qsweep.ranking.compare.outside import outside_methods
from qsweep.ranking.leaderboard import Leaderboard, leaderboard
from qsweep.ranking.scores.configurations import Curves, env_labels
from qsweep.ranking.scores.contenders import Contender
from qsweep.ranking.scores.ranking import rank
from qsweep.ranking.scores.scale import scale_for
from qsweep.ranking.text import notes, wording
from qsweep.ranking.text.notes import metric_name
from qsweep.ranking.verdict import advice
from qsweep.ranking.verdict.edits import edits_between
from qsweep.ranking.verdict.gate import reasons_against, verdict_on
from qsweep.ranking.verdict.reasons import GO_ON, Reason, may_be_tested
from qsweep.ranking.verdict.sentences import sentence
from qsweep.spec.file.model import Objective
from qsweep.stats.samples import Aggregate
from qsweep.store import storage_or_default
from qsweep.store.folder import SweepFolder
from qsweep.store.record import SweepRecord
from qsweep_algos.errors import InputError, suggestion
from qsweep_algos.metrics import Metric
from qsweep_algos.validation import validated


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
    columns: Mapping[str, str] | None = None,
    baseline: str | None = None,
) -> Comparison:
    """Each source is a sweep's name or folder, or a CSV file of `method, env, seed, score`.

    A sweep enters its best configuration; all of them if so asked, or if it is the only source.
    `columns` says which of the files' columns is which, as in `{"score": "eval_return"}`.
    With a `baseline`, each other method is set against that one.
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
        "aggregate": aggregate or shared_aggregate(records, objective),
    }
    objective = validated(Objective, objective.model_dump() | asked)
    everyone = all_configurations or len(names) == 1
    paths = [Path(name) for name in files]
    return comparison_of(
        records, paths, objective, everyone=everyone, columns=columns, baseline=baseline
    )


def comparison_of(
    records: Sequence[SweepRecord],
    files: Sequence[Path],
    objective: Objective,
    *,
    everyone: bool,
    columns: Mapping[str, str] | None = None,
    baseline: str | None = None,
) -> Comparison:
    if len(records) == 1 and not files and everyone:
        return _alone(records[0], objective, baseline)
    warnings: list[str] = []
    boards = [leaderboard(record) for record in records]
    entries = [e for board in boards for e in entries_of(board, objective, everyone, warnings)]
    ours = {contender.name: found for contender, found in entries}
    outside, objective = outside_methods(
        files, objective, _meant_envs(records), columns or {}, beside_sweeps=bool(records)
    )
    contenders = [contender for contender, _ in entries] + [each.contender for each in outside]
    if twice := [name for name, n in Counter(c.name for c in contenders).items() if n > 1]:
        raise InputError(f"two of the sources give a method named {twice[0]!r}")
    envs = _shared_envs(contenders, warnings)
    logged: dict[str, Curves] = {**ours, **{each.contender.name: each for each in outside}}
    contenders = [dataclasses.replace(c, runs={e: c.runs[e] for e in envs}) for c in contenders]
    for env in envs:
        contenders = aligned(contenders, logged, objective, env)
    objective = with_scale(objective, envs, records)
    warnings += notes.without_human_scores(objective, envs) + _unknown_steps(contenders)

    looks, (across, edited) = sum(record.looks for record in records), edits_between(records)
    warnings += [f"{r.spec.name}: {r.code_note}" for r in records if r.code_note]
    warnings += edited + notes.mixed_versions(records) + notes.looks(looks)
    reasons = _unfinished(records) + reasons_against(contenders, objective, records) + across
    scale = scale_for(objective, envs, contenders, records)
    ranking = rank(contenders, scale, test=may_be_tested(reasons), looks=looks)
    if ranking.is_tested and not everyone:  # A method that lacks its best does so here too.
        tuned = (board.verdict for board in boards if board.search.compares_methods)
        reasons += [
            reason for each in tuned for reason in each.reasons if reason.kind == "selection"
        ]
    baseline = baseline and _named(baseline, ranking.by_name)
    others = (
        [c for board in boards for c in passed_over(board)] if baseline and not everyone else []
    )
    verdict = verdict_on(ranking, reasons, None, baseline, others)
    how = advice.how_to_settle(verdict, None)
    if not (verdict.baseline or verdict.reasons) and ranking.marked("tied"):
        how = advice.how_many_seeds(ranking)
    warnings += notes.whole_budgets(ranking)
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
        rows=[Row(standing, standing.mark, verdict) for standing in ranking.standings],
        sentence=sentence(verdict, metric_name(objective), "method", advice=how),
        explanation=notes.explanation(objective, metric, ranking),
        cautions=warnings,
        colours=comparison_colours(records, ranking.by_name),
        sources=[*(record.spec.name for record in records), *(path.name for path in files)],
        configurations=curves,
        metrics=_drawn(objective, metric) if curves else {},
    )


def _drawn(objective: Objective, metric: Metric | None) -> dict[str, Metric]:
    found = dataclasses.replace(metric or Metric(objective.metric), mode=objective.mode)
    return {objective.metric: found}


def _named(baseline: str, names: Collection[str]) -> str:
    """A sweep's method needs its sweep's name only if two have it."""
    found = [name for name in names if name.partition("/")[2] == baseline]
    if baseline in names or len(found) == 1:
        return baseline if baseline in names else found[0]
    hint = f"Write one of {wording.some_of(found)}." if found else suggestion(baseline, names)
    raise InputError(f"--baseline: {baseline!r} is not one of the methods compared. {hint}")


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


def _alone(record: SweepRecord, objective: Objective, baseline: str | None) -> Comparison:
    """One sweep by itself is its leaderboard, under the objective that was asked for."""
    sweep, own = record.spec.name, record.spec.objective
    is_raced = any(each.trial.race for each in record.trials)
    fits = has_same_units(own, objective) or (
        own.normalise in ("range", "none") and own.summary != "steps_to"
    )
    if objective.normalise == "auto" and fits:
        objective = objective.model_copy(update={"normalise": own.normalise})
    tested = env_labels(record, fresh=True)
    envs = list(dict.fromkeys((*env_labels(record), *tested)))
    if objective.aggregate == scale_for(own, tested, []).aggregate:
        objective = objective.model_copy(update={"aggregate": own.aggregate})
    if not (is_raced and objective == own):
        objective = with_scale(objective, envs, [record])
    if objective != own:
        record = _under(objective, record)
    board = leaderboard(record, prefix=f"{sweep}/", baseline=baseline)
    if not board.step:
        raise InputError(f"the sweep {sweep!r} has no results yet")
    return Comparison(
        **{field.name: getattr(board, field.name) for field in dataclasses.fields(Board)},
        sources=[sweep],
        configurations={row.name: board.curves_of(row) for row in board.rows},
        metrics=_drawn(objective, record.metrics[objective.metric]),
        alone=board,
    )


def _under(objective: Objective, record: SweepRecord) -> SweepRecord:
    """A race's rounds were for its own objective. For another, its seeds give one more look."""
    rerun = {"phase": "confirm", "race": None}
    trials = [
        dataclasses.replace(each, trial=each.trial.model_copy(update=rerun)) if race else each
        for each in record.trials
        if not (race := each.trial.race) or race.steps == record.spec.as_tested.steps
    ]
    spec = record.spec.model_copy(update={"objective": objective, "until": None})
    looks = record.looks + any(each.trial.race for each in record.trials)
    return dataclasses.replace(record, spec=spec, trials=trials, looks=looks)


def _is_score_file(source: str) -> bool:
    path = Path(source)
    return path.suffix.lower() in (".csv", ".tsv") or (path.exists() and not path.is_dir())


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
