"""What a deep sweep's encoders have learnt: their latent spaces, and distances in them."""

import itertools
from collections.abc import Callable
from contextlib import closing
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from scipy.spatial.distance import cdist

from qsweep.policies.restore import restore_agent, source_folder
from qsweep.ranking.choice import choose_member
from qsweep.ranking.leaderboard import Leaderboard
from qsweep.report.figures.chart import Chart, Panel
from qsweep.report.figures.curves import PROBED
from qsweep.report.figures.distances import alike_together, draw_distances
from qsweep.spec.user_code.sources import beside
from qsweep.store.record import SweepRecord, TrialRecord
from qsweep_algos.catalog import agent_class, built_in_agent
from qsweep_algos.envs.builtin import donut
from qsweep_algos.envs.spec import EnvSpec
from qsweep_algos.errors import InputError
from qsweep_algos.mdp import solve
from qsweep_algos.mdp.finite import Floats
from qsweep_algos.truth.probes import Probe, probe_of

MOST_ENVS = 2
MOST_CONFIGURATIONS = 4
MOST_METHODS = 8
MOST_STATES_IN_A_MAP = 300
REFERENCES = (4.5j, 3.2 - 3.2j)  # the positions from which a donut's distances are shown


def latent_charts(record: SweepRecord, board: Leaderboard) -> list[Chart]:
    """A chart for each configuration on each env. There is none where states cannot be drawn."""
    probed = {t.trial.config_id for t in record.trials if t.values.keys() & PROBED}
    rows = [row for row in board.rows if row.name in probed]
    if len(methods := dict.fromkeys(row.method for row in rows)) > 1:  # each one's best
        rows = [next(row for row in rows if row.method == name) for name in methods][:MOST_METHODS]
    elif len(rows) > MOST_CONFIGURATIONS:  # the best, the worst, and some between
        rows = [rows[i] for i in np.linspace(0, len(rows) - 1, MOST_CONFIGURATIONS, dtype=int)]
    charts: list[Chart] = []
    for env, row in itertools.product(record.spec.env[:MOST_ENVS], rows):
        if found := _latents(record, row.name, env):
            seed, probe, latents = found
            drawings = (_listed if probe.positions is None else _donut)(probe, latents)
            panels = [Panel(draw, env.label, height=2.7, left=0.5, right=0.4) for draw in drawings]
            which = f"{row.tag} {row.label}".strip()
            caption = f"The latent space on {env.label}, of seed {seed} of {which}."
            charts.append(Chart(f"latents-{len(charts) + 1}", panels, caption))
    return charts


def _latents(record: SweepRecord, config_id: str, env: EnvSpec) -> tuple[int, Probe, Floats] | None:
    """The first seed's. A missing checkpoint or module costs the report only this chart."""
    try:
        stored, member = choose_member(record, config_id, env.label, None)
        with beside(source_folder(record)):
            agent_type = agent_class(stored.trial.algorithm)
            has_latents = issubclass(agent_type, built_in_agent("DeepQ"))
            if not has_latents or (probe := _drawable_probe(record, stored)) is None:
                return None
            agent: Any = restore_agent(record, stored)
    except InputError:
        return None
    with closing(agent):
        latents = agent.latents(probe.observations, member)
    return (stored.trial.seeds[member], probe, latents) if np.isfinite(latents).all() else None


def _drawable_probe(record: SweepRecord, stored: TrialRecord) -> Probe | None:
    spec, gamma = stored.trial.env.beside(source_folder(record)), stored.trial.resolved["gamma"]
    probe = probe_of(spec, gamma)
    if probe and probe.positions is not None and probe.mdp is None:
        # The grid version has the same pictures, and lists every one.
        tracks = len(probe.observations) // len(probe.positions)
        return probe_of(EnvSpec(id="qsweep/DonutGrid-v0", args={"tracks": tracks}), 0.0)
    return probe


def _donut(probe: Probe, latents: Floats) -> list[Callable[[Axes], None]]:
    assert probe.positions is not None
    tracks = len(latents) // len(probe.positions)
    positions = np.tile(probe.positions, tracks)
    ring = np.abs(positions) >= donut.INNER  # where DonutWorld's episodes start
    angle = np.degrees(np.angle(positions[ring]))
    # Each observation has one bright pixel, the agent.
    _, _, row, column = np.nonzero(probe.observations == 255)

    def draw_from(reference: int, axes: Axes) -> None:
        heat = np.full(probe.observations.shape[2:], np.nan)
        heat[row[ring], column[ring]] = np.linalg.norm(latents - latents[reference], axis=1)[ring]
        image = axes.imshow(heat, cmap="viridis", vmin=0)
        axes.plot(column[reference], row[reference], "x", color="red", markersize=7, mew=2)
        axes.set_title("Latent distance from ×")
        axes.set_axis_off()
        axes.figure.colorbar(image, ax=axes, shrink=0.85)

    references = [int(np.abs(probe.positions - position).argmin()) for position in REFERENCES]
    return [
        partial(_scatter, latents[ring], angle, "Angle on the track (degrees)", "hsv"),
        *(partial(draw_from, reference) for reference in references),
    ]


def _listed(probe: Probe, latents: Floats) -> list[Callable[[Axes], None]]:
    assert probe.mdp is not None
    values = solve(probe.mdp, probe.gamma).v
    some = probe.states[:: -(-probe.states.size // MOST_STATES_IN_A_MAP)]
    maps = {"Latent distance": cdist(latents[some], latents[some])}
    if probe.has_metric:
        maps["Bisimulation metric"] = probe.metric[np.ix_(some, some)]
    order = alike_together([*maps.values()][-1])
    return [
        partial(_scatter, latents[probe.states], values[probe.states], "V*", "viridis"),
        *(
            partial(draw_distances, metric=m, order=order, title=t, names=some)
            for t, m in maps.items()
        ),
    ]


def _scatter(latents: Floats, colours: Floats, meaning: str, colour_map: str, axes: Axes) -> None:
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
