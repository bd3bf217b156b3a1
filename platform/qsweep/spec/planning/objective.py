"""Completes a sweep's objective: which way is better, and the scale of each env."""

from typing import TypeVar

from qsweep.spec.file.model import Objective, SweepSpec
from qsweep_algos.envs.atari.scores import human_scores_apply
from qsweep_algos.errors import InputError, suggestion
from qsweep_algos.metrics import Metric

_KEY = ("objective", "normalise")
_Entry = TypeVar("_Entry")


def resolved_objective(spec: SweepSpec, metric: Metric) -> Objective:
    objective, name = spec.objective, spec.objective.metric
    mode = objective.mode or metric.mode
    if mode is None:
        message = f"say which way is better: {{metric: {name}, mode: min}} or max"
        raise InputError(message, ("objective", "metric"))
    normalise = objective.normalise
    labels, threshold = [env.label for env in spec.every_env], objective.threshold
    if normalise == "human" and (threshold is not None or not human_scores_apply(name, labels)):
        message = "`normalise: human` needs a return as the metric, and only Atari games"
        raise InputError(message, _KEY)
    if isinstance(normalise, dict):
        entry = "[the score that counts as 0, the one that counts as 1]"
        check_direction(normalise := _by_label(spec, "normalise", normalise, entry))
    if isinstance(threshold, dict):
        threshold = _by_label(spec, "threshold", threshold, f"the {name} to reach")
    elif threshold is not None and len({env.id for env in spec.every_env}) > 1:
        table = ", ".join(f'"{label}": {threshold:g}' for label in labels[:2])
        message = f"give each env its own: `threshold: {{{table}{', ...' * (len(labels) > 2)}}}`"
        raise InputError(message, ("objective", "threshold"))
    if threshold is not None and normalise == "auto":
        normalise = "none"  # Steps are the same on every env.
    resolved = {"mode": mode, "normalise": normalise, "threshold": threshold}
    return objective.model_copy(update=resolved)


def has_fixed_scale(spec: SweepSpec) -> bool:
    """Whether a configuration's scores on the envs make one number, before the others have run."""
    objective, labels = spec.objective, [env.label for env in spec.env]
    if len(labels) == 1 or objective.normalise not in ("auto", "human", "range"):
        return True
    is_natural = objective.summary == "steps_to" or human_scores_apply(objective.metric, labels)
    return is_natural and objective.normalise != "range"


def _by_label(spec: SweepSpec, key: str, table: dict[str, _Entry], entry: str) -> dict[str, _Entry]:
    """An id stands for every env of that id that has no entry of its own."""
    envs = spec.every_env
    names = list(dict.fromkeys(name for env in envs for name in (env.label, env.id)))
    for name in table.keys() - names:
        if name.partition("(")[0] in names:  # or its id's entry would be taken in silence
            message = f"`{key}`: no env is {name!r}. {suggestion(name, names)}"
            raise InputError(message, ("objective", key, name))
    for env in envs:
        if env.label not in table and env.id not in table:
            message = f'`{key}` has no entry for {env.label}. Add "{env.label}": {entry}.'
            raise InputError(message, ("objective", key))
    return {env.label: table[env.label if env.label in table else env.id] for env in envs}


def check_direction(table: dict[str, tuple[float, float]]) -> None:
    if len({one > zero for zero, one in table.values()}) > 1:
        message = (
            "`normalise`: the entries point different ways. Give the worse score first in all."
        )
        raise InputError(message, _KEY)
