"""A board's tables. The page shows them, and `--tables` writes the same ones to files."""

import dataclasses
import math
from collections.abc import Callable, Sequence

from qsweep.ranking.board import Board, Row
from qsweep.ranking.leaderboard import Leaderboard
from qsweep.ranking.scores.contenders import NO_RUNS
from qsweep.ranking.scores.scale import Scale
from qsweep.ranking.scores.standings import Standing
from qsweep.ranking.text import notes, wording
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

_MOST_ENVS_NAMED = 4
_MOST_CELLS = 6_000  # of raw scores
_INTERVAL = "95% interval"
_INTERVALS = {"mean": "95% Student's t intervals", "iqm": "95% bootstrap intervals"}


def _span(numbers: Sequence[int], noun: str) -> str:
    most = wording.count(max(numbers), noun)
    return most if min(numbers) == max(numbers) else f"{min(numbers):,} to {most}"


def where(scale: Scale) -> str:
    if len(scale.envs) > _MOST_ENVS_NAMED:
        return f"{len(scale.envs)} envs"
    return wording.listed(scale.envs)


def setting_of(rows: Sequence[Row]) -> str:
    return f"On {where(rows[0].quoted.scale)}, over {runs_behind(rows)}."


def in_search(rows: Sequence[Row]) -> list[Row]:
    """The same rows, quoting the search's scores."""
    return [dataclasses.replace(row, source="search", is_held_out=False) for row in rows]


def _scored(board: Board, rows: Sequence[Row]) -> str:
    """As in "mean return on CartPole-v1, over 5 seeds, after 10,000 env steps"."""
    scale = rows[0].quoted.scale
    quantity = f"{wording.STATISTICS[scale.aggregate]} {wording.quantity(board.metric, scale)}"
    return f"{quantity} on {where(scale)}, over {runs_behind(rows)}"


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


def _fitting(rows: Sequence[Row], scale: Scale) -> Sequence[Row]:
    return rows[: min(MOST_ROWS, _MOST_CELLS // len(scale.envs))]


def _gap_column(board: Board) -> Column:
    kind = "the race's interval" if board.rows[0].source == "race" else _INTERVAL
    if board.verdict.baseline:
        return Column("Gap to baseline", kind, better=board.deciding.scale.sign)
    return Column("Gap to leader", kind, better=-1)


def _gap_cell(row: Row) -> Cell:
    return interval_cell(gap.value, gap.low, gap.high) if (gap := row.gap) else Cell("")


def leaderboard_table(board: Board, *, log: bool) -> Table:
    """The score that ranks comes first. The columns of single envs are shown when one is picked."""
    scale, rows = board.deciding.scale, board.listed[:MOST_ROWS]
    other = "mean" if scale.aggregate == "iqm" else "iqm"
    titles = {"mean": "Mean", "iqm": "IQM"}
    axis = StripAxis([row.quoted for row in rows], log=log)
    ends = " to ".join(map(wording.number, axis.limits)) + ", log axis" * log
    runs = [score for row in rows for score in row.quoted.seed_scores()]
    ends += "; the rest at its ends" * any(not axis.limits[0] <= x <= axis.limits[1] for x in runs)
    columns: dict[Column, list[Cell]] = {}
    for env in scale.envs if len(scale.envs) > 1 else ():
        raw = [board.raw(row, env) for row in _fitting(rows, scale)]
        cells = [score_cell(standing, standing.mark) for standing in raw]
        words = [Cell(standing.mark) for standing in raw]
        for place, standing in enumerate(raw):
            if standing.mark == "not chosen":  # It is on other seeds, and is sorted apart.
                cells[place] = dataclasses.replace(cells[place], numbers=())
                words[place] = Cell("not ranked")
        blank = [Cell("")] * (len(rows) - len(raw))
        column = Column(env, f"mean {board.metric}", "number", scale.raw_sign, env, True)
        columns[column] = cells + blank
        column = Column("Standing", "on this env", "standing", env=env, on_page_only=True)
        columns[column] = words + blank
    columns[Column(titles[scale.aggregate], _INTERVAL, better=scale.sign)] = [
        dataclasses.replace(interval_cell(*row.quoted.score.interval), mark=row.result)
        for row in rows
    ]
    columns[Column("Standing", look="standing")] = [
        Cell(row.result, hint=wording.MEANINGS.get(row.result, "")) for row in rows
    ]
    chance, up = ("Beats baseline", 1) if board.verdict.baseline else ("Leader better", -1)
    if any(row.gap for row in rows):
        columns[_gap_column(board)] = [*map(_gap_cell, rows)]
        columns[Column(chance, "probability", better=up)] = [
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
    caption = [
        f"The {_scored(board, rows)}, with {_INTERVALS[scale.aggregate]}." if rows else "",
        seeds_note(rows),
        wording.scale_note(scale),
        f"{board.gap_caption} {chance} is {board.probability_caption}" * any(r.gap for r in rows),
        f"The best {len(rows):,} of {len(board.listed):,} are listed."
        * (len(rows) < len(board.listed)),
    ]
    lines = list(zip(rows, zip(*columns.values(), strict=True), strict=True))
    return Table("leaderboard", _corner(board), [*columns], lines, " ".join(filter(None, caption)))


def raw_tables(board: Board) -> list[Table]:
    """Fresh seeds and the search's never share a table, where they would be read as rivals."""
    found = []
    if board.has_raw_table and board.rows:
        found.append(_raw_table("scores-by-env", board, board.alike, board.raw))
    if not board.ranking.scale.is_raw and (board.is_held_out or len(board.alike) < len(board.rows)):
        by_env = board.ranking.by_env
        name, rows = "scores-by-env-in-search", in_search(board.rows)
        found.append(_raw_table(name, board, rows, lambda row, env: by_env[env].by_name[row.name]))
        caption = f"{found[-1].caption} All on the search's seeds, which flatter its leaders."
        found[-1] = dataclasses.replace(found[-1], caption=caption)
    return found


def _raw_table(
    name: str, board: Board, every: Sequence[Row], raw: Callable[[Row, str], Standing]
) -> Table:
    scale = every[0].quoted.scale
    rows = _fitting(every, scale)
    cells = [[score_cell(s := raw(row, env), s.mark) for env in scale.envs] for row in rows]
    caption = [
        f"The mean raw {board.metric} on each env, over {runs_behind(rows)}, with "
        f"{_INTERVALS['mean']}. {'Higher' if scale.raw_sign > 0 else 'Lower'} is better.",
        seeds_note(rows),
        f"The best {len(rows):,} of {len(every):,} are listed." * (len(rows) < len(every)),
    ]
    text = " ".join(filter(None, caption))
    if len(scale.envs) > max(len(rows), 5):  # A suite of games reads better downwards.
        columns = [Column(row.label, row.tag, better=scale.raw_sign, row=row) for row in rows]
        lines = list(zip(scale.envs, zip(*cells, strict=True), strict=True))
        return Table(name, "Env", columns, lines, text)
    columns = [
        Column(env, "in the search" * (every is not board.alike), better=scale.raw_sign, env=env)
        for env in scale.envs
    ]
    return Table(name, _corner(board), columns, [*zip(rows, cells, strict=True)], text)


def methods_table(board: Leaderboard) -> Table | None:
    if not board.methods:
        return None
    sensitive = any(method.sensitivity is not None for method in board.methods)
    lines, has_baseline = [], bool(board.verdict.baseline)
    for method in board.methods:
        loss = math.nan if method.sensitivity is None else method.sensitivity
        quoted = method.row.quoted
        cells = [score_cell(quoted, method.row.result)]
        cells += [_gap_cell(method.row), Cell(method.row.result)] * has_baseline
        cells.append(count_cell(quoted.seeds))
        cells += map(count_cell, (method.configurations, method.runs, method.env_steps))
        lines.append((method.row, cells + [Cell(wording.number(loss), "", (loss,))] * sensitive))
    scale, rows = board.deciding.scale, [method.row for method in board.methods]
    columns = [Column("Score", _INTERVAL, better=scale.sign)]
    columns += [_gap_column(board), Column("Standing", look="standing")] * has_baseline
    columns.append(Column("Seeds scored"))
    columns += [Column(f"{name} in tuning") for name in ("Configs", "Runs", "Env steps")]
    caption = [
        f"Each method's best configuration and its tuning budget. The score is the "
        f"{_scored(board, rows)}, with {_INTERVALS[scale.aggregate]}.",
        seeds_note(rows),
        wording.scale_note(scale),
        board.gap_caption * has_baseline,
        *notes.held_out(board.search.record.spec),
        "Sensitivity is what a method loses when one configuration must serve all envs."
        * sensitive,
    ]
    columns += [Column("Sensitivity", better=-1)] * sensitive
    return Table("methods", "Method", columns, lines, " ".join(filter(None, caption)))


def tuning_table(board: Leaderboard) -> Table:
    """Under `test`, where the leaderboard has none of the search's scores."""
    rows, sign = board.as_tuned[:MOST_ROWS], board.ranking.scale.sign
    lines = [
        (
            row,
            [
                score_cell(row.standing),
                Cell(wording.seeds(row.standing)),
                Cell("yes" * row.is_fresh),
            ],
        )
        for row in rows
    ]
    columns = [Column("In tuning", _INTERVAL, better=sign), Column("Seeds"), Column("Tested")]
    caption = (
        f"The search's {_scored(board, in_search(rows))}, which chose what was tested. "
        f"{wording.scale_note(board.ranking.scale)} A search flatters its leaders."
    )
    return Table("tuning", _corner(board), columns, lines, caption)


def fresh_table(board: Leaderboard) -> Table | None:
    lines = []
    for row in board.rows[:MOST_ROWS]:
        if fresh := row.confirmed:
            cells = [score_cell(row.standing), count_cell(row.standing.seeds)]
            cells += [score_cell(fresh, row.result * row.is_fresh), Cell(wording.seeds(fresh))]
            lines.append((row, cells))
    if not lines:
        return None
    sign, searched = board.deciding.scale.sign, in_search([row for row, _ in lines])
    columns = [Column("In the search", _INTERVAL, better=sign), Column("Search seeds")]
    columns += [
        Column("On fresh seeds", _INTERVAL, better=sign),
        Column("Fresh seeds", "", "remark"),
    ]
    caption = (
        f"The search's {_scored(board, searched)}, beside the score on fresh seeds, with 95% "
        f"intervals. {wording.scale_note(board.ranking.scale)} A search "
        "flatters its leaders, since it picks them by these scores. Quote those on fresh seeds."
    )
    return Table("fresh-seeds", _corner(board), columns, lines, caption)


def race_table(race: Race, rows: Sequence[Row]) -> Table | None:
    firsts = {row.method: row.name for row in reversed(rows)}
    names = {r.name: r.method_label if firsts[r.method] == r.name else r.label for r in rows}
    lines = []
    for each in race.rounds:
        cells = [count_cell(each.seeds), count_cell(len(each.gaps))]
        for who in (filter(None, [each.leader]), each.dropped):
            cells.append(Cell(wording.some_of([names.get(name, name) for name in who], 8)))
        lines.append((str(each.number), cells))
    first, gone = ("Baseline", "Settled") if race.baseline else ("Leader", "Dropped")
    columns = [Column("Seeds"), Column("In the race"), Column(first, look="remark")]
    caption = f"The race's rounds on {where(race.ranking.scale)}, of at most "
    caption += f"{wording.count(race.max_seeds, 'fresh seed')}."
    columns.append(Column(gone, look="prose"))
    return Table("race", "Round", columns, lines, caption) if lines else None


def importance_table(board: Leaderboard) -> Table | None:
    lines, methods = [], {method.name: method.row.method_label for method in board.methods}
    for each in board.importance[:MOST_ROWS]:
        share = Cell(f"{each.share:.0%}", each.interval, (each.share, each.low, each.high))
        name = f"{methods[each.method]}: {each.setting}" if each.method else each.setting
        lines.append((name, [share, Cell(each.good)]))
    if not lines:
        return None
    columns = [Column("Importance", _INTERVAL, better=1), Column("Good values", look="prose")]
    caption = (
        "Each setting's share of the variation between the search's configurations in the "
        f"{_scored(board, in_search(board.rows))}, with a 95% interval."
    )
    if board.ranking.marked("pruned"):
        caption += " A pruned configuration's last score is estimated from how it stood."
    return Table("importance", "Setting", columns, lines, caption)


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
        f"Warning: the latent collapsed in these runs on {where(board.ranking.scale)}. An encoder "
        "that ignores its input has no "
        "transition loss, so their low losses say nothing of the representation."
    )
    caption += " Runs on the search's seeds and on fresh ones are counted." * bool(board.fresh)
    columns = [Column("Collapsed at the last step"), Column("At any step")]
    return Table("collapse", _corner(board), columns, lines, caption) if lines else None
