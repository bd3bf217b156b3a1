"""The one number by which Optuna and ASHA judge a configuration."""

from collections.abc import Sequence

import numpy as np

from qsweep.ranking.scores.scale import fixed_scale
from qsweep.ranking.scores.seeds import search_score, suite_score
from qsweep.spec.file.model import SweepSpec
from qsweep.store.record import TrialRecord


def reached(trials: Sequence[TrialRecord]) -> int:
    """The last step at which all of them have a row."""
    return min(int(each.steps[-1]) if len(each.steps) else 0 for each in trials)


def configuration_score(spec: SweepSpec, trials: Sequence[TrialRecord], step: int) -> float:
    """Over all its seeds and envs, at a step that all its trials have reached. Higher is better."""
    rows = int(np.searchsorted(trials[0].steps, step, side="right"))
    steps, names = trials[0].steps[:rows], (spec.objective.metric, "diverged")

    def curves(each: TrialRecord) -> dict[str, np.ndarray]:
        missing = np.full((rows, len(each.trial.seeds)), np.nan)
        return {name: each.values.get(name, missing)[:rows] for name in names}

    parts = [(each.trial.env.label, steps, curves(each)) for each in trials]
    if len(spec.env) == 1:
        pooled = {name: np.hstack([values[name] for _, _, values in parts]) for name in names}
        return search_score(spec.objective.on(spec.env[0].label), steps, pooled)
    scale = fixed_scale(spec.objective, [env.label for env in spec.env])
    assert scale is not None  # or the sweep file was refused
    return suite_score(spec.objective, scale, parts)
