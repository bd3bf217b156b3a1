"""Sweep records made by hand, for the tests of the analysis."""

import numpy as np

from qsweep.spec.file.model import SweepSpec
from qsweep.spec.trial import Trial
from qsweep.store.record import SweepRecord, TrialRecord
from qsweep_algos.envs.spec import EnvSpec
from qsweep_algos.metrics import Q_ERROR, REGRET, RETURN

STEPS = (100, 200, 300, 400)
METRICS = {"return": RETURN, "q_error": Q_ERROR, "regret": REGRET}


def trial(name, scores, *, env="E-v0", steps=STEPS, seeds=None, metric="return", **options):
    """`scores` is (steps, seeds), or one value a seed for all steps. NaN is a diverged seed."""
    curves = np.array(np.broadcast_to(scores, (len(steps), np.shape(scores)[-1])), dtype=float)
    swept = options.pop("swept", {})
    planned = Trial(
        id=f"{name}-{env}-{seeds}",
        config_id=name,
        label=options.pop("label", name),
        method=options.pop("method", None),
        algorithm=options.pop("algorithm", "TabularQ"),
        phase=options.pop("phase", "search"),
        draws=options.pop("draws", {}),
        env=EnvSpec(id=env),
        seeds=tuple(range(curves.shape[1]) if seeds is None else seeds),
        config=options.pop("config", swept),
        resolved=options.pop("resolved", swept),
        swept=swept,
        verdict=options.pop("verdict", None),
    )
    diverged = np.isnan(curves) & options.pop("nan_is_diverged", True)
    values = {metric: curves, "diverged": diverged.astype(float), **options.pop("values", {})}
    options.setdefault("status", "finished")
    steps = np.array(steps, dtype=np.int64)
    return TrialRecord(planned, steps=steps, values=values if len(steps) else {}, **options)


def record(trials, *, status="finished", steps=STEPS, metrics=METRICS, **keys):
    document = {
        "name": "by-hand",
        "algorithm": "TabularQ",
        "env": list(dict.fromkeys(t.trial.env.id for t in trials)) or "E-v0",
        "steps": int(steps[-1]),
        "objective": {"metric": "return", "mode": "max"},
        **keys,
    }
    return SweepRecord(
        location="/nowhere",
        spec=SweepSpec.model_validate(document),
        document=document,
        text="name: by-hand\n",
        folder="/nowhere",
        report_steps=list(steps),
        metrics=metrics,
        provenance={"python": "3.x", "cpu": "Some CPU", "numpy": np.__version__},
        status=status,
        trials=trials,
    )


def scored(**scores):
    """A finished sweep on one env, from each configuration's scores."""
    return record([trial(name, values) for name, values in scores.items()])
