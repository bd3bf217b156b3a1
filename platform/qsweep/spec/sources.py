"""The user's own modules, scripts and tables, which lie beside the sweep file."""

import ast
import contextlib
import functools
import hashlib
import importlib
import itertools
import os
import re
import sys
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from qsweep.messages import results_only
from qsweep.spec import reads
from qsweep.spec.model import SweepSpec
from qsweep.spec.trial import Trial
from qsweep_algos.errors import InputError

if TYPE_CHECKING:
    from qsweep.spec.plan import Plan

_REFERENCE = re.compile(r"([^\W\d][\w.]*):[^\W\d]\S*")  # module:Name
_MODULE = re.compile(r"\w+(\.\w+)*")


@contextlib.contextmanager
def beside(folder: str | Path, *, reload: bool = True) -> Iterator[None]:
    """Runs the user's code as a trial does: in `folder`, and with its modules importable.

    Installed ones come first, so none is shadowed. What the code prints goes to standard error.
    Without `reload`, a module that was edited since its import stays as it was.
    """
    path = Path(folder).resolve()
    if reload:
        reads.forget_outdated(path)
    sys.path.append(str(path))
    importlib.invalidate_caches()
    try:
        with contextlib.chdir(path if path.is_dir() else "."), results_only(), reads.watching(path):
            yield
    finally:
        sys.path.remove(str(path))


def table_digests(plan: "Plan") -> dict[str, str]:
    """Of each file that an env reads, so that a changed table is noticed."""
    digests = {}
    for name in _table_names(plan):
        with (plan.folder / Path(name).expanduser()).open("rb") as file:
            digests[name] = hashlib.file_digest(file, "sha256").hexdigest()
    return digests


def user_files(plan: "Plan") -> dict[str, Path]:
    """What another machine needs, by its path from the sweep file's folder.

    That is the tables at relative paths, what planning ran or read and, if the sweep names a
    module or script of this folder, all the folder's modules and the packages that these import.
    """
    files, folder = {}, plan.folder.resolve()
    for name in _table_names(plan):
        if ".." in Path(name).parts:
            message = f"{name} must lie in or below the sweep file's folder to reach a cluster"
            raise InputError(message, ("env",))
        if not Path(name).expanduser().is_absolute():
            files[Path(name).as_posix()] = plan.folder / name
    has_script = any(plan.spec.method(name).command for name in plan.spec.method_names)
    if paths := _reached(folder, plan.document, is_script=has_script):
        paths |= {path for path in reads.seen() if path.is_relative_to(folder) and path.is_file()}
        packages = {folder / path.relative_to(folder).parts[0] for path in paths if _is_code(path)}
        paths.update(folder.glob("*.py"), *(package.rglob("*.py") for package in packages))
        files |= {path.relative_to(folder).as_posix(): path for path in sorted(paths)}
    return files


def _table_names(plan: "Plan") -> list[str]:
    paths = [env.args.get("path") for env in plan.spec.env]
    return [
        p for p in paths if isinstance(p, str) and (plan.folder / Path(p).expanduser()).is_file()
    ]


class Sources:
    """Tells a worker which of the user's files each of its trials ran, and in which version."""

    def __init__(self, spec: SweepSpec, folder: Path) -> None:
        self._spec, self._folder = spec, folder.resolve()
        self._named: dict[str, set[Path] | None] = {}  # by trial; None if it runs nothing of theirs
        self._explained: set[Path] = set()

    def of(self, trial: Trial) -> dict[str, reads.Version]:
        """By path from the sweep file's folder, or by absolute path outside it."""
        if trial.id not in self._named:
            self._named[trial.id] = self._find(trial)
            self._explained |= self._named[trial.id] or set()
        if (named := self._named[trial.id]) is None:
            return {}
        # Modules outlast their trials, so one that nothing names may serve any of them.
        found = {path: each for path, each in reads.seen().items() if path not in self._explained}
        found |= {path: version for path in named if (version := reads.version_here(path))}
        return {self._name(path): version for path, version in sorted(found.items())}

    def _find(self, trial: Trial) -> set[Path] | None:
        command = self._spec.method(trial.method).command
        data = [self._spec.algorithm_of(trial), trial.env.id, trial.env.args, trial.config, command]
        named = _reached(self._folder, data, is_script=bool(command))
        if isinstance(table := trial.env.args.get("path"), str):
            named |= _files_inside(self._folder, [table])
        return named if named or any(map(_REFERENCE.fullmatch, _texts(data))) else None

    def _name(self, path: Path) -> str:
        return str(path.relative_to(self._folder) if path.is_relative_to(self._folder) else path)


def _reached(folder: Path, data: Any, *, is_script: bool) -> set[Path]:
    """The files that `data` names, and all that their text imports, inside functions too."""
    texts = list(_texts(data))
    modules = [match[1] for match in map(_REFERENCE.fullmatch, texts) if match]
    scripts: set[Path] = set()
    if is_script:
        scripts = _files_inside(folder, {text.rpartition("=")[2] for text in texts} | set(texts))
        for flag, module in itertools.pairwise(texts):
            modules += [f"{module}.__main__"] if flag == "-m" else []
    roots = [folder, *{script.parent for script in scripts}]
    waiting = [*scripts, *(file for module in modules for file in _module_files([folder], module))]
    found = set()
    while waiting:
        if (path := waiting.pop()) not in found and path.is_relative_to(folder):
            found.add(path)
            version = reads.version_here(path) if _is_code(path) else None
            for level, module in _imports(version and version.content):
                waiting += _module_files(
                    path.parents[level - 1 : level] if level else roots, module
                )
    return found


def _is_code(path: Path) -> bool:
    return path.suffix == ".py"


def _texts(data: Any) -> Iterator[str]:
    if isinstance(data, str):
        yield data
    elif isinstance(data, dict | list | tuple):
        for item in data.values() if isinstance(data, dict) else data:
            yield from _texts(item)


def _files_inside(folder: Path, names: Iterable[str]) -> set[Path]:
    paths = (Path(os.path.normpath(folder / name)) for name in names)
    # Unlike Path.is_file, this takes any text, such as one too long for a name.
    return {p for p in paths if p.is_relative_to(folder) and os.path.isfile(p)}  # noqa: PTH113


def _module_files(roots: Iterable[Path], module: str) -> set[Path]:
    """Its own file, and those of the packages that hold it."""
    parts = module.split(".") if _MODULE.fullmatch(module) else []
    stems = ["/".join(parts[: count + 1]) for count in range(len(parts))]
    names = [stem + ending for stem in stems for ending in (".py", "/__init__.py")]
    return {file for root in roots for file in _files_inside(root, names)}


@functools.lru_cache(4096)
def _imports(source: bytes | None) -> list[tuple[int, str]]:
    """What may be a module, each with its number of leading dots."""
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source or b"")
    except (SyntaxError, ValueError):  # Running it says so.
        return []
    found = []
    for node in ast.walk(tree):
        match node:
            case ast.Import(names):
                found += [(0, alias.name) for alias in names]
            case ast.ImportFrom(module, names, level):
                for alias in names:
                    found.append((level, f"{module or ''}.{alias.name.strip('*')}".strip(".")))
            case ast.Call(called, [ast.Constant(str(name)), *_]) if "import" in ast.unparse(called):
                found.append((0, name))
            case ast.Constant(str(text)) if named := _REFERENCE.fullmatch(text):  # an entry point
                found.append((0, named[1]))
    return found
