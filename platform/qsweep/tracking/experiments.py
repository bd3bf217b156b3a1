"""A sweep's two experiments: one for its trials, and a sibling for its leaderboard."""

import contextlib
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, Run, RunTag
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

from qsweep.store.folder import SweepFolder, sweep_names
from qsweep.tracking import database
from qsweep.tracking.keys import PARENT, SWEEP, TRIAL, summary_name
from qsweep.tracking.uris import sqlite_file

_BATCH = 800  # points, which leaves room in a request for 100 params and 100 tags

Reading = Callable[[], contextlib.AbstractContextManager[None]]


class Store:
    """An MLflow store, as one sweep uses it.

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
        self._reading = reading
        self.sweep_id, self._uri = folder.current.sweep_id, uri
        self._file = sqlite_file(uri)
        if self._file:
            database.find_moved_artifacts(self._file)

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

    def search(self, experiment_ids: list[str], also: str = "") -> Iterator[Run]:
        """The sweep's runs, the newest first."""
        query, token = f"tags.`{SWEEP}` = '{self.sweep_id}'{also}", None
        while True:
            page = self.client.search_runs(experiment_ids, query, max_results=200, page_token=token)
            self.alive()
            yield from page
            if not (token := page.token):
                return

    def runs(self, experiment_id: str, key: str) -> dict[str, Run]:
        """By their tag `key`. A request can succeed and still time out, so doubles are deleted."""
        found: dict[str, Run] = {}
        for run in list(self.search([experiment_id])):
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
        get_artifact_repository(artifact_uri, self._uri).delete_artifacts(name)
        self.alive()

    def remove(self, name: str) -> int:
        """Deletes the sweep's runs under that name, and each experiment that is left empty."""
        count = 0
        for experiment_id in self._active(name, summary_name(name)):
            for run in list(self.search([experiment_id])):
                self.delete_artifacts(run.info.artifact_uri)
                self.client.delete_run(run.info.run_id)
                count += 1
            if not self.client.search_runs([experiment_id], max_results=1):
                self.client.delete_experiment(experiment_id)
        return count

    def former_names(self) -> list[str]:
        """The names that MLflow has the sweep under, of folders that were since renamed."""
        names = {each.experiment_id: each.name for each in self.client.search_experiments()}
        parents = self.search(list(names), f" and tags.`{TRIAL}` = '{PARENT}'") if names else ()
        storage, former = self.folder.storage, []
        for parent in parents:
            name = names[parent.info.experiment_id]
            was_here = parent.data.tags.get("storage") == storage.locate(name)
            has_own_store = str(self._file) == storage.locate("mlflow.db")
            if (was_here or has_own_store) and name != self.folder.name and self._is_gone(name):
                former.append(name)
        return former

    def follow_rename(self, former: str) -> None:
        """Runs keep their ids, unless either name is also another sweep's."""
        renames = {former: self.folder.name, summary_name(former): summary_name(self.folder.name)}
        others = f"tags.`{SWEEP}` != '{self.sweep_id}'"
        shared = any(
            self.client.search_runs([e], others, max_results=1) for e in self._active(former)
        )
        if shared or any(map(self.client.get_experiment_by_name, renames.values())):
            self.remove(former)
            return
        for old, new in renames.items():
            for experiment_id in self._active(old):
                self.client.rename_experiment(experiment_id, new)

    def _active(self, *names: str) -> list[str]:
        found = filter(None, map(self.client.get_experiment_by_name, names))
        return [each.experiment_id for each in found if each.lifecycle_stage == "active"]

    def _is_gone(self, name: str) -> bool:
        """A folder that was copied is still there under its first name."""
        storage = self.folder.storage.location
        with self._reading():
            header = SweepFolder(storage, name).header if name in sweep_names(storage) else None
        return header is None or header.sweep_id != self.sweep_id
