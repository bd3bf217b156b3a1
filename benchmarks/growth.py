"""What the store and a worker cost at ten times the size. It starts no Ray."""

import contextlib
import io
import json
import os
import statistics
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from benchmarks.table import Row, show
from qsweep.cli.status import status
from qsweep.engine.stored_plan import prepare
from qsweep.engine.training import training_of
from qsweep.engine.trial_run import Worker
from qsweep.spec.planning.plan import plan_sweep
from qsweep.spec.user_code.sources import beside
from qsweep.store import lock
from qsweep.store.attempt import Attempt
from qsweep.store.folder import SweepFolder
from qsweep.store.rounds import write_round

SWEEP = {"algorithm": "TabularQ", "env": "FrozenLake-v1", "seeds": 32}
CHATTY = """
import gymnasium as gym

class Chatty(gym.Env):
    observation_space = action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        print("." * 999)
        return 1, 1.0, True, False, {}
"""


@contextlib.contextmanager
def _sweep(**keys: Any) -> Iterator[tuple[SweepFolder, Worker]]:
    with tempfile.TemporaryDirectory() as name:
        home = Path(name)
        (home / "chatty.py").write_text(CHATTY)
        (home / "s.yaml").write_text(json.dumps(SWEEP | keys))
        folder = SweepFolder(home / "runs", "s")
        quietly = contextlib.redirect_stderr(io.StringIO())
        with lock.locked(folder.files, print, print) as start, quietly:
            prepare(plan_sweep(home / "s.yaml"), folder, start, None)
        with beside(home):
            yield folder, Worker(folder.files, start, folder.current, home, home)


def _cpu_s(work: Callable[[], object]) -> float:
    began = time.process_time()
    work()
    return time.process_time() - began


def _reading(trials: int, points: int) -> tuple[float, float]:
    """The CPU time to list a stored sweep, and to read it whole."""
    config = {"gamma": {"grid_search": np.linspace(0, 0.9, trials).tolist()}}
    evaluation = {"points": points, "spacing": "linear"}
    with _sweep(steps=10_000, config=config, evaluation=evaluation) as (folder, worker):
        values = {name: [np.pi] * SWEEP["seeds"] for name in folder.current.metrics}
        for trial in folder.trials:
            attempt = Attempt(folder.files, trial, worker.start)
            attempt.resume("", "")
            for step in folder.current.report_steps:
                attempt.add_row(step, values)
            attempt.checkpoint(step, {}, keep=1)
            attempt.finish()
        storage = folder.storage.location
        with contextlib.redirect_stdout(io.StringIO()):
            listing = min(_cpu_s(lambda: status(None, storage)) for _ in range(3))
        return listing, min(_cpu_s(lambda: SweepFolder(storage, "s").read()) for _ in range(3))


def _pbt_rounds(rounds: int) -> list[float]:
    """For two members, of which one copies the other in every round."""
    keys = {"steps": 10 * (rounds + 1), "evaluation": {"points": 1, "episodes": 1}}
    keys |= {"scheduler": {"kind": "pbt", "interval_steps": 10}, "seeds": 4}
    with _sweep(**keys, config={"step_size": {"grid_search": [0.1, 0.2]}}) as (folder, worker):

        def play() -> None:
            for trial in folder.trials.values():
                with contextlib.closing(training_of(worker, [trial])) as training:
                    training.advance()

        costs, members = [], list(folder.trials)
        for number in range(1, rounds + 1):
            costs.append(_cpu_s(play))
            members.reverse()
            move = {"source": members[1], "values": {"step_size": 1 / number}}
            write_round(folder.files, 10 * number, {members[0]: move})
        return costs


def _printing(megabytes: int) -> tuple[float, float, float]:
    """The peak of the scratch space and of the added memory, and the output that is kept."""
    keys = {"env": "chatty:Chatty", "seeds": 1, "evaluation": {"points": 1, "episodes": 1}}
    with _sweep(**keys, steps=1000 * megabytes) as (folder, worker):
        (trial,) = folder.trials.values()
        peaks, process = [], psutil.Process()
        with contextlib.closing(training_of(worker, [trial])) as training:
            running = threading.Thread(target=lambda: _finish(training))
            before = process.memory_info().rss
            running.start()
            while running.is_alive():
                peaks.append((os.fstat(1).st_size, process.memory_info().rss - before))
                time.sleep(0.01)
        kept = Path(folder.read().trials[0].kept["output.txt"]).stat().st_size
        return *np.max(peaks, axis=0), kept


def _finish(training: Any) -> None:
    while not training.advance().get("done"):
        pass


def measure() -> Iterator[Row]:
    for trials, points in ((50, 20), (500, 20), (50, 200)):
        listing, reading = _reading(trials, points)
        yield Row(
            f"{trials} trials of {points} points and 32 seeds: listing the sweep, reading it",
            f"{listing:.3f} CPU-s, {reading:.2f} CPU-s",
        )
    costs = _pbt_rounds(155)
    early, late = (1000 * statistics.median(costs[at - 5 : at + 5]) / 2 for at in (15, 150))
    yield Row("A PBT member's round 15, and its round 150", f"{early:.0f}, {late:.0f} CPU-ms")
    for megabytes in (20, 200):
        scratch, memory, kept = (size / 1e6 for size in _printing(megabytes))
        yield Row(
            f"An env that prints {megabytes} MB: scratch space, added memory, what is kept",
            f"{scratch:.1f} MB, {memory:.1f} MB, {kept:.2f} MB",
        )


if __name__ == "__main__":
    show(measure())
