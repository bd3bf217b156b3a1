"""What a step of a sweep must do."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable

from qsweep.spec.file.model import SweepSpec
from qsweep.spec.planning.plan import Plan
from qsweep.spec.trial import Trial
from qsweep.store.record import SweepRecord


class Stage(ABC):
    """A function of the record alone, so that resuming needs no code. It stores and runs nothing.

    It is asked again and again, until it names no trial that this start has not tried.
    """

    announcement = ""  # said when it adds trials
    is_scheduled = False  # whether the sweep's scheduler judges its trials
    is_adaptive = False  # whether `propose` is asked whenever a slot is free

    def __init__(self, spec: SweepSpec, plan: Callable[[], Plan]) -> None:
        self.plan = plan  # called only to make new trials, since planning can import torch

    @abstractmethod
    def next_trials(self, record: SweepRecord) -> list[Trial]:
        """Those still owed: stored ones that have not ended well, and new ones."""

    def propose(self, record: SweepRecord) -> list[Trial]:
        """New trials, while others are still running."""
        return []


def fresh_seeds(spec: SweepSpec, first: int, count: int) -> list[int]:
    unused = (seed for seed in itertools.count(first) if seed not in spec.seeds)
    return list(itertools.islice(unused, count))


def unfinished(record: SweepRecord, phase: str) -> list[Trial]:
    return [
        each.trial for each in record.trials if each.trial.phase == phase and not each.is_settled
    ]
