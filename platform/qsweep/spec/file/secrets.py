"""Keeps passwords and keys out of a sweep's file and output, which are stored and logged whole."""

import itertools
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from qsweep.redaction import redact
from qsweep.spec.file.document import Document
from qsweep_algos.errors import InputError, KeyPath

_ISSUERS = "api|access|auth|bearer|refresh|secret|private|license|client|bot"
_SERVICES = "wandb|hf|huggingface|hub|github|gitlab|slack|comet|neptune|openai|anthropic|aws"
# A name is judged by its last words: `--num-tokens`, `--key-dim` and `--password-file` are none.
_SECRET = re.compile(
    rf"(^|_)(password|passwd|passphrase|authorization|({_ISSUERS}|{_SERVICES})_?(key|token|secret))$"
)
_OFTEN_SECRET = re.compile(r"(^|_)(pwd|secret)$|^token$")  # but not as `secret: 3` or `token: cls`
_SELDOM_SECRET = re.compile(r"(key|token|auth|credentials?)$")  # only if it looks drawn at random
_RANDOM = re.compile(r"(?=.*\d.*\d)(?=.*[A-Za-z])(?=.*[A-Za-z\d]{16})[\w+/=.:-]{20,}")
_WORD_OR_NUMBER = re.compile(r"[a-z]{1,4}|[-+]?[\d.]+(e[-+]?\d+)?")
_NO_VALUE = re.compile(r"|true|false|none|null|\d\d?|\*+|\$[\w{(].*|env:\w+", re.IGNORECASE)
_PATH = re.compile(r"(~|\.\.?)/.*|/[\w.-]+/[\w./-]+")
_PLACEHOLDER = re.compile(r"\{([A-Za-z_][\w.-]*)\}")
_LEAST_HIDDEN = 8  # characters, since a shorter value may be there by chance
_DOMAINS = ("grid_search", "choice")
_CURE = (
    "and a sweep is stored, reported and logged whole. Take it out, and pass it by the "
    "environment: `export {0}=...` before `qsweep run` (on a cluster, on every node), and read "
    'os.environ["{0}"] in your code.'
)


class _Setting(NamedTuple):
    place: KeyPath
    name: str
    value: str


def check_secrets(source: Document, stored: Callable[[], Document | None]) -> None:
    """A secret that the stored sweep of this name has already does not keep it from resuming."""
    found = _secrets(source)
    before = stored() if found else None
    known = secret_values(before) if before else set()
    for place, name, value in found:
        if value not in known:
            where = f"`{name}`" if place else f"`{name}` in a comment"
            variable = _snake_case(name).upper()
            raise InputError(f"{where} holds a secret, {_CURE.format(variable)}", place)


def secret_values(source: Document) -> set[str]:
    """A sweep that an earlier release stored may hold some."""
    return {each.value for each in _secrets(source)}


def without_secrets(text: str) -> str:
    """With stars for a URI's password, and for any secret that the environment passed in."""
    for name, value in os.environ.items():
        is_long = len(value) >= _LEAST_HIDDEN and not name.endswith("PWD")
        if is_long and value in text and _is_secret(_Setting((), name, value), Path()):
            text = text.replace(value, "***")
    return redact(text)


def _secrets(source: Document) -> list[_Setting]:
    """The file's own text is stored too, whatever `--set` replaces."""
    given = (each for data in (source.data, source.as_written) for each in _settings(data, (), {}))
    return [*(e for e in given if _is_secret(e, source.folder)), *_in_comments(source.text)]


def _is_secret(setting: _Setting, folder: Path) -> bool:
    name, value = _snake_case(setting.name), setting.value.strip("'\"")
    is_file = _PATH.fullmatch(value) or os.path.isfile(folder / value)  # noqa: PTH113 (any text)
    if is_file or _NO_VALUE.fullmatch(value) or name.startswith(("no_", "use_")):
        return False
    if _SECRET.search(name):
        return True
    if _OFTEN_SECRET.search(name):
        return not _WORD_OR_NUMBER.fullmatch(value)
    return bool(_SELDOM_SECRET.search(name) and _RANDOM.fullmatch(value))


def _snake_case(name: str) -> str:
    return "_".join(re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z\d]+", name)).lower()


def _settings(node: Any, place: KeyPath, config: dict[str, Any]) -> Iterator[_Setting]:
    """Every value that has a name. `config` is what fills in a command's placeholders."""
    if isinstance(node, dict):
        config = config | node["config"] if isinstance(node.get("config"), dict) else config
        for key, child in node.items():
            if key != "metrics":  # whose values are names too
                yield from _settings(child, (*place, key), config)
    elif isinstance(node, list):
        for index, child in enumerate(node):
            yield from _settings(child, (*place, index), config)
        words = [word for item in node if _is_scalar(item) for word in str(item).split()]
        yield from _arguments(words, place, config)
    elif _is_scalar(node):
        names = [key for key in place if isinstance(key, str) and key not in _DOMAINS]
        if names:
            yield _Setting(place, names[-1], str(node))
        yield from _arguments(str(node).split(), place, config)


def _arguments(words: list[str], place: KeyPath, config: dict[str, Any]) -> Iterator[_Setting]:
    for name, value in _options(words):
        if filled := _PLACEHOLDER.fullmatch(value):
            for each in _settings({name: config.get(filled[1])}, place, {}):
                yield each._replace(place=place)
        else:
            yield _Setting(place, name, value)


def _options(words: list[str]) -> Iterator[tuple[str, str]]:
    """`--name value`, `--name=value`, Hydra's `+a.name=value`, and an HTTP header's token."""
    for word, following in itertools.pairwise([*words, ""]):
        if named := re.fullmatch(r"([-+]*[\w.-]+)=(.*)", word):
            yield named[1], named[2]
        elif word.startswith("-") and not following.startswith("-"):
            yield word, following
        elif word == "Bearer":
            yield "Authorization", following


def _is_scalar(node: Any) -> bool:
    return isinstance(node, str | int | float)


def _in_comments(text: str) -> Iterator[_Setting]:
    """Prose may speak of a password, so only a value that looks drawn at random counts."""
    for comment in re.findall(r"(?:^|\s)#(.*)", text):
        words = re.findall(r"[\w+/.-]+", comment)
        for name, value in itertools.pairwise(words):
            if _RANDOM.fullmatch(value) and _is_secret(_Setting((), name, value), Path()):
                yield _Setting((), name, value)
