"""Reads and writes an MDP as an `.npz` file: full tables, or a list of outcomes."""

import zipfile
import zlib
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from qsweep_algos.errors import InputError, suggestion
from qsweep_algos.mdp.finite import FiniteMDP

MAX_BYTES = 2**31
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
        if (size := sum(size for _, size, _ in members)) > MAX_BYTES:
            raise InputError(
                f"its arrays take {size / 2**30:.1f} GiB, and the limit is {MAX_BYTES >> 30} GiB. "
                f"Save a sparse MDP as a list of outcomes: {', '.join(OUTCOMES)}."
            )
        return _build(_read(path))
    except InputError as error:
        raise InputError(f"{path}: {error}", ("env",)) from error


def _read(path: Path) -> dict[str, Any]:
    arrays = {}
    with np.load(path, allow_pickle=False) as file:
        for name in file.files:
            try:
                arrays[name] = file[name]
            except (ValueError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
                if "allow_pickle" in str(error):
                    raise InputError(
                        f"{name} holds pickled Python objects, which could run code and are not "
                        "loaded. Save it as an array of numbers."
                    ) from error
                raise InputError(f"{name} is damaged: {error}") from error
    return arrays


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
    return FiniteMDP.from_outcomes(**arrays) if listed else FiniteMDP.from_arrays(**arrays)
