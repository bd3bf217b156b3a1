"""Completes a sweep's objective: which way is better, and the scale of each env."""

from qsweep.spec.file.model import Objective, SweepSpec
from qsweep_algos.envs.atari.scores import human_scores_apply
from qsweep_algos.errors import InputError, suggestion
from qsweep_algos.metrics import Metric

_KEY = ("objective", "normalise")


def resolved_objective(spec: SweepSpec, metric: Metric) -> Objective:
    objective, name = spec.objective, spec.objective.metric
    mode = objective.mode or metric.mode
    if mode is None:
        message = f"say which way is better: {{metric: {name}, mode: min}} or max"
        raise InputError(message, ("objective", "metric"))
    normalise = objective.normalise
    if normalise == "human" and not _human_scores_apply(spec):
        message = "`normalise: human` needs a return as the metric, and only Atari games"
        raise InputError(message, _KEY)
    if isinstance(normalise, dict):
        normalise = _by_label(spec, normalise)
    return objective.model_copy(update={"mode": mode, "normalise": normalise})


def has_fixed_scale(spec: SweepSpec) -> bool:
    """Whether a configuration's scores on the envs make one number, before the others have run."""
    normalise = spec.objective.normalise
    is_human = normalise in ("auto", "human") and _human_scores_apply(spec)
    return len(spec.env) == 1 or isinstance(normalise, dict) or is_human or normalise == "none"


def _human_scores_apply(spec: SweepSpec) -> bool:
    return human_scores_apply(spec.objective.metric, [env.label for env in spec.env])


def _by_label(
    spec: SweepSpec, table: dict[str, tuple[float, float]]
) -> dict[str, tuple[float, float]]:
    """An id stands for every env of that id that has no entry of its own."""
    names = list(dict.fromkeys(name for env in spec.env for name in (env.label, env.id)))
    for name in table.keys() - names:
        if name.partition("(")[0] in names:  # or its id's entry would be taken in silence
            message = f"`normalise`: no env is {name!r}. {suggestion(name, names)}"
            raise InputError(message, (*_KEY, name))
    for env in spec.env:
        if env.label not in table and env.id not in table:
            raise InputError(
                f"`normalise` has no entry for {env.label}. "
                f'Add "{env.label}": [the score that counts as 0, the one that counts as 1].',
                _KEY,
            )
    by_label = {env.label: table.get(env.label) or table[env.id] for env in spec.env}
    check_direction(by_label)
    return by_label


def check_direction(table: dict[str, tuple[float, float]]) -> None:
    if len({one > zero for zero, one in table.values()}) > 1:
        message = (
            "`normalise`: the entries point different ways. Give the worse score first in all."
        )
        raise InputError(message, _KEY)
