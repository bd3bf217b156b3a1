"""Reads and writes an MDP as an `.npz` file: full tables, or a list of outcomes."""

import math
import zipfile
import zlib
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from qsweep_algos.errors import InputError, suggestion
from qsweep_algos.mdp.finite import BYTES_PER_OUTCOME, FiniteMDP

MAX_BYTES = 2**31  # of the arrays as 8-byte numbers, and again of the model made from them
TABLES = ("P", "R")
OUTCOMES = ("state", "action", "next_state", "probability", "reward")


def load_mdp(path: str | Path) -> FiniteMDP:
    """The MDP in an `.npz` file. Nothing in it is ever unpickled."""
    return _load(Path(path), checksums(path))


def save_mdp(mdp: FiniteMDP, path: str | Path) -> None:
    """Writes the list of outcomes, for `load_mdp` and `qsweep/Table-v0`."""
    with Path(path).open("wb") as file:  # Given a name, NumPy would add its own suffix.
        np.savez_compressed(
            file,
            state=mdp.pair // mdp.actions,
            action=mdp.pair % mdp.actions,
            next_state=mdp.next_state,
            probability=mdp.probability,
            reward=mdp.reward,
            terminated=mdp.terminated,
            start=mdp.start,
        )


def checksums(path: str | Path) -> tuple[tuple[str, int, int], ...]:
    """Name, size and CRC of each array: these follow the content, as a file's time may not."""
    try:
        with zipfile.ZipFile(path) as archive:
            return tuple((item.filename, item.file_size, item.CRC) for item in archive.infolist())
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}", ("env",)) from error
    except zipfile.BadZipFile as error:
        raise InputError(
            f"{path} is not an .npz file. Write it with numpy.savez(path, P=P, R=R).", ("env",)
        ) from error


@lru_cache(maxsize=4)
def _load(path: Path, members: tuple[tuple[str, int, int], ...]) -> FiniteMDP:
    try:
        return _build(_read(path))
    except InputError as error:
        raise InputError(f"{path}: {error}", ("env",)) from error


def _read(path: Path) -> dict[str, Any]:
    with zipfile.ZipFile(path) as archive:
        _check_size(
            "its arrays take",
            sum(_each(archive, _bytes_as_floats).values()),
            f"Save a sparse MDP as a list of outcomes: {', '.join(OUTCOMES)}.",
        )
        return _each(archive, npy.read_array)


def _each(archive: zipfile.ZipFile, read: Callable[[IO[bytes]], Any]) -> dict[str, Any]:
    found = {}
    for member in archive.namelist():
        name = member.removesuffix(".npy")
        try:
            with archive.open(member) as file:
                found[name] = read(file)
        except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
            if "allow_pickle" in str(error):
                raise InputError(
                    f"{name} holds pickled Python objects, which could run code and are not "
                    "loaded. Save it as an array of numbers."
                ) from error
            raise InputError(f"{name} is damaged: {error}") from error
    return found


def _bytes_as_floats(file: IO[bytes]) -> int:
    """From its header alone. A file's own size says little: it may hold bytes, and compressed."""
    old = npy.read_magic(file) == (1, 0)
    shape, _, dtype = (npy.read_array_header_1_0 if old else npy.read_array_header_2_0)(file)
    return abs(math.prod(shape)) * max(8, dtype.itemsize)


def _check_size(what: str, size: int, cure: str) -> None:
    if size > MAX_BYTES:
        limit = f"the limit is {MAX_BYTES >> 30} GiB"
        raise InputError(f"{what} {size / 2**30:,.1f} GiB in memory, and {limit}. {cure}")


def _build(arrays: dict[str, Any]) -> FiniteMDP:
    listed = "P" not in arrays and "next_state" in arrays
    needed = OUTCOMES if listed else TABLES
    known = (*needed, "start", "terminated" if listed else "terminal")
    if missing := [name for name in needed if name not in arrays]:
        raise InputError(
            f"it has no array named {missing[0]}. It needs {', '.join(needed)}, "
            f"and holds {', '.join(arrays) or 'nothing'}."
        )
    if unknown := [name for name in arrays if name not in known]:
        raise InputError(f"unknown array {unknown[0]!r}. {suggestion(unknown[0], known)}")
    outcomes = int(arrays["state"].size if listed else np.count_nonzero(arrays["P"]))
    _check_size(
        f"its {outcomes:,} outcomes take",
        outcomes * BYTES_PER_OUTCOME,
        "Leave out the least likely ones.",
    )
    return FiniteMDP.from_outcomes(**arrays) if listed else FiniteMDP.from_arrays(**arrays)
