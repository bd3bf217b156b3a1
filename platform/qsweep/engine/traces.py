"""What a trial leaves on its node while it runs: its output, and where it stands.

Both outlast a worker that crashes, so Tune's process can say what happened when it shares the disk.
"""

import contextlib
import ctypes
import faulthandler
import json
import os
import re
import sys
import threading
import time
import traceback
from pathlib import Path
from types import FrameType
from typing import Any

import psutil

from qsweep.child import tail

STALL_S = 60.0
_LOOK_EVERY_S = 0.2
_KEPT_BYTES = 2**16  # of the output's start, and again of its end
_OURS = re.compile(r"/(ray|qsweep|qsweep_algos/rllib)/[\w/]+\.pyx?\"|python/ray/|/threading\.py")


class Traces:
    """Takes over the process's standard output and error until it is closed."""

    def __init__(self, folder: Path, trial_id: str) -> None:
        self._output, self._place = _paths(folder, trial_id)
        flags = os.O_RDWR | os.O_CREAT | os.O_TRUNC
        self._file = os.open(self._output, flags | os.O_APPEND)
        self._place_file = os.open(self._place, flags)
        self._head, self._dropped = b"", 0
        self._facts: dict[str, Any] = {}
        self._moved, self._thread_id = time.monotonic(), threading.get_ident()
        self._lock, self._closed = threading.Lock(), threading.Event()
        self._originals = {stream: os.dup(stream) for stream in (1, 2)}
        for stream in self._originals:
            os.dup2(self._file, stream)
        faulthandler.enable(2)
        self._watcher = threading.Thread(target=self._watch, daemon=True)
        self._watcher.start()

    def leave_crashes_to_ray(self) -> None:
        """On a cluster, where only Ray's own log of a crash reaches the driver."""
        faulthandler.enable(self._originals[2])

    def at(self, step: int, goal: int) -> None:
        self._moved = time.monotonic()
        self._note(between=[step, goal], stack="", compiling=False)

    def output(self) -> bytes:
        _flush()
        self._shorten()
        with self._lock:
            data = os.pread(self._file, os.fstat(self._file).st_size, 0)
            gap = f"\n[{self._dropped:,} bytes left out]\n".encode() if self._head else b""
            return self._head + gap + data

    def close(self) -> None:
        _flush()
        self._closed.set()
        self._watcher.join()
        faulthandler.enable(2)
        for stream, original in self._originals.items():
            os.dup2(original, stream)
            os.close(original)
        for file, path in ((self._file, self._output), (self._place_file, self._place)):
            os.close(file)
            path.unlink(missing_ok=True)

    def _note(self, **facts: Any) -> None:
        with self._lock, contextlib.suppress(OSError):  # A full scratch disk fails no trial.
            self._facts |= facts
            os.pwrite(self._place_file, json.dumps(self._facts).encode() + b"\n", 0)

    def _watch(self) -> None:
        process = psutil.Process()
        while not self._closed.wait(_LOOK_EVERY_S):
            self._note(memory=process.memory_info().rss)
            if time.monotonic() - self._moved > STALL_S / 2:
                self._note_stack(sys._current_frames()[self._thread_id])
            self._shorten()

    def _note_stack(self, frame: FrameType) -> None:
        modules = (each.f_globals.get("__name__", "") for each, _ in traceback.walk_stack(frame))
        if any(name.startswith("numba.") for name in modules):  # Compiled code has no frames.
            self._note(compiling=True)
        else:
            frames = [each for each in traceback.format_stack(frame) if not _OURS.search(each)]
            self._note(compiling=False, stack="".join(frames[-6:]))

    def _shorten(self) -> None:
        with self._lock, contextlib.suppress(OSError):
            if (size := os.fstat(self._file).st_size) > 2 * _KEPT_BYTES:
                self._dropped += size - _KEPT_BYTES * (1 if self._head else 2)
                self._head = self._head or os.pread(self._file, _KEPT_BYTES, 0)
                end = os.pread(self._file, _KEPT_BYTES, size - _KEPT_BYTES)
                os.ftruncate(self._file, 0)
                os.write(self._file, end)


def place_of(folder: Path, trial_id: str) -> dict[str, Any]:
    """The steps that it is `between` and its `memory`. If it has long stood still, also whether it
    is `compiling`, or else its `stack`.
    """
    try:
        return json.loads(_paths(folder, trial_id)[1].read_text().partition("\n")[0])
    except (OSError, ValueError):
        return {}


def last_output(folder: Path, trial_id: str) -> str:
    return tail(_paths(folder, trial_id)[0], _KEPT_BYTES)


def crash_in(output: str) -> tuple[str, str] | None:
    """The fault that Python reported as it died, and the frames that led there."""
    _, found, report = output.rpartition("Fatal Python error: ")
    if not found:
        return None
    stack = report.rpartition("Current thread ")[2].partition("\nThread ")[0]
    frames = [f for f in stack.splitlines() if f.startswith("  File ") and not _OURS.search(f)]
    return report.partition("\n")[0], "\n".join(reversed(frames[:8]))


def _paths(folder: Path, trial_id: str) -> tuple[Path, Path]:
    return folder / f"{trial_id}.output", folder / f"{trial_id}.place"


def _flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(OSError, ValueError):
            stream.flush()
    ctypes.CDLL(None).fflush(None)
