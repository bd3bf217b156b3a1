"""A board's tables. The page shows them, and `--tables` writes the same ones to files."""

import dataclasses
import math
from collections.abc import Sequence

from qsweep.ranking.board import Board, Row
from qsweep.ranking.leaderboard import Leaderboard
from qsweep.ranking.scores.contenders import NO_RUNS
from qsweep.ranking.text import wording
from qsweep.ranking.verdict.race import Race
from qsweep.report.blocks import (
    MOST_ROWS,
    Cell,
    Column,
    Table,
    count_cell,
    interval_cell,
    score_cell,
)
from qsweep.report.strips import StripAxis

_MOST_CELLS = 6_000  # of raw scores
_INTERVAL = "95% interval"
_PROBABILITY = "Leader better is the probability of improvement: that its run beats a rival's."
_INTERVALS = {"mean": "95% Student's t intervals", "iqm": "95% bootstrap intervals"}


def _span(numbers: Sequence[int], noun: str) -> str:
    most = wording.count(max(numbers), noun)
    return most if min(numbers) == max(numbers) else f"{min(numbers):,} to {most}"


def runs_behind(rows: Sequence[Row]) -> str:
    """As in "5 to 20 seeds on each env, after 10,000 env steps"."""
    quoted = [row.quoted for row in rows if row.quoted.runs] or [row.quoted for row in rows]
    envs = quoted[0].scale.envs
    runs = [(s.contender.runs.get(env, NO_RUNS), s.contender.step) for s in quoted for env in envs]
    ends = [end for each, step in runs for end in each.ended_between or (step,)]
    words = _span([len(each.seeds) for each, _ in runs], "seed") + " on each env" * (len(envs) > 1)
    if None in ends or not (steps := [end for end in ends if end]):
        return words
    return f"{words}, after {_span(steps, 'env step')}"


def seeds_note(rows: Sequence[Row]) -> str:
    """Which seeds the rows' scores come from, where some are fresh."""
    fresh = sum(row.is_fresh for row in rows)
    if fresh < len(rows):
        return f"Fresh seeds for {fresh:,} of them, and the search's for the others." * (fresh > 0)
    return "All on fresh seeds." * (fresh > 0)


def _corner(board: Board) -> str:
    by_method = board.name_column == "method" or any(row.method for row in board.rows)
    return "Method" if by_method else "Configuration"


def _raw_cell(board: Board, row: Row, env: str) -> Cell:
    standing = board.raw(row, env)
    return score_cell(standing, standing.mark)


def _raw_rows(board: Board) -> list[Row]:
    return board.rows[: min(MOST_ROWS, _MOST_CELLS // len(board.deciding.scale.envs))]


def leaderboard_table(board: Board, *, log: bool) -> Table:
    """The score that ranks comes first. The columns of single envs are shown when one is picked."""
    scale, rows = board.deciding.scale, board.rows[:MOST_ROWS]
    other = "mean" if scale.aggregate == "iqm" else "iqm"
    titles = {"mean": "Mean", "iqm": "IQM"}
    axis = StripAxis([row.quoted for row in rows], log=log)
    ends = " to ".join(map(wording.number, axis.limits)) + ", log axis" * log
    runs = [score for row in rows for score in row.quoted.seed_scores()]
    ends += "; the rest at its ends" * any(not axis.limits[0] <= x <= axis.limits[1] for x in runs)
    columns: dict[Column, list[Cell]] = {}
    for env in scale.envs if len(scale.envs) > 1 else ():
        cells = [_raw_cell(board, row, env) for row in _raw_rows(board)]
        column = Column(env, f"mean {board.metric}", "number", scale.raw_sign, env, True)
        columns[column] = cells + [Cell("")] * (len(rows) - len(cells))
    columns[Column(titles[scale.aggregate], _INTERVAL, better=scale.sign)] = [
        dataclasses.replace(interval_cell(*row.quoted.score.interval), mark=row.mark)
        for row in rows
    ]
    columns[Column("Standing", look="standing")] = [
        Cell(row.mark, hint=wording.MEANINGS.get(row.mark, "")) for row in rows
    ]
    if any(row.gap for row in rows):
        kind = "the race's interval" if rows[0].source == "race" else _INTERVAL
        columns[Column("Gap to leader", kind, better=-1)] = [
            interval_cell(gap.value, gap.low, gap.high) if (gap := row.gap) else Cell("")
            for row in rows
        ]
        columns[Column("Leader better", "probability", better=-1)] = [
            Cell(wording.probability(gap), numbers=(gap.probability,))
            if (gap := row.gap)
            else Cell("")
            for row in rows
        ]
    columns[Column(titles[other], _INTERVAL, better=scale.sign, on_page_only=True)] = [
        interval_cell(*getattr(row.quoted, other).interval) for row in rows
    ]
    columns[Column("Runs", ends, "strip", on_page_only=True)] = [
        Cell("", hint=wording.every_seed(row.quoted, 64), strip=axis.strip(row.quoted))
        for row in rows
    ]
    any_fresh = any(row.is_fresh for row in rows)
    columns[Column("Seeds", look="remark", better=1)] = [
        Cell(wording.seeds(row.quoted), row.source * any_fresh, (row.quoted.seeds,)) for row in rows
    ]
    if any(row.convergence for row in rows):
        columns[Column("Step size", look="remark", on_page_only=True)] = [
            Cell(c.label, hint=c.reason) if (c := row.convergence) else Cell("") for row in rows
        ]
    where = scale.envs[0] if len(scale.envs) == 1 else f"{len(scale.envs)} envs"
    caption = [
        f"The {wording.STATISTICS[scale.aggregate]} {wording.quantity(board.metric, scale)} on "
        f"{where}, over {runs_behind(rows)}, with {_INTERVALS[scale.aggregate]}."
        if rows
        else "",
        seeds_note(rows),
        wording.scale_note(scale),
        f"{board.gap_caption} {_PROBABILITY}" * any(row.gap for row in rows),
        f"The best {len(rows):,} of {len(board.rows):,} are listed."
        * (len(rows) < len(board.rows)),
    ]
    lines = list(zip(rows, zip(*columns.values(), strict=True), strict=True))
    return Table("leaderboard", _corner(board), [*columns], lines, " ".join(filter(None, caption)))


def raw_table(board: Board) -> Table | None:
    if not (board.has_raw_table and (rows := _raw_rows(board))):
        return None
    scale = board.deciding.scale
    cells = [[_raw_cell(board, row, env) for env in scale.envs] for row in rows]
    caption = [
        f"The mean raw {board.metric} on each env, over {runs_behind(rows)}, with "
        f"{_INTERVALS['mean']}. {'Higher' if scale.raw_sign > 0 else 'Lower'} is better.",
        seeds_note(rows),
        f"The best {len(rows):,} of {len(board.rows):,} are listed."
        * (len(rows) < len(board.rows)),
    ]
    text = " ".join(filter(None, caption))
    if len(scale.envs) > max(len(rows), 5):  # A suite of games reads better downwards.
        columns = [Column(row.label, row.tag, better=scale.raw_sign) for row in rows]
        lines = list(zip(scale.envs, zip(*cells, strict=True), strict=True))
        return Table("scores-by-env", "Env", columns, lines, text)
    columns = [Column(env, better=scale.raw_sign, env=env) for env in scale.envs]
    return Table("scores-by-env", _corner(board), columns, [*zip(rows, cells, strict=True)], text)


def methods_table(board: Leaderboard) -> Table | None:
    if not board.methods:
        return None
    sensitive = any(method.sensitivity is not None for method in board.methods)
    lines = []
    for method in board.methods:
        loss = math.nan if method.sensitivity is None else method.sensitivity
        cells = [score_cell(method.row.quoted, method.row.mark)]
        cells += map(count_cell, (method.configurations, method.runs, method.env_steps))
        lines.append((method.row, cells + [Cell(wording.number(loss), "", (loss,))] * sensitive))
    scale, rows = board.deciding.scale, [method.row for method in board.methods]
    columns = [Column("Score", _INTERVAL, better=scale.sign)]
    columns += [Column(name, "in tuning") for name in ("Configurations", "Runs", "Env steps")]
    caption = [
        f"Each method's best configuration and its tuning budget. The score is the "
        f"{wording.STATISTICS[scale.aggregate]} {wording.quantity(board.metric, scale)} over "
        f"{runs_behind(rows)}, with {_INTERVALS[scale.aggregate]}.",
        seeds_note(rows),
        "Sensitivity is what a method loses when one configuration must serve all envs."
        * sensitive,
    ]
    columns += [Column("Sensitivity", better=-1)] * sensitive
    return Table("methods", "Method", columns, lines, " ".join(filter(None, caption)))


def fresh_table(board: Leaderboard) -> Table | None:
    lines = []
    for row in board.rows[:MOST_ROWS]:
        if fresh := row.confirmed:
            cells = [score_cell(row.standing), count_cell(row.standing.seeds)]
            cells += [score_cell(fresh, row.mark * row.is_fresh), Cell(wording.seeds(fresh))]
            lines.append((row, cells))
    sign = board.deciding.scale.sign
    columns = [Column("In the search", _INTERVAL, better=sign), Column("Search seeds")]
    columns += [
        Column("On fresh seeds", _INTERVAL, better=sign),
        Column("Fresh seeds", "", "remark"),
    ]
    caption = (
        f"Scores after {wording.count(board.step, 'env step')}, with 95% intervals. A search "
        "flatters its leaders, since it picks them by these scores. Quote those on fresh seeds."
    )
    return Table("fresh-seeds", _corner(board), columns, lines, caption) if lines else None


def race_table(race: Race, rows: Sequence[Row]) -> Table | None:
    names, lines = {row.name: row.method or row.label for row in rows}, []
    for each in race.rounds:
        cells = [count_cell(each.seeds), count_cell(len(each.gaps))]
        for who in (filter(None, [each.leader]), each.dropped):
            cells.append(Cell(wording.some_of([names.get(name, name) for name in who], 8)))
        lines.append((str(each.number), cells))
    columns = [Column("Seeds"), Column("In the race"), Column("Leader", look="remark")]
    caption = f"The race's rounds, of at most {wording.count(race.max_seeds, 'fresh seed')}."
    columns.append(Column("Dropped", look="prose"))
    return Table("race", "Round", columns, lines, caption) if lines else None


def importance_table(board: Leaderboard) -> Table | None:
    lines = []
    for each in board.importance[:MOST_ROWS]:
        share = Cell(f"{each.share:.0%}", each.interval, (each.share, each.low, each.high))
        name = f"{each.method}: {each.setting}" if each.method else each.setting
        lines.append((name, [share, Cell(each.good)]))
    columns = [Column("Importance", _INTERVAL, better=1), Column("Good values", look="prose")]
    caption = (
        "Each setting's share of the variation between the search's configurations, with a 95% "
        f"interval from resampling the seeds, after {wording.count(board.step, 'env step')}."
    )
    return Table("importance", "Setting", columns, lines, caption) if lines else None


def collapse_table(board: Leaderboard) -> Table | None:
    lines = []
    for row in board.rows[:MOST_ROWS]:
        phases = (board.configurations, board.fresh)
        trials = [t for phase in phases if row.name in phase for t in phase[row.name].trials]
        flags = [t.values["collapsed"] > 0 for t in trials if "collapsed" in t.values]
        if ever := sum(int(seeds.any(axis=0).sum()) for seeds in flags):
            now = sum(int(seeds[-1].sum()) for seeds in flags)
            runs = sum(seeds.shape[1] for seeds in flags)
            cells = [
                Cell(f"{now} of {runs}", mark="diverged" * bool(now)),
                Cell(f"{ever} of {runs}"),
            ]
            lines.append((row, cells))
    caption = (
        "Warning: the latent collapsed in these runs. An encoder that ignores its input has no "
        "transition loss, so their low losses say nothing of the representation."
    )
    caption += " Runs on the search's seeds and on fresh ones are counted." * bool(board.fresh)
    columns = [Column("Collapsed at the last step"), Column("At any step")]
    return Table("collapse", _corner(board), columns, lines, caption) if lines else None
