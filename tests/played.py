"""Whole sweeps with made-up scores, through the real plan, stages and store, without Ray."""

import zlib

import numpy as np
from stored import SWEEP, resume, start

from qsweep.engine.stages import stages_of
from qsweep.spec.planning.plan import plan_sweep
from qsweep.store.journal import evaluated_at


def played(storage, score, *, noise=1.0, **keys):
    """`score(trial)` is the mean that a trial ends at, or "pruned", or the text of an error."""
    folder, number = start(storage, **keys)
    plan, tried = plan_sweep({**SWEEP, **keys}), set()
    for stage in stages_of(plan.spec, lambda: plan):
        while owed := [t for t in stage.next_trials(folder.read(ended=True)) if t.id not in tried]:
            folder.add_plan(number, [trial for trial in owed if trial.id not in folder.trials])
            for trial in owed:
                tried.add(trial.id)
                _play(folder, number, trial, score(trial), noise)
    folder.mark_complete(number)
    return folder


def _play(folder, number, trial, outcome, noise):
    attempt, _ = resume(folder, number, list(folder.trials).index(trial.id))
    header, is_score = folder.current, not isinstance(outcome, str)
    metric, steps = header.spec.objective.metric, evaluated_at(header, trial)
    streams = (f"{trial.config_id} {trial.env.label} {seed}".encode() for seed in trial.seeds)
    luck = np.array([np.random.default_rng(zlib.crc32(name)).normal() for name in streams])
    for step in steps if is_score else steps[:1]:
        final, progress = outcome if is_score else 1.0, step / steps[-1]
        if header.metrics[metric].log_scale:
            values = final * np.exp(noise * luck) / np.sqrt(progress)
        else:
            values = (final + noise * luck) * progress
        attempt.add_row(step, {metric: values.tolist(), "diverged": [0] * len(luck)})
    attempt.flush(step)
    if is_score:
        attempt.finish()
    elif outcome == "pruned":
        folder.mark_pruned(trial.id)
    else:
        attempt.fail(outcome)
