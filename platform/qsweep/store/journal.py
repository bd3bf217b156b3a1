"""Reads one trial's journal. `attempt.py` writes it, and docs/format.md gives the format."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qsweep.spec.file.model import SweepSpec
from qsweep.spec.planning.steps import report_steps
from qsweep.spec.trial import Trial
from qsweep.store.files import Files
from qsweep.store.layout import own_names
from qsweep.store.record import Header, Origin, Status, TrialRecord
from qsweep.store.upgrade import final_step, row_files_before, trained_by_row
from qsweep_algos.checkpoint import TornCheckpointError, read_about

Chunk = dict[str, Any]  # a row file's contents
Cache = dict[str, Any]  # a trial's JSON files by name. None ever changes, so none is read twice

# With its step, and the number of row files that led up to it.
CHECKPOINT = re.compile(r"\d{6}-\d+\.step-(\d+)(?:-(\d+))?\.npz")
KEPT = ".kept."


@dataclass
class Journal:
    """The newest attempt's view: the row files that it inherited, then its own.

    So whatever an earlier attempt redid, or writes after it was replaced, is never read.
    """

    names: list[str]  # of all the files in the trial's folder
    attempt: str = ""  # the driver's start, and a count within it: 000002-00001
    start: dict[str, Any] = field(default_factory=dict)
    chunks: dict[str, Chunk] = field(default_factory=dict)  # whole row files, in order
    end: dict[str, Any] = field(default_factory=dict)
    checkpoints: dict[str, int] = field(default_factory=dict)  # file and step, newest last
    damage: list[str] = field(default_factory=list)


def trial_folder(trial_id: str) -> str:
    return f"trials/{trial_id}"


def trial_file(trial_id: str, uri: str) -> str:
    """The name in the sweep's folder of a checkpoint or kept file that a record points to."""
    name = uri.rpartition(f"{trial_folder(trial_id)}/")[2].partition("?")[0]
    return f"{trial_folder(trial_id)}/{name}"


def last_step(spec: SweepSpec, trial: Trial) -> int:
    """A race keeps the length that it began with."""
    return trial.race.steps if trial.race else trial.steps or spec.steps


def evaluated_at(header: Header, trial: Trial) -> list[int]:
    steps = report_steps(header.spec.as_tested) if trial.steps else header.report_steps
    return [step for step in steps if step <= last_step(header.spec, trial)]


def read_journal(
    files: Files, trial_id: str, names: list[str] | None = None, cache: Cache | None = None
) -> Journal:
    folder, known = trial_folder(trial_id), {} if cache is None else cache
    journal = Journal(own_names(files, folder) if names is None else names)

    def read(name: str) -> Any:
        if name not in known and (data := files.read_json(f"{folder}/{name}")):
            known[name] = data
        return known.get(name)

    copies = [name for name in journal.names if name.endswith(".all.json")]
    copied = (read(copies[-1]) if copies else None) or {}
    known.update(copied)
    for name in reversed([name for name in journal.names if name.endswith(".start.json")]):
        if start := read(name):
            journal.attempt, journal.start = name.partition(".")[0], start
            for older in [each for each in known if each.endswith(".start.json") and each < name]:
                del known[older]  # Each lists all the row files before it, and PBT makes many.
            break
        journal.damage.append(f"the journal file {name} is torn")
    if not journal.attempt:
        return journal

    own = sorted({name for name in (*journal.names, *copied) if name[:12] == journal.attempt})
    for name in journal.start["rows"] + [name for name in own if name.startswith(".rows-", 12)]:
        chunk = read(name)
        if chunk is None or chunk["index"] != len(journal.chunks):
            journal.damage.append(f"the journal file {name} is torn, or one before it is missing")
            break
        journal.chunks[name] = chunk
    if (name := f"{journal.attempt}.end.json") in own:
        journal.end = read(name) or {}
        if not journal.end:
            journal.damage.append(f"the journal file {name} is torn")
    # A checkpoint counts only if the rows that led up to it are whole.
    reached = [chunk["step"] for chunk in journal.chunks.values()]
    for name in journal.start["checkpoints"] + own:
        match = CHECKPOINT.fullmatch(name) if name in journal.names else None
        if match and row_files_before(int(match[1]), match[2], reached) <= len(reached):
            journal.checkpoints[name] = int(match[1])
    return journal


def curves(
    chunks: Collection[Chunk], seeds: int, metrics: Collection[str] | None = None
) -> tuple[NDArray[np.int64], dict[str, NDArray[np.float64]]]:
    """The steps, and each metric, or each of those named, as (steps, seeds)."""
    rows, missing = [row for chunk in chunks for row in chunk["values"]], [np.nan] * seeds
    values = {
        name: np.array([row.get(name, missing) for row in rows], np.float64)
        for name in dict.fromkeys(name for row in rows for name in row)
        if metrics is None or name in metrics
    }
    return np.array([step for chunk in chunks for step in chunk["steps"]], np.int64), values


def as_record(
    files: Files, trial: Trial, journal: Journal, total_steps: int, live_start: int | None
) -> TrialRecord:
    chunks, end, folder = list(journal.chunks.values()), journal.end, trial_folder(trial.id)
    steps, values = curves(chunks, len(trial.seeds))
    whole = steps[-1:].tolist() == [total_steps]
    notes = [*trial.notes, *(note for chunk in chunks for note in chunk["notes"])]
    record = TrialRecord(
        trial,
        status=_status(journal, whole, live_start),
        steps=steps,
        values=values,
        times=np.array([time for chunk in chunks for time in chunk["times"]]),
        notes=[*map(encodable, notes), *journal.damage],
        error=encodable(end["error"]) if "error" in end else None,
        failed_between=tuple(end["between"]) if end.get("between") else None,
        node=journal.start.get("node", ""),
        device=journal.start.get("device", ""),
        train_seconds=sum(chunk["train_seconds"] for chunk in chunks),
        train_seconds_by_row=_seconds_by_row(chunks) / len(trial.seeds),
        lineage=lineage_of(chunks),
        starts=sorted({int(name[:6]) for name in journal.chunks}),
        origin=Origin(**chunks[0]["origin"]) if chunks and "origin" in chunks[0] else None,
    )
    versions = [chunk.get("code", {}) for chunk in chunks]
    if journal.checkpoints:
        name, record.checkpoint_step = list(journal.checkpoints.items())[-1]
        record.checkpoint = files.locate(f"{folder}/{name}")
        # A checkpoint can be ahead of the rows.
        versions.append(journal.start.get("code" if name[:12] == journal.attempt else "ran", {}))
    record.code = merged(versions)
    for name in journal.names:
        if name.startswith(KEPT, 12):
            record.kept[name.partition(KEPT)[2]] = files.locate(f"{folder}/{name}")
    return record


def seconds_past_the_rows(files: Files, trial_id: str) -> float:
    """The CPU time that only the newest checkpoint knows of, since no row file has followed it."""
    journal = read_journal(files, trial_id)
    name = next(reversed(journal.checkpoints), "")
    reached = [chunk["step"] for chunk in journal.chunks.values()]
    match = CHECKPOINT.fullmatch(name)
    if not match or row_files_before(int(match[1]), match[2], reached) < len(reached):
        return 0.0
    try:
        with files.open(f"{trial_folder(trial_id)}/{name}") as file:
            return float(read_about(file).get("train_seconds", 0.0))
    except (TornCheckpointError, FileNotFoundError):  # A running trial deletes its old ones.
        return 0.0


def _seconds_by_row(chunks: list[Chunk]) -> NDArray[np.float64]:
    """Each row file counts from the end of the one before it."""
    before = np.cumsum([0.0, *(chunk["train_seconds"] for chunk in chunks)]).tolist()
    spans = zip(before, chunks, strict=False)
    return np.array([start + own for start, chunk in spans for own in trained_by_row(chunk)])


def lineage_of(chunks: Collection[Chunk]) -> list[tuple[int, dict[str, float]]]:
    """A row file has it only if it has changed."""
    newest: list[Any] = next((c["lineage"] for c in reversed(list(chunks)) if "lineage" in c), [])
    return [(step, values) for step, values in newest]


def merged(versions: Iterable[dict[str, list[str]]]) -> dict[str, list[str]]:
    """Every digest of each file, the newest last."""
    code: dict[str, list[str]] = {}
    for version in versions:
        for path, digests in version.items():
            code[path] = [each for each in code.get(path, ()) if each not in digests] + digests
    return code


def glance(
    files: Files, trial_id: str, names: list[str], total_steps: int, live_start: int | None
) -> tuple[Status, int]:
    """A trial's status and the step that is safely stored, without reading a row."""
    attempts = [name[:12] for name in names if name.endswith(".start.json")]
    journal = Journal(names, attempts[-1] if attempts else "")
    if (name := f"{journal.attempt}.end.json") in names:
        journal.end = files.read_json(f"{trial_folder(trial_id)}/{name}") or {}
    step = max((int(match[1]) for match in map(CHECKPOINT.fullmatch, names) if match), default=0)
    if journal.end.get("status") == "finished":
        step = final_step(journal.end, step, total_steps)
    return _status(journal, step == total_steps, live_start), step


def _status(journal: Journal, whole: bool, live_start: int | None) -> Status:
    if "pruned" in journal.names:
        return "pruned"
    if not journal.attempt:
        return "pending"
    ended = journal.end.get("status")
    if ended == "finished":  # unless the sweep has grown since, or a row file was lost
        return "finished" if whole else "pending"
    if ended == "failed":
        return "failed"
    if int(journal.attempt[:6]) == live_start:  # If stopped, it waits its turn, as under PBT.
        return "running"
    return "stopped" if ended == "stopped" else "killed"


def encodable(text: str) -> str:
    """Spells out the stand-ins for undecodable bytes, which JSON keeps and UTF-8 refuses."""
    return text.encode("utf-8", "backslashreplace").decode()
