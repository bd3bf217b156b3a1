"""The installed packages that a sweep's envs, modules and scripts use, beyond qsweep's own."""

import contextlib
import functools
import sys
from collections.abc import Iterable
from importlib import metadata
from pathlib import Path

from qsweep.spec.file.model import SweepSpec
from qsweep.spec.trial import Trial
from qsweep.spec.user_code.sources import beside, modules_named
from qsweep_algos.errors import InputError

_ALWAYS_RECORDED = {
    "qsweep",
    "qsweep_algos",
    "ray",
    "torch",
    "numba",
    "numpy",
    "gymnasium",
    "ale_py",
}
_distributions = functools.cache(metadata.packages_distributions)  # It takes a second.


def packages_of(spec: SweepSpec, folder: Path, trials: Iterable[Trial]) -> dict[str, str]:
    """Their versions, by the names that pip knows. A script's own Python is asked separately."""
    trials = [trial for trial in trials if not spec.method(trial.method).python]
    modules: set[str] = set()
    with beside(folder, reload=False):
        for env in {trial.env for trial in trials}:
            with contextlib.suppress(InputError):  # A script may know envs that we do not.
                entry = env.registration().entry_point
                home = entry.partition(":")[0] if isinstance(entry, str) else entry.__module__
                modules.add("Box2D" if ".box2d." in home else home)
        modules |= modules_named(spec, folder, trials)
    roots = {name.partition(".")[0] for name in modules} - _ALWAYS_RECORDED
    roots -= sys.stdlib_module_names
    roots = {name for name in roots if not (folder / f"{name}.py").exists()}
    names = {name for root in roots for name in _distributions().get(root, ())}
    return {name: metadata.version(name) for name in sorted(names)}
