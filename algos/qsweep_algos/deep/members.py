"""Who trains in one batched network: each member's seed, and its own trial's schedules."""

import itertools
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from qsweep_algos.deep.plan import LearnerPlan
from qsweep_algos.schedules import BaseSchedule


class Members:
    """`plans` has one for each seed. They differ only as `packing_of` allows, so the first's
    network and losses serve them all.
    """

    def __init__(self, plans: Sequence[LearnerPlan], seeds: tuple[int, ...]) -> None:
        self.plans, self.seeds = plans, seeds
        self.trial_sizes = [len(list(same)) for _, same in itertools.groupby(plans)]
        self._distinct = [plan for plan, _ in itertools.groupby(plans)]

    def values(
        self, schedule_of: Callable[..., BaseSchedule], steps: ArrayLike
    ) -> NDArray[np.float64]:
        """Each member's at these steps, along a last axis. `schedule_of` is given a plan."""
        gamma, total = self.plans[0].settings.gamma, self.plans[0].task.total_steps
        each = [schedule_of(plan).at(steps, gamma, total) for plan in self._distinct]
        return np.stack(each, -1).repeat(self.trial_sizes, -1)
