"""The search: the planned configurations, or those that Optuna proposes."""

from collections.abc import Callable

from qsweep.engine.stages.base import Stage, unfinished
from qsweep.spec.model import SweepSpec
from qsweep.spec.plan import Plan
from qsweep.spec.trial import Trial
from qsweep.store.extension import next_config_index
from qsweep.store.record import SweepRecord


class Search(Stage):
    is_scheduled = True

    def __init__(self, spec: SweepSpec, plan: Callable[[], Plan]) -> None:
        super().__init__(spec, plan)
        self.is_adaptive = spec.search.method == "optuna"

    def next_trials(self, record: SweepRecord) -> list[Trial]:
        return unfinished(record, "search") or self.propose(record)

    def propose(self, record: SweepRecord) -> list[Trial]:
        if not samples_left(record):
            return []
        from qsweep.engine.stages import tpe  # Optuna is slow to import.

        return tpe.propose(self.plan(), record)


def samples_left(record: SweepRecord) -> int:
    search = record.spec.search
    drawn = next_config_index([each.trial for each in record.trials])
    return (search.samples or 0) - drawn if search.method == "optuna" else 0
