"""Who trains in one batched network: each member's seed, and its own trial's schedules."""

import itertools
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from qsweep_algos.deep.plan import LearnerPlan
from qsweep_algos.schedules import BaseSchedule


class Members:
    """`plans` has one for each seed. They differ only as `packing_of` allows, so the network
    and losses of one `plan`, which has the most actions, serve them all.
    """

    def __init__(
        self, plans: Sequence[LearnerPlan], seeds: tuple[int, ...], plan: LearnerPlan
    ) -> None:
        self.plans, self.seeds, self.plan = plans, seeds, plan
        self.envs = [own.task.env for own in plans]
        self.own_actions: NDArray[np.bool_] | None = None  # (members, 1, actions), unless all are
        if any(own.actions < plan.actions for own in plans):
            self.own_actions = np.array([[np.arange(plan.actions) < own.actions] for own in plans])
        self.trial_sizes = [len(list(same)) for _, same in itertools.groupby(plans)]
        self._distinct = [plan for plan, _ in itertools.groupby(plans)]

    def values(
        self, schedule_of: Callable[..., BaseSchedule], steps: ArrayLike
    ) -> NDArray[np.float64]:
        """Each member's at these steps, along a last axis. `schedule_of` is given a plan."""
        gamma, total = self.plans[0].settings.gamma, self.plans[0].task.total_steps
        each = [schedule_of(plan).at(steps, gamma, total) for plan in self._distinct]
        return np.stack(each, -1).repeat(self.trial_sizes, -1)
