"""The files that a sweep lists under `files`, and so allows to be copied."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from qsweep.spec.file.model import SweepSpec
from qsweep_algos.errors import InputError, KeyPath


def check_listed(spec: SweepSpec, folder: Path) -> None:
    lists: dict[KeyPath, tuple[str, ...]] = {("files",): spec.files}
    lists |= {("methods", name, "files"): own.files for name, own in (spec.methods or {}).items()}
    for key, names in lists.items():
        for index, name in enumerate(names):
            path = Path(os.path.normpath(name))
            if path.is_absolute() or not path.parts or path.parts[0] in ("..", "~"):
                raise InputError(
                    f"files: {name!r} is no file or folder below the sweep file's. Give its path "
                    "from there, and if it lies elsewhere, put a link to it there",
                    (*key, index),
                )
            if not os.path.exists(folder / path):  # noqa: PTH110 (takes any text)
                raise InputError(f"files: there is no {name} beside the sweep file", (*key, index))


def listed_files(folder: Path, names: Iterable[str]) -> set[Path]:
    """A folder stands for all in it but hidden files, Python's caches and stored sweeps."""
    return {file for name in names for file in _within(Path(os.path.normpath(folder / name)))}


def _within(path: Path) -> Iterator[Path]:
    if path.is_file():
        yield path
    for root, folders, files in os.walk(path):
        if {"plans", "starts"} <= set(folders) or "mlflow.db" in files:
            folders.clear()
            continue
        folders[:] = [name for name in folders if name[0] != "." and name != "__pycache__"]
        yield from filter(Path.is_file, (Path(root, name) for name in files if name[0] != "."))
