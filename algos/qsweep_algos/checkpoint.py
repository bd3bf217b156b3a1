"""An agent's state as one `.npz` file: arrays and JSON, never a pickle."""

import json
import zipfile
from typing import IO, Any

import numpy as np

from qsweep_algos.agent import State
from qsweep_algos.errors import InputError

FORMAT = 1


class TornCheckpointError(ValueError):
    """The file is incomplete, or fails its checksums."""


def write_checkpoint(stream: IO[bytes], state: State, about: dict[str, Any]) -> None:
    """`about` is the caller's own JSON, such as the step."""
    arrays = {f"state/{k}": v for k, v in state.items() if isinstance(v, np.ndarray | np.generic)}
    plain = {key: value for key, value in state.items() if f"state/{key}" not in arrays}
    text = json.dumps({"format": FORMAT, "about": about, "state": plain})
    np.savez(stream, allow_pickle=False, json=np.frombuffer(text.encode(), np.uint8), **arrays)


def read_checkpoint(file: IO[bytes]) -> tuple[State, dict[str, Any]]:
    try:
        with np.lib.npyio.NpzFile(file) as archive:
            arrays = {name.removeprefix("state/"): archive[name] for name in archive if "/" in name}
            stored = json.loads(archive["json"].tobytes())
    except (zipfile.BadZipFile, EOFError, KeyError, ValueError) as error:
        raise TornCheckpointError(str(error)) from error
    if stored["format"] > FORMAT:
        raise InputError(
            f"this checkpoint has format {stored['format']}: upgrade qsweep to open it"
        )
    return {**arrays, **stored["state"]}, stored["about"]
