"""The Python that a script runs in, and the variables that it gets."""

import json
import os
import subprocess
import sys
from pathlib import Path

from qsweep_algos.agent import Task
from qsweep_algos.errors import InputError
from qsweep_algos.script.opened import OPENED_FILE, STARTUP
from qsweep_algos.script.reports import METRICS_FILE
from qsweep_algos.script.settings import ScriptSettings

_PACKAGES = (
    *("torch", "jax", "tensorflow", "numpy", "gymnasium", "gym", "ale-py", "envpool"),
    *("stable-baselines3", "sb3-contrib", "tianshou", "torchrl", "ray"),
)
_VERSIONS = """
import json, platform, sys
from importlib import metadata
found = {"python": platform.python_version()}
for name in sys.argv[1:]:
    try:
        found[name] = metadata.version(name)
    except metadata.PackageNotFoundError:
        pass
print(json.dumps(found))
"""


def versions_in(python: str) -> dict[str, str]:
    """Its own, and those of the packages that decide results."""
    command = [python, "-E", "-c", _VERSIONS, *_PACKAGES]
    ran = subprocess.run(command, capture_output=True, text=True, cwd="/", check=False)
    try:
        return json.loads(ran.stdout.splitlines()[-1])
    except (IndexError, ValueError):
        raise InputError(
            f"{python} does not run as Python 3.8 or later: {ran.stderr.strip()[-300:]}",
            ("python",),
        ) from None


def variables(settings: ScriptSettings, task: Task, logdir: Path) -> dict[str, str]:
    """A worker's path lists our own interpreter's packages, which must not reach another's."""
    own, prefixes = settings.variables(task, logdir), (sys.prefix, sys.base_prefix)
    inherited = [
        path
        for path in os.getenv("PYTHONPATH", "").split(os.pathsep)
        if not any(Path(path).is_relative_to(Path(prefix, "lib")) for prefix in prefixes)
        and not (settings.python and path.endswith("-packages"))
    ]
    given = [
        str(task.place_of(path)) for path in own.get("PYTHONPATH", "").split(os.pathsep) if path
    ]
    paths = [str(STARTUP), *given, *filter(None, inherited), str(task.folder.absolute())]
    return {
        "PYTHONUNBUFFERED": "1",
        "OMP_NUM_THREADS": str(task.threads),
        **own,
        "PATH": settings.search_path(task),
        "PYTHONPATH": os.pathsep.join(paths),
        "QSWEEP_METRICS": str(logdir / METRICS_FILE),
        "QSWEEP_OPENED": str(logdir / OPENED_FILE),
    }
