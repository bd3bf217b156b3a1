"""Boards as text, for a terminal of 80 columns or more, or for a pipe."""

from collections.abc import Callable, Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from qsweep.ranking import wording
from qsweep.ranking.board import Board, Row
from qsweep.ranking.leaderboard import leaderboard
from qsweep.ranking.standings import IN_THE_RUNNING, Standing
from qsweep.ranking.wording import MEANINGS, SIGNS
from qsweep.store.record import SweepRecord

_MOST_ROWS = 20
_MOST_SEEDS_LISTED = 10
_PIPE_WIDTH = 400  # so that a row stays one line
_MOST_ENVS_ACROSS = 6
_STYLES = {"winner": "bold green", "leader": "bold", "tied": "", "behind": ""}

Column = tuple[str, Callable[[Row], str]]


def print_leaderboard(record: SweepRecord) -> None:
    print_board(leaderboard(record))


def print_board(board: Board) -> None:
    console = Console(highlight=False)
    if not console.is_terminal:
        console.width = _PIPE_WIDTH
    scale, rows = board.ranking.scale, board.rows[:_MOST_ROWS]

    def say(line: str, style: str = "") -> None:
        console.print(_plain(line, style), soft_wrap=not console.is_terminal)

    if rows:
        where = scale.envs[0] if len(scale.envs) == 1 else f"{len(scale.envs)} envs"
        say(f"{board.title}: {wording.quantity(board.metric, scale)} on {where}", "bold")
        say(wording.scale_note(scale), "dim")
        _print_scores(console, rows)
        if hidden := board.rows[_MOST_ROWS:]:
            diverged = sum(row.mark == "diverged" for row in hidden)
            failed = sum(row.mark == "failed" for row in hidden)
            say(f"… and {len(hidden):,} more ({diverged:,} diverged, {failed:,} failed).", "dim")
        if board.has_raw_table:
            say(f"\nMean {board.metric} on each env", "bold")
            _print_raw_scores(console, board, rows)
        if rerun := [row for row in board.rows if row.confirmed]:
            say("\nRerun on fresh seeds", "bold")
            console.print(_table(rerun, _confirm_columns()))
        marks = {row.mark for row in rows}
        if board.has_raw_table:
            marks |= {s.mark for alone in board.ranking.by_env.values() for s in alone.standings}
        say("  ".join(f"{SIGNS[m]} {MEANINGS[m]}" for m in IN_THE_RUNNING if m in marks), "dim")
        console.line()
    for warning in board.warnings:
        say(f"Note: {warning}", "yellow")
    say(board.sentence, "bold")


def _plain(text: str, style: str = "") -> Text:
    """Users' words stay words: no markup, and no codes that a terminal would act on."""
    return Text("".join(c if c.isprintable() or c == "\n" else " " for c in text), style)


def _print_scores(console: Console, rows: Sequence[Row]) -> None:
    mean: Column = ("mean (95% interval)", lambda row: wording.estimate(row.standing.mean))
    iqm: Column = ("IQM (95% interval)", lambda row: wording.estimate(row.standing.iqm))
    ranked, other = (iqm, mean) if rows[0].standing.scale.statistic == "iqm" else (mean, iqm)
    listed: Column = ("scores", lambda row: wording.every_seed(row.standing, _MOST_SEEDS_LISTED))
    ends: Column = ("scores", lambda row: wording.every_seed(row.standing, 3))
    last: list[Column] = [("seeds", lambda row: wording.seeds(row.standing))]
    if any(row.convergence for row in rows):
        last.append(("step size", lambda row: row.convergence.label if row.convergence else ""))
    choices: tuple[list[Column], ...] = ([other, listed], [other, ends], [listed], [ends], [])
    _print_first_that_fits(console, (_table(rows, [ranked, *more, *last]) for more in choices))


def _print_first_that_fits(console: Console, tables: Iterable[Table]) -> None:
    roomy = console.options.update_width(_PIPE_WIDTH)
    for table in tables:
        if console.measure(table, options=roomy).maximum <= console.width:
            break
    else:
        table.padding = 0
    console.print(table)


def _print_raw_scores(console: Console, board: Board, rows: Sequence[Row]) -> None:
    def column(env: str, intervals: bool) -> Column:
        def cell(row: Row) -> str:
            standing = board.ranking.by_env[env].by_name[row.name]
            mean = standing.mean
            score = wording.estimate(mean) if intervals else wording.number(mean.value)
            lost = f" {standing.diverged} diverged" if standing.diverged else ""
            return f"{SIGNS.get(standing.mark, ' ')} {score}{lost}"

        return f"  {env}", cell

    def downwards(intervals: bool, shown: Sequence[Row]) -> Table:
        table = _empty_table(["env", *(f"  {row.name}" for row in shown)])
        for env in envs:
            table.add_row(_plain(env), *(_plain(column(env, intervals)[1](row)) for row in shown))
        return table

    envs = board.ranking.scale.envs
    if len(envs) > _MOST_ENVS_ACROSS:
        tables = (downwards(intervals, rows[:4]) for intervals in (True, False))
    else:
        tables = (_table(rows, [column(env, both) for env in envs]) for both in (True, False))
    _print_first_that_fits(console, tables)


def _confirm_columns() -> list[Column]:
    def fresh(row: Row) -> Standing:
        return row.confirmed or row.standing

    return [
        ("search", lambda row: wording.value_and_interval(*row.standing.score.interval)[0]),
        ("fresh (95% interval)", lambda row: wording.estimate(fresh(row).score)),
        ("seeds", lambda row: wording.seeds(fresh(row))),
    ]


def _empty_table(headings: Sequence[str]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for heading in headings:
        table.add_column(_plain(heading), overflow="fold", no_wrap="interval" in heading)
    return table


def _table(rows: Sequence[Row], columns: Sequence[Column]) -> Table:
    table = _empty_table(["", "", *(heading for heading, _ in columns)])
    table.columns[0].no_wrap = True
    for row in rows:
        name = f"{SIGNS.get(row.mark, ' ')} {row.tag}".rstrip()
        cells = [name, row.label, *(cell(row) for _, cell in columns)]
        table.add_row(*map(_plain, cells), style=_STYLES.get(row.mark, "dim"))
    return table
