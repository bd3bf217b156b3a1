"""Metrics against env steps: the mean over seeds, in a band of its 95% interval."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.figure import Figure

from qsweep.ranking.configurations import Configuration
from qsweep.report.figures import canvas
from qsweep.stats.estimates import Floats, mean_interval
from qsweep_algos.metrics import Metric

ERROR_METRIC = "q_error"  # always drawn on log-log axes
_MOST_GREY = 100
_MOST_POINTS = 200


@dataclass(frozen=True)
class Series:
    label: str
    colour: str | None  # None draws it in grey, with no band and no name
    configuration: Configuration
    diverged: bool = False


def curves_figure(
    series: Sequence[Series], metrics: Mapping[str, Metric], envs: Sequence[str]
) -> Figure | None:
    """A panel for each metric on each env that has a value of it. None if there is no such pair."""
    named = [one for one in series if one.colour]
    grey = [one for one in series if not one.colour]
    legend = [(one.label, one.colour) for one in named if one.colour]
    if grey:
        drawn = min(len(grey), _MOST_GREY)
        some = f"{drawn} of " if drawn < len(grey) else ""
        legend.append((f"{some}the other {len(grey):,}", canvas.FAINT))
        grey = [grey[i] for i in np.linspace(0, len(grey) - 1, drawn).astype(int)]
    plots = [
        (metric, env, bands)
        for metric in metrics
        for env in envs
        if (bands := _bands([*grey, *reversed(named)], env, metric))
    ]
    if not plots:
        return None
    figure, grid = canvas.panels(len(plots), legend=legend, in_pairs=len(envs) % 2 == 0)
    for axes, (metric, env, bands) in zip(grid, plots, strict=True):
        _draw(axes, bands, metrics[metric].log_scale, log_steps=metric == ERROR_METRIC)
        one_metric = len(metrics) == 1
        canvas.set_title(axes, env if one_metric else metrics[metric].label)
        axes.set_ylabel(canvas.shortened(metric, 30))
        on_env = "" if one_metric or len(envs) == 1 else f" on {canvas.shortened(env, 26)}"
        axes.set_xlabel(f"env steps{on_env}")
    return figure


def _bands(series: Sequence[Series], env: str, metric: str) -> list[tuple[Series, Floats]]:
    """Rows of steps, mean, low and high, for each series that has a value."""
    bands = []
    for one in series:
        steps, values = one.configuration.curves(env, metric)
        if not np.isnan(values).all():
            rows = np.unique(np.linspace(0, len(steps) - 1, _MOST_POINTS).round().astype(int))
            bands.append((one, np.array([steps[rows], *mean_interval(values[rows])])))
    return bands


def _is_log_spaced(steps: Floats) -> bool:
    return len(steps) > 3 and np.median(steps) < 0.2 * steps[-1]


def _draw(
    axes: Axes, bands: Sequence[tuple[Series, Floats]], log_scale: bool, *, log_steps: bool
) -> None:
    steps = np.unique(np.concatenate([band[0] for _, band in bands]))
    canvas.fit_axis(axes, "x", steps, log=log_steps or _is_log_spaced(steps))
    # A seed on its way to diverging must not flatten everyone else.
    sound = [band for one, band in bands if one.colour and not one.diverged]
    sound = sound or [band for _, band in bands]
    _, means, lows, highs = np.hstack(sound)
    # Typical bands fit on the axis. The widest, of two or three seeds, may run off it.
    widths = np.sort(np.nan_to_num(highs - means))
    room = max(0.2 * (np.nanmax(means) - np.nanmin(means)), 1.2 * widths[len(widths) // 2])
    lows, highs = lows.clip(np.nanmin(means) - room), highs.clip(None, np.nanmax(means) + room)
    canvas.fit_axis(axes, "y", canvas.span(means, lows, highs, log=log_scale), log=log_scale)

    bottom, top = axes.get_ylim()
    floor = bottom / 10 if axes.get_yscale() == "log" else 2 * bottom - top
    lines, shades, shade_colours = [], [], []
    for one, band in bands:
        x, (mean, low, high) = band[0], band[1:].clip(floor, top + 10 * (top - bottom))
        lines.append(np.column_stack([x, mean]))
        if (known := ~np.isnan(mean)).sum() == 1:
            axes.plot(x[known], mean[known], "o", color=one.colour or canvas.FAINT, markersize=4)
        if one.colour and (known := ~np.isnan(low)).any():
            outline = [np.r_[x[known], x[known][::-1]], np.r_[low[known], high[known][::-1]]]
            shades.append(np.column_stack(outline))
            shade_colours.append(one.colour)
    shading = PolyCollection(shades, facecolors=shade_colours, alpha=0.15, linewidths=0)
    axes.add_collection(shading, autolim=False)
    colours = [one.colour or canvas.FAINT for one, _ in bands]
    thickness = [1.5 if one.colour else 0.7 for one, _ in bands]
    axes.add_collection(LineCollection(lines, colors=colours, linewidths=thickness), autolim=False)


def lineage_figure(knots: Mapping[str, Sequence[Sequence[float]]], last_step: int) -> Figure:
    """The value of each setting over the training of one PBT member's weights."""
    figure, grid = canvas.panels(len(knots), height=2.4)
    for axes, (name, points) in zip(grid, knots.items(), strict=True):
        steps, values = np.array([*points, [max(last_step, points[-1][0]), points[-1][1]]]).T
        axes.step(steps, values, where="post", color=canvas.INK)
        canvas.fit_axis(axes, "x", steps)
        canvas.fit_axis(axes, "y", values, log=values.max() > 10 * values.min() > 0)
        canvas.set_title(axes, name)
        axes.set_xlabel("env steps")
    return figure
