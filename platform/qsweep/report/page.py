"""One self-contained HTML page: a board's verdict and leaderboard, then any further sections."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import jinja2
from markupsafe import Markup, escape

from qsweep.ranking.board import Board, Row
from qsweep.ranking.scores.ranking import Ranking
from qsweep.ranking.scores.standings import COMPARED
from qsweep.ranking.text import wording
from qsweep.report import paper, strips, tables
from qsweep.report.blocks import Block, Section, Table
from qsweep.report.figures import canvas
from qsweep.report.figures.chart import Chart
from qsweep.report.figures.curves import Series, curves_chart
from qsweep.report.figures.scores import Named, gaps_chart, intervals_chart, profiles_chart
from qsweep.report.labels import pieces
from qsweep_algos.metrics import Metric

_LEADERS_IN_COLOUR = 8  # when there are more rows than colours
_COLOURS = (
    *("#2563c9", "#e8710a", "#14946b", "#c2402f", "#8250c8", "#0aa5c2", "#d4509b", "#8a6a3b"),
    *("#9aa80f", "#173a70", "#f0b429", "#0b5d42", "#f08c82", "#4d2a80", "#7fb2f0", "#52606d"),
)


@dataclass
class Page:
    board: Board
    summary: Sequence[str]  # a few words each, under the title
    sections: list[Section] = field(default_factory=list)

    @cached_property
    def _contending(self) -> list[Row]:
        """The rows that figures would name, were there colours enough."""
        rows = [row for row in self.board.rows if row.quoted.runs]
        best = {row.method: row for row in reversed(rows)}
        return rows if len(best) < 2 else [row for row in rows if row is best[row.method]]

    @cached_property
    def named(self) -> list[Named]:
        rows = self._contending
        rows = rows if len(rows) <= len(_COLOURS) else rows[:_LEADERS_IN_COLOUR]
        methods, labels = [row.method for row in rows], [row.label for row in rows]
        is_mixed = len({row.is_fresh for row in rows}) > 1
        named = []
        for row, colour in zip(rows, _COLOURS, strict=False):
            label = row.label if labels.count(row.label) == 1 else f"{row.name} {row.label}"
            label = row.method if row.method and methods.count(row.method) == 1 else label
            named.append(Named(row, label + " (search)" * (is_mixed and not row.is_fresh), colour))
        return named

    @cached_property
    def colours(self) -> dict[str, str]:
        return {one.row.name: one.colour for one in self.named}

    @property
    def quantity(self) -> str:
        return wording.quantity(self.board.metric, self.board.deciding.scale)

    @cached_property
    def log_scores(self) -> bool:
        return reads_on_log_axis(self.board.deciding) and reads_on_log_axis(self.board.ranking)

    @cached_property
    def leaderboard(self) -> Table:
        return tables.leaderboard_table(self.board, log=self.log_scores)

    def add(self, title: str, *blocks: Block | None) -> None:
        if present := [block for block in blocks if block is not None]:
            self.sections.append(Section(title, present))

    def curves(
        self, name: str, metrics: Mapping[str, Metric], suffixes: Mapping[str, str] | None = None
    ) -> Chart | None:
        """Of the runs behind each row's score. `suffixes` follow the names in the legend."""
        labels = {one.row.name: one.label for one in self.named}
        sources = [(row, self.board.curves_of(row)) for row in self.board.rows if row.quoted.runs]
        series = [
            Series(
                labels.get(row.name, "") + (suffixes or {}).get(row.name, ""),
                self.colours.get(row.name),
                source,
                bool(row.quoted.diverged),
            )
            for row, source in sources
            if source
        ]
        note = tables.seeds_note([row for row, source in sources if source])
        if lacking := [row.label for row, source in sources if not source]:
            note += f" There are no curves of {wording.some_of(lacking)}."
        return curves_chart(name, series, metrics, self.board.deciding.scale.envs, note.strip())

    def add_scores(self) -> None:
        """What follows from the board alone."""
        board, raw = self.board, tables.raw_table(self.board)
        if not (named := [one for one in self.named if one.row.mark in COMPARED]):
            self.add("Scores", raw)
            return
        compared = sum(row.mark in COMPARED for row in board.rows)
        which = f"The best {len(named)} of {compared:,} are drawn. " * (len(named) < compared)
        note = which + tables.seeds_note([one.row for one in named])
        self.add(
            "Scores",
            intervals_chart(named, self.quantity, note, log=self.log_scores),
            gaps_chart(named, self.quantity, f"{board.gap_caption} {which}".strip()),
            profiles_chart(named, self.quantity, note, log=self.log_scores),
            raw,
        )

    def html(self) -> str:
        environment = jinja2.Environment(
            loader=jinja2.PackageLoader("qsweep.report"),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        environment.filters |= {"breakable": _breakable, "unbroken": _unbroken}
        text = environment.get_template("page.html").render(
            page=self,
            board=self.board,
            strip_width=strips.WIDTH,
            kind_of=lambda block: type(block).__name__,
            file_stem=_file_stem,
        )
        return text.lstrip().encode(errors="backslashreplace").decode()

    def _blocks(self) -> Iterator[Block]:
        yield self.leaderboard
        for section in self.sections:
            yield from section.blocks

    def figure_files(self, kind: Literal["svg", "pdf"], width: float) -> dict[str, bytes]:
        """`width` is in inches."""
        charts = [block for block in self._blocks() if isinstance(block, Chart)]
        return {f"{_file_stem(c.name)}.{kind}": canvas.saved(c.figure(width), kind) for c in charts}

    def table_files(self) -> dict[str, bytes]:
        return {
            name: text.encode(errors="backslashreplace")
            for block in self._blocks()
            if isinstance(block, Table) and block.rows
            for name, text in paper.table_files(block).items()
        }


def reads_on_log_axis(ranking: Ranking) -> bool:
    """Whether the scores are errors in their own units, none of which is 0."""
    scale, compared = ranking.scale, ranking.marked(*COMPARED)
    positive = bool(compared) and all(standing.seed_scores().min() > 0 for standing in compared)
    return scale.is_error and scale.kind == "none" and positive


def _file_stem(name: str) -> str:
    return re.sub(r"[^\w.-]+", "-", name).strip(".-")[:120]


def _unbroken(sentence: str) -> Markup:
    """A browser would end a line at the hyphen of a flag or of a number."""
    whole = r"--[\w-]{1,30}|-?\d[\d.]{0,20}e-\d+|(?<![\w.])-\d[\d.]{0,20}"
    return Markup(re.sub(whole, r'<span class="whole">\g<0></span>', str(escape(sentence))))


def _breakable(label: str) -> Markup:
    """A line may end after a sign, or within a very long word, but never within a number."""
    parts = []
    for piece in pieces(label):
        if len(piece) > 1 and "-" in piece:
            parts.append(Markup('<span class="whole">{}</span>').format(piece))
        else:
            parts.append(escape(piece) + Markup("<wbr>" * (piece in "=(/_" or len(piece) >= 20)))
    return Markup().join(parts)
