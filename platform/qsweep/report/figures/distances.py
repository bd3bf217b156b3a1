"""Pictures of metrics on states."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.cluster.hierarchy import leaves_list, linkage
from scipy.linalg import eigh
from scipy.spatial.distance import squareform

from qsweep_algos.mdp import Bisimulation
from qsweep_algos.mdp.finite import Floats, Ints

MOST_LABELS = 32


def bisimulation_figure(found: Bisimulation, values: Floats, title: str) -> Figure:
    """The metric as a heat map, and the classes laid out in the plane, coloured by V*."""
    figure = Figure(figsize=(10.5, 4.6), layout="constrained")
    figure.suptitle(title, parse_math=False)
    left, right = figure.subplots(1, 2)
    order = alike_together(found.metric)
    draw_distances(left, found.metric, order, "Bisimulation metric")

    _, first, sizes = np.unique(found.classes, return_index=True, return_counts=True)
    x, y = _laid_out(found.metric[np.ix_(first, first)]).T
    area = np.clip(3000 / len(first), 8, 60) * np.sqrt(sizes)
    dots = right.scatter(x, y, s=area, c=values[first], edgecolors="white", linewidths=0.3)
    labelled: list[complex] = []
    for k in np.argsort(-sizes, kind="stable") if len(first) <= MOST_LABELS else []:
        if all(abs(complex(x[k], y[k]) - other) > 0.06 * np.ptp(x) for other in labelled):
            labelled.append(complex(x[k], y[k]))
            text = f"{first[k]} (+{sizes[k] - 1})" if sizes[k] > 1 else str(first[k])
            right.annotate(text, (x[k], y[k]), (5, 4), textcoords="offset points", fontsize=8)
    right.set_title(f"{len(first):,} classes, placed to approximate the metric")
    right.set_aspect("equal", adjustable="datalim")
    figure.colorbar(dots, label="V*")
    return figure


def alike_together(metric: Floats) -> Ints:
    """An order of the states in which close ones are neighbours."""
    if len(metric) < 3:
        return np.arange(len(metric))
    return leaves_list(linkage(squareform(metric, checks=False), "average"))


def draw_distances(
    axes: Axes, metric: Floats, order: Ints, title: str, names: Ints | None = None
) -> None:
    image = axes.imshow(metric[np.ix_(order, order)], cmap="magma", vmin=0)
    ticks: Any = range(len(order)) if len(order) <= MOST_LABELS else []
    labels = [str((order if names is None else names[order])[tick]) for tick in ticks]
    axes.set_xticks(ticks, labels, fontsize=7)
    axes.set_yticks(ticks, labels, fontsize=7)
    axes.set(title=title, xlabel="States, with alike ones together")
    axes.grid(False)
    axes.figure.colorbar(image, ax=axes, shrink=0.85)


def _laid_out(metric: Floats) -> Floats:
    """Classical multidimensional scaling, to two coordinates."""
    if (size := len(metric)) == 1:
        return np.zeros((1, 2))
    squares = metric**2
    inner = (squares.mean(axis=0) + squares.mean(axis=1)[:, None] - squares.mean() - squares) / 2
    spreads, directions = eigh(inner, subset_by_index=(size - 2, size - 1))
    return (directions * np.sqrt(np.maximum(spreads, 0)))[:, ::-1]
