"""Reads a sweep file into plain data, and remembers the line of every key."""

import contextlib
import io
import json
import os
import re
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic_core import PydanticSerializationError, to_jsonable_python
from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode
from ruamel.yaml.scalarstring import DoubleQuotedScalarString

from qsweep.redaction import redact
from qsweep.spec.file.model import NAME_PATTERN
from qsweep_algos.errors import InputError, KeyPath

MAX_FILE_BYTES = 256 * 1024
MAX_VALUES = 100_000  # with aliases expanded
MAX_DEPTH = 32

# What people write for a value that YAML 1.2 spells otherwise. It reads these as text.
WORDS = {"yes": "true", "on": "true", "no": "false", "off": "false", "none": "null"}
WORDS |= {"true": "true", "false": "false"}
# What a copy from a web page or a word processor brings along, outside comments and quotes.
_PASTED = {
    r"^```": "remove the ``` lines around the YAML",
    r"^[^#'\"\n]*[\u00a0\u3000]": "this line has a non-breaking or wide space. Type a plain one.",
    r"^[^#'\"\n]*[“”‘’]": "this line has curly quotes. Type straight ones.",
}
_ONLY_DATA = (
    "a sweep holds only numbers, text, lists and dicts. Write a domain as "
    "{'loguniform': [1e-4, 1e-2]}, an env by its id, and a class as 'module:Class'"
)


@dataclass
class Document:
    data: dict[str, Any]
    text: str
    folder: Path  # the user's modules and tables are found here
    filename: str | None = None
    lines: dict[KeyPath, int] = field(default_factory=dict)
    overridden: list[KeyPath] = field(default_factory=list)
    unquoted: dict[KeyPath, str] = field(default_factory=dict)  # where one of WORDS stands bare

    @property
    def as_written(self) -> Any:
        """The data of the text itself, before any `--set`."""
        return _parse(self.text, str, {})[0] if self.overridden else self.data

    @contextlib.contextmanager
    def locating(self) -> Iterator[None]:
        """Starts the message of any `InputError` with the place that caused it."""
        try:
            yield
        except InputError as error:
            raise InputError(f"{self._place(error.key)}{error}") from None

    def _place(self, key: KeyPath) -> str:
        for path in self.overridden:
            if key[: len(path)] == path:
                return f"--set {'.'.join(map(str, path))}: "
        while key and key not in self.lines:
            key = key[:-1]
        if self.filename is None:
            return ""
        return f"{self.filename}:{self.lines[key]}: " if key else f"{self.filename}: "


def read_document(source: str | Path | Mapping[str, Any], overrides: Iterable[str]) -> Document:
    document = _from_mapping(source) if isinstance(source, Mapping) else _from_file(Path(source))
    for override in overrides:
        _apply(document, override)
    for text in (document.text, json.dumps(document.data)):
        if redact(text) != text:
            raise InputError(
                "the sweep holds a password in a URI, and is stored and logged whole. "
                "Pass the password in an environment variable."
            )
    if document.filename and document.data["name"] in (None, ""):
        document.data["name"] = _name_after(Path(document.filename))
    # `config:` with nothing under it means the same as no `config`.
    document.data = {key: value for key, value in document.data.items() if value is not None}
    with document.locating():
        document.folder = _folder(document.data.pop("folder", "."), document.folder)
    return document


def _name_after(path: Path) -> str:
    if not re.fullmatch(NAME_PATTERN, path.stem):
        raise InputError(
            f"{path}: a sweep is named after its file, but a name has only up to 100 ASCII "
            "letters, digits, '.', '_' and '-'. Add a line such as `name: my-sweep`."
        )
    return path.stem


def _folder(given: Any, own: Path) -> Path:
    """On another machine, where that folder is missing, the files are sent beside the file."""
    if not isinstance(given, str):
        raise InputError(f"folder: takes a path, not {given!r:.60}", ("folder",))
    path = own / os.path.expanduser(given)  # noqa: PTH111 (pathlib raises for an unknown user)
    return path if os.path.isdir(path) else own  # noqa: PTH112 (takes any text)


def as_yaml(data: Mapping[str, Any]) -> str:
    yaml, text = YAML(), io.StringIO()
    yaml.default_flow_style = None  # innermost lists and mappings on one line
    yaml.dump({key: _quoted(v) if key in ("env", "test") else v for key, v in data.items()}, text)
    return text.getvalue()


def _quoted(data: Any) -> Any:
    if isinstance(data, dict):
        return {key: _quoted(value) for key, value in data.items()}
    if isinstance(data, list):
        return list(map(_quoted, data))
    is_word = isinstance(data, str) and data.lower() in WORDS
    return DoubleQuotedScalarString(data) if is_word else data


def _from_mapping(source: Mapping[str, Any]) -> Document:
    try:
        data = to_jsonable_python(source, fallback=_plain)
    except PydanticSerializationError as error:
        raise InputError(f"{_ONLY_DATA} ({error})") from None
    return Document(data, as_yaml(data), Path.cwd())


def _plain(value: Any) -> Any:
    """NumPy's values as Python's. Anything else is refused, with what to write for it."""
    if hasattr(value, "tolist") and not isinstance(value, type):
        return value.tolist()
    named = value if hasattr(value, "__qualname__") else type(value)
    module, name = named.__module__, named.__qualname__
    if module == "__main__" or "<" in name:
        raise InputError(
            f"{name} is defined in this script or notebook, and trials run in other processes, "
            f"which cannot see it. Move it to a file such as mine.py, and write 'mine:Name'."
        )
    if named is value:
        raise InputError(f"write '{module}:{name}', as text, for {name} itself")
    raise InputError(f"{_ONLY_DATA} (not a {name})")


def _from_file(path: Path) -> Document:
    document = read_yaml(path, " `qsweep init` writes an example.")
    document.data = {"name": None, **document.data}
    return document


def read_yaml(path: Path, hint: str = "") -> Document:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"{path}: larger than the limit of {MAX_FILE_BYTES // 1024} KiB")
        text = path.read_text("utf-8-sig")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text. Save it again as UTF-8.") from None
    unquoted: dict[KeyPath, str] = {}
    data, lines = _parse(text, lambda line: f"{path}:{line}", unquoted)
    if not isinstance(data, dict):
        raise InputError(f"{path}: expected `key: value` lines.{hint}")
    return Document(data, text, path.absolute().parent, str(path), lines, unquoted=unquoted)


def _apply(document: Document, override: str) -> None:
    dotted, equals, text = override.partition("=")
    path = tuple(dotted.strip().split("."))
    if not equals or not all(path):
        raise InputError(f"--set {override}: write KEY=VALUE, as in config.gamma=0.9")
    words: dict[KeyPath, str] = {}
    value = text if path == ("name",) else _parse(text, lambda _: f"--set {dotted}", words)[0]
    kept = {key: word for key, word in document.unquoted.items() if key[: len(path)] != path}
    document.unquoted = kept | {(*path, *key): word for key, word in words.items()}
    parent = document.data
    for depth, key in enumerate(path[:-1]):
        child = parent.get(key)
        if depth == 0 and key in _SHORT_FORMS and isinstance(child, str):
            child = {_SHORT_FORMS[key]: child}
        if not isinstance(child, dict | None):
            raise InputError(f"--set {dotted}: `{key}` has no keys of its own. Set all of it.")
        parent[key] = dict(child or {})  # a copy, since an alias may share it
        parent = parent[key]
    parent[path[-1]] = value
    document.overridden.append(path)


_SHORT_FORMS = {"env": "id", "objective": "metric", "search": "method", "scheduler": "kind"}


def parsed(text: str, option: str) -> Any:
    """An option's value, written as in a sweep file."""
    return _parse(text, lambda _: option, {})[0]


def _parse(
    text: str, place: Callable[[int], str], unquoted: dict[KeyPath, str]
) -> tuple[Any, dict[KeyPath, int]]:
    """`place` names a line for messages. `unquoted` is filled in, as `Document` has it."""
    for pattern, cause in _PASTED.items():
        if found := re.search(pattern, text, re.MULTILINE):
            raise InputError(f"{place(text.count(chr(10), 0, found.end()) + 1)}: {cause}")
    yaml = YAML(typ="safe", pure=True)
    lines: dict[KeyPath, int] = {}
    try:
        with warnings.catch_warnings(action="ignore"):  # of anchors that are used twice
            root = yaml.compose(text)
            if root is None:
                return None, lines
            # The nodes share what aliases repeat, so they are measured before anything is built.
            _descriptions(root, (), lines, place, unquoted)
            return to_jsonable_python(yaml.constructor.construct_document(root)), lines
    except MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        cause = " ".join(filter(None, (error.context, error.problem)))
        hint = " Indent with spaces, not tabs." if "'\\t'" in cause else ""
        raise InputError(f"{place(mark.line + 1)}: not valid YAML: {cause}.{hint}") from None
    except RecursionError:
        raise InputError(f"{place(1)}: nested deeper than the limit of {MAX_DEPTH}") from None
    except (YAMLError, ValueError) as error:
        raise InputError(f"{place(1)}: not valid YAML: {str(error).splitlines()[0]}") from None


def _descriptions(
    node: Node,
    path: KeyPath,
    lines: dict[KeyPath, int],
    place: Callable[[int], str],
    unquoted: dict[KeyPath, str],
) -> None:
    here = place(node.start_mark.line + 1)
    lines.setdefault(path, node.start_mark.line + 1)
    if len(path) > MAX_DEPTH:
        raise InputError(f"{here}: nested deeper than the limit of {MAX_DEPTH}")
    if len(lines) > MAX_VALUES:
        raise InputError(f"{here}: aliases expand past the limit of {MAX_VALUES:,} values")
    if isinstance(node, SequenceNode):
        for index, item in enumerate(node.value):
            _descriptions(item, (*path, index), lines, place, unquoted)
    elif isinstance(node, MappingNode):
        for key, value in node.value:
            line = key.start_mark.line + 1
            if not isinstance(key, ScalarNode):
                raise InputError(f"{place(line)}: a key must be a name")
            if first := lines.get((*path, key.value)):
                raise InputError(
                    f"{place(line)}: `{key.value}` is given twice, first on line {first}"
                )
            if value.tag.endswith(":null") and (hint := _hint_for_lone(key.value)):
                raise InputError(f"{place(line)}: `{key.value}` has no value. {hint}")
            lines[(*path, key.value)] = line
            _descriptions(value, (*path, key.value), lines, place, unquoted)
    elif str(node.tag).endswith(":timestamp") or (path == ("name",) and node.value):
        node.tag = "tag:yaml.org,2002:str"
    elif str(node.tag).endswith(":str") and node.value.lower() in WORDS and _is_bare(node):
        unquoted[path] = node.value


def _is_bare(node: Node) -> bool:
    return isinstance(node, ScalarNode) and not node.style


def _hint_for_lone(key: str) -> str | None:
    """`{power:0.5}` and `{power: 0,5}` are valid YAML, with keys that nobody meant."""
    if ":" in key:
        return "Put a space after the colon."
    return "Write decimals with a point, and no comma in a number." if key.isdigit() else None
