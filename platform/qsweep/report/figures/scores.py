"""The ranked scores themselves: intervals side by side, and performance profiles."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

from qsweep.ranking import wording
from qsweep.ranking.board import Row
from qsweep.report.figures import canvas
from qsweep.stats import estimates

_MOST_DOTS = 400  # in a row


def intervals_figure(
    rows: Sequence[Row], colours: Mapping[str, str], quantity: str, *, log: bool
) -> Figure:
    """Each row's ranking statistic and its interval, over a dot for every run."""
    labels = [canvas.shortened(row.label, 56) for row in rows]
    left = 0.3 + canvas.LETTER * max(map(len, labels))
    figure, (axes,) = canvas.panels(1, height=0.28 * len(rows) + 0.15, left=left)
    places = np.arange(len(rows))
    value, low, high = np.array([row.standing.score.interval for row in rows]).T
    runs = [row.standing.seed_scores() for row in rows]
    scale = rows[0].standing.scale
    # The IQM is used because a few runs lie far out: they must not set the axis either.
    shown = [np.quantile(r, [0.25, 0.75]) if scale.statistic == "iqm" else r for r in runs]
    shown.append(canvas.span(value, low, high, log=log))
    canvas.fit_axis(axes, "x", np.concatenate(shown), log=log)
    for place, scores, row in zip(places, runs, rows, strict=True):
        scores = np.sort(scores)[:: 1 + len(scores) // _MOST_DOTS]
        heights = place + 0.5 * (np.arange(len(scores)) * 0.618 % 1 - 0.5)
        axes.plot(scores, heights, "o", color=colours[row.name], alpha=0.5, markersize=4, mew=0)
    start = axes.get_xlim()[0]
    axes.hlines(places, np.maximum(low, start), high, color=canvas.INK, linewidth=1.6, zorder=3)
    axes.plot(value, places, "|", color=canvas.INK, markersize=11, markeredgewidth=1.8)
    axes.set_yticks(places, labels)
    axes.set_ylim(len(rows) - 0.4, -0.6)
    axes.set_xlabel(quantity)
    canvas.set_title(axes, f"The {wording.STATISTICS[scale.statistic]}, and its 95% interval")
    return figure


def profiles_figure(rows: Sequence[Row], colours: Mapping[str, str], quantity: str) -> Figure:
    """The share of runs that do better than each score (Agarwal et al. 2021)."""
    figure, (axes,) = canvas.panels(1, legend=[(row.label, colours[row.name]) for row in rows])
    scale = rows[0].standing.scale
    runs = np.concatenate([row.standing.seed_scores() for row in rows])
    tail = 0.02 if scale.kind == "human" else 0
    canvas.fit_axis(axes, "x", np.quantile(runs, [tail, 1 - tail]))
    canvas.fit_axis(axes, "y", np.array([0.0, 1.0]))
    thresholds = np.linspace(*axes.get_xlim(), 150)
    for row in reversed(rows):
        scores = scale.sign * row.standing.scores
        share, low, high = estimates.profile(scores, scale.sign * thresholds)
        axes.fill_between(thresholds, low, high, color=colours[row.name], alpha=0.15, linewidth=0)
        axes.plot(thresholds, share, color=colours[row.name], linewidth=1.5)
    axes.set_xlabel(quantity)
    axes.set_ylabel("share of runs that do better")
    return figure
