"""What a sweep ran on, for the report's method section and MLflow's tags."""

import hashlib
import platform
import socket
import subprocess
from importlib import metadata
from pathlib import Path

import psutil

import qsweep_algos
from qsweep.spec.planning.plan import Plan
from qsweep.spec.user_code.packages import packages_of

_PACKAGES = ("qsweep", "ray", "torch", "numba", "numpy", "gymnasium", "ale-py", "optuna", "mlflow")


def provenance(plan: Plan) -> dict[str, str]:
    facts = {"code": _commit(Path(__file__).parent), "sweep code": _commit(plan.folder)}
    facts["source"] = _source_digest()
    facts |= {package: metadata.version(package) for package in _PACKAGES}
    facts |= packages_of(plan.spec, plan.folder, plan.known_trials)
    facts |= {"python": platform.python_version(), "cpu": _cpu(), "host": socket.gethostname()}
    return {name: value for name, value in facts.items() if value}


def _source_digest() -> str:
    """Of the code that trains, since an edit changes no version number."""
    files = sorted(Path(qsweep_algos.__file__).parent.rglob("*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:12]


def _commit(folder: Path) -> str:
    """Empty unless git tracks files in this folder: a venv may lie inside another's checkout."""

    def git(*arguments: str) -> str:
        command = ["git", "-C", str(folder), *arguments]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()

    try:
        return git("ls-tree", "HEAD") and git("describe", "--always", "--dirty", "--abbrev=12")
    except (OSError, subprocess.CalledProcessError):
        return ""


def _cpu() -> str:
    details = Path("/proc/cpuinfo")
    lines = details.read_text().splitlines() if details.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return f"{psutil.cpu_count()} × {next(names, platform.machine())}"
