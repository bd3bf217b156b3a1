"""Which deep trials can train as one population, and how many of them are worth it."""

import json
import math
from typing import Any

from qsweep_algos.deep.padding import can_pad
from qsweep_algos.deep.plan import LearnerPlan
from qsweep_algos.envs.atari.scores import random_and_human
from qsweep_algos.pack import Packing

# A pack shares out the cost of each call. Past these sizes that is small, and the cache is full.
_MOST_SEEDS = 64
_MOST_WEIGHTS = 2**20
_MOST_GPU_SEEDS = 128  # whose envs the host steps, each with ten more for evaluation
_MOST_HOST_LANES = 512  # of PQN's seeds together
_MOST_TWIN_SEEDS = 1024  # whose envs the GPU steps


def packing_of(plan: LearnerPlan) -> Packing | None:
    """Trials may differ in every schedule but a hook's, and in their exploration rule."""
    settings, task = plan.settings, plan.task
    if not task.gpu and (task.threads > 1 or settings.precision != "fp32"):
        return None  # There the BLAS multiplies, and may round by the population's size.
    if not task.gpu and plan.packer.kind == "image":
        return None  # On a CPU such seeds take turns anyway.
    free = [
        path for path in settings.schedules() if not path.startswith(("hooks.", "exploration."))
    ]
    shared = settings.model_dump(mode="json") | {"exploration": bool(settings.exploration)}
    for path in free:
        _remove(shared, path.split("."))
    # A loss whose weight is always 0 is left out of the update, and so is not among the terms.
    key = json.dumps([shared, free, [*plan.terms]], sort_keys=True)
    if task.gpu:
        games = _shared_by_games(plan)
        most = min(_MOST_GPU_SEEDS, _MOST_HOST_LANES // getattr(settings, "lanes", 1))
        most = _MOST_TWIN_SEEDS if plan.steps_on_device else most
        return Packing(key + games, most, plan.device_bytes(), bool(games))
    weights = sum(math.prod(shape) for layer in plan.layers for shape in layer.shapes.values())
    return Packing(key, min(_MOST_SEEDS, _MOST_WEIGHTS // weights))


def _shared_by_games(plan: LearnerPlan) -> str:
    """What different Atari games must have in common. Nothing if no other env can join."""
    env, settings = plan.task.env, plan.settings
    if not plan.is_atari or env.factory or settings.subtract_background or settings.action_mask:
        return ""
    actions, scaled = None if can_pad(plan) else plan.actions, bool(random_and_human(env.id))
    return json.dumps([env.atari_arguments(), plan.resolved(), actions, scaled], sort_keys=True)


def _remove(settings: dict[str, Any], path: list[str]) -> None:
    for key in path[:-1]:
        settings = settings[key]
    del settings[path[-1]]
