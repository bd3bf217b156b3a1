"""One look for every figure, laid out in fixed inches: an automatic layout draws all twice."""

import contextlib
import io
import math
import warnings
from collections.abc import Iterator, Sequence
from typing import Any, Literal

import matplotlib as mpl
import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from qsweep.stats.estimates import Floats

INK, FAINT, GREY = "#1f2933", "#c9d0d8", "#7b8794"
WIDTH = 11.0  # inches
LETTER = 0.069  # the width of an average character of a label, in inches
_GAP_ABOVE, _GAP_BELOW, _LEGEND_LINE = 0.36, 0.56, 0.2
LARGEST = 1e100  # Matplotlib overflows on its way to the ticks of larger numbers
_DECADES = 7  # the most that a log axis shows: an exact answer's error is 1e-16

_STYLE: dict[Any, Any] = {
    "font.sans-serif": ["DejaVu Sans"],
    "font.size": 9,
    "axes.titlesize": 9.5,
    "axes.titlelocation": "left",
    "axes.titley": 1.0,
    "axes.titlepad": 7,
    "axes.edgecolor": GREY,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e9edf1",
    "xtick.bottom": False,
    "ytick.left": False,
    "legend.frameon": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "qsweep",
    "pdf.fonttype": 42,
    "text.parse_math": False,  # a dollar sign in a user's label is a dollar sign
    **dict.fromkeys(("text.color", "axes.labelcolor", "xtick.color", "ytick.color"), INK),
}


@contextlib.contextmanager
def style() -> Iterator[None]:
    """To be in force while figures are made, and while they are saved."""
    with mpl.rc_context(), warnings.catch_warnings(), np.errstate(all="ignore"):
        mpl.rcdefaults()
        mpl.rcParams.update(_STYLE)
        # An SVG keeps its text as text, so the reader's own fonts supply these.
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield


def saved(figure: Figure, kind: Literal["svg", "pdf"]) -> bytes:
    data = io.BytesIO()
    undated: dict[str, Any] = {"CreationDate": None}
    if kind == "svg":
        undated = dict.fromkeys(("Date", "Creator", "Format", "Type"))
    with style():
        figure.savefig(data, format=kind, metadata=undated)
    return data.getvalue()


def shortened(label: str, length: int) -> str:
    """Cut in the middle, because labels often differ only at the end."""
    label = "".join(c if c.isprintable() else " " for c in label)
    keep = (length - 1) // 2
    return label if len(label) <= length else f"{label[:keep]}…{label[-keep:]}"


def panels(
    count: int,
    *,
    legend: Sequence[tuple[str, str]] = (),
    in_pairs: bool = False,
    height: float | None = None,
    left: float = 0.75,
    right: float = 0.2,
    below: float = _GAP_BELOW,
) -> tuple[Figure, list[Axes]]:
    """A grid of axes, over a legend of (label, colour). Margins are for each of the axes."""
    columns = count if count <= 3 else 2 if count == 4 else 3 if count <= 12 else 4
    if count > 4 and in_pairs:
        columns = 4
    rows = math.ceil(count / columns)
    height = height or (3.3 if count <= 2 else 2.1)
    labels = [shortened(label, 96) for label, _ in legend]
    across = max(1, int((WIDTH - 0.75) / (0.6 + LETTER * max(map(len, labels), default=0))))
    legend_height = math.ceil(len(labels) / across) * _LEGEND_LINE + (0.15 if labels else 0)
    cell_width, cell_height = WIDTH / columns, _GAP_ABOVE + height + below
    total = rows * cell_height + legend_height
    figure = Figure(figsize=(WIDTH, total))
    grid = []
    for index in range(count):
        row, column = divmod(index, columns)
        x, y = column * cell_width + left, total - (row + 1) * cell_height + below
        axes = figure.add_axes(
            (x / WIDTH, y / total, (cell_width - left - right) / WIDTH, height / total)
        )
        # Given places spare Matplotlib from measuring every tick label to find them.
        axes.xaxis.set_label_coords(0.5, (0.26 - below) / height)
        axes.yaxis.set_label_coords((0.22 - left) / (cell_width - left - right), 0.5)
        grid.append(axes)
    if labels:
        handles = [Line2D([], [], color=colour, linewidth=2.5) for _, colour in legend]
        corner = (0.68 / WIDTH, legend_height / total)
        figure.legend(
            handles, labels, loc="upper left", bbox_to_anchor=corner, ncols=across, handlelength=1.4
        )
    return figure, grid


def set_title(axes: Axes, title: str) -> None:
    axes.set_title(shortened(title, int((axes.get_position().width * WIDTH + 0.15) / LETTER)))


def tick_text(value: float, _position: int | None = None) -> str:
    for size, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if size <= abs(value) < 1e12:
            return f"{value / size:.6g}{suffix}".replace("-", "−")
    return f"{value + 0.0:.6g}".replace("e-0", "e-").replace("-", "−")


def limits(values: Floats, *, log: bool = False) -> tuple[float, float] | None:
    """A range that holds the values with a margin; None if none can be drawn."""
    values = values[(np.abs(values) < LARGEST) & ((values > 0) | (not log))]
    if len(values) == 0:
        return None
    warped = np.log10(values) if log else values
    low, high = float(warped.min()), float(warped.max())
    low = max(low, high - _DECADES) if log else low
    margin = 0.05 * (high - low) if high - low > 1e-9 * abs(high) else 0.1 * abs(high) or 0.5
    return (10 ** (low - margin), 10 ** (high + margin)) if log else (low - margin, high + margin)


def span(value: Floats, low: Floats, high: Floats, *, log: bool) -> Floats:
    """What an axis must hold of these intervals. A log axis cannot follow one down to 0."""
    return np.concatenate([value, high, np.maximum(low, value / 3) if log else low])


def fit_axis(axes: Axes, which: Literal["x", "y"], values: Floats, *, log: bool = False) -> None:
    """Sets an axis to hold the values, with few ticks. It is linear if none is positive."""
    log = log and limits(values, log=True) is not None
    low, high = limits(values, log=log) or (0.0, 1.0)
    axes.set(**{f"{which}scale": "log"} if log else {})
    axes.set(**{f"{which}lim": (low, high)})
    set_ticks(axes.xaxis if which == "x" else axes.yaxis, low, high, log=log)


def set_ticks(axis: Axis, low: float, high: float, *, log: bool) -> None:
    locator: ticker.Locator = ticker.MaxNLocator(6, steps=[1, 2, 5, 10])
    if log and high > 8 * low:
        subs = (1,) if high > 300 * low else (1, 3) if high > 50 * low else (1, 2, 5)
        locator = ticker.LogLocator(subs=subs, numticks=8)
    ticks = [tick for tick in locator.tick_values(low, high) if low <= tick <= high]
    axis.set_major_locator(ticker.FixedLocator(ticks))
    axis.set_major_formatter(ticker.FuncFormatter(tick_text))
    axis.set_minor_locator(ticker.NullLocator())
