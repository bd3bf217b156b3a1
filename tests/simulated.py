"""Runs a sweep's real plan, stages and store on made-up scores, without Ray or training."""

import numpy as np
import stored

from qsweep.engine.stages import stages_of
from qsweep.spec.planning.plan import plan_sweep
from qsweep.store.attempt import Attempt
from qsweep.store.journal import last_step
from qsweep_algos import seeding

BASE = {"seeds": 5, "evaluation": {"points": 1}}


def grid(*values):
    """Configurations whose mean return is their `initial_q`."""
    return {"initial_q": {"grid_search": list(values)}}


def noisy(trial, seed):
    rng = seeding.generator(seed, f"{trial.config} {trial.method} {trial.env.label}")
    return trial.config.get("initial_q", 0) + rng.normal()


def run(storage, score=noisy, *, most_trials=np.inf, **keys):
    """Stops as if killed after `most_trials`. A score of NaN diverges, and None fails."""
    folder, number = stored.start(storage, **BASE | keys)
    plan, tried = plan_sweep(stored.SWEEP | BASE | keys), set()
    for stage in stages_of(folder.current.spec, lambda: plan):
        while trials := [
            t for t in stage.next_trials(folder.read(ended=True)) if t.id not in tried
        ]:
            if new := [trial for trial in trials if trial.id not in folder.trials]:
                folder.add_plan(number, new)
            for trial in trials:
                if len(tried) >= most_trials:
                    return folder.read(ended=True)
                tried.add(trial.id)
                _train(folder, number, trial, [score(trial, seed) for seed in trial.seeds])
    folder.mark_complete(number)
    return folder.read(ended=True)


def _train(folder, number, trial, scores):
    attempt, steps = Attempt(folder.files, trial.id, number), last_step(folder.current.spec, trial)
    attempt.resume("node", "cpu")
    if None in scores:
        attempt.fail("OSError: the disk broke")
        return
    metric = folder.current.spec.objective.metric
    attempt.add_row(steps, {metric: scores, "diverged": np.isnan(scores).astype(float).tolist()})
    attempt.flush(steps)
    attempt.checkpoint(steps, {"at": steps}, keep=1)
    attempt.finish()
