"""What a DeepMDP sweep's encoders have learnt: their latent spaces, and distances in them."""

import textwrap
from contextlib import closing
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.spatial.distance import cdist

from qsweep.policies.restore import restore_agent, source_folder
from qsweep.ranking.choice import choose_member
from qsweep.ranking.leaderboard import leaderboard
from qsweep.report.figures.distances import alike_together, draw_distances
from qsweep.spec.sources import beside
from qsweep.store.record import SweepRecord, TrialRecord
from qsweep_algos.catalog import agent_class, built_in_agent
from qsweep_algos.envs import donut
from qsweep_algos.envs.spec import EnvSpec
from qsweep_algos.errors import InputError
from qsweep_algos.mdp import solve
from qsweep_algos.mdp.finite import Floats
from qsweep_algos.truth.probes import Probe, probe_of

MOST_ENVS = 2
MOST_CONFIGURATIONS = 4
MOST_STATES_IN_A_MAP = 300
REFERENCES = (4.5j, 3.2 - 3.2j)  # the positions from which a donut's distances are shown


def latent_figures(record: SweepRecord) -> dict[str, Figure]:
    """A figure for each env, by its caption. There is none where states cannot be drawn."""
    if "reward_error" not in record.metrics:  # It is reported for every probed latent model.
        return {}
    try:
        with beside(source_folder(record)):
            if not issubclass(agent_class(record.spec.algorithm), built_in_agent("DeepMDP")):
                return {}
    except InputError:  # The user's module is gone.
        return {}
    names = [row.name for row in leaderboard(record).rows]
    if len(names) > MOST_CONFIGURATIONS:  # the best, the worst, and some between
        names = [names[i] for i in np.linspace(0, len(names) - 1, MOST_CONFIGURATIONS, dtype=int)]
    figures = {}
    for env in record.spec.env[:MOST_ENVS]:
        panels = [panel for name in names if (panel := _panel(record, name, env))]
        if not panels:
            continue
        figure = Figure(figsize=(11, 3.3 * len(panels)), layout="constrained")
        rows = figure.subfigures(len(panels), squeeze=False)[:, 0]
        for row, (title, probe, latents) in zip(rows, panels, strict=True):
            row.suptitle(title, parse_math=False, x=0.01, ha="left", fontweight="bold", size=10)
            draw = _draw_listed if probe.positions is None else _draw_donut
            draw(row.subplots(1, 3), probe, latents)
        figures[f"The latent space on {env.label}"] = figure
    return figures


def _panel(record: SweepRecord, config_id: str, env: EnvSpec) -> tuple[str, Probe, Floats] | None:
    """The first seed's latents. A missing checkpoint or module costs the report only this panel."""
    try:
        stored, member = choose_member(record, config_id, env.label, None)
        with beside(source_folder(record)):
            if (probe := _drawable_probe(record, stored)) is None:
                return None
            agent: Any = restore_agent(record, stored)
    except InputError:
        return None
    with closing(agent):
        latents = agent.latents(probe.observations, member)
    if not np.isfinite(latents).all():
        return None
    label = textwrap.shorten(stored.trial.label, 100, placeholder=" …")
    return f"{config_id}, seed {stored.trial.seeds[member]}  {label}", probe, latents


def _drawable_probe(record: SweepRecord, stored: TrialRecord) -> Probe | None:
    spec, gamma = stored.trial.env.beside(source_folder(record)), stored.trial.resolved["gamma"]
    probe = probe_of(spec, gamma)
    if probe and probe.positions is not None and probe.mdp is None:
        # The grid version has the same pictures, and lists every one.
        tracks = len(probe.observations) // len(probe.positions)
        return probe_of(EnvSpec(id="qsweep/DonutGrid-v0", args={"tracks": tracks}), 0.0)
    return probe


def _draw_donut(axes: list[Axes], probe: Probe, latents: Floats) -> None:
    assert probe.positions is not None
    tracks = len(latents) // len(probe.positions)
    positions = np.tile(probe.positions, tracks)
    ring = np.abs(positions) >= donut.INNER  # where DonutWorld's episodes start
    angle = np.degrees(np.angle(positions[ring]))
    _scatter(axes[0], latents[ring], angle, "Angle on the track (degrees)", "hsv")
    # Each observation has one bright pixel, the agent.
    _, _, row, column = np.nonzero(probe.observations == 255)
    references = [np.abs(probe.positions - position).argmin() for position in REFERENCES]
    for ax, reference in zip(axes[1:], references, strict=True):
        heat = np.full(probe.observations.shape[2:], np.nan)
        heat[row[ring], column[ring]] = np.linalg.norm(latents - latents[reference], axis=1)[ring]
        image = ax.imshow(heat, cmap="viridis", vmin=0)
        ax.plot(column[reference], row[reference], "x", color="red", markersize=7, mew=2)
        ax.set_title("Latent distance from ×")
        ax.set_axis_off()
        ax.figure.colorbar(image, ax=ax, shrink=0.85)


def _draw_listed(axes: list[Axes], probe: Probe, latents: Floats) -> None:
    assert probe.mdp is not None
    values = solve(probe.mdp, probe.gamma).v
    _scatter(axes[0], latents[probe.states], values[probe.states], "V*", "viridis")
    some = probe.states[:: -(-probe.states.size // MOST_STATES_IN_A_MAP)]
    distances = cdist(latents[some], latents[some])
    truth = probe.metric[np.ix_(some, some)] if probe.has_metric else None
    order = alike_together(distances if truth is None else truth)
    draw_distances(axes[1], distances, order, "Latent distance", some)
    if truth is None:
        axes[2].set_axis_off()
    else:
        draw_distances(axes[2], truth, order, "Bisimulation metric", some)


def _scatter(axes: Axes, latents: Floats, colours: Floats, meaning: str, colour_map: str) -> None:
    title = "Latent space"
    if (dimensions := latents.shape[1]) > 2:
        centred = latents - latents.mean(axis=0)
        latents = centred @ np.linalg.svd(centred, full_matrices=False)[2][:2].T
        title = f"Latent space ({dimensions:,}-D, by PCA)"
    x, y = np.column_stack([latents, np.zeros(len(latents))]).T[:2]
    area = float(np.clip(2500 / len(x), 5, 40))
    dots = axes.scatter(x, y, s=area, c=colours, cmap=colour_map, linewidths=0, rasterized=True)
    axes.set_title(title)
    axes.set_aspect("equal", adjustable="datalim")
    axes.locator_params(nbins=4)
    axes.figure.colorbar(dots, ax=axes, label=meaning, shrink=0.85)
