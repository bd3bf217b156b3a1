"""A sweep's folder: its plans, its trials' journals, and the files made from them."""

import dataclasses
import itertools
import os
import posixpath
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

from qsweep.spec.trial import Trial
from qsweep.store import lock, versions
from qsweep.store.files import Files
from qsweep.store.journal import (
    Cache,
    as_record,
    glance,
    last_step,
    merged,
    read_journal,
    trial_file,
    trial_folder,
)
from qsweep.store.layout import OUTPUTS, is_own, own_names
from qsweep.store.record import Header, Status, SweepRecord, SweepStatus, TrialRecord
from qsweep.store.upgrade import upgraded_header, upgraded_trial
from qsweep_algos.errors import InputError, suggestion
from qsweep_algos.metrics import SHARED, Metric

FORMAT = 4
_REQUESTS_AT_ONCE = 32
_Result = TypeVar("_Result")


class SweepFolder:
    """Reads no file twice, so keep one for as long as a sweep is followed."""

    def __init__(self, storage: str | Path, name: str) -> None:
        if name in ("mlflow.db", "mlflow-artifacts"):
            raise InputError(f"{name!r} is MLflow's place in the storage: choose another name")
        self.name = name
        self.storage = Files(storage)
        self.files = Files(self.storage.locate(name))
        self.header: Header | None = None
        self.trials: dict[str, Trial] = {}
        self.retired: dict[str, Trial] = {}  # taken out of the sweep file, and not among `trials`
        self.dropped: set[str] = set()  # trials that left the plan, and may have kept a journal
        self.damage: list[str] = []
        self._plans: set[str] = set()  # the files that `header` and `trials` were read from
        self._grew_at: list[int] = []  # the starts that gave a verdict more to go on
        self._looks = 0  # its own, as last read
        self._headers: dict[int, Header] = {}  # by the start that it is of
        self._caches: dict[str, Cache] = {}  # of the trials that may go on
        self._settled: dict[str, tuple[Any, TrialRecord]] = {}  # with all that it was made from
        try:
            self.refresh()
        except OSError as error:
            raise InputError(f"cannot read the storage {self.storage.location}: {error}") from None

    @classmethod
    def open(cls, storage: str | Path, name: str | Path) -> "SweepFolder":
        """`name` is that of a sweep in the storage, or the path or URI of a sweep's folder."""
        if isinstance(name, str) and "://" in name:
            uri, mark, query = name.partition("?")
            parent, _, name = uri.rstrip("/").rpartition("/")
            storage = f"{parent}{mark}{query}"
        elif isinstance(name, Path) or "/" in name or name in ("", ".", ".."):
            storage, name = os.path.split(Path(name).expanduser().resolve())
        folder = cls(storage, name)
        if folder.header is None:
            hint = suggestion(name, sweep_names(storage))
            if Path(name, "plans").is_dir():
                hint = f"For the folder here, write ./{name}"
            raise InputError(
                f"no sweep named {name!r} in {folder.storage.location}. {hint}".strip()
            )
        return folder

    @property
    def current(self) -> Header:
        assert self.header is not None
        return self.header

    def check_is_free(self) -> None:
        """Refuses to begin a sweep among someone's own files."""
        if self.header or own_names(self.files, "starts"):  # Its first start may have been killed.
            return
        try:
            other = next((p for p in self.files.tree() if p in OUTPUTS or not is_own(p)), None)
        except OSError as error:
            raise InputError(f"cannot use {self.files.location}: {error.strerror}") from None
        if other:
            raise InputError(
                f"{self.files.location} is no sweep, and holds {other}. A sweep needs a folder of "
                "its own: add --set name=NEW-NAME, or give another --storage."
            )

    def refresh(self) -> None:
        """Takes in new plan files. A later header, or entry for a trial, replaces the earlier."""
        new = [name for name in own_names(self.files, "plans") if name not in self._plans]
        plans = self.each(lambda name: self.files.read_json(f"plans/{name}"), new)
        for name, plan in zip(new, plans, strict=True):
            if plan is None:
                self._plans.add(name)
                self.damage.append(f"the plan file {name} is torn, and was left out")
                continue
            if plan["format"] > FORMAT:
                raise InputError(f"{self.name!r} has format {plan['format']}: upgrade qsweep")
            header = plan["header"] and Header.model_validate(upgraded_header(plan["header"]))
            if (newest := header or self.header) is None:  # The plan file that had it is torn.
                self._plans.add(name)
                continue
            trials = [Trial.model_validate(upgraded_trial(t, newest.spec)) for t in plan["trials"]]
            self._take_in(name, trials, header, plan.get("dropped", ()))

    def add_plan(
        self,
        start: int,
        trials: list[Trial],
        header: Header | None = None,
        dropped: Collection[str] = (),
    ) -> None:
        name = f"{start:06}-{sum(n.startswith(f'{start:06}') for n in self._plans):06}.json"
        self.files.write_json(
            f"plans/{name}",
            {
                "format": FORMAT,
                "header": header and header.model_dump(mode="json"),
                "trials": [trial.model_dump(mode="json") for trial in trials],
                "dropped": list(dropped),
            },
        )
        self._take_in(name, trials, header, dropped)

    def _take_in(
        self, name: str, trials: list[Trial], header: Header | None, dropped: Collection[str]
    ) -> None:
        self._plans.add(name)
        if header:
            self._headers[int(name[:6])] = header
            added = any(trial.id not in self.trials for trial in trials)
            if self.header and (added or _extent(header) != _extent(self.header)):
                self._grew_at.append(int(name[:6]))
            # The folder's name is the sweep's, whatever it was called when it ran.
            spec = header.spec.model_copy(update={"name": self.name})
            document = {**header.document, "name": self.name}
            self.header = header.model_copy(update={"spec": spec, "document": document})
        self.dropped.update(dropped)
        for trial_id in dropped:
            self.trials.pop(trial_id, None)
        self.trials |= {trial.id: trial for trial in trials}
        if header:
            every = self.retired | self.trials
            self.retired = {key: trial for key, trial in every.items() if header.retires(trial)}
            self.trials = {key: t for key, t in every.items() if key not in self.retired}

    def each(self, read: Callable[[Any], _Result], items: Iterable[Any]) -> list[_Result]:
        """Side by side in a bucket, where each request waits."""
        if self.files.is_local:
            return list(map(read, items))
        pool = ThreadPoolExecutor(_REQUESTS_AT_ONCE)
        try:
            return list(pool.map(read, items))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def mark_pruned(self, trial_id: str) -> None:
        self.files.write(f"{trial_folder(trial_id)}/pruned", b"")

    def write_output(self, filename: str, data: bytes) -> str:
        """Replaces a file that is made from the journals, such as the report."""
        self.files.write(filename, data)
        return self.files.locate(filename)

    def read_trial(
        self, trial_id: str, live_start: int | None, names: list[str] | None = None
    ) -> TrialRecord:
        trial = self.trials.get(trial_id) or self.retired[trial_id]
        names = own_names(self.files, trial_folder(trial_id)) if names is None else names
        steps = last_step(self.current.spec, trial)
        source = (hash(tuple(names)), trial, steps)
        if trial_id in self._settled and self._settled[trial_id][0] == source:
            return self._settled[trial_id][1]
        journal = read_journal(self.files, trial_id, names, self._caches.setdefault(trial_id, {}))
        record = as_record(self.files, trial, journal, steps, live_start)
        record.versions = self._versions(record)
        record.has_own_python = (trial.method or "") in self.current.interpreters
        if record.is_settled:
            del self._caches[trial_id]
            self._settled[trial_id] = (source, record)
        return record

    def headers_of(self, stored: TrialRecord) -> list[Header]:
        """Those of the starts that wrote its rows."""
        return [self._headers[start] for start in stored.starts if start in self._headers]

    def _versions(self, stored: TrialRecord) -> dict[str, list[str]]:
        """The start that copied a trial trained none of it."""
        ran = [header.versions_of(stored.trial.method) for header in self.headers_of(stored)]
        own = [{name: [version] for name, version in each.items()} for each in ran]
        return merged([stored.origin.versions, *own[1:]] if stored.origin else own)

    def read(self, *, ended: bool = False) -> SweepRecord:
        """`ended` is for the driver, which still holds the lock when its trials have stopped."""
        self.refresh()
        live, names = None if ended else lock.live_start(self.files), self._names()
        trials = self.each(lambda trial: self.read_trial(trial, live, names[trial]), self.trials)
        complete = [int(name) for name in own_names(self.files, "complete")]
        periods = itertools.pairwise([0, *self._grew_at])
        self._looks = sum(any(since <= at < grew for at in complete) for since, grew in periods)
        shared = ("spec", "document", "text", "folder", "report_steps", "metrics", "provenance")
        record = SweepRecord(
            location=self.files.location,
            status="running" if live else self._outcome(trial.status for trial in trials),
            trials=[],
            retired=self.each(
                lambda trial: self.read_trial(trial, None, names[trial]), self.retired
            ),
            same_code=self.current.same_code,
            random_returns=self.current.random_returns,
            **{name: getattr(self.current, name) for name in shared},
        )
        return self._with(record, trials)

    def reread(
        self, record: SweepRecord, live_start: int | None, busy: Collection[str] = ()
    ) -> SweepRecord:
        """Brings up to date the trials that can have changed since the same start read them.

        Those that are `busy` are known to be running still, and are left as they were.
        """
        known = {e.trial.id: e for e in record.trials if e.is_settled or e.trial.id in busy}
        changed = [trial for trial in self.trials if trial not in known]
        read = self.each(lambda trial: self.read_trial(trial, live_start), changed)
        known |= zip(changed, read, strict=True)
        return self._with(record, [known[trial] for trial in self.trials])

    def _with(self, record: SweepRecord, trials: list[TrialRecord]) -> SweepRecord:
        origins = (each.origin for each in (*trials, *record.retired))
        return dataclasses.replace(
            record,
            trials=trials,
            looks=self._looks + max((origin.looks for origin in origins if origin), default=0),
            metrics=record.metrics | _undeclared(trials, record.metrics),
            edited_files=versions.edited_files(self.current, trials),
            code_note=versions.code_note(self.current, trials),
        )

    def glance(self) -> tuple[SweepStatus, dict[str, tuple[Status, int]]]:
        """The status, and each trial's with the step that it has stored, without reading a row."""
        live, names, spec = lock.live_start(self.files), self._names(), self.current.spec
        found = self.each(
            lambda t: glance(self.files, t.id, names[t.id], last_step(spec, t), live),
            self.trials.values(),
        )
        status = "running" if live else self._outcome(status for status, _ in found)
        return status, dict(zip(self.trials, found, strict=True))

    def _names(self) -> dict[str, list[str]]:
        names = defaultdict(list)
        for info in self.files.listing("trials", recursive=True):
            path = self.files.path_of(info)
            if is_own(path):
                names[posixpath.basename(posixpath.dirname(path))].append(info.base_name)
        return names

    def _outcome(self, trials: Iterable[Status]) -> SweepStatus:
        statuses = set(trials)
        if statuses - {"finished", "pruned", "failed"} or not self.is_complete():
            return "interrupted"
        return "failed" if "failed" in statuses else "finished"

    def mark_complete(self, start: int) -> None:
        """Says that this start's search and confirmation had no more trials to add."""
        self.files.write(f"complete/{start:06}", b"")

    def is_complete(self) -> bool:
        newest = max(self._plans)[:6]
        return any(name >= newest for name in own_names(self.files, "complete"))


def _undeclared(trials: list[TrialRecord], declared: dict[str, Metric]) -> dict[str, Metric]:
    """What a hook or an agent of the user's own reported unannounced."""
    names = {name for each in trials for name in each.values} - {*declared, "diverged"}
    return {n: SHARED.get(n, Metric(n)) for n in sorted(names) if not n.startswith("live_")}


def _extent(header: Header) -> tuple[Any, ...]:
    """What can change a verdict without a trial being added at once."""
    spec = header.spec
    question = spec.objective, spec.test, spec.baseline, set(spec.method_names), header.retired
    return spec.steps, spec.search.samples, spec.confirm, question


def read_kept(record: SweepRecord, stored: TrialRecord, name: str) -> bytes:
    return Files(record.location).read(trial_file(stored.trial.id, stored.kept[name]))


def _has_plans(storage: Files, name: str) -> bool:
    return any(is_own(f"plans/{plan}") for plan in storage.names(f"{name}/plans"))


def sweep_names(storage: str | Path) -> list[str]:
    files = Files(storage)
    try:
        folders = [info.base_name for info in files.listing() if not info.is_file]
        return [name for name in folders if _has_plans(files, name)]
    except OSError as error:
        raise InputError(f"cannot read the storage {files.location}: {error}") from None
