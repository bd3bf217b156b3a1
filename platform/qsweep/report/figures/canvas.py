"""One look for every figure: its style, and axes with few, short ticks."""

import contextlib
import io
import logging
import warnings
from collections.abc import Iterator
from typing import Any, Literal

import matplotlib as mpl
import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.mathtext import MathTextParser

from qsweep.report.labels import shortened
from qsweep.stats.estimates import Floats

INK, FAINT, GREY = "#1f2933", "#c9d0d8", "#7b8794"
ACCENT, ALARM = "#2563c9", "#c2402f"
LETTER = 0.064  # the width of an average character of a label, in inches
LARGEST = 1e100  # Matplotlib overflows on its way to the ticks of larger numbers
_DECADES = 7  # the most that a log axis shows: an exact answer's error is 1e-16

_STYLE: dict[Any, Any] = {
    "font.sans-serif": ["DejaVu Sans"],
    "font.size": 8,
    "axes.titlesize": 8,
    "axes.titlelocation": "left",
    "axes.titley": 1.0,
    "axes.titlepad": 6,
    "axes.edgecolor": GREY,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e9edf1",
    "xtick.bottom": False,
    "ytick.left": False,
    "xtick.major.pad": 0,
    "ytick.major.pad": 0,
    "legend.frameon": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "qsweep",
    "pdf.fonttype": 42,
    "text.parse_math": False,  # a dollar sign in a user's label is a dollar sign
    **dict.fromkeys(("text.color", "axes.labelcolor", "xtick.color", "ytick.color"), INK),
}

logging.getLogger("matplotlib.mathtext").setLevel(logging.ERROR)  # of each glyph that it lacks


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


def formula_image(formula: str) -> tuple[bytes, float, float]:
    """An SVG for a line of the page, with its height and its depth below the line in ems."""
    data, font = io.BytesIO(), FontProperties(size=10)
    with style(), mpl.rc_context({"svg.fonttype": "path", "text.parse_math": True}):
        width, height, depth, *_ = MathTextParser("path").parse(formula, 72, font)
        figure = Figure(figsize=((width + 1) / 72, (height + 2) / 72), frameon=False)
        figure.text(0, (depth + 1) / (height + 2), formula, fontproperties=font)
        figure.savefig(data, format="svg", metadata={"Date": None})
    return data.getvalue(), (height + 2) / 10, (depth + 1) / 10


def width_of(axes: Axes) -> float:
    """In inches."""
    return axes.get_position().width * axes.figure.bbox.width / axes.figure.dpi


def set_title(axes: Axes, *lines: str) -> None:
    length = int((width_of(axes) + 0.1) / LETTER)
    axes.set_title("\n".join(shortened(line, length) for line in lines))


def set_labels(axes: Axes, x: str, y: str = "") -> None:
    width = width_of(axes)
    height = axes.get_position().height * axes.figure.bbox.height / axes.figure.dpi
    axes.set_xlabel(shortened(x, int((width + 0.2) / LETTER)))
    axes.set_ylabel(shortened(y, int((height + 0.5) / LETTER)))


def pickable(colour: str) -> str:
    """The id of an artist that belongs to the row of this colour, which the page can pick out."""
    return f"series{colour}"


def tick_text(value: float, _position: float | None = None) -> str:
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
    locator: ticker.Locator = ticker.MaxNLocator(5, steps=[1, 2, 2.5, 5, 10], min_n_ticks=3)
    if log and high > 8 * low:
        subs = (1,) if high > 200 * low else (1, 3) if high > 30 * low else (1, 2, 5)
        locator = ticker.LogLocator(subs=subs, numticks=6)
    ticks = [tick for tick in locator.tick_values(low, high) if low <= tick <= high]
    axis.set_major_locator(ticker.FixedLocator(ticks))
    axis.set_major_formatter(ticker.FuncFormatter(tick_text))
    axis.set_minor_locator(ticker.NullLocator())
