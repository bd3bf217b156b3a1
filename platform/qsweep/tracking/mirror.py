"""Makes MLflow equal to the journal. Every step can be repeated, and nothing is then doubled.

A point that is sent again with its first timestamp adds no row. Points cannot be changed, so a run
whose rows the journal has since redone is deleted and built anew.
"""

import contextlib
import time
from collections.abc import Callable
from dataclasses import dataclass

from mlflow.entities import Run

from qsweep.ranking.leaderboard import Leaderboard, leaderboard
from qsweep.store.folder import SweepFolder
from qsweep.store.journal import trial_file
from qsweep.store.layout import OUTPUTS
from qsweep.store.record import SweepRecord, TrialRecord
from qsweep.tracking import dashboard, ownership, summary
from qsweep.tracking import run_contents as contents
from qsweep.tracking.experiments import Reading, Store
from qsweep.tracking.keys import (
    COLOUR,
    DELIVERED,
    NOTE,
    OPENING,
    PARENT,
    TRIAL,
    digest,
    summary_name,
)

_CLAIMED = "qsweep.claimed"  # set before points are sent: the rows that the run may hold
_STATUS = {
    "pending": "SCHEDULED",
    "running": "RUNNING",
    "finished": "FINISHED",
    "pruned": "FINISHED",
    "failed": "FAILED",
}


@dataclass
class _Known:
    run_id: str
    artifacts: str
    claimed: str
    delivered: str
    has_error: bool

    @classmethod
    def of(cls, run: Run) -> "_Known":
        tags = run.data.tags
        states = tags.get(_CLAIMED, "0:"), tags.get(DELIVERED, "0:")
        return cls(run.info.run_id, run.info.artifact_uri, *states, bool(tags.get("error")))


class Mirror:
    """`alive` is called after requests that succeed. The storage is read within `reading`."""

    def __init__(
        self,
        folder: SweepFolder,
        uri: str,
        alive: Callable[[], object],
        reading: Reading = contextlib.nullcontext,
    ) -> None:
        self._folder, self._reading = folder, reading
        self._store = store = Store(folder, uri, alive, reading)
        for held in store.holdings:
            if held.name != folder.name:
                store.follow_rename(held)
        with reading():
            whose = ownership.tags(folder)
        self._experiment = store.experiment(folder.name)
        found = store.runs(self._experiment, TRIAL)
        self._runs = {key: _Known.of(run) for key, run in found.items()}
        if PARENT not in self._runs:
            self._create(PARENT, folder.name, folder.current.began, whose)
        self._parent = self._runs[PARENT]
        store.client.update_run(self._parent.run_id, status="RUNNING", name=folder.name)
        store.log(self._parent.run_id, tags=contents.sweep_tags(folder) | whose)
        store.upload(self._parent.artifacts, contents.sweep_files(folder.current))
        self._summary: summary.Summary | None = None
        self._ranked: object = None  # what the provisional leaderboard is made from
        self._set_views(None)

    def _set_views(self, pages: dashboard.Pages | None) -> str:
        """Returns the page that the dashboard opens on."""
        store = self._store
        tags = dashboard.trial_views(store.header, self._folder.trials.values())
        tags[OPENING] = pages.leaderboard if pages else dashboard.page(self._experiment, "env0")
        written = store.client.get_experiment(self._experiment).tags.get(NOTE)
        if pages and dashboard.may_replace(written):
            tags[NOTE] = pages.trials_note()
        store.tag_experiment(self._experiment, tags)
        return tags[OPENING]

    def _publish(self, board: Leaderboard, *, has_report: bool) -> str:
        self._summary = self._summary or summary.Summary(self._store)
        runs = {key: known.run_id for key, known in self._runs.items()}
        pages = dashboard.Pages(
            self._store.sweep_id, self._summary.experiment, self._experiment, runs, has_report
        )
        with self._reading():  # slow, for a large sweep
            tags = summary.verdict_tags(board)
        self._store.log(self._parent.run_id, tags=tags)
        self._summary.publish(board, pages)
        return self._set_views(pages)

    def rank(self, record: SweepRecord) -> None:
        """Brings the provisional leaderboard of a running sweep up to date."""
        state = [(each.status, len(each.steps)) for each in record.trials], len(self._runs)
        if state != self._ranked:
            with self._reading():
                board = leaderboard(record)
            self._publish(board, has_report=False)
            self._ranked = state

    def _create(self, key: str, name: str, started: float, tags: dict[str, str]) -> _Known:
        run = self._store.create(self._experiment, name, started, {**tags, TRIAL: key})
        self._runs[key] = _Known.of(run)
        return self._runs[key]

    def _delete(self, key: str) -> None:
        self._store.client.delete_run(self._runs.pop(key).run_id)

    def update(self, record: TrialRecord, *, is_live: bool) -> None:
        store, header, trial = self._store, self._folder.current, record.trial
        known = self._runs.get(trial.id)
        if known and known.claimed != contents.fingerprint(record, _count(known.claimed)):
            self._delete(trial.id)
            known = None
        rows = len(record.steps)
        if record.status == "pending" and not rows and not known:
            return
        if is_live and record.status in ("running", "stopped", "killed"):
            rows = int((record.steps <= record.checkpoint_step).sum())
        status, name = _STATUS.get(record.status, "KILLED"), contents.run_name(header, record)
        tags = {**contents.trial_tags(record), "mlflow.parentRunId": self._parent.run_id}
        if status == "FINISHED" and contents.trouble(header.spec, record):
            status = "FAILED"

        rows = max(rows, _count(known.claimed)) if known else rows
        tags |= {"mlflow.runName": name, "step": str(record.steps[:rows].max(initial=0))}
        tags[COLOUR] = contents.trial_colour(self._folder, trial)
        claimed = contents.fingerprint(record, rows)
        delivered = f"{rows}:{digest([claimed, status, tags])}"
        if known is None:
            started = record.times[0] if len(record.times) else time.time()
            known = self._create(trial.id, name, started, {**tags, _CLAIMED: claimed})
        elif known.delivered == delivered:
            return
        else:
            if known.has_error and not record.error:
                store.delete_artifacts(known.artifacts, "error.txt")
            store.log(known.run_id, tags={**tags, _CLAIMED: claimed})
        known.claimed, known.has_error = claimed, bool(record.error)

        sent = _count(known.delivered)
        points = contents.points(header, record, sent, rows)
        store.log(
            known.run_id, points=points, params={} if sent else contents.params(header, trial)
        )
        if status in ("RUNNING", "SCHEDULED"):
            store.client.update_run(known.run_id, status)
        else:
            with self._reading():
                files = contents.trial_files(record) | {
                    name: self._folder.files.read(trial_file(trial.id, uri))
                    for name, uri in record.kept.items()
                }
            store.upload(known.artifacts, files)
            ended = int(record.times[-1] * 1000) if rows else None
            store.client.set_terminated(known.run_id, status, ended)
        store.client.set_tag(known.run_id, DELIVERED, delivered)
        known.delivered = delivered

    def conclude(self, record: SweepRecord, verdict: str | None) -> str:
        """Returns the page that the dashboard opens on."""
        store, stored = self._store, self._folder.files
        # Rows that are there already must not go on saying that the sweep runs.
        is_ranked = verdict or store.active(summary_name(self._folder.name))
        with self._reading():
            outputs = {name: stored.read(name) for name in set(stored.names()) & set(OUTPUTS)}
            board = leaderboard(record) if is_ranked else None
        store.upload(self._parent.artifacts, outputs)
        for trial in record.trials:
            self.update(trial, is_live=False)
        for gone in self._runs.keys() - {PARENT, *(each.trial.id for each in record.trials)}:
            self._delete(gone)
        opening = self._publish(board, has_report=bool(verdict)) if board else self._set_views(None)
        store.client.set_terminated(self._parent.run_id, _STATUS.get(record.status, "KILLED"))
        return opening


def _count(state: str) -> int:
    return int(state.partition(":")[0])
