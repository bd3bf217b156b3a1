"""How large a cluster one driver can serve, from trials that only sleep in logical slots.

One sweep goes through three phases. First its trials report at their usual pace, which shows how
full the slots stay. Then they report as fast as the driver takes results. Last, they end at once,
which shows what it costs the driver to replace a trial.
"""

import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import psutil

from benchmarks.table import Row, show

WORKER_BYTES = 450 * 10**6  # with room to spare: once Ray kills workers, the slots never all fill
SLOTS = min(64, psutil.virtual_memory().available // WORKER_BYTES)
TRIALS = 4 * SLOTS  # so that some still wait when the last phase ends
WINDOW_S = 20
SWEEP = f"""\
algorithm: driver_sleeper:Sleeper
env: CartPole-v1
seeds: 32
steps: 1e6
config: {{index: {{grid_search: {list(range(TRIALS))}}}}}
"""
BIN = Path(sys.executable).parent


@dataclass(frozen=True)
class _Window:
    results_per_s: float
    fullness: float  # the share of all slots' time spent in training
    tune_cores: float  # the CPU time of the process that runs Tune, for each second


def measure() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name, ExitStack() as stack:
        folder = Path(name)
        (folder / "sleep.yaml").write_text(SWEEP)
        shutil.copy(Path(__file__).with_name("driver_sleeper.py"), folder)
        (folder / "results").mkdir()
        env = stack.enter_context(_cluster(folder))
        run = stack.enter_context(_running([BIN / "qsweep", "run", "sleep.yaml"], folder, env))
        _wait(run, lambda: len(list((folder / "results").iterdir())) >= SLOTS)
        (tune,) = (
            child
            for child in psutil.Process(run.pid).children()
            if "engine.tuning" in " ".join(child.cmdline())
        )
        usual = _watch(folder, tune)
        (folder / "hurry").touch()
        hurried = _watch(folder, tune)

        before = _cpu(tune)
        (folder / "hurry").rename(folder / "finish")
        _wait(run, lambda: _ended(folder) >= 2 * SLOTS)
        per_trial = (_cpu(tune) - before) / _ended(folder)

    yield Row(
        f"Driver, {SLOTS} sleeping trials at their usual pace",
        f"slots {usual.fullness:.1%} full, at {usual.results_per_s:.0f} results/s",
    )
    yield Row(
        "Driver, the same reporting as fast as it lets them",
        f"{hurried.results_per_s:.0f} results/s, "
        f"{hurried.results_per_s / hurried.tune_cores:.0f} results/CPU-s of Tune's process",
    )
    # On a real cluster the trials are on other machines, and Tune's process has a core to itself.
    served = hurried.results_per_s / hurried.tune_cores / (usual.results_per_s / SLOTS)
    yield Row("Driver's limit, extrapolated from those two", f"{served:.0f} trials at a time")
    yield Row("Driver, replacing a finished trial", f"{1000 * per_trial:.0f} ms of CPU time")


@contextmanager
def _cluster(folder: Path) -> Iterator[dict[str, str]]:
    """Starts a node with more logical CPUs than real ones, and yields a client's variables."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    (folder / "ray_bootstrap_config.yaml").write_text("{}")  # or Ray asks which cloud it is on
    env = {
        **os.environ,
        "HOME": str(folder),
        "BENCHMARK_FOLDER": str(folder),
        "QSWEEP_STORAGE": str(folder / "qsweep-runs"),
        "MLFLOW_TRACKING_URI": f"sqlite:///{folder}/mlflow.db",
        "RAY_ADDRESS": f"127.0.0.1:{port}",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "",
        "RAY_worker_register_timeout_seconds": "900",  # all the workers start on few cores
    }
    command = [BIN / "ray", "start", "--head", "--block", "--include-dashboard=false"]
    command += [f"--port={port}", f"--num-cpus={SLOTS}", f"--memory={SLOTS * 10**9}"]
    command += [f"--temp-dir={folder}", f"--object-store-memory={10**8}"]
    with _running(command, folder, env) as head:
        _wait(head, (folder / "ray_current_cluster").exists)
        yield env


@contextmanager
def _running(command: list, folder: Path, env: dict[str, str]) -> Iterator[subprocess.Popen]:
    with (folder / "log").open("a") as log:
        process = subprocess.Popen(command, cwd=folder, env=env, stdout=log, stderr=log)
    try:
        yield process
    except RuntimeError:
        print((folder / "log").read_text(), file=sys.stderr)
        raise
    finally:
        process.terminate()
        process.wait()


def _wait(process: subprocess.Popen, condition: Callable[[], bool]) -> None:
    while not condition():
        if process.poll() is not None:
            raise RuntimeError(f"{process.args} ended early")
        time.sleep(0.5)


def _ended(folder: Path) -> int:
    return len(list(folder.glob("qsweep-runs/*/trials/*/*.end.json")))


def _cpu(process: psutil.Process) -> float:
    return sum(process.cpu_times()[:2])


def _watch(folder: Path, tune: psutil.Process) -> _Window:
    time.sleep(5)  # for every trial to reach the new pace
    start, before = time.time(), _cpu(tune)
    time.sleep(WINDOW_S)
    end, used = time.time(), _cpu(tune) - before
    time.sleep(3)  # for the results that were under way
    logs = (path.read_text().splitlines() for path in (folder / "results").iterdir())
    spans = [tuple(map(float, line.split())) for lines in logs for line in lines]
    busy = sum(max(0, min(stop, end) - max(begin, start)) for begin, stop in spans)
    results = sum(start < stop <= end for _, stop in spans)
    seconds = end - start
    return _Window(results / seconds, busy / (SLOTS * seconds), used / seconds)


if __name__ == "__main__":
    show(measure())
