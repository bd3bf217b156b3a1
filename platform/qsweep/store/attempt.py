"""Writes one attempt at a trial: its rows, its checkpoints, and how it ended."""

import contextlib
import shutil
import time
from collections.abc import Collection
from typing import IO, Any

from qsweep.spec.file.secrets import without_secrets
from qsweep.store import lock
from qsweep.store.files import Files
from qsweep.store.journal import (
    CHECKPOINT,
    KEPT,
    Cache,
    Chunk,
    Journal,
    lineage_of,
    merged,
    read_journal,
    trial_file,
    trial_folder,
)
from qsweep.store.record import Origin, TrialRecord
from qsweep_algos.agent import State
from qsweep_algos.checkpoint import TornCheckpointError, read_checkpoint, write_checkpoint

Lineage = list[tuple[int, dict[str, float]]]

_COPY_BYTES = 16 * 2**20  # at a time, which from a bucket is one request


class ReplacedError(Exception):
    """A later driver or attempt has the trial now, so this one must write no more."""


class Attempt:
    """`caches` spares a worker that comes back to a trial, as under PBT, reading it again."""

    def __init__(
        self, files: Files, trial_id: str, start: int, caches: dict[str, Cache] | None = None
    ) -> None:
        self._files, self._trial_id, self._start = files, trial_id, start
        self._folder, self._caches = trial_folder(trial_id), {} if caches is None else caches
        self._cache = self._caches.setdefault(trial_id, {})
        self._name = ""
        self.chunks: dict[str, Chunk] = {}
        self._checkpoints: dict[str, int] = {}
        self._disowned: list[str] = []  # checkpoints that are torn, or ahead of the one resumed
        self._rows: list[tuple[int, float, dict[str, list[float]], float]] = []
        self._flushed_code: dict[str, list[str]] = {}
        self.checkpoint_step = 0
        self.lineage: Lineage = []
        self.notes: list[str] = []  # these, `train_seconds` and `code` go out with the next rows
        self.train_seconds = 0.0
        self.code: dict[str, list[str]] = {}  # the digests of the user's files behind the state

    def ran(self, code: dict[str, str]) -> None:
        self.code = merged([self.code, {path: [digest] for path, digest in code.items()}])

    def resume(self, node: str, device: str) -> State | None:
        """Begins at the newest whole checkpoint, whose state it returns, or else at step 0."""
        journal = self._journal(self._trial_id)
        damage, state = list(journal.damage), None
        about: dict[str, Any] = {}
        while journal.checkpoints and state is None:
            name = list(journal.checkpoints)[-1]
            try:
                state, about = self._load(self._trial_id, name)
                self.checkpoint_step, self.lineage = about["step"], about["lineage"]
            except (TornCheckpointError, FileNotFoundError):
                damage.append(f"the checkpoint {name} is torn")
                del journal.checkpoints[name]
        self.notes = [f"{what}: fell back to step {self.checkpoint_step:,}" for what in damage]
        self.train_seconds = about.get("train_seconds", 0.0)
        self._begin(journal, self.checkpoint_step, node, device, about.get("code", {}))
        return state

    def begin_again(self, node: str, device: str) -> None:
        """At step 0, when the state that `resume` gave turns out to be of no use."""
        journal = self._journal(self._trial_id)
        journal.checkpoints, self.code, self.lineage = {}, {}, []
        self.checkpoint_step, self.train_seconds = 0, 0.0
        self._begin(journal, 0, node, device, {})

    def _journal(self, trial_id: str) -> Journal:
        return read_journal(self._files, trial_id, cache=self._caches.setdefault(trial_id, {}))

    def _begin(
        self, journal: Journal, step: int, node: str, device: str, ran: dict[str, list[str]]
    ) -> None:
        prefix = f"{self._start:06}-"
        earlier = [int(name[7:12]) for name in journal.names if name.startswith(prefix)]
        self._name = f"{prefix}{max(earlier, default=0) + 1:05}"
        self.chunks = {n: c for n, c in journal.chunks.items() if step and c["step"] <= step}
        self._checkpoints, self.code = journal.checkpoints, merged([ran, self.code])
        stored = filter(CHECKPOINT.fullmatch, journal.names)
        self._disowned = [name for name in stored if name not in self._checkpoints]
        self._write(
            "start.json",
            {
                "rows": list(self.chunks),
                "checkpoints": list(self._checkpoints),
                "node": node,
                "device": device,
                "ran": ran,
                "code": self.code,
            },
        )
        self._files.delete_drafts(self._folder)

    def copy(self, source: Files, stored: TrialRecord, origin: Origin) -> None:
        """Makes this trial one that has finished in another sweep, with the code that it `ran`."""
        theirs = read_journal(source, stored.trial.id)
        if not theirs.chunks or theirs.end.get("status") != "finished":
            raise FileNotFoundError(stored.trial.id)
        journal = self._journal(self._trial_id)
        journal.checkpoints = {}
        self._begin(journal, 0, stored.node, stored.device, {})
        for index, chunk in enumerate(theirs.chunks.values()):
            chunk = {key: value for key, value in chunk.items() if key not in ("code", "origin")}
            chunk |= {} if index else {"code": self.code, "origin": origin.model_dump()}
            self._write(name := f"rows-{index:06}.json", chunk)
            self.chunks[f"{self._name}.{name}"] = chunk

        def pour(out: IO[bytes]) -> None:
            with source.open(trial_file(stored.trial.id, str(stored.checkpoint))) as file:
                shutil.copyfileobj(file, out, _COPY_BYTES)

        if stored.checkpoint:
            self._files.save(
                f"{self._folder}/{self._checkpoint_name(stored.checkpoint_step)}", pour
            )
        for name, uri in stored.kept.items():
            self.keep(name, source.read(trial_file(stored.trial.id, uri)))
        for name in self._disowned:
            self._files.delete(f"{self._folder}/{name}")
        self.finish()

    def _checkpoint_name(self, step: int) -> str:
        return f"{self._name}.step-{step:015}-{len(self.chunks):06}.npz"

    def adopt(self, source: str) -> State | None:
        """Another trial's state at the step where this one stands, if that is still whole."""
        for name, step in self._journal(source).checkpoints.items():
            if step == self.checkpoint_step:
                with contextlib.suppress(TornCheckpointError, FileNotFoundError):
                    state, about = self._load(source, name)
                    self.lineage = about["lineage"]
                    self.code = merged([about.get("code", {}), self.code])
                    return state
        self.notes.append(f"kept its own weights: the checkpoint of {source} was lost")
        return None

    def _load(self, trial_id: str, name: str) -> tuple[State, dict[str, Any]]:
        with self._files.open(f"{trial_folder(trial_id)}/{name}") as file:
            return read_checkpoint(file)

    def add_row(self, step: int, values: dict[str, list[float]]) -> None:
        self._rows.append((step, round(time.time(), 3), values, self.train_seconds))

    def flush(self, step: int) -> None:
        """Writes a row file, unless there is neither a row nor a note for it."""
        if not self._rows and not self.notes:
            return
        chunk: Chunk = {
            "index": len(self.chunks),
            "step": step,
            "steps": [row[0] for row in self._rows],
            "times": [row[1] for row in self._rows],
            "values": [row[2] for row in self._rows],
            "notes": [without_secrets(note) for note in self.notes],
            "train_seconds": self.train_seconds,
            "trained": [row[3] for row in self._rows],
        }
        if [tuple(move) for move in self.lineage] != lineage_of(self.chunks.values()):
            chunk["lineage"] = self.lineage
        if self.code != self._flushed_code:
            chunk["code"] = self.code
        name = f"rows-{len(self.chunks):06}.json"
        self._write(name, chunk)
        self.chunks[f"{self._name}.{name}"] = chunk
        self._rows, self.notes, self.train_seconds, self._flushed_code = [], [], 0.0, self.code

    def checkpoint(self, step: int, state: State, keep: int, spare: Collection[int] = ()) -> None:
        """Then deletes all but the newest `keep` checkpoints and those at the steps in `spare`."""
        self.flush(step)
        self._check_turn()
        name = self._checkpoint_name(step)
        about = {key: getattr(self, key) for key in ("lineage", "train_seconds", "code")}
        about["step"] = step
        self._files.save(f"{self._folder}/{name}", lambda out: write_checkpoint(out, state, about))
        self._checkpoints[name], self.checkpoint_step = step, step
        old = [n for n, s in list(self._checkpoints.items())[:-keep] if s not in spare]
        self._check_turn()  # or a successor may have inherited them
        for other in (*old, *self._disowned):
            self._files.delete(f"{self._folder}/{other}")
            self._checkpoints.pop(other, None)
        self._disowned = []

    def keep(self, name: str, data: bytes) -> str:
        """Stores a file of the trial's own, such as what it printed, and returns where."""
        self._check_turn()
        path = f"{self._folder}/{self._name}{KEPT}{name}"
        self._files.write(path, data)
        return self._files.locate(path)

    def gather(self) -> None:
        """Copies the journal into one file, so that a reader needs few requests of a bucket."""
        start = f"{self._name}.start.json"
        if self.chunks and f"{self._name}.all.json" not in self._cache:
            self._write("all.json", {start: self._cache[start], **self.chunks})

    def finish(self) -> None:
        self.gather()
        step = max((chunk["step"] for chunk in self.chunks.values()), default=0)
        self._write("end.json", {"status": "finished", "step": step})

    def stop(self) -> None:
        """It was told to stop, and has saved what it can. A killed attempt has no end."""
        self._write("end.json", {"status": "stopped"})

    def fail(self, error: str, between: tuple[int, int] | None = None) -> None:
        """An attempt that failed before it began, or whose workers died, is begun here."""
        if not self._name:
            journal = self._journal(self._trial_id)
            name, step = list(journal.checkpoints.items())[-1] if journal.checkpoints else ("", 0)
            last = journal.start
            ran = last.get("code" if name[:12] == journal.attempt else "ran", {})
            self._begin(journal, step, last.get("node", ""), last.get("device", ""), ran)
        reached = [chunk["step"] for chunk in self.chunks.values()] + [row[0] for row in self._rows]
        self.flush(max([self.checkpoint_step, *reached]))
        self.gather()
        self._write(
            "end.json", {"status": "failed", "error": without_secrets(error), "between": between}
        )

    def _write(self, suffix: str, data: dict[str, Any]) -> None:
        self._check_turn()
        self._files.write_json(f"{self._folder}/{self._name}.{suffix}", data)
        self._cache[f"{self._name}.{suffix}"] = data

    def _check_turn(self) -> None:
        """The attempts of one start count up by one, so only the next need be looked for."""
        successor = f"{self._folder}/{self._name[:7]}{int(self._name[7:]) + 1:05}.start.json"
        if not lock.still_held(self._files, self._start) or self._files.read_json(successor):
            raise ReplacedError(self._trial_id)
