"""One self-contained HTML page: a board's verdict and leaderboard, then any further sections."""

import base64
import itertools
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import jinja2
from markupsafe import Markup, escape
from matplotlib.colors import to_rgb

from qsweep.ranking.board import Board, Row
from qsweep.ranking.colours import PALETTE
from qsweep.ranking.scores.ranking import Ranking
from qsweep.ranking.scores.standings import COMPARED
from qsweep.ranking.text import wording
from qsweep.report import marks, paper, strips, tables
from qsweep.report.blocks import Block, Section, Table
from qsweep.report.figures import canvas
from qsweep.report.figures.chart import Chart
from qsweep.report.figures.curves import Series, curves_chart
from qsweep.report.figures.scores import Named, gaps_chart, intervals_chart, profiles_chart
from qsweep.report.labels import has_maths, pieces
from qsweep.report.style import Style
from qsweep.spec.file.model import Objective
from qsweep_algos.metrics import Metric

_LEADERS_IN_COLOUR = 8  # when there are more rows than colours
_ALIKE = 0.16  # the distance in RGB under which two colours are taken for each other


@dataclass
class Page:
    board: Board
    summary: Sequence[str]  # a few words each, under the title
    style: Style
    objective: Objective | None = None  # a sweep's, whose threshold is drawn
    sections: list[Section] = field(default_factory=list)

    @cached_property
    def _drawn(self) -> list[Row]:
        """Each method's best, or all rows. Of too many, the leaders and each env's own best."""
        board = self.board
        rows = [row for row in board.listed if row.quoted.runs]
        best = {row.method: row for row in reversed(rows)}
        rows = rows if len(best) < 2 else [row for row in rows if row is best[row.method]]
        if len(rows) <= len(PALETTE):
            return rows
        leaders = (a.leader for a in (*board.by_env.values(), *board.ranking.by_env.values()))
        names = {row.name for row in rows[:_LEADERS_IN_COLOUR]}
        names |= {leader.contender.name for leader in leaders if leader}
        return [row for row in rows if row.name in names][: len(PALETTE)]

    @cached_property
    def named(self) -> list[Named]:
        rows = sorted(self._drawn, key=self.style.place)
        methods, labels = [row.method for row in rows], [row.label for row in rows]
        is_mixed = len({row.is_fresh for row in rows}) > 1
        named = []
        for row in rows:
            label = row.label if labels.count(row.label) == 1 else f"{row.name} {row.label}"
            label = row.method_label if row.method and methods.count(row.method) == 1 else label
            label += " (search)" * (is_mixed and not row.is_fresh)
            named.append(Named(row, label, self.colours[row.name]))
        return named

    @cached_property
    def colours(self) -> dict[str, str]:
        """The user's, or else the board's. One that another's would hide takes a free one."""
        found = {row.name: given for row in self._drawn if (given := self.style.colour(row))}

        def distance(colour: str) -> float:
            return min((math.dist(to_rgb(colour), to_rgb(c)) for c in found.values()), default=1)

        left = {row.name for row in self._drawn} - found.keys()
        for name, own in self.board.colours.items():
            if name in left and distance(own) >= _ALIKE:
                found[name] = own
        for name in sorted(left - found.keys()):
            found[name] = max(PALETTE, key=distance)
        return found

    @cached_property
    def ranks(self) -> dict[str, int]:
        """A baseline is listed first, whatever its rank."""
        return {row.name: rank for rank, row in enumerate(self.board.rows, 1)}

    @property
    def quantity(self) -> str:
        return wording.quantity(self.board.metric, self.board.deciding.scale)

    @cached_property
    def log_scores(self) -> bool:
        return reads_on_log_axis(self.board.deciding) and reads_on_log_axis(self.board.ranking)

    @cached_property
    def leaderboard(self) -> Table:
        return tables.leaderboard_table(self.board, log=self.log_scores).signed()

    def add(self, title: str, *blocks: Block | None) -> None:
        if present := [b.signed() if isinstance(b, Table) else b for b in blocks if b is not None]:
            self.sections.append(Section(title, present))

    def curves(
        self,
        name: str,
        metrics: Mapping[str, Metric],
        suffixes: Mapping[str, str] | None = None,
        *,
        by_time: bool = False,
    ) -> Chart | None:
        """Of the runs behind each row's score. `suffixes` follow the names in the legend."""
        labels = {one.row.name: one.label for one in self.named}
        rows = sorted(self.board.listed, key=self.style.place)
        sources = [(row, self.board.curves_of(row)) for row in rows if row.quoted.runs]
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
        drawn = [row for row, source in sources if source]
        note = f"{tables.setting_of(drawn)} {tables.seeds_note(drawn)}" if drawn else ""
        if lacking := [row.label for row, source in sources if not source]:
            note += f" There are no curves of {wording.some_of(lacking)}."
        envs = self.board.deciding.scale.envs
        return curves_chart(
            name, series, metrics, envs, note.strip(), by_time=by_time, objective=self.objective
        )

    def both_curves(self, name: str, metrics: Mapping[str, Metric]) -> list[Chart | None]:
        return [self.curves(name, metrics), self.curves(f"{name}-by-time", metrics, by_time=True)]

    def add_scores(self) -> None:
        """What follows from the board alone."""
        board, raw = self.board, tables.raw_tables(self.board)
        if not (named := [one for one in self.named if one.row.mark in COMPARED]):
            self.add("Scores", *raw)
            return
        compared = sum(row.mark in COMPARED for row in board.rows)
        which = f"The best {len(named)} of {compared:,} are drawn. " * (len(named) < compared)
        rows = [one.row for one in named]
        setting = f"{tables.setting_of(rows)} {wording.scale_note(board.deciding.scale)} {which}"
        note = setting + tables.seeds_note(rows)
        self.add(
            "Scores",
            intervals_chart(named, self.quantity, note, log=self.log_scores),
            gaps_chart(named, self.quantity, f"{board.gap_caption} {note}".strip()),
            profiles_chart(named, self.quantity, note, log=self.log_scores),
            *raw,
        )

    def html(self) -> str:
        environment = jinja2.Environment(
            loader=jinja2.PackageLoader("qsweep.report"),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        environment.filters |= {
            "breakable": _breakable,
            "has_maths": has_maths,
            "unbroken": _unbroken,
        }
        text = environment.get_template("page.html").render(
            page=self,
            board=self.board,
            strip_width=strips.WIDTH,
            signs=marks.MEANINGS,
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
        files = {}
        for chart in charts:
            name = _file_stem(chart.name)
            files[f"{name}.{kind}"] = canvas.saved(chart.figure(width), kind)
            for file, text in paper.caption_files(name, chart.caption, self.board.title).items():
                files[file] = text.encode(errors="backslashreplace")
        return files

    def table_files(self) -> dict[str, bytes]:
        return {
            name: text.encode(errors="backslashreplace")
            for block in self._blocks()
            if isinstance(block, Table) and block.rows
            for name, text in paper.table_files(
                block.ordered(self.style.place), self.board.title
            ).items()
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
    parts, is_maths, found = [], has_maths(label), ["", *pieces(label)]
    for before, piece in itertools.pairwise(found):
        if is_maths and piece.startswith("$"):
            image, height, depth = canvas.formula_image(piece)
            look = f"height:{height:.2f}em;vertical-align:{-depth:.2f}em"
            tag = Markup('<img alt="{}" style="{}" src="data:image/svg+xml;base64,{}">')
            parts.append(tag.format(piece, look, base64.b64encode(image).decode()))
        elif len(piece) > 1 and "-" in piece:
            parts.append(Markup('<span class="whole">{}</span>').format(piece))
        else:
            ahead = len(label) > 20 and before.isalnum() and piece.isalnum()
            after = piece in "=(/_" and before != " "
            parts += [Markup("<wbr>" * ahead), escape(piece), Markup("<wbr>" * after)]
    return Markup().join(parts)
