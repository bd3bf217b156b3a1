"""Ranks sweeps and outside score files against each other."""

import dataclasses
import os
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from qsweep.ranking import advice, methods, notes, wording
from qsweep.ranking.board import Board, Row, finite
from qsweep.ranking.configurations import Configuration, Curves, env_labels
from qsweep.ranking.contenders import Contender, scale_for
from qsweep.ranking.doubts import doubts_of, edits_between
from qsweep.ranking.leaderboard import Leaderboard, leaderboard
from qsweep.ranking.notes import metric_name
from qsweep.ranking.outside import outside_methods
from qsweep.ranking.standings import IN_THE_RUNNING, rank
from qsweep.spec.model import Objective
from qsweep.store import storage_or_default
from qsweep.store.folder import SweepFolder
from qsweep.store.record import SweepRecord
from qsweep_algos.envs.atari.scores import human_scores_apply
from qsweep_algos.errors import InputError, suggestion
from qsweep_algos.metrics import Metric

_NOT_ATARI = "human normalisation needs returns on Atari games, such as ALE/Pong-v5"
_SAME_BUDGET = 0.95  # A run that logs at its episodes' ends stops a little short.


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
        ranked_by = self.deciding.scale.statistic
        return {
            "winner": self.winner,
            "leader": self.best,
            "ranked_by": ranked_by,
            "methods": found,
        }


def compare(
    *sources: str | Path,
    storage: str | Path | None = None,
    metric: str | None = None,
    mode: Literal["min", "max"] | None = None,
    normalise: Literal["auto", "human", "range", "none"] = "auto",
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
    objective = shared_objective(records, metric, mode).model_copy(update={"normalise": normalise})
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
    budgets = {record.spec.name: (record.spec.steps,) * 2 for record in records}
    ends = {each.contender.name: steps for each in outside if (steps := each.last_steps(envs))}
    warnings += _budget_note(budgets | ends, exact=not ends)
    warnings += methods.returns_note(objective.metric, ours)
    objective = _with_scale(objective, envs, records)
    warnings += notes.without_human_scores(objective, envs)

    metric = records[0].metrics[objective.metric] if records else None
    scale = scale_for(objective, envs, contenders, is_error=bool(metric and metric.log_scale))
    finished = all(record.status in ("finished", "failed") for record in records)
    evolved = [record.spec.name for record in records if record.spec.scheduler.kind == "pbt"]
    if evolved:
        warnings.append(
            f"No winner is named with PBT among the sources ({wording.some_of(evolved)}): its "
            "members were selected on these seeds. Run its best.yaml on fresh seeds."
        )
    doubts, looks = doubts_of(records, objective.metric, ours), sum(r.looks for r in records)
    warnings += [f"{r.spec.name}: {r.code_note}" for r in records if r.code_note]
    across, edited = edits_between(records)
    doubts, warnings = doubts + across, warnings + edited
    warnings += [doubt.note for doubt in doubts if doubt.note] + notes.looks(looks)
    may_win = finished and not evolved and not doubts
    ranking = rank(contenders, scale, may_win=may_win, separate=not evolved, looks=looks)
    sentence = wording.verdict(
        ranking,
        metric_name(objective),
        "method",
        setting="" if finished else " so far",
        advice=advice.how_many_seeds(ranking) if may_win and ranking.marked("tied") else "",
        bar=doubts[0].clause if doubts else "",
    )
    curves: dict[str, Curves] = {each.contender.name: each for each in outside if each.has_curves}
    return Comparison(
        title=" vs ".join(c.name for c in contenders) if 1 < len(contenders) <= 3 else "Comparison",
        metric=metric_name(objective),
        ranking=ranking,
        deciding=ranking,
        rows=[Row(standing, standing.mark, ranking) for standing in ranking.standings],
        sentence=sentence,
        explanation=notes.explanation(objective, metric, scale, None),
        cautions=warnings,
        sources=[*budgets, *(path.name for path in files)],
        configurations={**ours, **curves},
        metrics={objective.metric: metric or Metric(objective.metric)} if ours or curves else {},
    )


def _with_scale(objective: Objective, envs: list[str], records: Sequence[SweepRecord]) -> Objective:
    """`auto` is the sweeps' own table, or else human even on one game, as papers have it."""
    is_atari = human_scores_apply(objective.metric, envs)
    if objective.normalise == "human" and not is_atari:
        lacking = [env for env in envs if not human_scores_apply(objective.metric, [env])]
        raise InputError(
            f"{_NOT_ATARI}, and there is no human score for {wording.some_of(lacking)}"
        )
    if objective.normalise != "auto":
        return objective
    own = [r.spec.objective for r in records if r.spec.objective.metric == objective.metric]
    tables = [{env: o.normalise[env] for env in envs} for o in own if isinstance(o.normalise, dict)]
    if tables and all(table == tables[0] for table in tables):
        return objective.model_copy(update={"normalise": tables[0]})
    return objective.model_copy(update={"normalise": "human"}) if is_atari else objective


def _budget_note(steps: Mapping[str, tuple[int, int]], *, exact: bool) -> list[str]:
    """From the least and the most steps that each source's runs have."""
    ends = [end for pair in steps.values() for end in pair]
    if not ends or min(ends) >= max(ends) * (1 if exact else _SAME_BUDGET):
        return []
    said = [
        f"{name} has {' to '.join(dict.fromkeys(f'{end:,}' for end in pair))}"
        for name, pair in steps.items()
    ]
    whose = "sweeps'" if exact else "runs'"
    return [f"The {whose} budgets of steps differ: {wording.some_of(said, 8)}."]


def _alone(record: SweepRecord, objective: Objective) -> Comparison:
    """One sweep by itself is its leaderboard, under the objective that was asked for."""
    sweep, own = record.spec.name, record.spec.objective
    is_raced = any(each.trial.race for each in record.trials)
    fits = objective.metric == own.metric or own.normalise in ("range", "none")
    if objective.normalise == "auto" and fits:
        objective = objective.model_copy(update={"normalise": own.normalise})
    if not (is_raced and objective == own):
        objective = _with_scale(objective, list(env_labels(record)), [record])
    changes: dict[str, Any] = {"objective": objective}
    trials = record.trials
    if objective != own:  # A race says nothing of another objective than the one that it ran for.
        trials, changes["until"] = [each for each in trials if not each.trial.race], None
    record = dataclasses.replace(record, spec=record.spec.model_copy(update=changes), trials=trials)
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


def _entries(
    record: SweepRecord, objective: Objective, everyone: bool, warnings: list[str]
) -> list[tuple[Contender, Configuration]]:
    """A sweep's contenders. Which is its best is decided by its own objective."""
    board, sweep = leaderboard(record), record.spec.name
    if not board.step:
        raise InputError(f"the sweep {sweep!r} has no results yet")
    if record.status in ("running", "interrupted"):
        warnings.append(f"{sweep} is unfinished: its scores are those at step {board.step:,}.")
    best = [method.row for method in board.methods] or board.rows[:1]
    entries = []
    for row in board.rows if everyone else best:
        part = row.name if everyone else row.method
        name = f"{sweep}/{part}" if part else sweep
        found, picked_from = board.configurations[row.name], 1
        if not everyone:
            found, picked_from = _entered(board, row, name, warnings)
        said = found.settings_label if row.method and not everyone else row.label
        label = (
            f"{name} ({said})" if len(board.rows) > 1 and (row.swept or not row.method) else name
        )
        contender = found.contender(objective, board.step)
        renamed = dataclasses.replace(contender, name=name, label=label, picked_from=picked_from)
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
        alone = rank(own, board.ranking.scale, separate=not board.search.is_evolved)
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
