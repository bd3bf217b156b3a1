"""Makes MLflow equal to the journal. Every step can be repeated, and nothing is then doubled.

A point that is sent again with its first timestamp adds no row. Points cannot be changed, so a run
whose rows the journal has since redone is deleted and built anew.
"""

import tempfile
import textwrap
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from mlflow import MlflowClient
from mlflow.entities import Param, Run, RunTag

from qsweep.store.folder import OUTPUTS, SweepFolder
from qsweep.store.record import SweepRecord, TrialRecord
from qsweep.tracking import dashboard
from qsweep.tracking import run_contents as contents
from qsweep.tracking.keys import digest
from qsweep.tracking.uris import SQLITE

_SWEEP, _TRIAL = "qsweep.sweep_id", "qsweep.trial_id"
_CLAIMED = "qsweep.claimed"  # set before points are sent: the rows that the run may hold
_DELIVERED = "qsweep.delivered"  # set after all else: the state that the run does hold
_PARENT = "sweep"
_STATUS = {"finished": "FINISHED", "pruned": "FINISHED", "failed": "FAILED", "running": "RUNNING"}


@dataclass
class _Known:
    run_id: str
    claimed: str = "0:"
    delivered: str = "0:"


class Mirror:
    """`alive` is called after each request that succeeds."""

    def __init__(self, folder: SweepFolder, uri: str, alive: Callable[[], None]) -> None:
        self._folder, self._client, self._alive = folder, MlflowClient(uri), alive
        self._sweep_id = folder.current.sweep_id
        self._experiment = self._find_experiment(uri)
        swept = dict.fromkeys(name for trial in folder.trials.values() for name in trial.swept)
        for key, view in dashboard.views(folder.current, swept).items():
            self._client.set_experiment_tag(self._experiment, key, view)
            alive()
        self._runs: dict[str, _Known] = {}
        doubles = []
        for run in self._search():
            tags, run_id = run.data.tags, run.info.run_id
            if tags[_TRIAL] in self._runs:
                doubles.append(run_id)
            else:
                known = _Known(run_id, tags.get(_CLAIMED, "0:"), tags.get(_DELIVERED, "0:"))
                self._runs[tags[_TRIAL]] = known
        for run_id in doubles:
            self._client.delete_run(run_id)
        if _PARENT not in self._runs:
            self._create(_PARENT, folder.name, folder.current.began, {})
        self._parent = self._runs[_PARENT].run_id
        self._client.update_run(self._parent, status="RUNNING")
        self._client.log_batch(self._parent, tags=_tags(contents.sweep_tags(folder)))
        self._upload(self._parent, contents.sweep_files(folder.current))

    def _find_experiment(self, uri: str) -> str:
        name = self._folder.name
        if experiment := self._client.get_experiment_by_name(name):
            if experiment.lifecycle_stage == "deleted":  # It still holds the name.
                self._client.restore_experiment(experiment.experiment_id)
            return experiment.experiment_id
        # A server knows where its artifacts go. A database would take the working folder.
        storage, location = self._folder.storage, None
        if uri.startswith(SQLITE):
            location = (Path(uri.removeprefix(SQLITE)).parent / "mlflow-artifacts" / name).as_uri()
        elif not uri.startswith(("http", "databricks")):
            location = storage.locate(f"mlflow-artifacts/{name}")
        kind = {"mlflow.experimentKind": "custom_model_development"}  # opens on the runs table
        return self._client.create_experiment(name, location, kind)

    def _search(self) -> Iterator[Run]:
        query, token = f"tags.`{_SWEEP}` = '{self._sweep_id}'", None
        while True:
            page = self._client.search_runs(
                [self._experiment], query, max_results=200, page_token=token
            )
            self._alive()
            yield from page
            if not (token := page.token):
                return

    def _create(self, key: str, name: str, started: float, tags: dict[str, str]) -> _Known:
        tags = {**tags, _SWEEP: self._sweep_id, _TRIAL: key}
        run = self._client.create_run(self._experiment, int(started * 1000), tags, name)
        self._alive()
        self._runs[key] = _Known(run.info.run_id, tags.get(_CLAIMED, "0:"))
        return self._runs[key]

    def update(self, record: TrialRecord, *, is_live: bool) -> None:
        if record.status == "pending" and (is_live or not len(record.steps)):
            return
        header, trial = self._folder.current, record.trial
        rows = len(record.steps)
        if is_live and record.status in ("running", "killed"):
            rows = int((record.steps <= record.checkpoint_step).sum())
        status, name = _STATUS.get(record.status, "KILLED"), contents.run_name(header, trial)
        tags = {**contents.trial_tags(header, record), "mlflow.parentRunId": self._parent}
        tags["mlflow.runName"] = name

        known = self._runs.get(trial.id)
        if known and known.claimed not in (
            "0:",
            contents.fingerprint(record, _count(known.claimed)),
        ):
            self._client.delete_run(known.run_id)
            known = None
        rows = max(rows, _count(known.claimed)) if known else rows
        claimed = contents.fingerprint(record, rows)
        delivered = f"{rows}:{digest([claimed, status, tags])}"
        if known is None:
            started = record.times[0] if len(record.times) else time.time()
            versions = contents.versions(header)
            known = self._create(trial.id, name, started, {**tags, **versions, _CLAIMED: claimed})
        elif known.delivered == delivered:
            return
        else:
            self._client.log_batch(known.run_id, tags=_tags({**tags, _CLAIMED: claimed}))
        known.claimed = claimed

        params = contents.params(header, trial) if not _count(known.delivered) else {}
        points = contents.points(header, record, _count(known.delivered), rows)
        self._client.log_batch(known.run_id, params=[Param(*param) for param in params.items()])
        for first in range(0, len(points), 1000):
            self._client.log_batch(known.run_id, points[first : first + 1000])
            self._alive()
        if status == "RUNNING":
            self._client.update_run(known.run_id, status)
        else:
            self._upload(known.run_id, contents.trial_files(record))
            ended = int(record.times[-1] * 1000) if rows else None
            self._client.set_terminated(known.run_id, status, ended)
        self._client.set_tag(known.run_id, _DELIVERED, delivered)
        known.delivered = delivered

    def conclude(self, record: SweepRecord, verdict: str | None) -> None:
        for trial in record.trials:
            self.update(trial, is_live=False)
            self._alive()
        present = set(self._folder.files.names()) & set(OUTPUTS)
        self._upload(self._parent, {name: self._folder.files.read(name) for name in present})
        if verdict:  # Indented, so that Markdown shows the user's text as it is.
            note = textwrap.indent(textwrap.fill(verdict, 70), "    ")
            self._client.set_tag(self._parent, "mlflow.note.content", note[:5000])
        self._client.set_terminated(self._parent, _STATUS.get(record.status, "KILLED"))

    def _upload(self, run_id: str, files: dict[str, bytes]) -> None:
        with tempfile.TemporaryDirectory(dir=".") as folder:
            for name, data in files.items():
                Path(folder, name).write_bytes(data)
            self._client.log_artifacts(run_id, folder)
        self._alive()


def _count(state: str) -> int:
    return int(state.partition(":")[0])


def _tags(tags: dict[str, str]) -> list[RunTag]:
    return [RunTag(key, value) for key, value in tags.items()]
