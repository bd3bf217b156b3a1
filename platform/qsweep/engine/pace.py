"""How long a running sweep has yet to go, at the pace of the present run."""

from qsweep.engine.stages.search import samples_left
from qsweep.store.journal import last_step
from qsweep.store.record import SweepRecord


def seconds_left(record: SweepRecord, since: float, now: float) -> float | None:
    """For the trials that are planned or still to be drawn. None until a row has come `since`.

    A later stage adds trials, and a scheduler may end some early: neither is foreseen.
    """
    spec, done, newest = record.spec, 0, since
    left = samples_left(record) * len(spec.env) * len(spec.seeds) * spec.steps
    for each in record.trials:
        seeds, reached = len(each.trial.seeds), int(each.steps.max(initial=0))
        done += seeds * (reached - int(each.steps[each.times < since].max(initial=0)))
        newest = each.times.max(initial=newest)
        if each.status in ("stopped", "killed"):
            left += seeds * (last_step(spec, each.trial) - each.progress)
        elif each.status in ("pending", "running"):
            left += seeds * (last_step(spec, each.trial) - reached)
    return max(0.0, left * (newest - since) / done - (now - newest)) if done else None
