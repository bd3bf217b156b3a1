"""The steps of a sweep, in the order in which they run."""

from collections.abc import Callable

from qsweep.engine.stages.base import Stage
from qsweep.engine.stages.confirmation import ConfirmationStage
from qsweep.engine.stages.race import RaceStage
from qsweep.engine.stages.search import SearchStage
from qsweep.spec.file.model import SweepSpec
from qsweep.spec.planning.plan import Plan

_STAGES = (SearchStage, ConfirmationStage, RaceStage)


def stages_of(spec: SweepSpec, plan: Callable[[], Plan]) -> list[Stage]:
    return [stage(spec, plan) for stage in _STAGES]
