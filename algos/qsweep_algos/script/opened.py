"""The files that a script has used, as `startup/sitecustomize.py` lists them."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple, cast

STARTUP = Path(__file__).with_name("startup")
OPENED_FILE = "qsweep-opened"

Use = Literal["exec", "open", "write"]


class Opened(NamedTuple):
    use: Use
    path: Path


class OpenedFiles:
    """`links` are those in the script's working folder, by their paths, to the user's files."""

    def __init__(self, logdir: Path, links: dict[Path, Path]) -> None:
        self._logdir, self._links, self._read = logdir, links, 0

    def news(self) -> Iterator[Opened]:
        if not (log := self._logdir / OPENED_FILE).exists():
            return
        with log.open("rb") as file:
            file.seek(self._read)
            whole, end, _ = file.read().rpartition(b"\0")
        self._read += len(whole + end)
        for entry in filter(None, os.fsdecode(whole).split("\0")):
            use, _, name = entry.partition(" ")
            path = Path(name)
            for link, target in self._links.items():
                if path.is_relative_to(link):
                    path = target / path.relative_to(link)
            if not path.is_relative_to(self._logdir):
                yield Opened(cast(Use, use), path)
