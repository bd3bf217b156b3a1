"""Boards as text, for a terminal of 80 columns or more, or for a pipe."""

from collections.abc import Callable, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from qsweep.analysis import wording
from qsweep.analysis.board import Board, Row
from qsweep.analysis.leaderboard import leaderboard
from qsweep.analysis.ranking import COMPARED, IN_THE_RUNNING, Standing
from qsweep.analysis.wording import MEANINGS, SIGNS
from qsweep.store.record import SweepRecord

_MOST_ROWS = 20
_MOST_SEEDS_LISTED = 5
_PIPE_WIDTH = 400  # so that a row stays one line
_ENV_WIDTH = 28  # what a column of raw scores takes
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
            say(f"\nMean {board.metric} on each env (95% interval)", "bold")
            _print_raw_scores(console, board, rows)
        if rerun := [row for row in board.rows if row.confirmed]:
            say("\nRerun on fresh seeds", "bold")
            console.print(_table(rerun, _confirm_columns()))
        marks = {row.mark for row in rows}
        say("  ".join(f"{SIGNS[m]} {MEANINGS[m]}" for m in IN_THE_RUNNING if m in marks), "dim")
        console.line()
    for warning in board.warnings:
        say(f"Note: {warning}", "yellow")
    say(board.sentence, "bold")


def _plain(text: str, style: str = "") -> Text:
    """Users' words stay words: no markup, and no codes that a terminal would act on."""
    return Text("".join(c if c.isprintable() or c == "\n" else " " for c in text), style)


def _seeds(standing: Standing) -> str:
    remark = wording.remark(standing)
    return (
        remark if standing.diverged or not standing.seeds else f"{standing.seeds} {remark}".strip()
    )


def _print_scores(console: Console, rows: Sequence[Row]) -> None:
    """With as many of the optional columns as fit."""
    mean: Column = ("mean (95% interval)", lambda row: wording.estimate(row.standing.mean))
    iqm: Column = ("IQM (95% interval)", lambda row: wording.estimate(row.standing.iqm))
    ranked, other = (iqm, mean) if rows[0].standing.scale.statistic == "iqm" else (mean, iqm)
    optional: list[Column] = [
        other,
        ("scores", lambda row: wording.every_seed(row.standing, _MOST_SEEDS_LISTED)),
    ]
    last: list[Column] = [("seeds", lambda row: _seeds(row.standing))]
    if any(row.verdict for row in rows):
        last.append(("step size", lambda row: row.verdict.label if row.verdict else ""))
    roomy = console.options.update_width(_PIPE_WIDTH)
    for kept in (2, 1, 0):
        table = _table(rows, [ranked, *optional[:kept], *last])
        if console.measure(table, options=roomy).maximum <= console.width:
            break
    console.print(table)


def _print_raw_scores(console: Console, board: Board, rows: Sequence[Row]) -> None:
    """Envs side by side, in as many tables as the width needs."""

    def column(env: str) -> Column:
        def cell(row: Row) -> str:
            standing = board.ranking.by_env[env].by_name[row.name]
            lost = f" {standing.diverged} diverged" if standing.diverged else ""
            return f"{SIGNS.get(standing.mark, ' ')} {wording.estimate(standing.mean)}{lost}"

        return f"  {env}", cell

    envs = board.ranking.scale.envs
    if len(envs) > len(rows) and len(envs) > 4:  # A suite of games reads better downwards.
        table = _empty_table()
        shown = rows[: max(1, min(console.width, 160) // _ENV_WIDTH - 1)]
        for heading in ("env", *(f"  {row.name}" for row in shown)):
            table.add_column(_plain(heading), overflow="fold")
        for env in envs:
            table.add_row(_plain(env), *(_plain(column(env)[1](row)) for row in shown))
        console.print(table)
        return
    across = max(1, (min(console.width, 160) - 16) // _ENV_WIDTH)
    for start in range(0, len(envs), across):
        columns = [column(env) for env in envs[start : start + across]]
        console.print(_table(rows, columns, ids_only=True))


def _confirm_columns() -> list[Column]:
    return [
        ("search", lambda row: wording.value_and_interval(*row.standing.score.interval)[0]),
        (
            "fresh (95% interval)",
            lambda row: wording.estimate((row.confirmed or row.standing).score),
        ),
        ("seeds", lambda row: _seeds(row.confirmed or row.standing)),
    ]


def _empty_table() -> Table:
    return Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 0, 0, 1))


def _table(rows: Sequence[Row], columns: Sequence[Column], *, ids_only: bool = False) -> Table:
    table = _empty_table()
    table.add_column("", overflow="fold")
    for heading, _ in columns:
        table.add_column(_plain(heading), overflow="fold", no_wrap="interval" in heading)
    for row in rows:
        name = f"  {row.name}" if ids_only else f"{SIGNS.get(row.mark, ' ')} {row.full_name}"
        style = _STYLES[row.mark] if row.mark in COMPARED else "dim"
        table.add_row(_plain(name), *(_plain(cell(row)) for _, cell in columns), style=style)
    return table
