"""Makes the rows of score files into methods: a score for each run, and its curve if it has one."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from qsweep.ranking.compare.games import bare_games, misspelt_game, times_random
from qsweep.ranking.compare.headings import Wanted, is_normalised, is_return
from qsweep.ranking.compare.score_rows import ScoreRows, ungrouped
from qsweep.ranking.scores.configurations import Curve
from qsweep.ranking.scores.contenders import Contender, Runs
from qsweep.ranking.scores.copies import copies_among
from qsweep.ranking.scores.seeds import seed_scores
from qsweep.ranking.text import wording
from qsweep.spec.file.model import Objective
from qsweep.stats.estimates import Floats
from qsweep_algos.envs.atari.scores import human_scores_apply, random_and_human
from qsweep_algos.errors import InputError

MAX_METHODS = 2_000
MAX_ENVS = 200
_MOST_CELLS = (
    20_000_000  # of the methods' tables of runs by envs, in which short columns are padded
)
_MOST_POINTS = 500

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
    paths: Sequence[Path],
    objective: Objective,
    meant: Mapping[str, str],
    columns: Mapping[str, str],
    *,
    beside_sweeps: bool,
) -> tuple[list[OutsideMethod], Objective]:
    """The methods, whose rows may be spread over several files, and what their scores measure.

    `meant` has the label for each id of the sweeps' envs.
    """
    wanted = Wanted(objective.metric, columns)
    if not paths:
        wanted.refuse_unknown([])
        return [], objective
    table = ScoreRows(paths, wanted, lambda envs: _env_labels(envs, meant, objective))
    objective = objective if beside_sweeps else _as_headed(table, objective)
    if objective.normalise == "auto" and human_scores_apply(objective.metric, []):
        _refuse_misspelt_games(table)
    group = table.pair
    steps = np.array([_step(cell) for cell in table.step_cells], float)[table.step]
    order = np.lexsort((steps, table.seed, group))
    _refuse_unclear_steps(table, group, steps)
    _refuse_repeats(table, order, group[order], steps[order])

    by_method: dict[str, dict[str, Rows]] = defaultdict(dict)
    for (method, env), rows in zip(
        table.pairs, np.split(order, np.bincount(group).cumsum()), strict=False
    ):
        by_method[method][env] = rows
    if len(by_method) > MAX_METHODS or max(map(len, by_method.values())) > MAX_ENVS:
        raise InputError(f"score files may hold up to {MAX_METHODS:,} methods on {MAX_ENVS} envs")
    found, cells = [], 0
    for method, by_env in sorted(by_method.items()):
        runs = {env: _runs(table, rows, steps, objective.on(env)) for env, rows in by_env.items()}
        cells += len(runs) * max(len(each.seeds) for each in runs.values())
        if cells > _MOST_CELLS:
            raise InputError(f"{method} has far more runs on one env than on its others")
        contender = Contender(method, method, runs, copies=_copies(table, by_env))
        found.append(OutsideMethod(contender, by_env, table, steps))
    _refuse_normalised(table, found, objective, beside_sweeps=beside_sweeps)
    return found, objective


def _env_labels(envs: list[str], meant: Mapping[str, str], objective: Objective) -> dict[str, str]:
    """A name stays as it is written if a sweep or the table of `normalise` has it so."""
    scale = objective.normalise
    taken = {*meant, *(scale if isinstance(scale, dict) else ())}
    games = bare_games(envs, taken, is_ale=scale == "human")
    return {env: meant.get(game, game) for env, game in games.items() if env not in taken} | {
        **meant
    }


def _as_headed(table: ScoreRows, objective: Objective) -> Objective:
    """Files have names of their own for a return, which human scores apply to, and for none."""
    envs, names = {env for _, env in table.pairs}, {file.score_name for file in table.files}
    is_atari = all(map(random_and_human, envs))
    if any(map(is_normalised, names)):
        aggregate = objective.aggregate or ("iqm" if is_atari and len(envs) > 1 else None)
        return objective.model_copy(update={"metric": "normalised score", "aggregate": aggregate})
    if is_atari and objective.metric in names - {"score"} and is_return(objective.metric):
        return objective.model_copy(update={"metric": "return"})
    return objective


def _refuse_normalised(
    table: ScoreRows, methods: Sequence[OutsideMethod], objective: Objective, *, beside_sweeps: bool
) -> None:
    """Normalising twice weighs the envs anew, and beside raw scores they would always lose."""
    by_file = [is_normalised(file.score_name) for file in table.files]
    is_headed, any_headed = np.repeat(by_file, [len(f.rows) for f in table.files]), any(by_file)
    by_size = any_headed or (
        objective.normalise != "human" and human_scores_apply(objective.metric, [])
    )
    normalised, raw = [], ["a sweep"] * beside_sweeps
    for each in methods:
        headed = is_headed[np.concatenate([*each.rows.values()])]
        size = times_random({env: runs.scores for env, runs in each.contender.runs.items()})
        is_small = by_size and 0 < size < 1 / 4
        normalised += [each.contender.name] * bool(headed.any() or is_small)
        raw += [each.contender.name] * (not (headed.all() or is_small) if any_headed else size >= 1)
    if not normalised or (beside_sweeps and is_normalised(objective.metric)):
        return
    said = f"the scores of {wording.some_of(normalised)} look normalised already"
    or_raw = "" if any_headed else " If they are raw, say --normalise human."
    if raw:
        cure = "Give raw scores for all: --columns score=NAME picks a column."
        raise InputError(f"{said}, and those of {wording.some_of(raw)} do not. {cure}{or_raw}")
    if objective.normalise == "auto" or (
        any_headed and objective.normalise not in ("none", "range")
    ):
        raise InputError(f"{said}. To rank them as they are, give --normalise none.{or_raw}")


def _step(cell: str) -> float:
    """NaN if it is no count of steps."""
    try:
        step = float(ungrouped(cell).replace(",", "."))
    except ValueError:
        return math.nan
    # Curves that were resampled have steps such as 1666666.67, where 1.5 may count millions.
    return round(step) if 0 <= step <= 1e18 and (step.is_integer() or step > 1e4) else math.nan


def _refuse_unclear_steps(table: ScoreRows, group: NDArray[np.int32], steps: Floats) -> None:
    """Budgets could differ unseen. One word on every row, such as 100k, hides no difference."""
    if len(np.unique(table.step)) == 1:
        return
    has_steps = np.isin(group, group[~np.isnan(steps)])
    is_filled = np.array([*map(bool, table.step_cells)])[table.step]
    unclear = np.isnan(steps) & ~np.isnan(table.value) & (has_steps | is_filled)
    if unclear.any():
        row = int(unclear.argmax())
        cell = table.step_cells[table.step[row]]
        raise InputError(f"{table.place(row)}: the step {cell!r} is not a whole number")


def _refuse_repeats(table: ScoreRows, order: Rows, group: NDArray[np.int32], steps: Floats) -> None:
    """A run may have several rows only at different steps."""
    same_run = (np.diff(group) == 0) & (np.diff(table.seed[order]) == 0)
    if not len(repeats := np.flatnonzero(same_run & ~(np.diff(steps) > 0))):
        return
    at = repeats[order[repeats + 1].argmin()]
    first, second = sorted(order[at : at + 2])
    cells = [table.step_cells[table.step[row]] for row in (first, second)]
    for row, cell in zip((first, second), cells, strict=True):
        if any(cells) and math.isnan(_step(cell)):
            raise InputError(f"{table.place(row)}: the step {cell!r} is not a whole number")
    method, env = list(table.pairs)[table.pair[second]]
    apart = wording.some_of([*map(repr, table.differences(first, second))], 8)
    hint = (
        f" These rows differ in {apart}. If that counts steps, or names the method or the metric, "
        "say so with --columns step=NAME, method=NAME or metric=NAME."
    )
    raise InputError(
        f"{table.place(second)}: seed {table.seeds(table.seed[[second]])[0]} of {method} on {env} "
        f"is also at {table.place(first)}. Give each run one row, or one for each `step`."
        + (hint if apart else "")
    )


def _refuse_misspelt_games(table: ScoreRows) -> None:
    first_pair = {env: index for (_, env), index in reversed(table.pairs.items())}
    if found := misspelt_game(list(first_pair)[:MAX_ENVS]):
        env, game = found
        place = table.place(int((table.pair == first_pair[env]).argmax()))
        raise InputError(
            f"{place}: there is no human score for {env!r}. Did you mean {game!r}? "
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
    is_timed = objective.summary == "steps_to"
    if is_timed and len(last) == len(rows):
        raise InputError(f"{table.place(int(rows[0]))}: steps to a threshold take whole curves")
    if objective.summary != "final" and len(last) < len(rows):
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
    sign = objective.sign
    worst = float(np.fmin.reduce(sign * (ends if is_timed else table.value[rows])))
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
