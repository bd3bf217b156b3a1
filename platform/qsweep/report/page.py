"""One self-contained HTML page: a board's verdict and tables, then any further sections."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import jinja2
import numpy as np
from markupsafe import Markup
from matplotlib.figure import Figure

from qsweep.ranking import wording
from qsweep.ranking.board import Board, Row
from qsweep.ranking.standings import COMPARED, Standing
from qsweep.report.figures import canvas
from qsweep.report.figures.scores import intervals_figure, profiles_figure
from qsweep.stats.estimates import Floats

MOST_ROWS = 1_000
_MOST_CELLS = 6_000  # of raw scores
_LEADERS_IN_COLOUR = 8  # when there are more rows than colours
_COLOURS = (
    *("#2563c9", "#e8710a", "#14946b", "#c2402f", "#8250c8", "#0aa5c2", "#d4509b", "#8a6a3b"),
    *("#9aa80f", "#173a70", "#f0b429", "#0b5d42", "#f08c82", "#4d2a80", "#7fb2f0", "#52606d"),
)
_STRIP_WIDTH = 190  # pixels


@dataclass(frozen=True)
class Chart:
    name: str  # of its file when exported
    figure: Figure
    caption: str = ""

    @property
    def file_stem(self) -> str:
        return re.sub(r"[^\w.-]+", "-", self.name).strip(".-")

    @property
    def svg(self) -> Markup:
        """Matplotlib has escaped the text in it. Its style sheet would apply to the whole page."""
        text = canvas.saved(self.figure, "svg").decode()
        return Markup(re.sub(r"<style.*?</style>", "", text[text.index("<svg") :], count=1))


@dataclass(frozen=True)
class Cell:
    text: str
    aside: str = ""  # in lighter type, as an interval
    look: str = ""  # a CSS class
    hint: str = ""  # shown on hover


@dataclass(frozen=True)
class Table:
    headings: Sequence[str]
    rows: Sequence[tuple[Row | str, Sequence[Cell]]]
    caption: str = ""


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


@dataclass(frozen=True)
class Strip:
    """Where a row's runs and interval lie, in pixels along the leaderboard's shared axis."""

    dots: list[tuple[int, int]]
    value: int
    ends: tuple[int, int] | None


@dataclass
class Page:
    board: Board
    summary: Sequence[str]  # a few words each, under the title
    sections: list[Section] = field(default_factory=list)

    @cached_property
    def colours(self) -> dict[str, str]:
        """Of the rows that figures name."""
        rows = [row for row in self.board.rows if row.standing.runs]
        rows = rows if len(rows) <= len(_COLOURS) else rows[:_LEADERS_IN_COLOUR]
        return {row.name: colour for row, colour in zip(rows, _COLOURS, strict=False)}

    @property
    def quantity(self) -> str:
        return wording.quantity(self.board.metric, self.board.ranking.scale)

    @cached_property
    def log_scores(self) -> bool:
        scale, compared = self.board.ranking.scale, self.board.ranking.marked(*COMPARED)
        positive = bool(compared) and all(standing.seed_scores().min() > 0 for standing in compared)
        return scale.is_error and scale.kind == "none" and positive

    def add(self, title: str, *blocks: Block | None) -> None:
        if present := [block for block in blocks if block is not None]:
            self.sections.append(Section(title, present))

    def add_scores(self) -> None:
        """What follows from the board alone."""
        rows = [
            r for r in self.board.rows if r.name in self.colours and r.standing.mark in COMPARED
        ]
        blocks: list[Block] = []
        if rows:
            figure = intervals_figure(rows, self.colours, self.quantity, log=self.log_scores)
            overlap = "Intervals can overlap where a comparison seed by seed tells two apart."
            blocks.append(Chart("scores", figure, f"Each dot is one run. {overlap}"))
        if self.board.has_raw_table and self.board.rows:
            blocks.append(self._raw_table())
        if rows and len(self.board.ranking.scale.envs) > 1:
            caption = "Performance profiles over all envs, with 95% bands. Higher is better."
            blocks.append(
                Chart("profiles", profiles_figure(rows, self.colours, self.quantity), caption)
            )
        self.add("Scores", *blocks)

    def _raw_table(self) -> Table:
        by_env = self.board.ranking.by_env
        rows = self.board.rows[: min(MOST_ROWS, _MOST_CELLS // len(by_env))]
        cells = [[score_cell(alone.by_name[r.name]) for alone in by_env.values()] for r in rows]
        caption = (
            f"The mean raw {self.board.metric} on each env, with its 95% interval. Shaded: that "
            "env's leader (in bold) and whatever cannot be told from it there."
        )
        if len(by_env) > max(len(rows), 5):  # A suite of games reads better downwards.
            lines = zip(by_env, zip(*cells, strict=True), strict=True)
            return Table([row.tag or row.label for row in rows], list(lines), caption)
        return Table(list(by_env), list(zip(rows, cells, strict=True)), caption)

    @cached_property
    def strip_limits(self) -> tuple[float, float]:
        """The better half sets the axis of a long board, and runs beyond it sit at its ends."""
        ranking = self.board.ranking
        standings = ranking.marked(*COMPARED, "pruned") or ranking.standings
        standings = standings[: max(len(_COLOURS), min(MOST_ROWS, len(standings)) // 2)]
        scores = np.concatenate([np.zeros(0), *(s.seed_scores() for s in standings)])
        if ranking.scale.statistic == "iqm" and len(scores):
            scores = np.quantile(scores, [0.02, 0.98])
        intervals = np.array([s.score.interval for s in standings]).reshape(-1, 3)
        scores = np.r_[scores, canvas.span(*intervals.T, log=self.log_scores)]
        scores = scores[np.abs(scores) < canvas.LARGEST]
        if len(scores) and scores.min() < scores.max():
            return float(scores.min()), float(scores.max())
        return canvas.limits(scores, log=self.log_scores) or (0.1, 1.0)

    def strip(self, standing: Standing) -> Strip | None:
        if np.isnan(standing.score.value):
            return None
        value, low, high = standing.score.interval
        dots = self._pixels(standing.seed_scores())
        heights = (5 + np.arange(len(dots)) * 0.618 % 1 * 12).astype(int).tolist()
        middle, start, end = self._pixels(np.nan_to_num([value, low, high]))
        unique = list(dict.fromkeys(zip(dots, heights, strict=True)))
        return Strip(unique, middle, (start, end) if np.isfinite(high - low) else None)

    def _pixels(self, scores: Floats) -> list[int]:
        ends = np.array(self.strip_limits)
        scores = scores.clip(*ends)
        if self.log_scores:
            scores, ends = np.log(scores), np.log(ends)
        return np.interp(scores, ends, [3, _STRIP_WIDTH - 3]).round().astype(int).tolist()

    def html(self) -> str:
        environment = jinja2.Environment(
            loader=jinja2.PackageLoader("qsweep.report"),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        return environment.get_template("page.html").render(
            page=self,
            board=self.board,
            rows=self.board.rows[:MOST_ROWS],
            wording=wording,
            strip_width=_STRIP_WIDTH,
            kind_of=lambda block: type(block).__name__,
        )

    def figure_files(self, kind: Literal["svg", "pdf"]) -> dict[str, bytes]:
        charts = [b for section in self.sections for b in section.blocks if isinstance(b, Chart)]
        return {f"{chart.file_stem}.{kind}": canvas.saved(chart.figure, kind) for chart in charts}


def score_cell(standing: Standing) -> Cell:
    value, interval = wording.value_and_interval(*standing.score.interval)
    aside = wording.remark(standing) if standing.diverged else interval
    return Cell(value, aside, standing.mark.replace(" ", "-"), wording.every_seed(standing, 64))


def chart(name: str, figure: Figure | None, caption: str = "") -> Chart | None:
    return None if figure is None else Chart(name, figure, caption)


def how_it_is_judged(board: Board) -> list[tuple[str, str]]:
    scale = board.ranking.scale
    several = len(scale.envs) > 1
    statistic = wording.STATISTICS[scale.statistic]
    over = "seeds and envs, each env counting equally" if several else "seeds"
    quantity = wording.quantity(board.metric, scale)
    return [
        ("Ranked by", f"The {statistic} of {quantity} over {over}. {wording.scale_note(scale)}"),
        (
            "Intervals",
            f"95%. Student's t for the mean. For the IQM, the mean of the middle half of the runs, "
            f"a {'stratified ' * several}bootstrap widened for the number of seeds.",
        ),
        (
            "Comparisons",
            "Each with the leader by a t test, seed by seed where they share their seeds. Holm's "
            "step-down corrects for their number and for the leader being picked from the same "
            "data, so that a false winner is named at most 5% of the time. One diverged seed "
            "rules a contender out.",
        ),
    ]
