"""How the score depends on each swept setting, and on two together."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from matplotlib import colors
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.figure import Figure

from qsweep.ranking import wording
from qsweep.ranking.settings import FEW_VALUES, Setting, text
from qsweep.ranking.standings import COMPARED, Mark, Ranking, Standing
from qsweep.report.figures import canvas

_ACCENT, _ALARM = "#2563c9", "#c2402f"
_UNSCORED: tuple[tuple[Mark, str, str], ...] = (
    ("pruned", "|", canvas.GREY),
    ("diverged", "x", _ALARM),
)
_MOST_LEVELS = 40  # of a setting that is not a number; the best are kept
_MOST_PANELS = 12


@dataclass(frozen=True)
class Sensitivity:
    ranking: Ranking
    settings: Sequence[Setting]
    quantity: str
    log: bool  # whether scores go on a log axis

    @cached_property
    def scored(self) -> dict[str, Standing]:
        """Those compared at equal steps, the best first."""
        return {s.contender.name: s for s in self.ranking.marked(*COMPARED)}

    @cached_property
    def by_influence(self) -> list[Setting]:
        places = {s.contender.name: place for place, s in enumerate(self.ranking.standings)}
        drawable = [s for s in self.settings if not self.scored.keys().isdisjoint(s.values)]
        return sorted(drawable, key=lambda setting: -setting.influence(places))[:_MOST_PANELS]

    def numeric_figure(self) -> Figure | None:
        if not (numeric := [setting for setting in self.by_influence if setting.is_numeric]):
            return None
        figure, grid = canvas.panels(len(numeric), height=2.6 if len(numeric) < 3 else None)
        for axes, setting in zip(grid, numeric, strict=True):
            self._draw_numeric(axes, setting)
        return figure

    def _best_by_value(self, setting: Setting) -> dict[float | str, Standing]:
        best: dict[float | str, Standing] = {}
        for name, standing in self.scored.items():
            if name in setting.values:
                best.setdefault(setting.values[name], standing)
        return best

    def _draw_numeric(self, axes: Axes, setting: Setting) -> None:
        place = _place_axis(axes, "x", setting)
        names = [name for name in self.scored if name in setting.values]
        x = np.array([place[setting.values[name]] for name in names])
        y = np.array([self.scored[name].score.value for name in names])
        axes.plot(x, y, "o", color=canvas.GREY, alpha=0.55, markersize=4, markeredgewidth=0)
        shown = [y]
        if not setting.is_continuous:
            best = sorted((place[v], s) for v, s in self._best_by_value(setting).items())
            value, low, high = np.array([standing.score.interval for _, standing in best]).T
            axes.plot([at for at, _ in best], value, "o-", color=_ACCENT, markersize=4)
            axes.vlines(
                [at for at, _ in best], low.clip(1e-300 if self.log else None), high, _ACCENT
            )
            shown.append(canvas.span(value, low, high, log=self.log))
        canvas.fit_axis(axes, "y", np.concatenate(shown), log=self.log)
        if names[0] == next(iter(self.scored)):
            axes.plot(x[0], y[0], "*", color=canvas.INK, markersize=11)
        for mark, marker, colour in _UNSCORED:
            lost = [standing.contender.name for standing in self.ranking.marked(mark)]
            if at := [place[setting.values[name]] for name in lost if name in setting.values]:
                on_axis = axes.get_xaxis_transform()
                axes.plot(at, [0] * len(at), marker, c=colour, transform=on_axis, clip_on=False)
        axes.set_ylabel(canvas.shortened(self.quantity, 32))

    def choice_figures(self) -> dict[str, Figure]:
        """One for each setting whose values are not all numbers."""
        figures = {}
        for setting in (s for s in self.by_influence if not s.is_numeric):
            best = dict(itertools.islice(self._best_by_value(setting).items(), _MOST_LEVELS))
            place = {value: index for index, value in enumerate(best)}
            labels = [canvas.shortened(text(value), 56) for value in best]
            left = 0.3 + canvas.LETTER * max(map(len, labels))
            figure, (axes,) = canvas.panels(1, height=0.24 * len(best) + 0.15, left=left)
            names = [name for name in self.scored if setting.values.get(name) in place]
            x = np.array([self.scored[name].score.value for name in names])
            y = [place[setting.values[name]] for name in names]
            value, low, high = np.array([standing.score.interval for standing in best.values()]).T
            shown = np.r_[x, canvas.span(value, low, high, log=self.log)]
            canvas.fit_axis(axes, "x", shown, log=self.log)
            axes.plot(x, y, "o", color=canvas.GREY, alpha=0.55, markersize=4, markeredgewidth=0)
            axes.hlines(range(len(best)), low.clip(axes.get_xlim()[0]), high, _ACCENT)
            axes.plot(value, range(len(best)), "o", color=_ACCENT, markersize=4)
            axes.set_yticks(range(len(best)), labels)
            axes.set(ylim=(len(best) - 0.4, -0.6), xlabel=self.quantity)
            canvas.set_title(axes, setting.name)
            figures[setting.name] = figure
        return figures

    def pair(self) -> tuple[Setting, Setting] | None:
        """The two most influential settings that vary apart from each other."""
        usable = [s for s in self.by_influence if s.is_numeric or len(s.levels) <= _MOST_LEVELS]
        pairs = [
            (a, b)
            for a, b in itertools.combinations(usable, 2)
            if not (a.contains(b) or b.contains(a))
            and any(name in a.values and name in b.values for name in self.scored)
        ]
        # A setting nested in a choice covers only some of the configurations.
        return max(pairs, key=lambda p: len(p[0].values.keys() & p[1].values.keys()), default=None)

    def heat_map(self, first: Setting, second: Setting) -> Figure:
        """Cells where both settings take few values, and coloured dots otherwise."""
        across, down = sorted((first, second), key=_label_length)
        cells: dict[tuple[float | str, float | str], Standing] = {}
        for standing in self.ranking.standings:
            name = standing.contender.name
            if name in across.values and name in down.values:
                cells.setdefault((across.values[name], down.values[name]), standing)
        scored = {key: s.score.value for key, s in cells.items() if s.mark in COMPARED}
        shade = self._shades(np.array(list(scored.values())))
        is_grid = not (across.is_continuous or down.is_continuous)
        height = min(9, max(2.4, 0.3 * len(down.levels))) if is_grid else 4
        left = 0.75 + (0 if down.is_continuous else canvas.LETTER * min(44, _label_length(down)))
        slanted = _label_length(across) * canvas.LETTER * len(across.levels) > 9.4 - left
        slanted = slanted and not across.is_continuous
        below = 0.6 + slanted * 0.5 * canvas.LETTER * min(44, _label_length(across))
        figure, (axes,) = canvas.panels(1, height=height, left=left, right=1.3, below=below)
        x, y = _place_axis(axes, "x", across, cells=True), _place_axis(axes, "y", down, cells=True)
        if slanted:
            axes.set_xticklabels(axes.get_xticklabels(), rotation=30, horizontalalignment="right")
        if is_grid:
            _draw_cells(axes, {(x[a], y[b]): s for (a, b), s in cells.items()}, shade)
        else:
            for keys, look in (
                (cells.keys() - scored.keys(), {"marker": "x", "s": 14, "color": canvas.FAINT}),
                (list(scored)[::-1], {"color": shade.to_rgba(np.array([*scored.values()][::-1]))}),
                (list(scored)[:1], {"marker": "*", "s": 170, "color": "w", "edgecolors": "k"}),
            ):
                axes.scatter([x[a] for a, _ in keys], [y[b] for _, b in keys], **look)
        envs = self.ranking.scale.envs
        canvas.set_title(axes, envs[0] if len(envs) == 1 else f"Over {len(envs)} envs")
        _colour_bar(figure, axes, shade, self.quantity)
        return figure

    def _shades(self, values: np.ndarray) -> ScalarMappable:
        """Yellow is good. The worst tenth share a colour, to leave more for the good ones."""
        sign = self.ranking.scale.sign
        worst = sign * np.quantile(sign * values, 0.1, method="lower") if len(values) else 0
        kept = values[sign * values >= sign * worst]
        log = self.log and bool((kept > 0).all())
        norm = colors.LogNorm if log else colors.Normalize
        return ScalarMappable(
            norm(*canvas.limits(kept, log=log) or (0, 1)), "viridis" if sign > 0 else "viridis_r"
        )


def _label_length(setting: Setting) -> int:
    return 0 if setting.is_continuous else max(len(text(value)) for value in setting.levels)


def _place_axis(
    axes: Axes, which: Literal["x", "y"], setting: Setting, *, cells: bool = False
) -> Mapping[float | str, float]:
    """Sets up an axis for a setting, and says where on it each value lies."""
    axis = axes.xaxis if which == "x" else axes.yaxis
    axis.set_label_text(canvas.shortened(setting.name, 40))
    numbers = setting.numbers
    # A grid such as 0, 0.01, 0.1, 1 fits neither a linear nor a log axis.
    crowded = len(numbers) > 2 and np.diff(numbers).min() < 0.06 * (numbers[-1] - numbers[0])
    if setting.is_continuous or not (cells or crowded):
        canvas.fit_axis(axes, which, np.array(numbers, float), log=setting.is_logarithmic)
        if len(numbers) <= FEW_VALUES // 2:
            axis.set_ticks(numbers, [text(value) for value in numbers])
        return {value: value for value in numbers}
    labels = [canvas.shortened(text(value), 44) for value in setting.levels]
    room = axes.get_position().width * canvas.WIDTH
    every = (
        1 if cells else 1 + int(len(labels) * (_label_length(setting) + 1) * canvas.LETTER / room)
    )
    axis.set_ticks(range(0, len(labels), every), labels[::every])
    axes.set(**{f"{which}lim": (-0.5, len(labels) - 0.5)})
    return {value: index for index, value in enumerate(setting.levels)}


def _draw_cells(
    axes: Axes, cells: Mapping[tuple[float, float], Standing], shade: ScalarMappable
) -> None:
    columns, rows = round(axes.get_xlim()[1] + 0.5), round(axes.get_ylim()[1] + 0.5)
    values = np.full((rows, columns), np.nan)
    for (x, y), standing in cells.items():
        words, colour = str(standing.mark), _ALARM if standing.diverged else canvas.GREY
        if standing.mark in COMPARED:
            value = values[int(y), int(x)] = standing.score.value
            words = wording.SIGNS.get(standing.mark, "") + " " + wording.number(value)
            brightness = np.dot(shade.to_rgba(np.array([value]))[0, :3], [0.3, 0.6, 0.1])
            colour = "white" if brightness < 0.55 else canvas.INK
        if columns <= FEW_VALUES:
            size = 9 if columns <= 10 else 7
            axes.text(x, y, words.strip(), color=colour, size=size, ha="center", va="center")
    edges = np.arange(columns + 1) - 0.5, np.arange(rows + 1) - 0.5
    axes.grid(False)
    axes.pcolormesh(*edges, values, edgecolors="w", linewidth=1).set(
        cmap=shade.cmap, norm=shade.norm
    )


def _colour_bar(figure: Figure, axes: Axes, shade: ScalarMappable, quantity: str) -> None:
    box = axes.get_position()
    bar = figure.colorbar(shade, cax=figure.add_axes((box.x1 + 0.015, box.y0, 0.014, box.height)))
    bar.set_label(canvas.shortened(quantity, 36))
    canvas.set_ticks(bar.ax.yaxis, *shade.get_clim(), log=isinstance(shade.norm, colors.LogNorm))
