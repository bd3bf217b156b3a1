"""A chart is a list of panels, laid out in fixed inches: an automatic layout draws all twice.

The page draws each panel by itself, so that they flow to fit any screen. A file has them together,
over the legend, at the width that was asked for. Text has the same size in both.
"""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.text import Text

from qsweep.report.figures import canvas
from qsweep.report.labels import has_maths, told_apart, wrapped

PAGE_WIDTH = 4.3  # inches, of a panel on the page: on a phone its text is then 9 pixels high
_NARROWEST = 3.0  # of a panel that has another beside it
_TALLEST, _NARROWEST_OF_MANY = 6.0, 2.2  # Panels shrink where they would not fit a paper's page.
_LINE = 0.135  # the height of a line of text
_LONGEST_NAME = 110


@dataclass(frozen=True)
class Panel:
    """Sizes are in inches. `rows` names horizontal strips, which lie at y = 0, 1, ... downwards."""

    draw: Callable[[Axes], None]
    env: str | None = None  # if it shows this one alone
    rows: Sequence[str] = ()
    height: float | None = None  # by default, in proportion to its width
    width: float = PAGE_WIDTH  # on the page
    left: float = 0.62
    right: float = 0.16
    above: float = 0.27
    below: float = 0.42


@dataclass(frozen=True)
class Chart:
    name: str  # of its file
    panels: Sequence[Panel]
    caption: str = ""
    legend: Sequence[tuple[str, str]] = ()  # labels and colours

    def figure(self, width: float) -> Figure:
        with canvas.style():
            return _laid_out(self.panels, self.legend, width)

    def svg(self, panel: Panel) -> Markup:
        """Matplotlib has escaped the text in it. Its style sheet would apply to the whole page."""
        with canvas.style():
            text = canvas.saved(_laid_out([panel], (), panel.width), "svg").decode()
        text = re.sub(r"<style.*?</style>", "", text[text.index("<svg") :], count=1)
        return Markup(text.replace('<g id="series#', '<g data-series="#'))


class _Cell:
    """A panel at a given width. Its rows' names stand at the left or, if too long, above each."""

    def __init__(self, panel: Panel, width: float) -> None:
        self.panel, self.left, self.names = panel, panel.left, []
        self.height = panel.height or min(3.0, 0.62 * (width - panel.left))
        if panel.rows:
            needed = 0.16 + canvas.LETTER * max(map(len, panel.rows))
            self.beside = needed < 0.45 * width
            length = int((width - 0.4) / canvas.LETTER)
            self.names = [wrapped(name, length) for name in told_apart(panel.rows, length)]
            lines = max(name.count("\n") + 1 for name in self.names)
            self.left = max(needed, 0.25) if self.beside else 0.25
            self.step = 0.23 + (0 if self.beside else lines * _LINE)
            self.height = self.step * len(panel.rows) + 0.06
        self.width = max(0.3, width - self.left - panel.right)
        self.total = panel.above + self.height + panel.below

    def draw(self, figure: Figure, x: float, top: float) -> None:
        panel, (width, height) = self.panel, figure.get_size_inches()
        x, y = x + self.left, top - panel.above - self.height
        axes = figure.add_axes((x / width, y / height, self.width / width, self.height / height))
        # Given places spare Matplotlib from measuring every tick label to find them.
        axes.xaxis.set_label_coords(0.5, (0.2 - panel.below) / self.height)
        axes.yaxis.set_label_coords((0.16 - self.left) / self.width, 0.5)
        if self.names:
            half = 0.145 / self.step
            axes.set_ylim(len(self.names) - 1 + half, half - 1 - 0.06 / self.step)
            axes.set_yticks(range(len(self.names)), self.names if self.beside else [])
            for place, name in enumerate([] if self.beside else self.names):
                at = axes.get_yaxis_transform()
                axes.text(0.01, place - 0.7 * half, name, transform=at, va="bottom")
            _set_maths([*axes.texts, *axes.get_yticklabels()])
        panel.draw(axes)


def _set_maths(texts: Sequence[Text]) -> None:
    for text in texts:
        text.set_parse_math(has_maths(text.get_text()))


def _laid_out(panels: Sequence[Panel], legend: Sequence[tuple[str, str]], width: float) -> Figure:
    columns = max(1, min(len(panels), int(width / _NARROWEST)))
    are_plain = not any(panel.rows or panel.height for panel in panels)
    if (
        are_plain
        and math.ceil(len(panels) / columns) * _Cell(panels[0], width / columns).total > _TALLEST
    ):
        columns = max(columns, min(len(panels), int(width / _NARROWEST_OF_MANY)))
    columns = math.ceil(len(panels) / math.ceil(len(panels) / columns))  # no nearly empty last row
    cells = [_Cell(panel, width / columns) for panel in panels]
    rows = [cells[first : first + columns] for first in range(0, len(cells), columns)]
    heights = [max(cell.total for cell in row) for row in rows]

    length = int((width - 0.6) / canvas.LETTER)
    names = told_apart([label for label, _ in legend], _LONGEST_NAME)
    names = [wrapped(name, length) for name in names]
    longest = max((len(line) for name in names for line in name.split("\n")), default=0)
    across = max(1, int((width - 0.1) / (0.45 + canvas.LETTER * longest)))
    tallest = sorted((name.count("\n") + 1 for name in names), reverse=True)
    below = sum(n * _LINE + 0.035 for n in tallest[: math.ceil(len(names) / across)]) + 0.1
    top = sum(heights) + (below if names else 0)

    figure = Figure(figsize=(width, top))
    if names:
        key = figure.legend(
            [Line2D([], [], color=colour, linewidth=2.5) for _, colour in legend],
            names,
            loc="upper center",
            bbox_to_anchor=(0.5, below / top),
            ncols=across,
            handlelength=1.2,
            labelspacing=0.35,
            columnspacing=1.4,
            borderpad=0,
        )
        _set_maths(key.texts)
    for row, height in zip(rows, heights, strict=True):
        for column, cell in enumerate(row):
            cell.draw(figure, column * width / columns, top)
        top -= height
    return figure
