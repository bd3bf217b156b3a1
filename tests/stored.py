"""Writes sweeps through the real store, without Ray."""

from qsweep.engine.preparing import prepare
from qsweep.spec.plan import plan_sweep
from qsweep.store import lock
from qsweep.store.attempt import Attempt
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
    folder = SweepFolder(storage, "s")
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
