"""A sweep's folder: its plans, its trials' journals, and the files made from them."""

import dataclasses
import posixpath
import re
from collections import defaultdict
from pathlib import Path

from qsweep.spec.model import NAME_PATTERN
from qsweep.spec.trial import Trial
from qsweep.store import lock
from qsweep.store.files import Files
from qsweep.store.journal import as_record, read_journal, trial_folder
from qsweep.store.record import Header, SweepRecord, SweepStatus, TrialRecord
from qsweep_algos.errors import InputError, suggestion

FORMAT = 1
OUTPUTS = ("leaderboard.csv", "best.yaml", "report.html")  # made anew after every run


class SweepFolder:
    def __init__(self, storage: str | Path, name: str) -> None:
        if not re.fullmatch(NAME_PATTERN, name):
            raise InputError(f"{name!r} is not the name of a sweep. `qsweep status` lists them.")
        if name in ("mlflow.db", "mlflow-artifacts"):
            raise InputError(f"{name!r} is MLflow's place in the storage: choose another name")
        self.name = name
        self.storage = Files(storage)
        self.files = Files(self.storage.locate(name))
        self.header: Header | None = None
        self.trials: dict[str, Trial] = {}
        self.damage: list[str] = []
        self._plans: set[str] = set()  # the files that `header` and `trials` were read from
        try:
            self.refresh()
        except OSError as error:
            raise InputError(f"cannot read the storage {self.storage.location}: {error}") from None

    @classmethod
    def open(cls, storage: str | Path, name: str) -> "SweepFolder":
        folder = cls(storage, name)
        if folder.header is None:
            hint = suggestion(name, sweep_names(storage))
            raise InputError(
                f"no sweep named {name!r} in {folder.storage.location}. {hint}".strip()
            )
        return folder

    @property
    def current(self) -> Header:
        assert self.header is not None
        return self.header

    def refresh(self) -> None:
        """Takes in new plan files. A later header, or entry for a trial, replaces the earlier."""
        for name in self.files.names("plans"):
            if name in self._plans:
                continue
            self._plans.add(name)
            plan = self.files.read_json(f"plans/{name}")
            if plan is None:
                self.damage.append(f"the plan file {name} is torn, and was left out")
                continue
            if plan["format"] > FORMAT:
                raise InputError(f"{self.name!r} has format {plan['format']}: upgrade qsweep")
            if plan["header"]:
                self.header = Header.model_validate(plan["header"])
            self.trials |= {trial["id"]: Trial.model_validate(trial) for trial in plan["trials"]}

    def add_plan(self, start: int, trials: list[Trial], header: Header | None = None) -> None:
        name = f"{start:06}-{sum(n.startswith(f'{start:06}') for n in self._plans):06}.json"
        self.files.write_json(
            f"plans/{name}",
            {
                "format": FORMAT,
                "header": header and header.model_dump(mode="json"),
                "trials": [trial.model_dump(mode="json") for trial in trials],
            },
        )
        self._plans.add(name)
        self.header = header or self.header
        self.trials |= {trial.id: trial for trial in trials}

    def mark_pruned(self, trial_id: str) -> None:
        self.files.write(f"{trial_folder(trial_id)}/pruned", b"")

    def write_output(self, filename: str, data: bytes) -> str:
        """Replaces a file that is made from the journals, such as the report."""
        self.files.write(filename, data)
        return self.files.locate(filename)

    def read_trial(
        self, trial_id: str, live_start: int | None, names: list[str] | None = None
    ) -> TrialRecord:
        journal = read_journal(self.files, trial_id, names)
        steps = self.current.spec.steps
        return as_record(self.files, self.trials[trial_id], journal, steps, live_start)

    def read(self, *, ended: bool = False) -> SweepRecord:
        """`ended` is for the driver, which still holds the lock when its trials have stopped."""
        self.refresh()
        live = None if ended else lock.live_start(self.files)
        names = defaultdict(list)
        for info in self.files.listing("trials", recursive=True):
            names[posixpath.basename(posixpath.dirname(info.path))].append(info.base_name)
        trials = [self.read_trial(trial, live, names[trial]) for trial in self.trials]
        shared = ("spec", "document", "text", "folder", "report_steps", "metrics", "provenance")
        return SweepRecord(
            location=self.files.location,
            status="running" if live else self._outcome(trials),
            trials=trials,
            **{name: getattr(self.current, name) for name in shared},
        )

    def reread(self, record: SweepRecord, live_start: int | None) -> SweepRecord:
        """Brings up to date the trials that can have changed since the same start read them."""
        settled = {each.trial.id: each for each in record.trials if each.is_settled}
        trials = [settled.get(trial) or self.read_trial(trial, live_start) for trial in self.trials]
        return dataclasses.replace(record, trials=trials)

    def _outcome(self, trials: list[TrialRecord]) -> SweepStatus:
        statuses = {trial.status for trial in trials}
        if statuses - {"finished", "pruned", "failed"} or not self.is_complete():
            return "interrupted"
        return "failed" if "failed" in statuses else "finished"

    def mark_complete(self, start: int) -> None:
        """Says that this start's search and confirmation had no more trials to add."""
        self.files.write(f"complete/{start:06}", b"")

    def is_complete(self) -> bool:
        newest = max(self._plans)[:6]
        return any(name >= newest for name in self.files.names("complete"))


def sweep_names(storage: str | Path) -> list[str]:
    files = Files(storage)
    try:
        folders = [info.base_name for info in files.listing() if not info.is_file]
        return [name for name in folders if files.names(f"{name}/plans")]
    except OSError as error:
        raise InputError(f"cannot read the storage {files.location}: {error}") from None
