"""Writes sweeps through the real store, without Ray."""

import contextlib
import json

from qsweep.engine.packs import PackPlanner
from qsweep.engine.reuse import Reuse
from qsweep.engine.stages import stages_of
from qsweep.engine.stored_plan import prepare
from qsweep.engine.training import training_of
from qsweep.engine.trial_run import Worker
from qsweep.spec.planning.plan import plan_sweep
from qsweep.spec.user_code import reads
from qsweep.spec.user_code.sources import beside
from qsweep.store import lock
from qsweep.store.attempt import Attempt
from qsweep.store.extension import stored_in
from qsweep.store.folder import SweepFolder

SWEEP = {
    "name": "s",
    "algorithm": "TabularQ",
    "env": "FrozenLake-v1",
    "seeds": 2,
    "steps": 40,
    "evaluation": {"points": 4, "spacing": "linear"},
    "config": {"gamma": 0.9},
}


def start(storage, **changes):
    """Plans a start of the driver, and returns the folder and the start's number."""
    folder = SweepFolder(storage, changes.get("name", "s"))
    with lock.locked(folder.files, print, print) as number:
        prepare(plan_sweep({**SWEEP, **changes}), folder, number, None)
    return folder, number


def resume(folder, number, trial=0):
    attempt = Attempt(folder.files, list(folder.trials)[trial], number)
    return attempt, attempt.resume("node", "cpu")


def advance(attempt, step, *, checkpoint=False, mark=0.0, **more):
    attempt.add_row(step, {"return": [step + mark, step + 1], "diverged": [0, 0], **more})
    attempt.flush(step)
    if checkpoint:
        attempt.checkpoint(step, {"at": step}, keep=2)


def run(folder, edits=None, **changes):
    """Runs a sweep file in `folder` as a driver and one new worker would, but in this process."""
    (folder / "s.yaml").write_text(json.dumps({**SWEEP, **changes}))
    return run_file(folder / "s.yaml", folder / "runs", edits=edits)


def run_file(file, storage, overrides=(), edits=None):
    forget_modules(folder := file.parent)
    plan = plan_sweep(file, overrides, stored_in(storage))
    sweep = SweepFolder(storage, plan.spec.name)
    with lock.locked(sweep.files, print, print) as number:
        prepare(plan, sweep, number, None, edits)
        worker, tried = Worker(sweep.files, number, sweep.current, folder, storage), set()
        reuse = Reuse(sweep, sweep.current)
        for stage in stages_of(sweep.current.spec, lambda: plan):
            while trials := [t for t in stage.next_trials(sweep.read()) if t.id not in tried]:
                trials = reuse.split(trials)
                sweep.add_plan(number, [trial for trial in trials if trial.id not in sweep.trials])
                tried.update(trial.id for trial in trials)
                copied = reuse.copy(number, trials)
                trials = [trial for trial in trials if trial.id not in copied]
                for pack in PackPlanner(sweep.current.spec, folder).packs(trials, 1):
                    train(worker, pack)
        sweep.mark_complete(number)
    forget_modules(folder)
    return sweep.read()


def train(worker, pack):
    """To its end. Returns the last result."""
    with beside(worker.folder), contextlib.closing(training_of(worker, pack)) as training:
        while not (result := training.advance())["done"]:
            pass
    return result


def forget_modules(folder):
    reads.forget()
    for cache in folder.rglob("*.pyc"):  # Python knows an edit only by its second and its size.
        cache.unlink()
