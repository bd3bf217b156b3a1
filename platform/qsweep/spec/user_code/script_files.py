"""Which of the user's files a script has run or read, and in which version."""

from collections.abc import Iterable
from pathlib import Path

from qsweep.spec.user_code import reads
from qsweep_algos.script.opened import Opened


class ScriptFiles:
    """Its code counts wherever it lies, and its data below the sweep file or beside that code."""

    def __init__(self, folder: Path) -> None:
        self._folders = {folder.resolve()}
        self._seen: dict[Path, reads.Version] = {}
        self._written: set[Path] = set()

    def note(self, opened: Iterable[Opened]) -> None:
        for use, path in opened:
            if use == "write":
                self._written.add(path)
            elif reads.is_the_users(path) and path not in self._seen:
                is_input = use == "exec" or any(reads.is_data(path, each) for each in self._folders)
                if is_input and (version := reads.version_on_disk(path)):
                    self._seen[path] = version
                    self._folders |= {path.parent} if use == "exec" else set()

    def inputs(self) -> dict[Path, reads.Version]:
        return {path: each for path, each in self._seen.items() if path not in self._written}
