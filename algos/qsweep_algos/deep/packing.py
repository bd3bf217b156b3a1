"""Which deep trials can train as one population, and how many of them are worth it."""

import json
import math
from typing import Any

from qsweep_algos.deep.plan import LearnerPlan
from qsweep_algos.pack import Packing

# A pack shares out the cost of each call. Past these sizes that is small, and the cache is full.
_MOST_SEEDS = 64
_MOST_WEIGHTS = 2**20


def packing_of(plan: LearnerPlan) -> Packing | None:
    """Trials may differ in every schedule but a hook's, and in their exploration rule."""
    settings, task = plan.settings, plan.task
    if task.gpu or task.threads > 1 or settings.precision != "fp32":
        return None  # There the BLAS multiplies, and may round by the population's size.
    if plan.packer.kind == "image":
        return None  # On a CPU such seeds take turns anyway.
    free = [
        path for path in settings.schedules() if not path.startswith(("hooks.", "exploration."))
    ]
    shared = settings.model_dump(mode="json") | {"exploration": bool(settings.exploration)}
    for path in free:
        _remove(shared, path.split("."))
    # A loss whose weight is always 0 is left out of the update, and so is not among the terms.
    key = json.dumps([shared, free, [*plan.terms]], sort_keys=True)
    weights = sum(math.prod(shape) for layer in plan.layers for shape in layer.shapes.values())
    return Packing(key, min(_MOST_SEEDS, _MOST_WEIGHTS // weights))


def _remove(settings: dict[str, Any], path: list[str]) -> None:
    for key in path[:-1]:
        settings = settings[key]
    del settings[path[-1]]
