"""The search: the planned configurations, and those that Optuna proposes."""

from collections import defaultdict
from collections.abc import Callable

from qsweep.engine.stages.base import Stage, unfinished
from qsweep.spec.file.model import SweepSpec
from qsweep.spec.planning.plan import Plan
from qsweep.spec.trial import Trial
from qsweep.store.record import SweepRecord


class SearchStage(Stage):
    is_scheduled = True

    def __init__(self, spec: SweepSpec, plan: Callable[[], Plan]) -> None:
        super().__init__(spec, plan)
        self.is_adaptive = spec.search.method == "optuna"
        self._spent: set[str | None] = set()  # methods with no other valid configuration

    def next_trials(self, record: SweepRecord) -> list[Trial]:
        return unfinished(record, "search") or self.propose(record)

    def propose(self, record: SweepRecord) -> list[Trial]:
        """The methods take turns, so a search that is cut short has tuned them alike."""
        left = _samples_left(record)
        for method in sorted(left, key=lambda method: -left[method]):
            if left[method] and method not in self._spent:
                from qsweep.engine.stages import tpe  # Optuna is slow to import.

                if trials := tpe.propose(self.plan(), record, method):
                    return trials
                self._spent.add(method)
        return []


def trials_to_propose(record: SweepRecord) -> int:
    """How many Optuna has yet to add."""
    left = _samples_left(record).items()
    return sum(samples * record.spec.trials_per_configuration(name) for name, samples in left)


def samples_left(record: SweepRecord) -> int:
    """How many configurations Optuna has yet to add, over all methods."""
    return sum(_samples_left(record).values())


def _samples_left(record: SweepRecord) -> dict[str | None, int]:
    spec = record.spec
    if spec.search.method != "optuna":
        return {}
    drawn, fixed = defaultdict(set), set()
    for each in record.trials:
        drawn[each.trial.method].add(each.trial.config_id)
        if each.trial.spared_by_optuna:
            fixed.add(each.trial.method)
    samples = spec.search.samples or 0
    return {name: samples - len(drawn[name]) for name in spec.method_names if name not in fixed}
