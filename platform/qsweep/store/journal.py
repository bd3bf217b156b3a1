"""Reads one trial's journal. `attempt.py` writes it, and docs/tracking.md gives the format."""

import re
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from qsweep.spec.trial import Trial
from qsweep.store.files import Files
from qsweep.store.record import Status, TrialRecord

_CHECKPOINT = re.compile(r"\d{6}-\d+\.step-(\d+)\.npz")


@dataclass
class Journal:
    """The newest attempt's view: the row files that it inherited, then its own.

    So whatever an earlier attempt redid, or writes after it was replaced, is never read.
    """

    attempt: str = ""  # the driver's start, and a count within it: 000002-00001
    start: dict[str, Any] = field(default_factory=dict)
    chunks: dict[str, dict[str, Any]] = field(default_factory=dict)  # whole row files, in order
    end: dict[str, Any] = field(default_factory=dict)
    checkpoints: dict[str, int] = field(default_factory=dict)  # file and step, newest last
    pruned: bool = False
    damage: list[str] = field(default_factory=list)

    @property
    def steps(self) -> list[int]:
        return [step for chunk in self.chunks.values() for step in chunk["steps"]]


def trial_folder(trial_id: str) -> str:
    return f"trials/{trial_id}"


def read_journal(files: Files, trial_id: str, names: list[str] | None = None) -> Journal:
    folder = trial_folder(trial_id)
    names = files.names(folder) if names is None else names
    journal = Journal(pruned="pruned" in names)
    for name in reversed([name for name in names if name.endswith(".start.json")]):
        if start := files.read_json(f"{folder}/{name}"):
            journal.attempt, journal.start = name.partition(".")[0], start
            break
        journal.damage.append(f"the journal file {name} is torn")
    if not journal.attempt:
        return journal

    own = [name for name in names if name.startswith(f"{journal.attempt}.")]
    for name in journal.start["rows"] + [name for name in own if ".rows-" in name]:
        chunk = files.read_json(f"{folder}/{name}")
        if chunk is None or chunk["index"] != len(journal.chunks):
            journal.damage.append(f"the journal file {name} is torn, or one before it is missing")
            break
        journal.chunks[name] = chunk
    if (name := f"{journal.attempt}.end.json") in own:
        journal.end = files.read_json(f"{folder}/{name}") or {}
        if not journal.end:
            journal.damage.append(f"the journal file {name} is torn")
    # A checkpoint counts only if the rows that led up to it are whole.
    reached = max((chunk["step"] for chunk in journal.chunks.values()), default=0)
    for name in journal.start["checkpoints"] + own:
        if name in names and (match := _CHECKPOINT.fullmatch(name)) and int(match[1]) <= reached:
            journal.checkpoints[name] = int(match[1])
    return journal


def as_record(
    files: Files, trial: Trial, journal: Journal, total_steps: int, live_start: int | None
) -> TrialRecord:
    chunks = list(journal.chunks.values())
    record = TrialRecord(
        trial,
        status=_status(journal, total_steps, live_start),
        steps=np.array(journal.steps, np.int64),
        times=np.array([time for chunk in chunks for time in chunk["times"]]),
        notes=[note for chunk in chunks for note in chunk["notes"]] + journal.damage,
        error=journal.end.get("error"),
        node=journal.start.get("node", ""),
        device=journal.start.get("device", ""),
        train_seconds=sum(chunk["train_seconds"] for chunk in chunks),
    )
    rows = [row for chunk in chunks for row in chunk["values"]]
    missing = [np.nan] * len(trial.seeds)
    for name in dict.fromkeys(name for row in rows for name in row):
        record.values[name] = np.array([row.get(name, missing) for row in rows], np.float64)
    if chunks:
        record.lineage = [(step, values) for step, values in chunks[-1]["lineage"]]
    if journal.checkpoints:
        name, record.checkpoint_step = list(journal.checkpoints.items())[-1]
        record.checkpoint = files.locate(f"{trial_folder(trial.id)}/{name}")
    return record


def _status(journal: Journal, total_steps: int, live_start: int | None) -> Status:
    if journal.pruned:
        return "pruned"
    if not journal.attempt:
        return "pending"
    ended = journal.end.get("status")
    if ended == "finished":  # unless the sweep has grown since, or a row file was lost
        return "finished" if journal.steps[-1:] == [total_steps] else "pending"
    if ended == "failed":
        return "failed"
    # A trial that a live driver stopped is waiting its turn, as under PBT.
    return "running" if int(journal.attempt[:6]) == live_start else "killed"
