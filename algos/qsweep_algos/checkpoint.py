"""An agent's state as one `.npz` file: arrays and JSON, never a pickle."""

import contextlib
import io
import json
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from typing import IO, Any, cast

import numpy as np
from numpy.lib.npyio import NpzFile

from qsweep_algos.agent import State
from qsweep_algos.errors import InputError
from qsweep_algos.upgrade import CHECKPOINT_VERSION, upgraded_state

_BUFFER_BYTES = 4 * 2**20
_PIECE_BYTES = 2**20
_SAMPLED_VALUES = 8_192
_MAPPED_BYTES = 256 * 2**20


class TornCheckpointError(ValueError):
    """The file is incomplete, or fails its checksums."""


def write_checkpoint(stream: IO[bytes], state: State, about: dict[str, Any]) -> None:
    """`about` is the caller's own JSON, such as the step."""
    arrays = {f"state/{k}": v for k, v in state.items() if isinstance(v, np.ndarray | np.generic)}
    plain = {key: value for key, value in state.items() if f"state/{key}" not in arrays}
    text = json.dumps({"format": CHECKPOINT_VERSION, "about": about, "state": plain})
    arrays["json"] = np.frombuffer(text.encode(), np.uint8)
    with zipfile.ZipFile(stream, "w", compresslevel=1) as archive:
        for name, array in arrays.items():
            shrinks = name != "json" and _shrinks(np.asarray(array))
            archive.compression = zipfile.ZIP_DEFLATED if shrinks else zipfile.ZIP_STORED
            with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                np.lib.format.write_array(_InPieces(file), np.asarray(array), allow_pickle=False)


def _shrinks(array: np.ndarray) -> bool:
    """Pictures shrink tenfold or more, also as floats. Weights would only cost time."""
    if array.dtype == np.uint8 or array.nbytes < _PIECE_BYTES:
        return bool(array.dtype == np.uint8)
    sample = array.flat[:_SAMPLED_VALUES].tobytes()
    return 4 * len(zlib.compress(sample, 1)) < len(sample)


class _InPieces:
    """NumPy writes 16 MiB at a time, of which compressing would hold several more copies."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file

    def write(self, data: bytes) -> None:
        for first in range(0, len(data), _PIECE_BYTES):
            self._file.write(data[first : first + _PIECE_BYTES])


@contextlib.contextmanager
def _opened(file: IO[bytes]) -> Iterator[Any]:
    try:
        # Buffered, or every small read would be a request to the bucket.
        with NpzFile(io.BufferedReader(cast(io.RawIOBase, file), _BUFFER_BYTES)) as archive:
            yield archive
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError) as error:
        raise TornCheckpointError(str(error)) from error


def read_about(file: IO[bytes]) -> dict[str, Any]:
    """The caller's own JSON, without the state's arrays."""
    with _opened(file) as archive:
        return json.loads(archive["json"].tobytes())["about"]


def read_checkpoint(file: IO[bytes]) -> tuple[State, dict[str, Any]]:
    with _opened(file) as archive:
        arrays = {n.removeprefix("state/"): _array(archive, n) for n in archive if "/" in n}
        stored = json.loads(archive["json"].tobytes())
    if stored["format"] > CHECKPOINT_VERSION:
        raise InputError(
            f"this checkpoint has format {stored['format']}: upgrade qsweep to open it"
        )
    return upgraded_state({**arrays, **stored["state"]}, stored["format"]), stored["about"]


def _array(archive: Any, name: str) -> np.ndarray:
    """A large one is mapped from a scratch file, so that a replay is never in memory twice."""
    member = archive.zip.getinfo(f"{name}.npy")
    if member.file_size < _MAPPED_BYTES:
        return archive[name]
    with tempfile.TemporaryDirectory() as scratch:
        return np.load(archive.zip.extract(member, scratch), mmap_mode="c")
