"""The score by two settings together: cells for a grid, and coloured dots for samples."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
from matplotlib import colors
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable

from qsweep.ranking.scores.ranking import Ranking
from qsweep.ranking.scores.standings import COMPARED, Mark, Standing
from qsweep.ranking.settings import FEW_VALUES, Setting, text
from qsweep.ranking.text import wording
from qsweep.report.figures import canvas
from qsweep.report.figures.chart import PAGE_WIDTH, Panel
from qsweep.report.figures.sensitivity import numeric_axis
from qsweep.report.labels import shortened, told_apart, wrapped
from qsweep.report.marks import BEST, MEANINGS, signs

_CELL = 0.62  # inches across
_LONGEST_LEVEL = 24


@dataclass(frozen=True)
class HeatMap:
    ranking: Ranking  # whose scores are drawn
    pair: tuple[Setting, Setting]
    marks: Mapping[str, Mark]  # the standings to show, by config id
    quantity: str
    log: bool

    @cached_property
    def _axes(self) -> list[Setting]:
        """Across and down. Long names read better down the side."""
        return sorted(self.pair, key=lambda setting: max(map(len, _levels(setting)), default=0))

    @property
    def _is_grid(self) -> bool:
        return not any(setting.is_continuous for setting in self.pair)

    @cached_property
    def _cells(self) -> dict[tuple[float | str, ...], Standing]:
        """Where configurations share a place: the leader, or else the best."""
        leading = [name for name, mark in self.marks.items() if mark in ("winner", "leader")]
        cells: dict[tuple[float | str, ...], Standing] = {}
        for name in (*leading, *self.ranking.by_name):
            if all(name in setting.values for setting in self.pair):
                place = tuple(setting.values[name] for setting in self._axes)
                cells.setdefault(place, self.ranking.by_name[name])
        return cells

    def _mark(self, standing: Standing) -> Mark:
        return self.marks.get(standing.contender.name, "behind")

    @cached_property
    def _signs(self) -> dict[Standing, str]:
        scored = {s: self._mark(s) for s in self._cells.values() if s.mark in COMPARED}
        tied = signs([(mark, s.score.value) for s, mark in scored.items()], self.ranking.scale.sign)
        return {s: "★" if scored[s] in BEST else sign for s, sign in zip(scored, tied, strict=True)}

    def key(self) -> list[str]:
        """Sentences for the signs that are drawn."""
        marks = {self._mark(s) for s in self._cells.values() if s.mark in COMPARED}
        if not self._is_grid:
            lost = any(standing.mark not in COMPARED for standing in self._cells.values())
            star = bool(marks & {"winner", "leader"})
            return ["The star is the leader."] * star + ["A cross has no comparable score."] * lost
        both = self.pair[0].values.keys() & self.pair[1].values.keys()
        meanings = {"★": "the leader"} | MEANINGS
        key = [
            f"{sign}: {words}." for sign, words in meanings.items() if sign in self._signs.values()
        ]
        shared = ["Where other settings vary too, a cell shows the best."]
        return key * self._has_text + shared * (len(both) > len(self._cells))

    @property
    def _has_text(self) -> bool:
        return len(self._axes[0].levels) <= FEW_VALUES

    def panel(self) -> Panel:
        across, down = self._axes
        longest = [max(map(len, _lines(setting)), default=0) for setting in self._axes]
        left = max(0.62, 0.36 + canvas.LETTER * longest[1])
        cell = max(_CELL if self._has_text else 0, canvas.LETTER * (longest[0] + 1))
        lines = [max((s.count("\n") + 1 for s in _levels(a)), default=1) for a in self._axes]
        envs = self.ranking.scale.envs
        return Panel(
            self._draw,
            env=envs[0] if len(envs) == 1 else None,
            height=max(2.0, (0.12 + 0.14 * lines[1]) * len(_levels(down))),
            width=max(PAGE_WIDTH, left + 0.85 + cell * len(_levels(across))),
            left=left,
            right=0.85,
            below=0.29 + 0.13 * lines[0],
        )

    def _draw(self, axes: Axes) -> None:
        x, y = _place_axis(axes, "x", self._axes[0]), _place_axis(axes, "y", self._axes[1])
        cells = {(x[a], y[b]): standing for (a, b), standing in self._cells.items()}
        scored = {at: s.score.value for at, s in cells.items() if s.mark in COMPARED}
        shade = self._shades(np.array([*scored.values()]))
        if self._is_grid:
            self._draw_cells(axes, cells, shade)
        else:
            stars = [at for at in scored if self._mark(cells[at]) in ("winner", "leader")]

            def dots(places: list[Any], s: int = 22, **look: Any) -> None:
                axes.scatter([a for a, _ in places], [b for _, b in places], s=s, **look)

            dots([at for at in cells if at not in scored], marker="x", c=canvas.FAINT)
            dots([*scored][::-1], color=shade.to_rgba(np.array([*scored.values()][::-1])))
            dots(stars, marker="*", s=150, color="w", edgecolors="k")
        envs = self.ranking.scale.envs
        canvas.set_title(axes, envs[0] if len(envs) == 1 else f"Over {len(envs)} envs")
        canvas.set_labels(axes, *(setting.name for setting in self._axes))
        inch = 1 / canvas.width_of(axes)
        bar = axes.figure.colorbar(shade, cax=axes.inset_axes((1 + 0.08 * inch, 0, 0.1 * inch, 1)))
        bar.set_label(shortened(self.quantity, 32))
        canvas.set_ticks(bar.ax.yaxis, *shade.get_clim(), log=type(shade.norm) is colors.LogNorm)

    def _draw_cells(
        self, axes: Axes, cells: Mapping[tuple[float, float], Standing], shade: ScalarMappable
    ) -> None:
        columns, rows = (len(setting.levels) for setting in self._axes)
        values = np.full((rows, columns), np.nan)
        size = min(8, 8 * canvas.width_of(axes) / columns / 0.55)
        for (x, y), standing in cells.items():
            words, colour = str(standing.mark), canvas.ALARM if standing.diverged else canvas.GREY
            if standing.mark in COMPARED:
                value = values[int(y), int(x)] = standing.score.value
                words = self._signs[standing] + " " + wording.number(value)
                brightness = np.dot(shade.to_rgba(np.array([value]))[0, :3], [0.3, 0.6, 0.1])
                colour = "white" if brightness < 0.55 else canvas.INK
            if self._has_text:
                axes.text(x, y, words.strip(), color=colour, size=size, ha="center", va="center")
        edges = np.arange(columns + 1) - 0.5, np.arange(rows + 1) - 0.5
        axes.grid(False)
        axes.pcolormesh(*edges, values, edgecolors="w", lw=1).set(cmap=shade.cmap, norm=shade.norm)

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


def _levels(setting: Setting) -> list[str]:
    names = [] if setting.is_continuous else [text(value) for value in setting.levels]
    return [wrapped(name, _LONGEST_LEVEL) for name in told_apart(names, 2 * _LONGEST_LEVEL)]


def _lines(setting: Setting) -> list[str]:
    return [line for level in _levels(setting) for line in level.split("\n")]


def _place_axis(
    axes: Axes, which: Literal["x", "y"], setting: Setting
) -> Mapping[float | str, float]:
    """Sets up an axis for a setting, and says where on it each value lies."""
    if setting.is_continuous:
        numeric_axis(axes, which, setting)
        return {value: value for value in setting.numbers}
    names = _levels(setting)
    (axes.xaxis if which == "x" else axes.yaxis).set_ticks(range(len(names)), names)
    axes.set(**{f"{which}lim": (-0.5, len(names) - 0.5)})
    return {value: index for index, value in enumerate(setting.levels)}
