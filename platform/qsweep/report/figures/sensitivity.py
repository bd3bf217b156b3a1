"""How the search's score depends on each swept setting."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Literal

import numpy as np
from matplotlib.axes import Axes

from qsweep.ranking.scores.ranking import Ranking
from qsweep.ranking.scores.standings import COMPARED, Standing
from qsweep.ranking.settings import Setting, text
from qsweep.report.figures import canvas
from qsweep.report.figures.chart import Chart, Panel
from qsweep.report.figures.scores import draw_intervals
from qsweep.stats.estimates import Floats

_UNSCORED = {"pruned": ("s", canvas.GREY), "diverged": ("x", canvas.ALARM)}
_MOST_LEVELS = 40  # of a setting that is not a number; the best are kept
_MOST_PANELS = 12
_LANE = 0.1  # of the height, at the bad end, for those that have no comparable score


def numeric_axis(axes: Axes, which: Literal["x", "y"], setting: Setting) -> None:
    numbers, axis = setting.numbers, axes.xaxis if which == "x" else axes.yaxis
    # A grid such as 0, 0.01, 0.1, 1 is logarithmic but for its zero.
    from_zero = len(numbers) > 2 and numbers[0] == 0 and numbers[-1] > 20 * numbers[1]
    if from_zero:
        (axes.set_xscale if which == "x" else axes.set_yscale)("symlog", linthresh=numbers[1])
        axes.set(**{f"{which}lim": (-0.2 * numbers[1], 1.5 * numbers[-1])})
        axis.set_ticks([], minor=True)
        axis.set_major_formatter(canvas.tick_text)
    else:
        canvas.fit_axis(axes, which, np.array(numbers, float), log=setting.is_logarithmic)
    places = axis.get_transform().transform(np.array(numbers, float))
    if not setting.is_continuous and np.diff(places).min() > 0.12 * np.ptp(places):
        axis.set_ticks(numbers, [canvas.tick_text(float(text(value))) for value in numbers])


@dataclass(frozen=True)
class Sensitivity:
    ranking: Ranking  # the search's
    settings: Sequence[Setting]  # the most important first
    leader: str | None  # the verdict's, which fresh seeds may have chosen
    quantity: str
    log: bool  # whether scores go on a log axis

    @cached_property
    def scored(self) -> dict[str, Standing]:
        """Those compared at equal steps, the best first."""
        having = {name for setting in self.settings for name in setting.values}
        compared = self.ranking.marked(*COMPARED)
        return {s.contender.name: s for s in compared if s.contender.name in having}

    @cached_property
    def drawable(self) -> list[Setting]:
        return [s for s in self.settings if not self.scored.keys().isdisjoint(s.values)]

    def _best_by_value(self, setting: Setting) -> dict[float | str, Standing]:
        best: dict[float | str, Standing] = {}
        for name, standing in self.scored.items():
            if name in setting.values:
                best.setdefault(setting.values[name], standing)
        return dict(itertools.islice(best.items(), _MOST_LEVELS))

    def _unscored(self, setting: Setting) -> dict[str, list[float | str]]:
        """The setting's values in those that were pruned, and in those that diverged."""
        found: dict[str, list[float | str]] = {}
        for standing in self.ranking.standings:
            if standing.mark in _UNSCORED and standing.contender.name in setting.values:
                found.setdefault(standing.mark, []).append(setting.values[standing.contender.name])
        return found

    @cached_property
    def _held(self) -> Floats:
        """What the axis of scores holds: the same in every panel."""
        held = [np.array([standing.score.value for standing in self.scored.values()])]
        for setting in (s for s in self.drawable if not s.is_continuous):
            best = self._best_by_value(setting).values()
            held.append(canvas.span(*np.array([s.score.interval for s in best]).T, log=self.log))
        return np.concatenate(held)

    def chart(self, name: str, note: str, runs: str) -> Chart | None:
        if not (settings := self.drawable[:_MOST_PANELS]):
            return None
        panels = [
            Panel(partial(self._draw_numeric, s), above=0.1)
            if s.is_numeric
            else Panel(partial(self._draw_choice, s), rows=[*map(text, self._best_by_value(s))])
            for s in settings
        ]
        lost = {mark for s in settings if s.is_numeric for mark in self._unscored(s)}
        words = {"pruned": "a square was pruned", "diverged": "a cross diverged"}
        apart = " and ".join(words[mark] for mark in words if mark in lost)
        caption = [
            f"The score by each setting{note}. {runs} Grey dots: each configuration.",
            "Blue: the best at each value, with its 95% interval."
            * any(not setting.is_continuous for setting in settings),
            "The star is the leader."
            * (self.leader in self.scored and any(self.leader in s.values for s in settings)),
            f"In the shaded lane, {apart}: it has no score on this axis." * bool(lost),
            f"The {len(settings)} settings that matter most are drawn, of {len(self.drawable)}."
            * (len(settings) < len(self.drawable)),
            *(
                f"Of the values of {s.name}, the best {_MOST_LEVELS} are drawn."
                for s in settings
                if not s.is_numeric and len(s.levels) > _MOST_LEVELS
            ),
        ]
        return Chart(name, panels, " ".join(filter(None, caption)))

    def _draw_dots(self, axes: Axes, places: Mapping[str, float], *, upright: bool) -> None:
        """Each configuration's score at its place along the setting's axis."""
        points = {
            n: (at, self.scored[n].score.value)[:: 2 * upright - 1] for n, at in places.items()
        }
        axes.plot(*zip(*points.values(), strict=True), "o", c=canvas.GREY, alpha=0.6, ms=4, mew=0)
        if self.leader in points:
            axes.plot(*points[self.leader], "*", color=canvas.INK, markersize=10, zorder=4)

    def _draw_numeric(self, setting: Setting, axes: Axes) -> None:
        numeric_axis(axes, "x", setting)
        canvas.fit_axis(axes, "y", self._held, log=self.log)
        canvas.set_labels(axes, setting.name, self.quantity)
        places = {n: float(v) for n, v in setting.values.items() if n in self.scored}
        self._draw_dots(axes, places, upright=True)
        if not setting.is_continuous:
            best = dict(sorted(self._best_by_value(setting).items()))
            value, low, high = np.array([standing.score.interval for standing in best.values()]).T
            axes.plot([*best], value, "o-", color=canvas.ACCENT, markersize=4)
            axes.vlines(np.array([*best]), low.clip(axes.get_ylim()[0]), high, canvas.ACCENT)
        if any(self._unscored(other) for other in self.drawable if other.is_numeric):
            self._draw_lane(axes, self._unscored(setting))

    def _draw_lane(self, axes: Axes, unscored: Mapping[str, Sequence[float | str]]) -> None:
        on_top, scale = self.ranking.scale.sign < 0, axes.yaxis.get_transform()
        ends = scale.transform(np.array(axes.get_ylim()))
        ends[int(on_top)] += np.ptp(ends) * _LANE / (1 - _LANE) * (1 if on_top else -1)
        axes.set_ylim(*scale.inverted().transform(ends))
        start, across = (1 - _LANE) * on_top, axes.get_xaxis_transform()
        axes.fill_between([0, 1], start, start + _LANE, fc="#eef1f4", transform=axes.transAxes)
        for mark, values in unscored.items():
            marker, colour = _UNSCORED[mark]
            middle = [start + _LANE / 2] * len(values)
            axes.plot(
                np.array(values), middle, marker, c=colour, mfc="none", ms=4, transform=across
            )

    def _draw_choice(self, setting: Setting, axes: Axes) -> None:
        best = self._best_by_value(setting)
        place = {value: index for index, value in enumerate(best)}
        canvas.fit_axis(axes, "x", self._held, log=self.log)
        values = setting.values.items()
        places = {n: place[v] for n, v in values if n in self.scored and v in place}
        self._draw_dots(axes, places, upright=False)
        intervals = np.array([standing.score.interval for standing in best.values()])
        draw_intervals(axes, intervals, [canvas.ACCENT] * len(best))
        canvas.set_title(axes, setting.name)
        canvas.set_labels(axes, self.quantity)

    def pair(self) -> tuple[Setting, Setting] | None:
        """The two most important settings that vary apart from each other."""
        usable = [s for s in self.drawable if s.is_numeric or len(s.levels) <= _MOST_LEVELS]
        pairs = [
            (a, b)
            for a, b in itertools.combinations(usable[:_MOST_PANELS], 2)
            if not (a.name == b.name or a.contains(b) or b.contains(a))
            and any(name in a.values and name in b.values for name in self.scored)
        ]
        # A setting nested in a choice covers only some of the configurations.
        return max(pairs, key=lambda p: len(p[0].values.keys() & p[1].values.keys()), default=None)
