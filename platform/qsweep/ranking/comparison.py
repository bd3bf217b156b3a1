"""Ranks sweeps and outside score files against each other."""

import dataclasses
import math
import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from qsweep.ranking import wording
from qsweep.ranking.board import Board, Row
from qsweep.ranking.configurations import Configuration, configurations, env_labels
from qsweep.ranking.contenders import Contender, Runs, scale_for
from qsweep.ranking.leaderboard import leaderboard, metric_name
from qsweep.ranking.score_files import Score, read_scores
from qsweep.ranking.standings import IN_THE_RUNNING, rank
from qsweep.spec.model import Objective
from qsweep.store import storage_or_default
from qsweep.store.folder import SweepFolder
from qsweep.store.record import SweepRecord
from qsweep_algos.envs.atari_scores import human_scores_apply
from qsweep_algos.errors import InputError, suggestion
from qsweep_algos.metrics import Metric

MAX_METHODS = 2_000
MAX_ENVS = 200
_NOT_ATARI = "human normalisation needs returns on Atari games, such as ALE/Pong-v5"


@dataclass(frozen=True)
class Comparison(Board):
    sources: list[str]
    configurations: dict[str, Configuration]  # behind the methods that come from sweeps
    metrics: dict[str, Metric]  # the one compared, if sweeps know it

    def as_json(self) -> dict[str, Any]:
        """With null for what is not there, such as the interval of a single seed."""
        methods = {}
        for row in self.rows:
            numbers = (x if math.isfinite(x) else None for x in row.standing.iqm.interval)
            methods[row.name] = dict(zip(("iqm", "low", "high"), numbers, strict=True))
        return {"winner": self.winner, "methods": methods}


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
    records = [_open(name, storage_or_default(storage)) for name in names if name not in files]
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
    scores = [score for path in files for score in read_scores(path)]
    contenders = [contender for contender, _ in entries] + _methods(scores, records)
    if twice := [name for name, n in Counter(c.name for c in contenders).items() if n > 1]:
        raise InputError(f"two of the sources give a method named {twice[0]!r}")
    steps = {r.spec.name: r.spec.steps for r in records}
    if len(set(steps.values())) > 1:
        budgets = ", ".join(f"{name} has {count:,}" for name, count in steps.items())
        warnings.append(f"The sweeps' budgets of steps differ: {budgets}.")

    envs = _shared_envs(contenders, warnings)
    if human_scores_apply(objective.metric, envs):
        if (
            objective.normalise == "auto"
        ):  # even for one game, so that figures from elsewhere compare
            objective = objective.model_copy(update={"normalise": "human"})
    elif objective.normalise == "human":
        raise InputError(_NOT_ATARI)
    finished = all(record.status in ("finished", "failed") for record in records)
    known = {objective.metric: records[0].metrics[objective.metric]} if records else {}
    scale = scale_for(
        objective, envs, contenders, is_error=any(m.log_scale for m in known.values())
    )
    evolved = [record.spec.name for record in records if record.spec.scheduler.kind == "pbt"]
    if evolved:
        warnings.append(
            f"No winner is named with PBT among the sources ({wording.some_of(evolved)}): its "
            "members were selected on these seeds. Run its best.yaml on fresh seeds."
        )
    ranking = rank(contenders, scale, may_win=finished and not evolved, separate=not evolved)
    if ranking.leader:
        warnings += wording.disagreement(ranking, ranking.leader.contender.name)
    setting = "" if finished else " so far"
    return Comparison(
        title=" vs ".join(c.name for c in contenders) if 1 < len(contenders) <= 3 else "Comparison",
        metric=metric_name(objective),
        ranking=ranking,
        rows=[Row(standing, standing.mark) for standing in ranking.standings],
        sentence=wording.verdict(ranking, metric_name(objective), "method", setting=setting),
        warnings=warnings,
        sources=[*steps, *(path.name for path in files)],
        configurations={contender.name: found for contender, found in entries},
        metrics=known,
    )


def _alone(record: SweepRecord, objective: Objective) -> Comparison:
    """One sweep by itself is its leaderboard, under the objective that was asked for."""
    sweep, own = record.spec.name, record.spec.objective
    envs = env_labels(record)
    if objective.normalise == "auto":
        is_atari = human_scores_apply(objective.metric, envs)
        default = "human" if is_atari and own.normalise == "auto" else own.normalise
        objective = objective.model_copy(update={"normalise": default})
    elif objective.normalise == "human" and not human_scores_apply(objective.metric, envs):
        raise InputError(_NOT_ATARI)
    spec = record.spec.model_copy(update={"objective": objective})
    board = leaderboard(dataclasses.replace(record, spec=spec), prefix=f"{sweep}/")
    if not board.step:
        raise InputError(f"the sweep {sweep!r} has no results yet")
    return Comparison(
        **{field.name: getattr(board, field.name) for field in dataclasses.fields(Board)},
        sources=[sweep],
        configurations=board.configurations,
        metrics={objective.metric: record.metrics[objective.metric]},
    )


def _is_score_file(source: str) -> bool:
    path = Path(source)
    return path.suffix.lower() in (".csv", ".tsv") or (path.exists() and not path.is_dir())


def _open(source: str, storage: str | Path) -> SweepRecord:
    parent, _, name = source.rstrip("/").rpartition("/")
    return SweepFolder.open(parent or storage, name).read()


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
    entries = []
    for row in board.rows if everyone else board.rows[:1]:
        found, picked_from = board.configurations[row.name], 1
        if not everyone and row.confirmed and row.confirmed.contender.progress == "complete":
            found = configurations(record, "confirm")[row.name]
            picked_from = sum(bool(r.confirmed) and r.mark in IN_THE_RUNNING for r in board.rows)
            warnings.append(f"{sweep} is scored on its fresh seeds.")
        elif not everyone:
            picked_from = len(board.ranking.marked(*IN_THE_RUNNING, "pruned"))
        if picked_from > 1:
            warnings.append(
                f"{sweep} enters the best of {picked_from} configurations that these same seeds "
                "could not rank, so its score is flattered. The verdict allows for that."
            )
        name = f"{sweep}/{row.name}" if everyone else sweep
        label = f"{name} ({row.label})" if len(board.rows) > 1 else name
        contender = found.contender(objective, board.step)
        renamed = dataclasses.replace(
            contender, name=name, label=label, picked_from=max(1, picked_from)
        )
        entries.append((renamed, found))
    return entries


def _methods(scores: Sequence[Score], records: Sequence[SweepRecord]) -> list[Contender]:
    """A method's rows may be spread over several files."""
    labels = defaultdict(set)  # A file's bare id stands for the sweeps' one env of that id.
    for trial in (trial for record in records for trial in record.trials):
        labels[trial.trial.env.id].add(trial.trial.env.label)
    meant = {env: found.pop() for env, found in labels.items() if len(found) == 1}
    cells: dict[str, dict[str, dict[int | str, Score]]] = defaultdict(lambda: defaultdict(dict))
    for score in scores:
        seen = cells[score.method][meant.get(score.env, score.env)]
        if earlier := seen.get(score.seed):
            raise InputError(
                f"{score.place}: seed {score.seed} of {score.method} on {score.env} is also at "
                f"{earlier.place}. Give each run one row."
            )
        seen[score.seed] = score
    if len(cells) > MAX_METHODS or any(len(by_env) > MAX_ENVS for by_env in cells.values()):
        raise InputError(f"score files may hold up to {MAX_METHODS:,} methods on {MAX_ENVS} envs")
    return [
        Contender(method, method, {env: _runs(by_seed) for env, by_seed in by_env.items()})
        for method, by_env in sorted(cells.items())
    ]


def _runs(by_seed: dict[int | str, Score]) -> Runs:
    seeds = sorted(by_seed, key=lambda seed: (isinstance(seed, str), seed))
    values = np.array([by_seed[seed].value for seed in seeds])
    return Runs(tuple(seeds), values, np.isnan(values))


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
