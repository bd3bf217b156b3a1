"""The user's own modules and tables, which lie beside the sweep file."""

import contextlib
import hashlib
import importlib
import json
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from qsweep.messages import results_only
from qsweep_algos.errors import InputError

if TYPE_CHECKING:
    from qsweep.spec.plan import Plan

_REFERENCE = re.compile(r'"([A-Za-z_]\w*)[\w.]*:[A-Za-z_][^"]*"')


@contextlib.contextmanager
def beside(folder: str | Path) -> Iterator[None]:
    """Runs the user's code as a trial does: in `folder`, and with its modules importable.

    Installed ones come first, so none is shadowed. What the code prints goes to standard error.
    """
    path = Path(folder).absolute()
    sys.path.append(str(path))
    importlib.invalidate_caches()
    try:
        with contextlib.chdir(path if path.is_dir() else "."), results_only():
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

    That is the tables at relative paths and, if the sweep names a module of this folder, all the
    folder's modules and those of its packages that were imported.
    """
    files = {}
    for name in _table_names(plan):
        if ".." in Path(name).parts:
            message = f"{name} must lie in or below the sweep file's folder to reach a cluster"
            raise InputError(message, ("env",))
        if not Path(name).expanduser().is_absolute():
            files[Path(name).as_posix()] = plan.folder / name
    named = set(_REFERENCE.findall(json.dumps(plan.document)))
    if any(
        (plan.folder / name).is_dir() or (plan.folder / f"{name}.py").exists() for name in named
    ):
        modules = list(plan.folder.glob("*.py"))
        for child in plan.folder.iterdir():
            if str(child) in getattr(sys.modules.get(child.name), "__path__", ()):
                modules += child.rglob("*.py")
        files |= {path.relative_to(plan.folder).as_posix(): path for path in sorted(modules)}
    return files


def _table_names(plan: "Plan") -> list[str]:
    paths = [env.args.get("path") for env in plan.spec.env]
    return [
        p for p in paths if isinstance(p, str) and (plan.folder / Path(p).expanduser()).is_file()
    ]
