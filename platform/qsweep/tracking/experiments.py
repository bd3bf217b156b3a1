"""A sweep's two experiments: one for its trials, and a sibling for its leaderboard."""

import contextlib
import secrets
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, Run, RunTag
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

from qsweep.store.folder import SweepFolder
from qsweep.store.record import Header
from qsweep.tracking import database, ownership
from qsweep.tracking.keys import PARENT, SWEEP, TRIAL, summary_name
from qsweep.tracking.uris import sqlite_file

_BATCH = 800  # points, which leaves room in a request for 100 params and 100 tags

Reading = Callable[[], contextlib.AbstractContextManager[None]]


class Holding(NamedTuple):
    """The runs that one folder sent: their experiment's name, and their tag `SWEEP`."""

    name: str
    sweep_id: str


class Store:
    """An MLflow store, as one sweep uses it.

    A copy of a sweep's folder has its original's id. So its runs get that id with a suffix, and
    neither touches the other's.

    `alive` is called after each slow request, and the storage is read within `reading`.
    """

    def __init__(
        self,
        folder: SweepFolder,
        uri: str,
        alive: Callable[[], object] = bool,
        reading: Reading = contextlib.nullcontext,
    ) -> None:
        self.client, self.folder, self.alive = MlflowClient(uri), folder, alive
        self._uri, self._file = uri, sqlite_file(uri)
        if self._file:
            database.find_moved_artifacts(self._file)
        self.holdings: list[Holding] = []  # this folder's, under its name first
        self.elsewhere: list[str] = []  # where the folders lay that sent the sweep's other runs
        found = self.client.search_experiments()
        times = [each.creation_time / 1000 for each in found if each.creation_time]
        self.began = min(times, default=time.time())  # when the oldest experiment was made
        for name, parent in self._parents({each.experiment_id: each.name for each in found}):
            tags = parent.data.tags
            with reading():
                is_ours = ownership.sent(folder, self._file, name, tags)
            if is_ours:
                self.holdings.append(Holding(name, tags[SWEEP]))
            else:
                self.elsewhere.append(tags.get(ownership.LOCATION, name))
        self.holdings.sort(key=lambda held: held.name != folder.name)
        suffix = f"-{secrets.token_hex(4)}" if self.elsewhere else ""
        fresh = folder.current.sweep_id + suffix
        self.sweep_id = self.holdings[0].sweep_id if self.holdings else fresh

    @property
    def header(self) -> Header:
        """The folder's, with the id that its runs have here."""
        return self.folder.current.model_copy(update={"sweep_id": self.sweep_id})

    def _parents(self, names: Mapping[str, str]) -> list[tuple[str, Run]]:
        """Of this sweep and of its copies, each with its experiment's name."""
        query = f"tags.`{SWEEP}` LIKE '{self.folder.current.sweep_id}%'"
        query += f" and tags.`{TRIAL}` = '{PARENT}'"
        parents = self._pages(list(names), query) if names else ()
        return [(names[parent.info.experiment_id], parent) for parent in parents]

    def experiment(self, name: str) -> str:
        """The id of the experiment of that name, which is made if need be."""
        if experiment := self.client.get_experiment_by_name(name):
            if experiment.lifecycle_stage == "deleted":  # It still holds the name.
                self.client.restore_experiment(experiment.experiment_id)
            return experiment.experiment_id
        # A server knows where its artifacts go. A database would take the working folder.
        place, location = f"{database.ARTIFACTS}/{self.folder.name}", None
        if self._file:
            location = (self._file.parent / place).as_uri()
        elif not self._uri.startswith(("http", "databricks")):
            location = self.folder.storage.locate(place)
        kind = {"mlflow.experimentKind": "custom_model_development"}  # opens on the runs table
        return self.client.create_experiment(name, location, kind)

    def tag_experiment(self, experiment_id: str, tags: Mapping[str, str]) -> None:
        held = self.client.get_experiment(experiment_id).tags
        for key, value in tags.items():
            if held.get(key) != value:
                self.client.set_experiment_tag(experiment_id, key, value)
                self.alive()

    def search(self, experiment_id: str, sweep_id: str) -> list[Run]:
        """The newest first."""
        return list(self._pages([experiment_id], f"tags.`{SWEEP}` = '{sweep_id}'"))

    def _pages(self, experiment_ids: list[str], query: str) -> Iterator[Run]:
        token = None
        while True:
            page = self.client.search_runs(experiment_ids, query, max_results=200, page_token=token)
            self.alive()
            yield from page
            if not (token := page.token):
                return

    def runs(self, experiment_id: str, key: str) -> dict[str, Run]:
        """By their tag `key`. A request can succeed and still time out, so doubles are deleted."""
        found: dict[str, Run] = {}
        for run in self.search(experiment_id, self.sweep_id):
            if found.setdefault(run.data.tags[key], run) is not run:
                self.client.delete_run(run.info.run_id)
        return found

    def create(self, experiment_id: str, name: str, started: float, tags: Mapping[str, str]) -> Run:
        tags = {**tags, SWEEP: self.sweep_id}
        run = self.client.create_run(experiment_id, int(started * 1000), tags, name)
        self.alive()
        return run

    def log(
        self,
        run_id: str,
        *,
        points: Sequence[Metric] = (),
        params: Mapping[str, str] | None = None,
        tags: Mapping[str, str] | None = None,
    ) -> None:
        if self._file:
            points = database.add_history(self._file, run_id, points)
        self.client.log_batch(
            run_id,
            points[:_BATCH],
            [Param(*param) for param in (params or {}).items()],
            [RunTag(*tag) for tag in (tags or {}).items()],
        )
        self.alive()
        for first in range(_BATCH, len(points), _BATCH):
            self.log(run_id, points=points[first : first + _BATCH])

    def upload(self, artifact_uri: str, files: Mapping[str, bytes]) -> None:
        with tempfile.TemporaryDirectory(dir=".") as folder:
            for name, data in files.items():
                Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
                Path(folder, name).write_bytes(data)
            get_artifact_repository(artifact_uri, self._uri).log_artifacts(folder)
        self.alive()

    def delete_artifacts(self, artifact_uri: str, name: str | None = None) -> None:
        if self._file and database.is_another_stores(self._file, artifact_uri):
            return
        get_artifact_repository(artifact_uri, self._uri).delete_artifacts(name)
        self.alive()

    def remove(self, held: Holding) -> int:
        """Deletes those runs, and each experiment that is left empty.

        The parent goes last, since it says whose the others are.
        """
        count = 0
        for experiment_id in self.active(summary_name(held.name), held.name):
            runs = self.search(experiment_id, held.sweep_id)
            for run in sorted(runs, key=lambda run: run.data.tags.get(TRIAL) == PARENT):
                self.delete_artifacts(run.info.artifact_uri)
                self.client.delete_run(run.info.run_id)
                count += 1
            if not self.client.search_runs([experiment_id], max_results=1):
                self.client.delete_experiment(experiment_id)
        return count

    def follow_rename(self, held: Holding) -> None:
        """Runs keep their ids, unless either name is also another sweep's."""
        former, name = held.name, self.folder.name
        renames = {former: name, summary_name(former): summary_name(name)}
        others = f"tags.`{SWEEP}` != '{held.sweep_id}'"
        shared = any(
            self.client.search_runs([e], others, max_results=1) for e in self.active(former)
        )
        if shared or any(map(self.client.get_experiment_by_name, renames.values())):
            self.remove(held)
            return
        for old, new in renames.items():
            for experiment_id in self.active(old):
                self.client.rename_experiment(experiment_id, new)

    def active(self, *names: str) -> list[str]:
        found = filter(None, map(self.client.get_experiment_by_name, names))
        return [each.experiment_id for each in found if each.lifecycle_stage == "active"]
