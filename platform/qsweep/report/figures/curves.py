"""Metrics against env steps or training time: the mean over seeds, with a 95% band."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D
from matplotlib.patches import Polygon
from numpy.typing import NDArray

from qsweep.ranking.scores.configurations import Configuration, Curves
from qsweep.ranking.text.wording import some_of
from qsweep.report.figures import canvas
from qsweep.report.figures.chart import Chart, Panel
from qsweep.spec.file.model import Objective
from qsweep.stats.estimates import Floats, mean_interval
from qsweep_algos.catalog import SCRIPT
from qsweep_algos.metrics import Metric

ERROR_METRIC = "q_error"  # always drawn on log-log axes
# Metrics that show that a latent was measured on listed states, and so can be drawn.
PROBED = {"reward_error", "bisimulation_agreement", "position_r2"}
_MOST_PANELS = 60  # for one metric; several get as many envs as fit in half of these
_MOST_GREY = 100
_MOST_POINTS = 200
_TIME = (
    "Time is one seed's mean share of the CPU time of training, without compiling or evaluation, "
    "so it is less where more seeds train together."
)


@dataclass(frozen=True)
class Series:
    label: str
    colour: str | None  # None draws it in grey, with no band and no name
    source: Curves
    diverged: bool = False

    @property
    def is_script(self) -> bool:
        return isinstance(self.source, Configuration) and self.source.first.algorithm == SCRIPT

    def seconds(self, env: str, steps: NDArray[np.int64]) -> Floats:
        """Of training. A score file has none."""
        if isinstance(self.source, Configuration):
            return self.source.train_seconds(env, steps)
        return np.full(len(steps), np.nan)


def curves_chart(
    name: str,
    series: Sequence[Series],
    metrics: Mapping[str, Metric],
    envs: Sequence[str],
    seeds_note: str = "",
    *,
    by_time: bool = False,
    objective: Objective | None = None,
) -> Chart | None:
    """A panel for each metric on each env that has a value of it. None if there is no such pair."""
    most = _MOST_PANELS if len(metrics) <= 1 else max(1, _MOST_PANELS // 2 // len(metrics))
    named = [one for one in series if one.colour]
    grey = others = [one for one in series if not one.colour]
    if len(grey) > _MOST_GREY:
        grey = [grey[i] for i in np.linspace(0, len(grey) - 1, _MOST_GREY).astype(int)]
    plots = [
        _Plot(
            bands,
            key,
            metric,
            (metric.label, env) if len(metrics) > 1 else (env,),
            by_time,
            _threshold(objective, key, env),
        )
        for key, metric in metrics.items()
        for env in envs[:most]
        if (bands := _bands([*grey, *reversed(named)], env, key, by_time))
    ]
    if not plots:
        return None
    drawn = {id(one) for plot in plots for one, _ in plot.bands}
    legend = [(one.label, one.colour) for one in named if one.colour and id(one) in drawn]
    if shown := sum(id(one) in drawn for one in grey):
        some = f"{shown} of the " if shown < len(others) else "the "
        legend.append((f"{some}other {len(others):,}", canvas.FAINT))
    unseen = (one for one in named if by_time and id(one) not in drawn)
    untimed = [one.label for one in unseen if _bands([one], plots[0].title[-1], plots[0].key)]
    has_bands = any(one.colour and np.isfinite(b[2]).any() for p in plots for one, b in p.bands)
    caption = [
        f"{plots[0].metric.label}." if len(metrics) == 1 else "",
        *(
            f"{way} is better" + f" for {some_of(keys, 8)}" * (len(metrics) > 1) + "."
            for mode, way in (("max", "Higher"), ("min", "Lower"))
            if (keys := [*dict.fromkeys(p.key for p in plots if p.metric.mode == mode)])
        ),
        "The mean over seeds" + (", with its 95% interval." if has_bands else "."),
        "The dashed line is the threshold." * any(np.isfinite(p.threshold) for p in plots),
        _TIME * by_time,
        "A script's is its whole time." * (by_time and any(one.is_script for one in series)),
        seeds_note,
        f"No time was stored for {some_of(untimed)}." * bool(untimed),
        "A diverged seed leaves the mean from then on." * any(one.diverged for one in series),
        *dict.fromkeys(plot.overrun() for plot in plots),
        f"The first {most} of {len(envs)} envs are shown." * (len(envs) > most),
    ]
    above = 0.27 + 0.14 * (len(metrics) > 1)
    panels = [Panel(plot.draw, env=plot.title[-1], above=above) for plot in plots]
    return Chart(name, panels, " ".join(filter(None, caption)), legend)


def _threshold(objective: Objective | None, metric: str, env: str) -> float:
    found = objective.on(env).threshold if objective and objective.metric == metric else None
    return found if isinstance(found, int | float) else np.nan


def _bands(
    series: Sequence[Series], env: str, metric: str, by_time: bool = False
) -> list[tuple[Series, Floats]]:
    """Rows of steps or seconds, mean, low and high, for each series that has a value."""
    bands = []
    for one in series:
        steps, values = one.source.curves(env, metric)
        known = ~np.isnan(values).all(axis=1)
        if known.any():
            steps, values = steps[known], values[known]
            rows = np.unique(np.linspace(0, len(steps) - 1, _MOST_POINTS).round().astype(int))
            x = one.seconds(env, steps[rows]) if by_time else steps[rows]
            if np.isfinite(x).all() and (x[-1] > 0 or not by_time):
                bands.append((one, np.array([x, *mean_interval(values[rows])])))
    return bands


@dataclass(frozen=True)
class _Plot:
    bands: Sequence[tuple[Series, Floats]]
    key: str
    metric: Metric
    title: tuple[str, ...]  # its lines; the last is the env
    by_time: bool
    threshold: float  # NaN for none

    @cached_property
    def held(self) -> Floats:
        """What the y axis holds. A seed on its way to diverging must not flatten everyone else."""
        sound = [band for one, band in self.bands if one.colour and not one.diverged]
        values = np.hstack(sound or [band for _, band in self.bands])[1:].ravel()
        return np.r_[values, self.threshold]

    def overrun(self) -> str:
        """Why something leaves the axes, if it does."""
        logarithmic = self.metric.log_scale and canvas.limits(self.held, log=True)
        if logarithmic and (self.held < logarithmic[0]).any():
            return "What comes down to zero, or all but, leaves the log axis at the bottom."
        low, high = logarithmic or canvas.limits(self.held) or (0, 1)
        beyond = {
            "those that diverged" if one.colour else "the grey curves": None
            for one, band in self.bands
            if ((drawn := band[1:] if one.colour else band[1]) < low).any() or (drawn > high).any()
        }
        return f"The axes do not follow {' or '.join(beyond)}." * bool(beyond)

    def draw(self, axes: Axes) -> None:
        steps = np.unique(np.concatenate([band[0] for _, band in self.bands]))
        log_spaced = len(steps) > 3 and np.median(steps) < 0.2 * steps[-1]
        canvas.fit_axis(axes, "x", steps, log=self.key == ERROR_METRIC or bool(log_spaced))
        canvas.fit_axis(axes, "y", self.held, log=self.metric.log_scale)
        canvas.set_title(axes, *self.title)
        canvas.set_labels(
            axes, "CPU-seconds of training" if self.by_time else "env steps", self.key
        )
        if np.isfinite(self.threshold):
            axes.axhline(self.threshold, color=canvas.GREY, lw=0.8, ls="--")
        bottom, top = axes.get_ylim()
        floor = bottom / 10 if axes.get_yscale() == "log" else 2 * bottom - top
        grey = []
        for one, band in self.bands:
            x, (mean, low, high) = band[0], band[1:].clip(floor, top + 10 * (top - bottom))
            if not one.colour and len(x) > 1:
                grey.append(np.column_stack([x, mean]))
                continue
            colour = one.colour or canvas.FAINT
            gid, marker = canvas.pickable(colour), "o" if len(x) == 1 else ""
            axes.add_artist(Line2D(x, mean, lw=1.4, color=colour, marker=marker, ms=4, gid=gid))
            if one.colour and (known := ~np.isnan(low)).any():
                outline = [np.r_[x[known], x[known][::-1]], np.r_[low[known], high[known][::-1]]]
                shade = Polygon(np.column_stack(outline), fc=colour, alpha=0.15, lw=0, gid=gid)
                axes.add_artist(shade)
        faint = LineCollection(grey, colors=canvas.FAINT, linewidths=0.7, zorder=0.9)
        axes.add_collection(faint, autolim=False)


def lineage_panel(name: str, knots: Sequence[Sequence[float]], last_step: int) -> Panel:
    """The value of a setting over the training of one PBT member's weights."""
    steps, values = np.array([*knots, [max(last_step, knots[-1][0]), knots[-1][1]]]).T

    def draw(axes: Axes) -> None:
        axes.step(steps, values, where="post", color=canvas.INK)
        canvas.fit_axis(axes, "x", steps)
        canvas.fit_axis(axes, "y", values, log=values.max() > 10 * values.min() > 0)
        canvas.set_title(axes, name)
        canvas.set_labels(axes, "env steps")

    return Panel(draw)
