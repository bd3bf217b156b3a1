"""The leaderboard as MLflow runs: one for each configuration, over all its seeds and envs.

They are in an experiment of their own, so that a search of the sweep's finds each trial once.
"""

import math
import time
from collections import defaultdict
from collections.abc import Mapping
from typing import TypeVar

from mlflow.entities import Dataset, DatasetInput, Metric, Run

from qsweep.ranking.leaderboard import Leaderboard
from qsweep.tracking import dashboard
from qsweep.tracking.experiments import Store
from qsweep.tracking.keys import CONFIGURATION, DELIVERED, NOTE, digest, summary_name, value_text
from qsweep.tracking.row_contents import RowContents, row_contents

_FIRST_PAGE = 100  # of runs
_NOTHING = RowContents("RUNNING", {}, {}, {}, [])
_Value = TypeVar("_Value")


class Summary:
    """While the sweep runs, a row is changed where it stands, so that links to it last and deleted
    runs do not pile up. At the end it is built anew, without its earlier figures.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self.experiment = store.experiment(summary_name(store.folder.name))
        self._live: dict[str, RowContents] = {}  # what each provisional run holds, by its id

    def publish(self, board: Leaderboard, pages: dashboard.Pages) -> None:
        store, record = self._store, board.search.record
        is_live, trials = record.status == "running", defaultdict(list)
        for each in record.trials:
            trials[each.trial.config_id].append(each)
        rows = list(enumerate(board.rows, 1))
        if is_live:
            first = {row.name for row in board.listed[: dashboard.LIVE_ROWS]}
            rows = [(at, row) for at, row in rows if row.name in first]
            rows = [(at, row) for at, row in rows if row.quoted.runs or row.mark == "failed"]
        held = store.runs(self.experiment, CONFIGURATION)
        for name in held.keys() - {row.name for _, row in rows}:
            self._delete(held.pop(name))
        for place, row in rows:
            contents = row_contents(board, place, trials[row.name], pages)
            self._put(held.get(row.name), contents, is_live)
        note = pages.leaderboard_note(board)
        store.tag_experiment(
            self.experiment, dashboard.leaderboard_views(store.header, board) | {NOTE: note}
        )

    def _put(self, old: Run | None, new: RowContents, is_live: bool) -> None:
        store, state = self._store, "" if is_live else digest(vars(new))
        if old and state and old.data.tags.get(DELIVERED) == state:
            return
        before = self._live.get(old.info.run_id) if old and is_live else None
        if old and before and _can_become(before, new):
            info, tags = old.info, _changed(before.tags, new.tags, "")
        else:
            if old:
                self._delete(old)
            info, before, tags = self._create(new).info, _NOTHING, {}
        sent, now = set(before.curves), int(time.time() * 1000)
        points = [(*score, 0) for score in _changed(before.scores, new.scores, math.nan).items()]
        points += [point for point in new.curves if point not in sent]
        if points or tags:
            metrics = [Metric(key, value, now, step) for key, value, step in points]
            params = new.params if before is _NOTHING else {}
            store.log(info.run_id, points=metrics, params=params, tags=tags)
        if new.status != before.status:
            store.client.set_terminated(info.run_id, new.status, info.start_time)
        if is_live:
            self._live[info.run_id] = new
        else:
            store.client.set_tag(info.run_id, DELIVERED, state)

    def _delete(self, run: Run) -> None:
        self._live.pop(run.info.run_id, None)
        self._store.client.delete_run(run.info.run_id)
        self._store.alive()

    def _create(self, row: RowContents) -> Run:
        """Fit for MLflow's own view, which is what a reload or a comparison of sweeps shows."""
        store, rank, tags = self._store, row.scores["rank"], row.tags
        # It draws the ten newest runs. So only a leader has its true time, and the others count
        # back from the store's beginning, which puts every sweep's second before any third.
        started = time.time() if rank == 1 else store.began - rank / 100
        run = store.create(self.experiment, tags["mlflow.runName"], started, tags)
        if rank <= _FIRST_PAGE:  # It cuts the name short, and its one wide column is the dataset.
            label = Dataset(value_text(tags["label"], 240), tags["config_id"], "qsweep", "{}")
            store.client.log_inputs(run.info.run_id, [DatasetInput(label)])
        return run


def _can_become(old: RowContents, new: RowContents) -> bool:
    """MLflow can change no param, point or start time."""
    leads_alike = (old.scores["rank"] == 1) == (new.scores["rank"] == 1)
    return leads_alike and old.params == new.params and set(old.curves) <= set(new.curves)


def _changed(
    old: Mapping[str, _Value], new: Mapping[str, _Value], gone: _Value
) -> dict[str, _Value]:
    return {key: new.get(key, gone) for key in {**old, **new} if old.get(key) != new.get(key)}


def verdict_tags(board: Leaderboard) -> dict[str, str]:
    """For the sweep's own run: the answer as `status --json` gives it, once it has ended."""
    keys = ("outcome", "winner", "leader", "reasons", "against_baseline")
    if board.search.record.status == "running":
        return dict.fromkeys(keys, "") | {NOTE: "It is running, so there is no verdict yet."}
    answer = board.status_json()
    answer["reasons"] = ", ".join(reason.kind for reason in board.verdict.reasons)
    against = answer.get("against_baseline", {}).items()
    answer["against_baseline"] = ", ".join(f"{name}: {each['outcome']}" for name, each in against)
    tags = {key: value_text(answer[key] or "") for key in keys}
    return tags | {NOTE: dashboard.verdict_note(board)}
