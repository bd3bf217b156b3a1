"""The steps of a sweep, in the order in which they run."""

from collections.abc import Callable

from qsweep.engine.stages.base import Stage
from qsweep.engine.stages.confirmation import Confirmation
from qsweep.engine.stages.race import Race
from qsweep.engine.stages.search import Search
from qsweep.spec.model import SweepSpec
from qsweep.spec.plan import Plan

_STAGES = (Search, Confirmation, Race)


def stages_of(spec: SweepSpec, plan: Callable[[], Plan]) -> list[Stage]:
    return [stage(spec, plan) for stage in _STAGES]
