"""What a report is made of, apart from its charts."""

import dataclasses
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from qsweep.ranking.board import Row
from qsweep.ranking.scores.standings import COMPARED, Standing
from qsweep.ranking.text import wording
from qsweep.report import marks
from qsweep.report.figures.chart import Chart

MOST_ROWS = 1_000


@dataclass(frozen=True)
class Strip:
    """Where a row's runs and interval lie, in pixels along the leaderboard's shared axis."""

    dots: list[tuple[int, int]]
    value: int
    ends: tuple[int, int] | None


@dataclass(frozen=True)
class Cell:
    text: str
    aside: str = ""  # in lighter type, as an interval
    numbers: tuple[float, ...] = ()  # in full: the value, and then the ends of its interval
    mark: str = ""  # the standing that it is styled by
    hint: str = ""  # shown on hover
    strip: Strip | None = None
    sign: str = ""  # see `Table.signed`

    @property
    def key(self) -> float:
        """To sort by."""
        return self.numbers[0] if self.numbers else math.nan


@dataclass(frozen=True)
class Column:
    heading: str
    aside: str = ""
    look: str = "number"  # or prose, standing or strip
    better: int = 0  # 1 if higher is better, −1 if lower is
    env: str | None = None  # if it shows this one alone
    on_page_only: bool = False
    row: Row | None = dataclasses.field(default=None, compare=False)  # if it shows this one alone


@dataclass(frozen=True)
class Table:
    name: str  # of its files
    corner: str  # the heading over the rows' names
    columns: Sequence[Column]
    rows: Sequence[tuple[Row | str, Sequence[Cell]]]
    caption: str = ""

    @cached_property
    def _in_sight(self) -> list[Cell]:
        """Unless an env is picked."""
        shown = [place for place, column in enumerate(self.columns) if not column.on_page_only]
        return [cells[place] for _, cells in self.rows for place in shown]

    @property
    def has_best(self) -> bool:
        return any(cell.mark in marks.BEST for cell in self._in_sight)

    @property
    def key(self) -> list[str]:
        used = {cell.sign for cell in self._in_sight}
        return [f"{sign}: {meaning}." for sign, meaning in marks.MEANINGS.items() if sign in used]

    def signed(self) -> "Table":
        """With a sign on each score that is tied. Rivals stand in a column, or else in a line."""
        grid = [list(cells) for _, cells in self.rows]
        downwards = [[(y, x) for y in range(len(grid))] for x in range(len(self.columns))]
        is_across = any(column.row for column in self.columns)
        for rivals in filter(None, zip(*downwards, strict=True) if is_across else downwards):
            scores = [(grid[y][x].mark, grid[y][x].key) for y, x in rivals]
            found = marks.signs(scores, self.columns[rivals[0][1]].better)
            for (y, x), sign in zip(rivals, found, strict=True):
                grid[y][x] = dataclasses.replace(grid[y][x], sign=sign) if sign else grid[y][x]
        rows = [(row, cells) for (row, _), cells in zip(self.rows, grid, strict=True)]
        return dataclasses.replace(self, rows=rows)

    def only(self, places: Sequence[int]) -> "Table":
        """With the columns at these places."""
        rows = [(row, [cells[place] for place in places]) for row, cells in self.rows]
        return dataclasses.replace(self, columns=[self.columns[p] for p in places], rows=rows)

    def ordered(self, place: Callable[[Row], int]) -> "Table":
        """With the board's rows in that order, whether they run down or across."""
        rows = sorted(self.rows, key=lambda line: 0 if isinstance(line[0], str) else place(line[0]))
        across = [place(column.row) if column.row else 0 for column in self.columns]
        places = sorted(range(len(across)), key=across.__getitem__)
        return dataclasses.replace(self, rows=rows).only(places)

    def in_parts(self, most_columns: int) -> Iterator["Table"]:
        """Of about equal width, so that each fits a sheet of paper."""
        count = len(self.columns)
        size = math.ceil(count / math.ceil(count / most_columns))
        for first in range(0, count, size):
            yield self.only(range(first, min(count, first + size)))


@dataclass(frozen=True)
class Facts:
    pairs: Sequence[tuple[str, str]]


@dataclass(frozen=True)
class Code:
    title: str
    text: str
    unfolded: bool = False


Block = Chart | Table | Facts | Code


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]


def name_of(row: Row | str) -> str:
    return row if isinstance(row, str) else row.label


def interval_cell(value: float, low: float, high: float) -> Cell:
    return Cell(*wording.value_and_interval(value, low, high), numbers=(value, low, high))


def count_cell(count: int) -> Cell:
    return Cell(f"{count:,}", numbers=(count,))


def score_cell(standing: Standing, mark: str = "") -> Cell:
    cell = interval_cell(*standing.score.interval)
    is_sound = standing.mark in (*COMPARED, "not chosen")
    aside = cell.aside if is_sound else wording.remark(standing)
    return dataclasses.replace(cell, aside=aside, mark=mark, hint=wording.every_seed(standing, 64))
