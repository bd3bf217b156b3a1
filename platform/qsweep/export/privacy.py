"""Takes the author's secrets, and the paths of their machine, out of what is exported."""

import re
from collections.abc import Iterable
from pathlib import Path, PurePath
from typing import Any

from qsweep.spec.file.document import Document
from qsweep.spec.file.secrets import secret_values, without_secrets

_ELSEWHERE = "/path/to"
_PATH = re.compile(r"(?<![\w./~}-])(?<!:/)(?:~[\w-]*|/([\w.-]+))(?:/[^\s/'\",:;()=]+)+")
_HOME = re.compile(r"(?<![\w./~}-])/((home|Users)/[\w.-]+|root)(?=/)")
_LEAST_IN_CODE = 8  # characters, since a shorter secret may be there by chance
_OF_ANY_MACHINE = ("bin", "dev", "sbin", "usr")
_HOMES = ("home", "Users", "root", "mnt", "scratch", "data", "work", "tmp", "opt")


class Privacy:
    """`moved` has the new name of each file from outside the sweep file's `folder`."""

    def __init__(self, data: dict[str, Any], folder: str, moved: dict[str, str]) -> None:
        self._folder, self._moved = folder.rstrip("/"), moved
        self._secrets = secret_values(Document(data, "", Path(folder)))
        self.blanks: dict[str, None] = {}  # what the reader has to fill in

    def of(self, node: Any, key: str = "") -> Any:
        if isinstance(node, dict):
            return node if key == "metrics" else {self.of(k): self.of(node[k], k) for k in node}
        if isinstance(node, list):
            return [self.of(item) for item in node]
        if str(node) in self._secrets:
            return self._text(str(node))
        return self._text(node) if isinstance(node, str) else node

    def _text(self, text: str) -> str:
        for name, new in self._moved.items():
            text = text.replace(name, new)
        if "***" in (text := self._hidden(text, self._secrets)):
            self.blanks["***"] = None
        return _PATH.sub(self._blank, text)

    def _hidden(self, text: str, secrets: Iterable[str]) -> str:
        """Also with paths in the sweep file's folder made relative."""
        for secret in secrets:
            text = text.replace(secret, "***")
        if self._folder:
            own = rf"(?<![\w./-]){re.escape(self._folder)}(/|(?![\w.-]))"
            text = re.sub(own, lambda found: "" if found[1] else ".", text)
        return without_secrets(text)

    def _blank(self, path: re.Match[str]) -> str:
        root = path[1]
        is_here = root in (None, *_HOMES, *self._folder.split("/")[1:2]) or Path("/", root).is_dir()
        if root in _OF_ANY_MACHINE or not is_here:
            return path[0]
        self.blanks[blank := f"{_ELSEWHERE}/{PurePath(path[0]).name}"] = None
        return blank

    def of_file(self, content: bytes) -> bytes:
        """Code names many paths, so only those of the author's own folders are taken out."""
        try:
            text = content.decode()
        except UnicodeDecodeError:
            return content
        text = self._hidden(text, [each for each in self._secrets if len(each) >= _LEAST_IN_CODE])
        return _HOME.sub(_ELSEWHERE, text).encode()
