"""Reads what a script reports as it runs: TensorBoard's event files, and lines of JSON."""

import contextlib
import json
import math
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

METRICS_FILE = "qsweep-metrics.jsonl"
# Reports that are no values: a writer's `purge_step`, and a call of `add_hparams`.
PURGE, HPARAMS = "\0purge", "\0hparams"

# A record of an event file is its length, a checksum, the event, and another checksum.
_HEADER, _FOOTER_BYTES = struct.Struct("<QI"), 4
_DTYPES = {1: "<f4", 2: "<f8", 3: "<i4", 9: "<i8"}  # by their numbers in TensorFlow's DataType


class ScriptError(Exception):
    """The script failed, or reported what cannot be read. The text is the whole story."""


class Report(NamedTuple):
    folder: str  # of the event file, from the script's working folder; "" for a line of JSON
    name: str
    step: float
    value: float
    time: float = 0.0  # by the script's clock; 0 for a line of JSON


class Reports:
    """Follows the files under a folder while they grow."""

    def __init__(self, logdir: Path) -> None:
        self._logdir = logdir
        self._read: dict[Path, int] = {}  # bytes of each file
        self.has_event_file = False

    def news(self, *, ended: bool) -> Iterator[Report]:
        for path in sorted(self._logdir.rglob("*tfevents*")):
            with contextlib.suppress(FileNotFoundError):  # A logger may move its files.
                if path.is_file():
                    self.has_event_file = True
                    yield from self._events(path)
        if (path := self._logdir / METRICS_FILE).exists():
            yield from self._lines(path, ended)

    def _events(self, path: Path) -> Iterator[Report]:
        from tensorboardX.proto.event_pb2 import Event, SessionLog  # slow to import

        folder, size = path.parent.relative_to(self._logdir).as_posix(), path.stat().st_size
        with path.open("rb") as file:
            file.seek(self._read.get(path, 0))
            while file.tell() + _HEADER.size <= size:
                length, _ = _HEADER.unpack(file.read(_HEADER.size))
                if (end := file.tell() + length + _FOOTER_BYTES) > size:
                    break  # It is still being written.
                event = Event.FromString(file.read(length))
                self._read[path] = file.seek(end)
                if event.session_log.status == SessionLog.START:
                    yield Report(folder, PURGE, event.step, math.nan, event.wall_time)
                for entry in event.summary.value:
                    if entry.tag.startswith("_hparams_/"):
                        yield Report(folder, HPARAMS, event.step, math.nan, event.wall_time)
                    elif (value := _scalar(entry)) is not None:
                        yield Report(folder, entry.tag, event.step, value, event.wall_time)

    def _lines(self, path: Path, ended: bool) -> Iterator[Report]:
        if path.stat().st_size < self._read.get(path, 0):
            raise ScriptError('the script emptied $QSWEEP_METRICS. Open it with "a", to append')
        with path.open("rb") as file:
            file.seek(self._read.get(path, 0))
            for line in file:
                if not (ended or line.endswith(b"\n")):
                    break
                self._read[path] = self._read.get(path, 0) + len(line)
                if line.strip():
                    yield from _of_line(line.decode("utf-8-sig", "replace").strip())


def _scalar(entry: Any) -> float | None:
    if entry.HasField("simple_value"):
        return float(entry.simple_value)
    tensor = entry.tensor  # as TensorFlow 2 writes a scalar, and torch with `new_style`
    if tensor.dtype not in _DTYPES or tensor.tensor_shape.dim:
        return None
    listed = [*tensor.float_val, *tensor.double_val, *tensor.int_val, *tensor.int64_val]
    return float([*listed, *np.frombuffer(tensor.tensor_content, _DTYPES[tensor.dtype]), 0][0])


def _of_line(line: str) -> list[Report]:
    try:
        values = json.loads(line)
        step = float(values.pop("step"))
    except (ValueError, TypeError, KeyError, AttributeError):
        step = math.nan
    if not step >= 0:
        raise ScriptError(
            'each line of $QSWEEP_METRICS must be JSON such as {"step": 1000, "return": 21.5}, '
            f"but the script wrote {line:.200}"
        )
    reports = []
    for name, value in values.items():
        # `json.dumps(..., default=str)` writes NumPy's numbers as text. Other text is no metric.
        with contextlib.suppress(ValueError, TypeError):
            reports.append(Report("", name, step, float(value)))
    return reports
