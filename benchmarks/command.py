"""Runs `qsweep` and accounts for every process that it starts."""

import contextlib
import os
import subprocess
import sys
import time
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import psutil

QSWEEP = Path(sys.executable).with_name("qsweep")
_PARTS = {"engine.tuning": "Tune", "mirror_process": "MLflow"}
_PARTS |= dict.fromkeys(("ray::SweepTrial", "ray::ResourceTrainable"), "the workers")  # idle, busy


@dataclass
class Cost:
    wall_s: float = 0.0
    cpu_s: float = 0.0
    cpu_s_by_part: Counter[str] = field(default_factory=Counter)
    peak_bytes: int = 0  # of the command's own process
    # While Tune runs: the memory of the driver, of Tune's process and of the MLflow mirror.
    driver_bytes: list[int] = field(default_factory=list)


def cost_of(
    *arguments: object, cwd: str | Path, checkout: Path | None = None, command: Path = QSWEEP
) -> Cost:
    """`checkout` holds another version of qsweep, to run in this one's place."""
    cost, began = Cost(), time.monotonic()
    words = [command, *map(str, arguments)]
    # As after an install, which compiles the sources once.
    env = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    if checkout:
        env["PYTHONPATH"] = os.pathsep.join(str(checkout / part) for part in ("algos", "platform"))
    driver = psutil.Popen(words, cwd=cwd, env=env, stdout=subprocess.DEVNULL)
    parts = {driver: "the command"}
    seconds = {}  # Ray's processes are not waited for, so `getrusage` would miss them.
    while driver.poll() is None:
        with contextlib.suppress(psutil.NoSuchProcess):
            for process in [driver, *driver.children(recursive=True)]:
                seconds[process] = sum(process.cpu_times()[:2])
                title = "" if process in parts else " ".join(process.cmdline())
                parts.update((process, part) for word, part in _PARTS.items() if word in title)
            sizes = [process.memory_info().rss for process in [driver, *driver.children()]]
            cost.peak_bytes = max(cost.peak_bytes, sizes[0])
            if len(sizes) == 3:
                cost.driver_bytes.append(sum(sizes))
        time.sleep(0.2)
    if driver.returncode:
        raise subprocess.CalledProcessError(driver.returncode, words)
    cost.wall_s, cost.cpu_s = time.monotonic() - began, sum(seconds.values())
    for process, spent in seconds.items():
        cost.cpu_s_by_part[parts.get(process, "Ray")] += spent
    return cost
