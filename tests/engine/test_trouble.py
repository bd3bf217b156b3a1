"""One trial's trouble stays its own, and is named. tests/sweeps has the cases that need Ray."""

import contextlib
import gc
import shutil
import threading
import time
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numba
import pytest
from numba.core import event
from ray.air.execution._internal.actor_manager import RayActorManager
from ray.exceptions import OutOfMemoryError, RayActorError
from stored import advance, resume, run, start

from qsweep.engine import ray_private, reporter, traces
from qsweep.engine.progress import SweepProgress
from qsweep.report.outputs import write_outputs
from qsweep.store.files import StorageError
from qsweep.store.folder import SweepFolder, read_kept

AGENT = """
import os, sys
from qsweep_algos.tabular.agent import TabularQAgent

class Mine(TabularQAgent):
    done = 0

    def train(self, steps):
        self.done += steps
        if self.done > 25:
            {}
        super().train(steps)
"""
HOARD = """
import mmap, weakref
import numpy as np
from qsweep_algos.tabular.agent import TabularQAgent

alive = weakref.WeakSet()

class Mine(TabularQAgent):
    def train(self, steps):
        if self not in alive:
            alive.add(self)
            self.itself, self.replay = self, mmap.mmap(-1, 200 * 2**20)  # not from freed memory
            np.frombuffer(self.replay, np.uint8)[::4096] = 1
        super().train(steps)

    def evaluate(self):
        return super().evaluate() | {"alive": np.full(2, len(alive))}
"""
KILLED = "1 worker(s) were killed due to the node running low on memory."


def troubled(folder, statement):
    (folder / "trouble.py").write_text(AGENT.format(statement))
    record = run(folder, algorithm="trouble:Mine")
    return record, record.trials[0]


def test_an_exit_is_the_trials_failure_and_its_steps_are_known(tmp_path):
    _, trial = troubled(tmp_path, "sys.exit(0)")
    assert (trial.status, trial.cause) == ("failed", "SystemExit: 0")
    assert (trial.steps.tolist(), trial.failed_between) == ([10, 20], (20, 30))


def test_a_finished_agents_memory_is_free_before_the_next_one_is_built(tmp_path):
    (tmp_path / "hoard.py").write_text(HOARD)
    with contextlib.ExitStack() as stack:
        stack.callback(gc.enable)
        gc.collect()
        gc.disable()
        record = run(
            tmp_path, algorithm="hoard:Mine", config={"gamma": {"grid_search": [0.5, 0.6]}}
        )
    assert [each.values["alive"].max() for each in record.trials] == [1, 1]


def test_an_error_with_an_undecodable_byte_is_reported(tmp_path):
    record, trial = troubled(tmp_path, r"raise ValueError('no \udcff here\nmore')")
    assert trial.cause == r"ValueError: no \udcff here"
    write_outputs(SweepFolder.open(tmp_path / "runs", "s"), record)
    assert r"no \udcff here" in (tmp_path / "runs/s/report.html").read_text()


def test_of_much_output_the_start_and_the_end_are_kept(tmp_path):
    printing = "os.write(1, b'first' + b'.' * 10**7); os.write(2, b'last')"
    record, trial = troubled(tmp_path, printing)
    output = read_kept(record, trial, "output.txt").decode()
    head, _, rest = output.partition("\n[")
    dropped, _, end = rest.partition(" bytes left out]\n")
    assert (head[:5], end[-4:]) == ("first", "last")
    assert len(output) < 200_000
    assert len(head + end) + int(dropped.replace(",", "")) <= 2 * (10**7 + 9)


def test_a_deleted_storage_is_named_and_not_made_again(tmp_path):
    attempt, _ = resume(*start(tmp_path))
    shutil.rmtree(tmp_path / "s")
    with pytest.raises(StorageError, match="was deleted or moved"):
        advance(attempt, 10)
    assert not (tmp_path / "s").exists()


def test_a_storage_that_takes_no_write_does_not_fail_the_trial(tmp_path):
    jam = "os.rename('runs/s/trials', 'runs/away'); open('runs/s/trials', 'w'); self.done = -99"
    with pytest.raises(StorageError, match="the storage"):
        troubled(tmp_path, jam)
    assert not list(tmp_path.rglob("*.end.json"))


def test_only_failures_that_are_alike_are_called_the_same(tmp_path, capsys):
    record = start(tmp_path)[0].read()
    raised = 'Traceback (most recent call last):\n  File "a.py", line 1\nValueError: {}'.format
    progress = SweepProgress(record, 1)
    for error in ("it crashed", "it ran out of memory", raised(1), raised(2)):
        progress.update({"done": True, "error": error}, record.trials[0].trial)
    said = capsys.readouterr().err
    assert said.count("in the same way") == 1
    assert "in the same way as c000: ValueError: 2" in said


@pytest.fixture
def watched(tmp_path, monkeypatch):
    """A reporter, Tune's view of two running trials, and what the driver is told."""
    folder, number = start(tmp_path, config={"gamma": {"grid_search": [0.5, 0.9]}})
    told = []
    monkeypatch.setattr(reporter, "tell", lambda **message: told.append(message))
    (tmp_path / "error.txt").write_text(f"Failure # 1\n{KILLED}")
    trials = [
        SimpleNamespace(
            config={"ids": [trial]},
            status="RUNNING",
            error_file=tmp_path / "error.txt",
            run_metadata=SimpleNamespace(num_failures=1),
        )
        for trial in folder.trials
    ]
    return reporter.Reporter(folder, number, tmp_path, threading.Event()), trials, told


def test_a_trial_that_stands_still_is_pointed_out_with_its_place(tmp_path, monkeypatch, watched):
    watcher, (trial, _), told = watched
    monkeypatch.setattr(traces, "STALL_S", 0)
    monkeypatch.setattr(reporter, "_LOOK_EVERY_S", 0)
    with contextlib.closing(traces.Traces(tmp_path, trial.config["ids"][0])) as left:
        left.at(1500, 2000)
        while not told or "stands at" not in told[-1]["say"]:
            time.sleep(0.05)
            watcher.on_step_end([trial])
    assert "c000 gamma=0.5 on FrozenLake-v1 has made no progress" in told[-1]["say"]
    assert "since step 1,500" in told[-1]["say"]
    assert Path(__file__).name in told[-1]["say"]


def test_a_trial_that_compiles_is_not_said_to_stand_still(tmp_path, monkeypatch, watched):
    watcher, (trial, _), told = watched
    monkeypatch.setattr(traces, "STALL_S", 0)
    monkeypatch.setattr(reporter, "_LOOK_EVERY_S", 0)

    class Slow(event.Listener):
        def on_start(self, _):
            while not traces.place_of(tmp_path, trial.config["ids"][0]).get("compiling"):
                time.sleep(0.05)
            while not told:
                watcher.on_step_end([trial])

        def on_end(self, _):
            pass

    left = traces.Traces(tmp_path, trial.config["ids"][0])
    with contextlib.closing(left), event.install_listener("numba:compile", Slow()):
        numba.njit(lambda: 1)()
    assert told[0]["say"].endswith("FrozenLake-v1 is compiling kernels, which later runs reuse.")


def test_exhausted_memory_counts_against_the_trial_that_holds_it(tmp_path, watched):
    watcher, trials, told = watched
    for trial, memory in zip(trials, (10**8, 9 * 10**9), strict=True):
        (tmp_path / f"{trial.config['ids'][0]}.place").write_text(f'{{"memory": {memory}}}')
    for trial in trials:
        watcher.on_trial_recover(trial, trials)
    assert [trial.run_metadata.num_failures for trial in trials] == [0, 1]
    assert "c001 gamma=0.9 on FrozenLake-v1 used up the memory" in told[0]["say"]
    watcher.on_trial_error(trials[1])
    failed = SweepFolder.open(tmp_path, "s").read().trials[1]
    assert failed.cause == "Its worker was lost 4 times, as it ran out of memory, holding 9.0 GB."


def test_tune_takes_a_worker_that_ray_killed_for_memory_as_lost():
    task = mock.Mock()
    with pytest.raises(RuntimeError, match="unexpected"):
        RayActorManager._actor_task_failed(mock.Mock(), task, OutOfMemoryError(KILLED))
    try:
        ray_private.survive_any_lost_worker()
        RayActorManager._actor_task_failed(mock.Mock(), task, OutOfMemoryError(KILLED))
    finally:
        mock.patch.stopall()
    lost = task._on_error.call_args.args[1]
    assert (type(lost), str(lost)) == (RayActorError, KILLED)
