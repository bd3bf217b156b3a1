"""One folder or bucket prefix, reached through `pyarrow.fs` so that both behave alike."""

import contextlib
import errno
import io
import json
import os
import posixpath
import re
import secrets
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any, TypeVar, cast

import pyarrow
import pyarrow.fs

from qsweep.redaction import redact
from qsweep.store.outages import StorageError as StorageError
from qsweep.store.outages import patiently
from qsweep_algos.errors import InputError

T = TypeVar("T")

DRAFT = re.compile(r"\.draft-[0-9a-f]{12}")  # a file that is being written
_UPLOAD_BYTES = 16 * 2**20  # sent to a bucket before the writer may go on


class StorageFullError(StorageError):
    """Trying again is no use until the user has made room."""


class Files:
    def __init__(self, location: str | Path) -> None:
        location = str(location)
        if redact(location) != location:
            raise InputError("give the storage's keys in AWS_* variables, not in its URI")
        uri = location if "://" in location else Path(location).expanduser().resolve()
        if location.startswith("s3://"):  # A small file is then one request, and not three.
            uri = f"{location}{'&' if '?' in location else '?'}allow_delayed_open=true"
        try:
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
        found = self._request(lambda: self._filesystem.get_file_info(selector))
        return sorted((f for f in found if not f.base_name.startswith(".")), key=lambda f: f.path)

    def path_of(self, info: pyarrow.fs.FileInfo) -> str:
        """From this folder, of an entry in a listing."""
        return info.path.removeprefix(f"{self._root}/")

    def names(self, folder: str = "") -> list[str]:
        if not self.is_local:
            return [info.base_name for info in self.listing(folder)]
        try:  # pyarrow would ask for each file's size too.
            return sorted(name for name in os.listdir(f"{self._root}/{folder}") if name[0] != ".")  # noqa: PTH208
        except (FileNotFoundError, NotADirectoryError):
            return []

    def tree(self, folder: str = "") -> Iterator[str]:
        """The path of all that lies in it, hidden or not, at any depth.

        A folder's ends with "/". A link's ends with "@", as `ls -F` has it, and it is not followed.
        """
        root = f"{self._root}/{folder}".rstrip("/")
        if not self.is_local:
            selector = pyarrow.fs.FileSelector(root, allow_not_found=True, recursive=True)
            for info in self._request(lambda: self._filesystem.get_file_info(selector)):
                yield self.path_of(info) + ("" if info.is_file else "/")
            return
        with contextlib.suppress(FileNotFoundError), os.scandir(root) as entries:
            for entry in entries:
                path = posixpath.join(folder, entry.name)
                if entry.is_symlink():
                    yield f"{path}@"
                elif entry.is_dir():
                    yield f"{path}/"
                    yield from self.tree(path)
                else:
                    yield path

    def open(self, name: str) -> IO[bytes]:
        file = self._request(lambda: self._filesystem.open_input_file(f"{self._root}/{name}"))
        return file if self.is_local else cast(IO[bytes], _Download(file, self._request))

    def read(self, name: str) -> bytes:
        """From a bucket, in two requests."""
        with self.open(name) as file:
            return file.read()

    def read_json(self, name: str) -> Any:
        """None for a file that is missing or torn."""
        try:
            return json.loads(self.read(name))
        except (FileNotFoundError, ValueError):
            return None

    def save(self, name: str, write: Callable[[IO[bytes]], object]) -> None:
        """The file appears whole or not at all: by a rename on a disk, by itself in a bucket.

        After an outage, `write` is called again.
        """
        path, create = f"{self._root}/{name}", self._draft if self.is_local else self._upload

        def attempt() -> None:
            with create(path) as stream:
                write(stream)

        self._request(attempt)

    def write(self, name: str, data: bytes) -> None:
        """A file that it replaces stays as it was if this fails."""
        self.save(name, lambda stream: stream.write(data))

    @contextlib.contextmanager
    def _draft(self, path: str) -> Iterator[IO[bytes]]:
        folder = posixpath.dirname(path)
        draft = f"{folder}/.draft-{secrets.token_hex(6)}"
        try:
            self._filesystem.create_dir(folder)
            with self._filesystem.open_output_stream(draft, compression=None) as stream:
                yield stream
            self._filesystem.move(draft, path)
        except BaseException as error:
            with contextlib.suppress(OSError):
                self._filesystem.delete_file(draft)
            if not isinstance(error, OSError):
                raise
            if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                raise StorageFullError(f"no space is left for {self.location}") from error
            cause = os.strerror(error.errno) if error.errno else error
            raise StorageError(f"cannot write to the storage {self.location}: {cause}") from error

    @contextlib.contextmanager
    def _upload(self, path: str) -> Iterator[IO[bytes]]:
        stream = self._filesystem.open_output_stream(path, compression=None)
        try:
            yield cast(IO[bytes], _Upload(stream))
        except BaseException:
            # pyarrow cannot abandon an upload. If closing it works, a torn file has appeared.
            with contextlib.suppress(OSError):
                stream.close()
                self._filesystem.delete_file(path)
            raise
        stream.close()

    def write_json(self, name: str, data: Any) -> None:
        self.write(name, json.dumps(data, separators=(",", ":")).encode())

    def delete(self, name: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            self._request(lambda: self._filesystem.delete_file(f"{self._root}/{name}"))

    def delete_folder(self, name: str = "") -> None:
        path = f"{self._root}/{name}".rstrip("/")
        with contextlib.suppress(FileNotFoundError):
            self._request(lambda: self._filesystem.delete_dir(path))

    def delete_empty(self) -> None:
        """This folder itself. On a disk it stays if it is a mount point, or has gained a file."""
        if self.is_local:
            with contextlib.suppress(OSError):
                Path(self._root).rmdir()
        else:
            self.delete_folder()

    def delete_drafts(self, folder: str) -> None:
        """Those that killed writers left behind."""
        if self.is_local:
            for draft in Path(self._root, folder).glob(".draft-*"):
                if DRAFT.fullmatch(draft.name):
                    draft.unlink(missing_ok=True)

    def _request(self, request: Callable[[], T]) -> T:
        return request() if self.is_local else patiently(request, self.location)


class _Download(io.RawIOBase):
    """A bucket's file, each read of which waits out an outage."""

    def __init__(self, file: Any, request: Callable[[Callable[[], bytes]], bytes]) -> None:
        self._file, self._request = file, request

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return self._file.seek(offset, whence)

    def readall(self) -> bytes:
        return self._request(self._file.read)

    def readinto(self, buffer: Any) -> int:
        data = self._request(lambda: self._file.read(len(buffer)))
        buffer[: len(data)] = data
        return len(data)


class _Upload(io.RawIOBase):
    """Holds the writer back. pyarrow would queue all that a slow bucket has not yet taken."""

    def __init__(self, stream: Any) -> None:
        self._stream, self._queued = stream, 0

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._stream.tell()

    def write(self, data: Any) -> int:
        view = memoryview(data).cast("B")
        for first in range(0, len(view), _UPLOAD_BYTES):
            if self._queued >= _UPLOAD_BYTES:
                self._stream.flush()
                self._queued = 0
            self._queued += self._stream.write(view[first : first + _UPLOAD_BYTES])
        return len(view)
