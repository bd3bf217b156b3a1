"""Writes one attempt at a trial: its rows, its checkpoints, and how it ended."""

import contextlib
import time
from collections.abc import Collection
from typing import Any

from qsweep.redaction import redact
from qsweep.store.files import Files
from qsweep.store.journal import Journal, read_journal, trial_folder
from qsweep.store.lock import newest_start
from qsweep_algos.agent import State
from qsweep_algos.checkpoint import TornCheckpointError, read_checkpoint, write_checkpoint

Lineage = list[tuple[int, dict[str, float]]]


class ReplacedError(Exception):
    """A later driver or attempt has the trial now, so this one must write no more."""


class Attempt:
    def __init__(self, files: Files, trial_id: str, start: int) -> None:
        self._files, self._trial_id, self._start = files, trial_id, start
        self._folder = trial_folder(trial_id)
        self._name = ""
        self._row_files: list[str] = []
        self._checkpoints: dict[str, int] = {}
        self._rows: list[tuple[int, float, dict[str, list[float]]]] = []
        self._flushed_step = 0
        self.checkpoint_step = 0
        self.lineage: Lineage = []
        self.notes: list[str] = []  # these and `train_seconds` go out with the next rows
        self.train_seconds = 0.0

    def resume(self, node: str, device: str) -> State | None:
        """Begins at the newest whole checkpoint, whose state it returns, or else at step 0."""
        journal = read_journal(self._files, self._trial_id)
        damage, state = list(journal.damage), None
        while journal.checkpoints and state is None:
            name = list(journal.checkpoints)[-1]
            try:
                state, about = self._load(self._trial_id, name)
                self.checkpoint_step, self.lineage = about["step"], about["lineage"]
            except (TornCheckpointError, FileNotFoundError):
                damage.append(f"the checkpoint {name} is torn")
                del journal.checkpoints[name]
        self.notes = [f"{what}: fell back to step {self.checkpoint_step:,}" for what in damage]
        self._begin(journal, self.checkpoint_step, node, device)
        return state

    def _begin(self, journal: Journal, step: int, node: str, device: str) -> None:
        prefix = f"{self._start:06}-"
        earlier = [name for name in self._files.names(self._folder) if name.startswith(prefix)]
        self._name = f"{prefix}{max((int(name[7:12]) for name in earlier), default=0) + 1:05}"
        self._row_files = [name for name, chunk in journal.chunks.items() if chunk["step"] <= step]
        self._checkpoints, self._flushed_step = journal.checkpoints, step
        self._write(
            "start.json",
            {
                "rows": self._row_files,
                "checkpoints": list(self._checkpoints),
                "node": node,
                "device": device,
            },
        )
        self._files.delete_drafts(self._folder)

    def adopt(self, source: str) -> State | None:
        """Another trial's state at the step where this one stands, if that is still whole."""
        for name, step in read_journal(self._files, source).checkpoints.items():
            if step == self.checkpoint_step:
                with contextlib.suppress(TornCheckpointError, FileNotFoundError):
                    state, about = self._load(source, name)
                    self.lineage = about["lineage"]
                    return state
        self.notes.append(f"kept its own weights: the checkpoint of {source} was lost")
        return None

    def _load(self, trial_id: str, name: str) -> tuple[State, dict[str, Any]]:
        with self._files.open(f"{trial_folder(trial_id)}/{name}") as file:
            return read_checkpoint(file)

    def add_row(self, step: int, values: dict[str, list[float]]) -> None:
        self._rows.append((step, round(time.time(), 3), values))

    @property
    def has_news(self) -> bool:
        return bool(self._rows or self.notes)

    def flush(self, step: int) -> None:
        name = f"rows-{len(self._row_files):06}.json"
        self._write(
            name,
            {
                "index": len(self._row_files),
                "step": step,
                "steps": [row[0] for row in self._rows],
                "times": [row[1] for row in self._rows],
                "values": [row[2] for row in self._rows],
                "notes": [redact(note) for note in self.notes],
                "train_seconds": self.train_seconds,
                "lineage": self.lineage,
            },
        )
        self._row_files.append(f"{self._name}.{name}")
        self._rows, self.notes, self.train_seconds, self._flushed_step = [], [], 0.0, step

    def checkpoint(self, step: int, state: State, keep: int, spare: Collection[int] = ()) -> None:
        """Then deletes all but the newest `keep` checkpoints and those at the steps in `spare`."""
        if step > self._flushed_step or self.has_news:
            self.flush(step)
        self._check_turn()
        name = f"{self._name}.step-{step:015}.npz"
        with self._files.create(f"{self._folder}/{name}") as stream:
            write_checkpoint(stream, state, {"step": step, "lineage": self.lineage})
        self._checkpoints[name], self.checkpoint_step = step, step
        kept = list(self._checkpoints)[-keep:]
        self._checkpoints = {n: s for n, s in self._checkpoints.items() if n in kept or s in spare}
        for other in self._check_turn():
            if other.endswith(".npz") and other not in self._checkpoints:
                self._files.delete(f"{self._folder}/{other}")

    def finish(self) -> None:
        self._write("end.json", {"status": "finished"})

    def fail(self, error: str) -> None:
        """An attempt that failed before it began, or whose workers died, is begun here."""
        if not self._name:
            journal = read_journal(self._files, self._trial_id)
            step = max(journal.checkpoints.values(), default=0)
            self._begin(
                journal, step, journal.start.get("node", ""), journal.start.get("device", "")
            )
        elif self.has_news:
            self.flush(max([self._flushed_step, *(row[0] for row in self._rows)]))
        self._write("end.json", {"status": "failed", "error": redact(error)})

    def _write(self, suffix: str, data: dict[str, Any]) -> None:
        self._check_turn()
        self._files.write_json(f"{self._folder}/{self._name}.{suffix}", data)

    def _check_turn(self) -> list[str]:
        """Returns the trial's files, all of which are then known to be ours or older."""
        names = self._files.names(self._folder)
        newest = max((name[:12] for name in names if name.endswith(".start.json")), default="")
        if newest > self._name or newest_start(self._files) != self._start:
            raise ReplacedError(self._trial_id)
        return names
