"""Makes the rows of score files into methods: a score for each run, and its curve if it has one."""

import difflib
import math
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from qsweep.ranking.compare.score_files import ScoreRows
from qsweep.ranking.scores.configurations import Curve
from qsweep.ranking.scores.contenders import Contender, Runs
from qsweep.ranking.scores.copies import copies_among
from qsweep.ranking.scores.seeds import seed_scores
from qsweep.spec.file.model import Objective
from qsweep.stats.estimates import Floats
from qsweep_algos.envs.atari.scores import _table, human_scores_apply
from qsweep_algos.errors import InputError

MAX_METHODS = 2_000
MAX_ENVS = 200
_MOST_CELLS = (
    20_000_000  # of the methods' tables of runs by envs, in which short columns are padded
)
_MOST_POINTS = 500
_GROUPED = re.compile(r"[1-9]\d{0,2}([,.'\s]\d{3})+")

Rows = NDArray[np.intp]


@dataclass(frozen=True)
class OutsideMethod:
    contender: Contender
    rows: dict[str, Rows]  # on each env, by seed and then by step
    table: ScoreRows
    steps: Floats  # of each of the table's rows; NaN where there is none

    @property
    def has_curves(self) -> bool:
        return any(len(self.rows[env]) > len(r.seeds) for env, r in self.contender.runs.items())

    def each_run(self, env: str, metric: str) -> list[Curve]:
        known = (
            run[~np.isnan(self.table.value[run])] for run in _by_run(self.table, self.rows[env])
        )
        return [(self.steps[run], self.table.value[run]) for run in known]

    def curves(self, env: str, metric: str) -> tuple[NDArray[np.int64], Floats]:
        """Runs that were logged at different steps are read off at the same ones."""
        rows = self.rows.get(env, np.zeros(0, np.intp))
        rows = rows[~np.isnan(self.steps[rows] + self.table.value[rows])]
        if not len(rows):
            return np.zeros(0, np.int64), np.zeros((0, 0))
        grid = np.unique(self.steps[rows])
        grid = grid[np.unique(np.linspace(0, len(grid) - 1, _MOST_POINTS).round().astype(int))]
        columns = [
            np.interp(grid, self.steps[run], self.table.value[run], left=np.nan, right=np.nan)
            for run in _by_run(self.table, rows)
        ]
        return grid.astype(np.int64), np.array(columns).T


def outside_methods(
    paths: Sequence[Path], objective: Objective, meant: Mapping[str, str]
) -> list[OutsideMethod]:
    """A method's rows may be spread over several files. `meant` renames envs."""
    if not paths:
        return []
    table = ScoreRows(paths)
    groups: dict[tuple[str, str], int] = {}
    renamed = [groups.setdefault((m, meant.get(e, e)), len(groups)) for m, e in table.pairs]
    group = np.array(renamed, np.int32)[table.pair]
    if objective.normalise == "auto":
        _refuse_misspelt_games(table, objective.metric)
    steps = np.array([_step(cell) for cell in table.step_cells])[table.step]
    order = np.lexsort((steps, table.seed, group))
    _refuse_unclear_steps(table, group, steps)
    _refuse_repeats(table, order, group[order], steps[order])

    by_method: dict[str, dict[str, Rows]] = defaultdict(dict)
    for (method, env), rows in zip(
        groups, np.split(order, np.bincount(group).cumsum()), strict=False
    ):
        by_method[method][env] = rows
    if len(by_method) > MAX_METHODS or max(map(len, by_method.values())) > MAX_ENVS:
        raise InputError(f"score files may hold up to {MAX_METHODS:,} methods on {MAX_ENVS} envs")
    found, cells = [], 0
    for method, by_env in sorted(by_method.items()):
        runs = {env: _runs(table, rows, steps, objective) for env, rows in by_env.items()}
        cells += len(runs) * max(len(each.seeds) for each in runs.values())
        if cells > _MOST_CELLS:
            raise InputError(f"{method} has far more runs on one env than on its others")
        contender = Contender(method, method, runs, copies=_copies(table, by_env))
        found.append(OutsideMethod(contender, by_env, table, steps))
    return found


def _step(cell: str) -> float:
    """A count of steps is whole, so 10,000 and 10.000 are both ten thousand. NaN if it is none."""
    try:
        step = float(
            re.sub(r"\D", "", cell) if _GROUPED.fullmatch(cell) else cell.replace(",", ".")
        )
    except ValueError:
        return math.nan
    return step if 0 <= step <= 1e18 and step.is_integer() else math.nan


def _refuse_unclear_steps(table: ScoreRows, group: NDArray[np.int32], steps: Floats) -> None:
    """Budgets could differ unseen. One word on every row, such as 100k, hides no difference."""
    if len(np.unique(table.step)) == 1:
        return
    has_steps = np.isin(group, group[~np.isnan(steps)])
    unclear = np.isnan(steps) & ~np.isnan(table.value) & (has_steps | (table.step > 0))
    if unclear.any():
        row = int(unclear.argmax())
        cell = list(table.step_cells)[table.step[row]]
        raise InputError(f"{table.place(row)}: the step {cell!r} is not a whole number")


def _refuse_repeats(table: ScoreRows, order: Rows, group: NDArray[np.int32], steps: Floats) -> None:
    """A run may have several rows only at different steps."""
    same_run = (np.diff(group) == 0) & (np.diff(table.seed[order]) == 0)
    if not len(repeats := np.flatnonzero(same_run & ~(np.diff(steps) > 0))):
        return
    at = repeats[order[repeats + 1].argmin()]
    first, second = sorted(order[at : at + 2])
    cells = [list(table.step_cells)[table.step[row]] for row in (first, second)]
    for row, cell in zip((first, second), cells, strict=True):
        if any(cells) and math.isnan(_step(cell)):
            raise InputError(f"{table.place(row)}: the step {cell!r} is not a whole number")
    method, env = list(table.pairs)[table.pair[second]]
    raise InputError(
        f"{table.place(second)}: seed {table.seeds(table.seed[[second]])[0]} of {method} on {env} "
        f"is also at {table.place(first)}. Give each run one row, or one for each `step`."
    )


def _refuse_misspelt_games(table: ScoreRows, metric: str) -> None:
    """One would cost all the others their human normalisation."""
    first_pair = {env: index for (_, env), index in reversed(table.pairs.items())}
    lacking = [env for env in first_pair if not human_scores_apply(metric, [env])]
    names = {re.sub(r"^ALE/|-v5$", "", game).lower(): game for game in _table()}
    for env in lacking[:MAX_ENVS] if len(lacking) < len(first_pair) else ():
        name = re.sub(r"^ale/|(noframeskip)?-v\d+$", "", env.lower())
        if near := difflib.get_close_matches(name, names, n=1, cutoff=0.75):
            place = table.place(int((table.pair == first_pair[env]).argmax()))
            raise InputError(
                f"{place}: there is no human score for {env!r}. Did you mean {names[near[0]]!r}? "
                "If it is right, choose a scale for all envs with --normalise."
            )


def _last_of_runs(table: ScoreRows, rows: Rows) -> Rows:
    return rows[np.r_[np.diff(table.seed[rows]) != 0, True]]


def _by_run(table: ScoreRows, rows: Rows) -> list[Rows]:
    return np.split(rows, np.flatnonzero(np.diff(table.seed[rows])) + 1)


def _runs(table: ScoreRows, rows: Rows, steps: Floats, objective: Objective) -> Runs:
    """A run whose last row has no number diverged. Any other such row is a gap in its log."""
    last = _last_of_runs(table, rows)
    scores = table.value[last]
    if objective.summary == "auc" and len(last) < len(rows):
        known = (run[~np.isnan(table.value[run])] for run in _by_run(table, rows))
        areas = [
            seed_scores(objective, steps[run], {objective.metric: table.value[run, None]})[0]
            for run in known
        ]
        scores = np.where(np.isnan(scores), np.nan, areas)
    ends, is_scored = steps[last], ~np.isnan(scores)
    ended = began = None
    if is_scored.any() and not np.isnan(ends[is_scored]).any():
        ended = int(ends[is_scored].min()), int(ends[is_scored].max())
        is_kept = np.isin(table.seed[rows], table.seed[last[is_scored]])
        backwards = rows[is_kept & ~np.isnan(table.value[rows])][::-1]
        began = int(steps[_last_of_runs(table, backwards)].max())
    sign = -1 if objective.mode == "min" else 1
    worst = float(np.fmin.reduce(sign * table.value[rows]))
    if worst < 0 and len(last) == len(rows):  # Nothing shows a failure: put it as far off as 0 is.
        worst *= 2
    return Runs(table.seeds(table.seed[last]), scores, ~is_scored, ended, began, sign * worst)


def _copies(table: ScoreRows, by_env: Mapping[str, Rows]) -> tuple[int, ...]:
    """Equal scores alone are no sign of one seed, so it takes curves."""
    curves: dict[int, list[bytes]] = defaultdict(list)
    moves = set()
    for rows in by_env.values():
        if len(_last_of_runs(table, rows)) == len(rows):
            return ()
        for run in _by_run(table, rows):
            seed, values = int(table.seed[run[0]]), table.value[run]
            curves[seed].append(values.tobytes())
            moves |= {seed} if (values != values[0]).any() else set()
    return copies_among((tuple(curve), seed not in moves) for seed, curve in curves.items())
