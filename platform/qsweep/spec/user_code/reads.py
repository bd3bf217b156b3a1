"""Which of the user's files this process has run or read, and in which version.

Python's audit events tell, so a module is seen however it is imported, and a data file whenever
Python opens it. What compiled code opens by itself is not seen.
"""

import contextlib
import functools
import hashlib
import os
import sys
import sysconfig
import tempfile
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import qsweep_algos
from qsweep_algos.errors import InputError
from qsweep_algos.importing import unload

MOST_KEPT_BYTES = 50 * 10**6
_MOST_DIGESTED_BYTES = 10**9  # a larger file is known by its size
_NOT_THE_USERS = [
    Path(__file__).resolve().parents[1],
    *(Path(each).resolve() for each in (sysconfig.get_path("stdlib"), *qsweep_algos.__path__)),
]


@dataclass(frozen=True)
class Version:
    digest: str
    content: bytes | None  # None past MOST_KEPT_BYTES


_folders: list[Path] = []  # the last is being watched
_run: dict[Path, Version] = {}  # A module stays as it was loaded, whatever happens to its file.
_read: dict[Path, Version] = {}
_written: set[Path] = set()  # A log or a cache of the user's own is no input.
_withheld: dict[Path, str] = {}  # with the reason
_own = threading.local()
_watched: set[Path] = set()  # the folders from which all that came


@contextlib.contextmanager
def watching(folder: Path) -> Iterator[None]:
    _listen()
    _folders.append(folder.resolve())
    _watched.add(_folders[-1])
    try:
        yield
    finally:
        _folders.pop()


def forget_outdated(folder: Path) -> None:
    """A notebook outlives edits of its modules, and goes on to folders whose modules have the same
    names. Code that is running stays.
    """
    edited = any(version_on_disk(path) != version for path, version in seen().items())
    if not _folders and (edited or _watched - {folder.resolve()}):
        forget()


def forget() -> None:
    if _run or _read:
        unload(_run)
    for each in (_run, _read, _written, _watched):
        each.clear()


def withhold(path: Path, reason: str) -> None:
    """From now on, opening that file raises `InputError`. It is there, so none looks elsewhere."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch()
    _listen()
    _withheld[path] = reason


def seen() -> dict[Path, Version]:
    return {path: each for path, each in (_read | _run).items() if path not in _written}


def version_here(path: Path) -> Version | None:
    """The one that this process uses, or would."""
    return None if path in _written else _run.get(path) or version_on_disk(path)


def version_on_disk(path: Path) -> Version | None:
    try:
        status = path.stat()
        return _version(path, status.st_size, status.st_ctime_ns) if path.is_file() else None
    except OSError:
        return None


def read(path: Path) -> bytes:
    """Unnoticed."""
    with _unwatched():
        return path.read_bytes()


@functools.lru_cache(4096)
def _version(path: Path, size: int, changed: int) -> Version:
    if size > _MOST_DIGESTED_BYTES:
        return Version(f"{size}-bytes", None)
    if size > MOST_KEPT_BYTES:
        with _unwatched(), path.open("rb") as file:
            return Version(hashlib.file_digest(file, "sha256").hexdigest(), None)
    content = read(path)
    return Version(hashlib.sha256(content).hexdigest(), content)


@contextlib.contextmanager
def _unwatched() -> Iterator[None]:
    _own.reading = True
    try:
        yield
    finally:
        _own.reading = False


@functools.cache
def _listen() -> None:
    sys.addaudithook(_hear)  # which cannot be removed


def _hear(event: str, arguments: tuple[Any, ...]) -> None:
    is_heeded = event in ("open", "exec") and (_folders or _withheld)
    if not is_heeded or getattr(_own, "reading", False):
        return
    name = arguments[0] if event == "open" else getattr(arguments[0], "co_filename", None)
    if not isinstance(name, str | bytes | os.PathLike):
        return
    name = os.fsdecode(name)
    if "-packages/" in name or "__pycache__" in name or name.startswith("<"):
        return
    try:
        path = Path(os.path.abspath(name))  # noqa: PTH100 (A link goes by its own name.)
    except OSError:  # The working folder is gone.
        return
    if event == "open" and path in _withheld:
        raise InputError(_withheld[path])
    if _folders:
        _note(event, path, arguments)


def _note(event: str, path: Path, arguments: tuple[Any, ...]) -> None:
    try:
        if not is_the_users(path):
            return
        if event == "open" and not is_data(path, _folders[-1]):
            return
        if event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR):
            _written.add(path)
        elif version := version_on_disk(path):
            (_read if event == "open" else _run)[path] = version
    except (OSError, ValueError):  # The call that we overheard says what is wrong.
        return


def is_the_users(path: Path) -> bool:
    return not any(path.is_relative_to(folder) for folder in _NOT_THE_USERS)


def is_data(path: Path, folder: Path) -> bool:
    if not path.is_relative_to(folder):
        return False
    parts = path.relative_to(folder).parts
    if any(part.startswith(".") or part.endswith((".egg-info", ".dist-info")) for part in parts):
        return False
    # Below /tmp or / lie the scratch files of everything.
    return len(parts) == 1 or not Path(tempfile.gettempdir()).resolve().is_relative_to(folder)
