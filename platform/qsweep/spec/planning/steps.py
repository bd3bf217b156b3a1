"""The steps at which trials are evaluated, and those at which a scheduler judges them."""

import math
from collections.abc import Sequence

import numpy as np

from qsweep.spec.file.model import Asha, Pbt, SweepSpec

_LOG_DECADES = 4


def report_steps(spec: SweepSpec) -> list[int]:
    points, steps = spec.evaluation.points, spec.steps
    if spec.evaluation.spacing == "log":
        grid = np.geomspace(steps, max(1, steps / 10**_LOG_DECADES), points)
    else:
        grid = np.linspace(steps / points, steps, points)
    return sorted({*(max(1, round(step)) for step in grid), *_decisions(spec), steps})


def decision_steps(spec: SweepSpec, reported: Sequence[int]) -> list[int]:
    """An extended sweep keeps its old report steps, and can judge only at those."""
    return sorted(set(_decisions(spec)) & set(reported))


def _decisions(spec: SweepSpec) -> list[int]:
    match spec.scheduler:
        case Asha(grace_steps=int(grace), reduction_factor=factor):
            rungs = math.ceil(math.log(spec.steps / grace, factor))
            return [s for k in range(rungs) if (s := math.ceil(grace * factor**k)) < spec.steps]
        case Pbt(interval_steps=int(interval)):
            return list(range(interval, spec.steps, interval))
    return []
