"""The ranked scores themselves: intervals side by side, gaps, and performance profiles."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes

from qsweep.ranking.board import Row
from qsweep.ranking.text import wording
from qsweep.report.figures import canvas
from qsweep.report.figures.chart import Chart, Panel
from qsweep.stats import estimates
from qsweep.stats.estimates import Floats

_MOST_DOTS = 400  # in a row


@dataclass(frozen=True)
class Named:
    """A row as figures show it."""

    row: Row
    label: str
    colour: str


def draw_intervals(axes: Axes, intervals: Floats, colours: Sequence[str]) -> None:
    """One (value, low, high) on each row of a panel whose x axis is set."""
    for place, ((value, low, high), colour) in enumerate(zip(intervals, colours, strict=True)):
        ends = np.clip([low, high], *axes.get_xlim())
        axes.plot(ends, [place, place], color=colour, linewidth=1.6, solid_capstyle="butt")
        axes.plot(value, place, "|", color=colour, markersize=9, markeredgewidth=1.8)


def intervals_chart(named: Sequence[Named], quantity: str, note: str, *, log: bool) -> Chart:
    """Each row's ranking statistic and its interval, over dots for its runs."""
    intervals = np.array([one.row.quoted.score.interval for one in named])
    runs = [np.sort(one.row.quoted.seed_scores()) for one in named]
    statistic = named[0].row.quoted.scale.aggregate
    # The IQM is used because a few runs lie far out: they must not set the axis either.
    middles = [np.quantile(r, [0.25, 0.75]) if statistic == "iqm" else r for r in runs]
    held = np.concatenate([*middles, canvas.span(*intervals.T, log=log)])
    start, end = canvas.limits(held, log=log) or (0, 1)
    inside = [scores[(start <= scores) & (scores <= end)] for scores in runs]
    dots = [scores[:: 1 + len(scores) // (_MOST_DOTS + 1)] for scores in inside]

    def draw(axes: Axes) -> None:
        canvas.fit_axis(axes, "x", held, log=log)
        spread = 0.13 * (axes.get_ylim()[0] - len(named) + 1) / 0.145  # 0.13 inches
        for place, (scores, one) in enumerate(zip(dots, named, strict=True)):
            heights = place + spread * (np.arange(len(scores)) * 0.618 % 1 - 0.5)
            gid = canvas.pickable(one.colour)
            axes.plot(scores, heights, "o", c=one.colour, alpha=0.5, ms=3.5, mew=0, gid=gid)
        draw_intervals(axes, intervals, [canvas.INK] * len(named))
        canvas.set_labels(axes, f"{wording.STATISTICS[statistic]} {quantity}")

    total, within, drawn = (sum(map(len, each)) for each in (runs, inside, dots))
    caption = f"The {wording.STATISTICS[statistic]} and its 95% interval. "
    if drawn == total:
        caption += "Each dot is one run."
    else:
        why = [f"{total - within:,} lie beyond the axis"] * (within < total)
        why += ["long rows are thinned evenly"] * (drawn < within)
        caption += f"The dots are {drawn:,} of the {total:,} runs: {', and '.join(why)}."
    panel = Panel(draw, rows=[one.label for one in named], above=0.1)
    return Chart("scores", [panel], f"{caption} {note}".strip())


def gaps_chart(named: Sequence[Named], quantity: str, caption: str) -> Chart | None:
    """How far the leader is ahead of each rival, or each method of the baseline."""
    if not (rivals := [(one, gap) for one in named if (gap := one.row.gap)]):
        return None
    intervals = np.array([(gap.value, gap.low, gap.high) for _, gap in rivals])

    def draw(axes: Axes) -> None:
        canvas.fit_axis(axes, "x", np.r_[0, intervals.ravel()])
        axes.axvline(0, color=canvas.GREY, linewidth=0.8)
        draw_intervals(axes, intervals, [one.colour for one, _ in rivals])
        lead = "gap to the baseline" if named[0].row.verdict.baseline else "the leader's lead"
        canvas.set_labels(axes, f"{lead} in {quantity}")

    return Chart("gaps", [Panel(draw, rows=[one.label for one, _ in rivals], above=0.1)], caption)


def profiles_chart(named: Sequence[Named], quantity: str, note: str, *, log: bool) -> Chart:
    """The share of runs that do better than each score (Agarwal et al. 2021)."""
    scale = named[0].row.quoted.scale
    runs = np.concatenate([one.row.quoted.seed_scores() for one in named])
    tail = 0.02 if scale.aggregate == "iqm" else 0

    def draw(axes: Axes) -> None:
        canvas.fit_axis(axes, "x", np.quantile(runs, [tail, 1 - tail]), log=log)
        canvas.fit_axis(axes, "y", np.array([0.0, 1.0]))
        at = (np.geomspace if axes.get_xscale() == "log" else np.linspace)(*axes.get_xlim(), 150)
        for one in reversed(named):
            scores, gid = scale.sign * one.row.quoted.scores, canvas.pickable(one.colour)
            share, low, high = estimates.profile(scores, scale.sign * at)
            axes.fill_between(at, low, high, color=one.colour, alpha=0.15, linewidth=0, gid=gid)
            axes.plot(at, share, color=one.colour, linewidth=1.4, gid=gid)
        canvas.set_labels(axes, quantity, "share of runs that do better")

    bands = ", with 95% bands" * any(one.row.quoted.seeds > 1 for one in named)
    caption = f"Performance profiles{bands}. A higher curve is better. {note}".strip()
    legend = [(one.label, one.colour) for one in named]
    return Chart("profiles", [Panel(draw, above=0.1)], caption, legend)
