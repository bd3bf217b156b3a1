"""One folder or bucket prefix, reached through `pyarrow.fs` so that both behave alike."""

import contextlib
import errno
import json
import posixpath
import secrets
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import pyarrow
import pyarrow.fs

from qsweep.errors import SweepError
from qsweep.redaction import redact
from qsweep_algos.errors import InputError


class StorageError(SweepError):
    """A write failed. What was stored before is unharmed."""


class StorageFullError(StorageError):
    """Trying again is no use until the user has made room."""


class Files:
    def __init__(self, location: str | Path) -> None:
        location = str(location)
        if redact(location) != location:
            raise InputError("give the storage's keys in AWS_* variables, not in its URI")
        try:
            uri = location if "://" in location else Path(location).expanduser().resolve()
            self._filesystem, root = pyarrow.fs.FileSystem.from_uri(uri)
        except (pyarrow.ArrowException, OSError) as error:
            raise InputError(f"cannot use the storage {location}: {error}") from None
        self._root = root.rstrip("/")
        self.is_local = self._filesystem.type_name == "local"
        self.location = self._root if self.is_local else location

    def locate(self, name: str) -> str:
        """The path or URI of a file or folder in this one."""
        base, mark, query = ("", "", "") if self.is_local else self.location.partition("?")
        return f"{(base or self.location).rstrip('/')}/{name}{mark}{query}"

    def listing(self, folder: str = "", *, recursive: bool = False) -> list[pyarrow.fs.FileInfo]:
        path = f"{self._root}/{folder}".rstrip("/")
        selector = pyarrow.fs.FileSelector(path, allow_not_found=True, recursive=recursive)
        found = self._filesystem.get_file_info(selector)
        return sorted((f for f in found if not f.base_name.startswith(".")), key=lambda f: f.path)

    def names(self, folder: str = "") -> list[str]:
        return [info.base_name for info in self.listing(folder)]

    def open(self, name: str) -> IO[bytes]:
        return self._filesystem.open_input_file(f"{self._root}/{name}")

    def read(self, name: str) -> bytes:
        with self.open(name) as file:
            return file.read()

    def read_json(self, name: str) -> Any:
        """None for a file that is missing or torn."""
        try:
            return json.loads(self.read(name))
        except (FileNotFoundError, ValueError):
            return None

    @contextlib.contextmanager
    def create(self, name: str) -> Iterator[IO[bytes]]:
        """The file appears whole or not at all: by a rename on a disk, by itself in a bucket."""
        path = draft = f"{self._root}/{name}"
        try:
            if self.is_local:
                folder = posixpath.dirname(path)
                self._filesystem.create_dir(folder)
                draft = f"{folder}/.draft-{secrets.token_hex(6)}"
            with self._filesystem.open_output_stream(draft, compression=None) as stream:
                yield stream
            if draft != path:
                self._filesystem.move(draft, path)
        except BaseException as error:
            with contextlib.suppress(OSError):
                self._filesystem.delete_file(draft)
            if isinstance(error, OSError):
                if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                    raise StorageFullError(f"no space is left for {self.location}") from error
                raise StorageError(f"cannot write to {self.location}: {error}") from error
            raise

    def write(self, name: str, data: bytes) -> None:
        with self.create(name) as stream:
            stream.write(data)

    def write_json(self, name: str, data: Any) -> None:
        self.write(name, json.dumps(data, separators=(",", ":")).encode())

    def delete(self, name: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            self._filesystem.delete_file(f"{self._root}/{name}")

    def delete_drafts(self, folder: str) -> None:
        """Those that killed writers left behind."""
        if self.is_local:
            for draft in Path(self._root, folder).glob(".draft-*"):
                draft.unlink(missing_ok=True)
