"""The user's own modules, scripts and data, which lie beside the sweep file.

Only modules, scripts and what the sweep lists under `files` are ever copied. Any other file may be
a credential, and is known by its digest alone.
"""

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
from qsweep.spec.file.model import SweepSpec
from qsweep.spec.trial import Trial
from qsweep.spec.user_code import reads
from qsweep.spec.user_code.listed_files import listed_files
from qsweep_algos.errors import InputError

if TYPE_CHECKING:
    from qsweep.spec.planning.plan import Plan

_REFERENCE = re.compile(r"([^\W\d][\w.]*):[^\W\d]\S*")  # module:Name
_SCRIPT_SUFFIXES = (".py", ".sh", ".bash", ".zsh", ".jl", ".r", ".lua", ".js", ".pl", ".rb")
_HYDRA = re.compile(rb"""hydra\.main\([^)]*config_path *= *["'](\w[\w/.-]*)""")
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


def known_files(plan: "Plan") -> tuple[dict[str, Path], dict[str, Path]]:
    """Of those that its trials are known to use: the ones to be copied, and the others.

    Each is by its path from the sweep file's folder.
    """
    folder, spec = plan.folder.resolve(), plan.spec
    has_script = any(spec.method(name).command for name in spec.method_names)
    keys = "algorithm", "command", "config", "env", "methods", "test"
    used = [plan.document.get(key) for key in keys]
    paths = _reached(folder, used, is_script=has_script)
    if paths:
        paths |= {path for path in reads.seen() if path.is_relative_to(folder) and path.is_file()}
    paths |= _files_inside(folder, _table_names(plan))
    allowed = set().union(*(_allowed(spec, name, folder) for name in spec.method_names))
    copied = allowed | set(filter(_is_code, paths))
    return _by_name(folder, copied), _by_name(folder, paths - copied)


def copyable_files(spec: SweepSpec, folder: Path) -> dict[str, Path]:
    """The modules, scripts and listed files that a sweep names, by their paths from `folder`."""
    has_script = any(spec.method(name).command for name in spec.method_names)
    reached = _reached(folder, spec.model_dump(mode="json"), is_script=has_script)
    allowed = (path for name in spec.method_names for path in _allowed(spec, name, folder))
    return _by_name(folder, {*allowed, *filter(_is_code, reached)})


def user_files(plan: "Plan") -> dict[str, Path]:
    """What another machine is sent, by its path from the sweep file's folder.

    That is the files to be copied, the envs' tables at relative paths and, if the sweep names a
    module or script of this folder, all the folder's modules and the packages that these import.
    """
    tables, folder = {}, plan.folder.resolve()
    for name in _table_names(plan):
        if ".." in Path(name).parts:
            message = f"{name} must lie in or below the sweep file's folder to reach a cluster"
            raise InputError(message, ("env",))
        if not Path(name).expanduser().is_absolute():
            tables[Path(name).as_posix()] = plan.folder / name
    copied, others = known_files(plan)
    in_full = {text.rpartition("=")[2] for text in _texts(plan.document)}  # as the nodes have it
    if unsent := [n for n, path in others.items() if n not in tables and str(path) not in in_full]:
        raise InputError(
            f"the sweep uses {', '.join(unsent)}, which would not reach the cluster. To send it, "
            f"and copy it into the stored sweep, write `files: [{', '.join(unsent)}]`. If it is "
            "secret or large, keep it outside the sweep file's folder, at a path that every node "
            "has.",
            ("files",),
        )
    if modules := list(filter(_is_code, copied.values())):
        packages = {folder / path.relative_to(folder).parts[0] for path in modules}
        found = itertools.chain(folder.glob("*.py"), *(each.rglob("*.py") for each in packages))
        copied |= _by_name(folder, found)
    return tables | copied


def _by_name(folder: Path, paths: Iterable[Path]) -> dict[str, Path]:
    return {path.relative_to(folder).as_posix(): path for path in sorted(paths)}


def _allowed(spec: SweepSpec, method: str | None, folder: Path) -> set[Path]:
    """What may be copied for this method besides modules."""
    own = spec.method(method)
    return listed_files(folder, own.files) | _script(folder, own.command or ())


def _script(folder: Path, command: tuple[str, ...]) -> set[Path]:
    """The file that the command runs, and never one that it is only given."""
    for before, argument in itertools.pairwise(("", *command)):
        for path in () if before.startswith("--") else _files_inside(folder, [argument]):
            is_program = not before and "/" in argument
            start = (version := reads.version_on_disk(path)) and (version.content or b"")[:2]
            if is_program or start == b"#!" or path.suffix.lower() in _SCRIPT_SUFFIXES:
                return {path}
    return set()


def _table_names(plan: "Plan") -> list[str]:
    paths = [env.args.get("path") for env in plan.spec.every_env]
    return [
        p for p in paths if isinstance(p, str) and (plan.folder / Path(p).expanduser()).is_file()
    ]


class Sources:
    """Tells a worker which of the user's files each of its trials ran, and in which version."""

    def __init__(self, spec: SweepSpec, folder: Path) -> None:
        self._spec, self._folder = spec, folder.resolve()
        self._named: dict[str, set[Path] | None] = {}  # by trial; None if it runs nothing of theirs
        self._explained: set[Path] = set()
        self._allowed = functools.cache(lambda method: _allowed(spec, method, self._folder))

    def of(
        self, trial: Trial, opened: dict[Path, reads.Version] | None = None
    ) -> dict[str, reads.Version]:
        """By path from the sweep file's folder, or by absolute path outside it.

        Only those that may be copied have their content. `opened` are what its script used.
        """
        if (named := self._paths(trial)) is None and not opened:
            return {}
        # Modules outlast their trials, so one that nothing names may serve any of them.
        found = {path: each for path, each in reads.seen().items() if path not in self._explained}
        found |= opened or {}
        found |= {path: version for path in named or () if (version := reads.version_here(path))}
        return self.as_stored(trial, found)

    def as_stored(self, trial: Trial, found: dict[Path, reads.Version]) -> dict[str, reads.Version]:
        """By name, and without the content of those that may not be copied."""
        found = dict(found)
        for path in found.keys() - self._allowed(trial.method):
            if not (_is_code(path) and path.is_relative_to(self._folder)):
                found[path] = reads.Version(found[path].digest, None)
        return {self._name(path): version for path, version in sorted(found.items())}

    def named(self, trial: Trial) -> set[str]:
        """Those that it is known to use before it runs."""
        return set(map(self._name, self._paths(trial) or ()))

    def _paths(self, trial: Trial) -> set[Path] | None:
        if trial.id not in self._named:
            self._named[trial.id] = self._find(trial)
            self._explained |= self._named[trial.id] or set()
        return self._named[trial.id]

    def _find(self, trial: Trial) -> set[Path] | None:
        command = self._spec.method(trial.method).command
        data = [trial.algorithm, trial.env.id, trial.env.args, trial.config, command]
        named = _reached(self._folder, data, is_script=bool(command)) | self._allowed(trial.method)
        if isinstance(table := trial.env.args.get("path"), str):
            named |= _files_inside(self._folder, [table])
        return named if named or any(map(_REFERENCE.fullmatch, _texts(data))) else None

    def _name(self, path: Path) -> str:
        return str(path.relative_to(self._folder) if path.is_relative_to(self._folder) else path)


def modules_named(spec: SweepSpec, folder: Path, trials: list[Trial]) -> set[str]:
    """What these trials name, or the user's files behind them import, installed or not."""
    commands = [spec.method(name).command for name in {trial.method for trial in trials}]
    data = [commands, *([t.algorithm, t.env.id, t.env.args, t.config] for t in trials)]
    texts = list(_texts(data))
    found = {match[1] for match in map(_REFERENCE.fullmatch, set(texts)) if match}
    found |= {module for flag, module in itertools.pairwise(texts) if flag == "-m"}
    for path in filter(_is_code, _reached(folder.resolve(), data, is_script=any(commands))):
        version = reads.version_here(path)
        found |= {module for level, module in _imports(version and version.content) if not level}
    return found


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
            for name in _HYDRA.findall((version and version.content) or b"") if is_script else ():
                waiting += listed_files(path.parent, [os.fsdecode(name)])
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
