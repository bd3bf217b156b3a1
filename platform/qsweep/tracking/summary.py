"""The leaderboard as MLflow runs: one for each configuration, over all its seeds and envs.

They are in an experiment of their own, so that a search of the sweep's finds each trial once.
"""

import math
import time

import numpy as np
from mlflow.entities import Metric

from qsweep.ranking.board import Row
from qsweep.ranking.leaderboard import Leaderboard
from qsweep.ranking.text import wording
from qsweep.store.record import SweepRecord
from qsweep.tracking import dashboard
from qsweep.tracking.experiments import Store
from qsweep.tracking.keys import (
    CONFIGURATION,
    DELIVERED,
    NOTE,
    digest,
    env_key,
    key_for,
    summary_name,
    value_text,
)

_STATUS = {"pruned": "KILLED", "unfinished": "KILLED", "diverged": "FAILED", "failed": "FAILED"}
_MOST_CURVES = 100  # The other configurations have their scores alone.


def publish(
    store: Store, record: SweepRecord, board: Leaderboard, trials_id: str, parent_id: str
) -> str:
    """Returns the page of the leaderboard. A row that has changed is built anew."""
    experiment = store.experiment(summary_name(store.folder.name))
    held = store.runs(experiment, CONFIGURATION)
    for place, row in enumerate(board.rows, 1):
        points = _scores(board, row, place)
        if place <= _MOST_CURVES:
            points += _curves(board, row, record.spec.objective.metric)
        name, params, tags = value_text(row.label, 240), _params(board, row), _tags(row)
        status = _STATUS.get(row.mark, "FINISHED")
        state = digest([name, points, params, tags])
        if old := held.pop(row.name, None):
            if old.data.tags.get(DELIVERED) == state:
                continue
            store.client.delete_run(old.info.run_id)
        now = time.time()
        run_id = store.create(experiment, name, now, tags).info.run_id
        metrics = [Metric(key, value, int(now * 1000), step) for key, value, step in points]
        store.log(run_id, points=metrics, params=params)
        store.client.set_terminated(run_id, status)
        store.client.set_tag(run_id, DELIVERED, state)
    for run in held.values():
        store.client.delete_run(run.info.run_id)
    note = dashboard.experiment_note(board, trials_id, parent_id)
    view = dashboard.leaderboard_view(store.header, board)
    store.tag_experiment(experiment, view | {NOTE: note})
    return dashboard.page(experiment, "leaderboard")


def verdict_tags(board: Leaderboard) -> dict[str, str]:
    """For the sweep's own run: the answer, as `status --json` gives it."""
    answer = board.status_json()
    answer["reasons"] = ", ".join(reason.kind for reason in board.verdict.reasons)
    return {
        key: value_text(answer[key] or "") for key in ("outcome", "winner", "leader", "reasons")
    }


def _scores(board: Leaderboard, row: Row, place: int) -> list[tuple[str, float, int]]:
    """Keys, values and steps."""
    values = row.figures | {"rank": place, "seeds": row.quoted.seeds}
    for method in (each for each in board.methods if each.name == row.method):
        values |= {"tuning/configurations": method.configurations, "tuning/runs": method.runs}
        values["tuning/env_steps"] = method.env_steps
    if board.has_raw_table:
        for env in board.ranking.scale.envs:
            values[env_key("mean", env)] = board.raw(row, env).mean.value
    return [(key, float(value), 0) for key, value in values.items() if math.isfinite(value)]


def _curves(board: Leaderboard, row: Row, metric: str) -> list[tuple[str, float, int]]:
    """The objective's mean over the seeds that the score comes from, while all have a value."""
    points = []
    for env in board.ranking.scale.envs:
        steps, values = board.curves_of(row).curves(env, metric)
        if values.size:
            means = values.mean(axis=1)
            known = np.isfinite(means)
            pairs = zip(means[known].tolist(), steps[known].tolist(), strict=True)
            points += [(dashboard.curve_key(metric, env), *pair) for pair in pairs]
    return points


def _params(board: Leaderboard, row: Row) -> dict[str, str]:
    """The swept settings: under PBT, those that it ended with."""
    lineage = board.configurations[row.name].trials[0].lineage
    swept = row.swept | (lineage[-1][1] if lineage else {})
    return {key_for(name): value_text(value) for name, value in swept.items()}


def _tags(row: Row) -> dict[str, str]:
    tags = {
        CONFIGURATION: row.name,
        "config_id": row.name,
        "standing": row.mark,
        "estimate": wording.estimate(row.quoted.score),
        "scored_on": row.source,
        "remark": wording.remark(row.quoted),
        "method": row.method,
    }
    return {key: value_text(value) for key, value in tags.items() if value}
