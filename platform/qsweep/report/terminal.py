"""Boards as text, for a terminal of 80 columns or more, or for a pipe."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from qsweep.ranking.board import Board, Row
from qsweep.ranking.leaderboard import Leaderboard, leaderboard
from qsweep.ranking.scores.standings import IN_THE_RUNNING
from qsweep.ranking.text import wording
from qsweep.ranking.text.wording import MEANINGS, SIGNS
from qsweep.store.record import SweepRecord

_MOST_ROWS = 20
_MOST_SEEDS_LISTED = 10
_PIPE_WIDTH = 400  # so that a row stays one line
_MOST_ENVS_ACROSS = 6
_STYLES = {"winner": "bold green", "leader": "bold", "tied": "", "behind": ""}
_STYLES |= {"baseline": "bold", "better": "green", "worse": "", "within": "", "undecided": ""}

Column = tuple[str, Callable[[Row], str]]


def print_leaderboard(record: SweepRecord) -> None:
    print_board(leaderboard(record))


def print_board(board: Board) -> None:
    console = Console(highlight=False)
    if not console.is_terminal:
        console.width = _PIPE_WIDTH
    scale, rows = board.deciding.scale, board.listed[:_MOST_ROWS]

    def say(line: str, style: str = "") -> None:
        console.print(_plain(line, style), soft_wrap=not console.is_terminal)

    if rows:
        where = scale.envs[0] if len(scale.envs) == 1 else f"{len(scale.envs)} envs"
        say(f"{board.title}: {wording.quantity(board.metric, scale)} on {where}", "bold")
        for line in board.explanation:
            say(line, "dim")
        _print_scores(console, rows)
        if hidden := board.listed[_MOST_ROWS:]:
            diverged = sum(row.mark == "diverged" for row in hidden)
            failed = sum(row.mark == "failed" for row in hidden)
            say(f"… and {len(hidden):,} more ({diverged:,} diverged, {failed:,} failed).", "dim")
        if board.has_raw_table:
            say(f"\nMean {board.metric} on each env", "bold")
            _print_raw_scores(console, board, board.alike[:_MOST_ROWS])
        if isinstance(board, Leaderboard):
            for title, table in _stage_tables(board):
                say(f"\n{title}", "bold")
                console.print(table)
        marks = {row.mark for row in rows if not board.verdict.baseline}
        if board.has_raw_table:
            marks |= {s.mark for alone in board.by_env.values() for s in alone.standings}
        say("  ".join(f"{SIGNS[m]} {MEANINGS[m]}" for m in IN_THE_RUNNING if m in marks), "dim")
        if any(row.gap for row in rows):
            say(f"{board.gap_caption} P is {board.probability_caption}", "dim")
        for term, meaning in board.glossary.items():
            say(f"{term}: {meaning}.", "dim")
        console.line()
    for finding in board.findings:
        say(finding)
    for warning in board.warnings:
        say(f"Note: {warning}", "yellow")
    say(board.sentence, "bold")


def _plain(text: str, style: str = "") -> Text:
    """Users' words stay words: no markup, and no codes that a terminal would act on."""
    return Text("".join(c if c.isprintable() or c == "\n" else " " for c in text), style)


def _print_scores(console: Console, rows: Sequence[Row]) -> None:
    def seeds(row: Row) -> str:
        many = wording.seeds(row.quoted)
        fresh = " fresh" * (row.is_fresh and many[-1:].isdigit())
        return many + fresh + ", not chosen" * (row.mark == "not chosen")

    mean: Column = ("mean (95% interval)", lambda row: wording.estimate(row.quoted.mean))
    iqm: Column = ("IQM (95% interval)", lambda row: wording.estimate(row.quoted.iqm))
    ranked, other = (iqm, mean) if rows[0].quoted.scale.aggregate == "iqm" else (mean, iqm)
    listed: Column = ("scores", lambda row: wording.every_seed(row.quoted, _MOST_SEEDS_LISTED))
    ends: Column = ("scores", lambda row: wording.every_seed(row.quoted, 3))
    gaps: list[Column] = []
    if any(row.gap for row in rows):
        gaps.append(("gap (interval)", lambda row: wording.gap(row.gap)))
        gaps.append(("P", lambda row: wording.probability(row.gap)))
    if rows[0].is_baseline:
        gaps.append(("result", lambda row: row.result))
    last: list[Column] = [("seeds", seeds)]
    if any(row.convergence for row in rows):
        last.append(("step size", lambda row: row.convergence.label if row.convergence else ""))
    choices: tuple[list[Column], ...] = ([other, listed], [other, ends], [listed], [ends], [])
    tables = (_table(rows, [ranked, *gaps, *more, *last]) for more in choices)
    if table := _first_that_fits(console, tables):
        console.print(table)
        return
    # On a narrow terminal, the gaps get a table of their own.
    _print_first_that_fits(console, (_table(rows, [ranked, *more, *last]) for more in choices))
    if gaps:
        console.line()
        _print_first_that_fits(console, [_table([row for row in rows if row.gap], gaps)])


def _first_that_fits(console: Console, tables: Iterable[Table]) -> Table | None:
    roomy = console.options.update_width(2 * _PIPE_WIDTH)
    fitting = (t for t in tables if console.measure(t, options=roomy).maximum <= console.width)
    return next(fitting, None)


def _print_first_that_fits(console: Console, tables: Iterable[Table]) -> None:
    tables = list(tables)
    if (table := _first_that_fits(console, tables)) is None:
        table = tables[-1]
        table.padding = 0
    console.print(table)


def _print_raw_scores(console: Console, board: Board, rows: Sequence[Row]) -> None:
    def column(env: str, intervals: bool) -> Column:
        def cell(row: Row) -> str:
            standing = board.raw(row, env)
            mean = standing.mean
            score = wording.estimate(mean) if intervals else wording.number(mean.value)
            lost = f" {standing.diverged} diverged" if standing.diverged else ""
            return f"{SIGNS.get(standing.mark, ' ')} {score}{lost}"

        return f"  {env}", cell

    def downwards(intervals: bool, shown: Sequence[Row]) -> Table:
        more = len(rows) > len(shown)  # Then an env's best may have no column.
        table = _empty_table(["env", *(f"  {row.name}" for row in shown), *["best"] * more])
        for env in envs:
            cells = [env, *(column(env, intervals)[1](row) for row in shown)]
            if more and (best := board.by_env[env].leader):
                cells.append(f"{wording.number(best.mean.value)} {best.contender.name}")
            table.add_row(*map(_plain, cells))
        return table

    envs = board.deciding.scale.envs
    if len(envs) > _MOST_ENVS_ACROSS:
        tables = (downwards(intervals, rows[:4]) for intervals in (True, False))
    else:
        tables = (_table(rows, [column(env, both) for env in envs]) for both in (True, False))
    _print_first_that_fits(console, tables)


def _stage_tables(board: Leaderboard) -> Iterator[tuple[str, Table]]:
    if board.methods:
        table = _empty_table(["method", "configurations", "runs", "env steps"])
        for m in board.methods:
            counts = (f"{count:,}" for count in (m.configurations, m.runs, m.env_steps))
            table.add_row(_plain(m.name), *counts)
        yield "Tuning budgets", table
    if board.is_held_out:
        tuned = board.as_tuned[:_MOST_ROWS]
        scored: list[Column] = [
            (
                f"{board.tuning_score} (95% interval)",
                lambda row: wording.estimate(row.standing.score),
            ),
            ("seeds", lambda row: wording.seeds(row.standing)),
            ("tested", lambda row: "yes" * row.is_fresh),
        ]
        yield "In tuning", _table(tuned, scored, signed=False)
    if board.race and board.is_raced and board.race.rounds:
        names = {row.name: row.name for row in board.rows}
        names |= {m.row.name: m.name for m in board.methods if board.search.compares_methods}
        who = ["baseline", "settled"] if board.race.baseline else ["leader", "dropped"]
        table = _empty_table(["round", "seeds", "ran", *who])
        for past in board.race.rounds:
            dropped = wording.some_of([names[name] for name in past.dropped], 6)
            cells = (past.number, f"{past.seeds:,}", len(past.gaps), names[past.leader], dropped)
            table.add_row(*(_plain(str(cell)) for cell in cells))
        yield "The race on fresh seeds", table
    elif not board.is_held_out and (rerun := [r for r in board.rows if r.confirmed][:_MOST_ROWS]):
        columns: list[Column] = [
            ("search", lambda row: wording.value_and_interval(*row.standing.score.interval)[0]),
            (
                "fresh (95% interval)",
                lambda row: wording.estimate((row.confirmed or row.quoted).score),
            ),
            ("seeds", lambda row: wording.seeds(row.confirmed or row.quoted)),
        ]
        yield "Rerun on fresh seeds", _table(rerun, columns)


def _empty_table(headings: Sequence[str]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for heading in headings:
        table.add_column(_plain(heading), overflow="fold", no_wrap="interval" in heading)
    return table


def _table(rows: Sequence[Row], columns: Sequence[Column], *, signed: bool = True) -> Table:
    table = _empty_table(["", "", *(heading for heading, _ in columns)])
    table.columns[0].no_wrap = True
    for row in rows:
        sign = SIGNS.get(row.mark, " ") if signed and not row.verdict.baseline else " "
        name = f"{sign} {row.tag}".rstrip()
        cells = [name, row.label, *(cell(row) for _, cell in columns)]
        table.add_row(*map(_plain, cells), style=_STYLES.get(row.result, "dim"))
    return table
