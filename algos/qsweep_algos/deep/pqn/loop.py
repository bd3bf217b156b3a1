"""PQN's training loop: a rollout on every lane, then some epochs over it."""

import math
from typing import cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from qsweep_algos import seeding
from qsweep_algos.deep.exploration.epsilon_greedy import epsilon_greedy
from qsweep_algos.deep.loop import Folders, TrainingLoop
from qsweep_algos.deep.members import Members
from qsweep_algos.deep.plan import MEASURED_BATCH_SIZE
from qsweep_algos.deep.pqn.plan import PQNPlan
from qsweep_algos.deep.replay.batch import Batch
from qsweep_algos.deep.replay.collector import Collector
from qsweep_algos.deep.replay.rollouts import Arrays, Rollout, as_batch, select
from qsweep_algos.deep.streams import Stream
from qsweep_algos.errors import InputError

_BETA = 0.999  # Adam's second


def rectification(update: int) -> float:
    """RAdam's factor on Adam's step (Liu et al. 2020). It is 0 for the first five updates."""
    most = 2 / (1 - _BETA) - 1
    length = most - 2 * update * _BETA**update / (1 - _BETA**update)
    if length <= 5:
        return 0.0
    return math.sqrt((length - 4) * (length - 2) * most / ((most - 4) * (most - 2) * length))


class PQNLoop(TrainingLoop):
    _plan: PQNPlan

    def __init__(self, members: Members, device: torch.device) -> None:
        plan, seeds = cast(PQNPlan, members.plan), members.seeds
        self._settings = settings = plan.settings
        lanes, mask_size = settings.lanes, plan.actions * settings.action_mask
        self._rollout = Rollout(len(seeds), lanes, settings.rollout_size, plan.packer, mask_size)
        super().__init__(members, device, self._make_collector(members, device))
        self._lanes = np.arange(len(seeds) * lanes).reshape(len(seeds), -1)
        self._exploration = Stream(seeds, "exploration", 2, lanes)
        own = members.own_actions
        self._own_actions = None if own is None else own.repeat(lanes, 1)
        self._measured: Arrays = {}  # some of the last whole rollout
        self._finished: Arrays = {}  # all of it, while it is learnt from
        self._rollouts = 0

    def _make_collector(self, members: Members, device: torch.device) -> Collector:
        return Collector(members, self._rollout, self._settings.lanes)

    @property
    def steps(self) -> int:
        return self._rollouts * self._rollout.size + self._rollout.filled

    def train(self, steps: int) -> None:
        rollout, end = self._rollout, self.steps + steps
        while (start := self.steps) < end:
            last = min(end, start + rollout.size - rollout.filled, self.hooks.next_due(start))
            epsilons = self._epsilons(np.arange(start, int(last)) + 1)
            while self.steps < last:
                self._play(epsilons[self.steps - start :])
            if rollout.filled == rollout.size:
                self._learn()
            self.hooks.call(self.steps)

    def _play(self, epsilons: NDArray[np.float64]) -> None:
        """One step on each lane that is next in turn, for as many as have an ε."""
        collector, shape = self.collector, self._lanes.shape
        row, first = divmod(self.steps, shape[1])
        turn = np.s_[:, first : first + len(epsilons)]
        observations, masks = self._observations(), collector.masks
        masks = None if masks is None else masks.reshape(*shape, -1)
        # Of all the lanes, since a batch's shape must not depend on where training was cut.
        q = self.q_values(observations, masks)
        legal = masks if self._own_actions is None else self._own_actions
        actions, values = epsilon_greedy(q, legal, self._exploration[row], epsilons, first)
        if self._explorers:
            actions = self._explorers.act(q[turn], self.steps + 1, first)
        if self._plan.target:
            values = self._worth(q)[turn]
        self._rollout.note(observations[turn], values, None if masks is None else masks[turn])
        whole = actions.shape == shape
        collector.step(actions.ravel(), None if whole else self._lanes[turn].ravel())

    def _observations(self) -> NDArray[np.generic]:
        each = self.collector.observations
        return each.reshape(*self._lanes.shape, *each.shape[1:])

    def _worth(self, q: NDArray[np.float32]) -> NDArray[np.float32]:
        """Of the states with these Q: the largest, or what the `target` makes of them."""
        if self._plan.target is None:
            return q.max(2)
        scheduled, device = self._target_schedules(), self._device
        scheduled = None if scheduled is None else scheduled.to(device)
        return self._valued(torch.from_numpy(q).to(device), scheduled).numpy(force=True)

    def _valued(self, q: Tensor, scheduled: Tensor | None) -> Tensor:
        if (target := self._plan.target) is None:
            return q.amax(2)
        named = dict(zip(target.schedules, () if scheduled is None else scheduled, strict=True))
        return target.run(self.parameters.current, named, {"q": q, "target_q": q}).float()

    def _target_schedules(self) -> Tensor | None:
        """(schedules, members, 1), at the rollout's first step."""
        first_step = self._rollouts * self._rollout.size + 1
        values = [
            self._members.values(lambda own, n=name: own.target.schedules[n], first_step)
            for name in (self._plan.target.schedules if self._plan.target else ())
        ]
        return torch.from_numpy(np.array(values, np.float32)[..., None]) if values else None

    def _learn(self) -> None:
        settings, size = self._settings, self._rollout.size
        # At the rollout's first step, so that a step size which ends at 0 wastes no rollout.
        scheduled = self._scheduled(self.steps - size + 1)
        self._finish()
        randoms = [seeding.generator(seed, "sampling", self._rollouts) for seed in self.seeds]
        self._rollouts += 1
        step_sizes = scheduled[0].double()
        for _ in range(settings.epochs):
            order = np.stack([random.permutation(size) for random in randoms])
            for places in np.split(order, settings.minibatches, 1):
                scheduled[0] = step_sizes * rectification(self.updates + 1)
                self._update_on(scheduled, places)
        self._keep_for_measuring(order[:, :MEASURED_BATCH_SIZE])

    def _finish(self) -> None:
        settings = self._settings
        self._finished = self._rollout.finish(
            settings.gamma, settings.td_lambda, lambda *seen: self._worth(self.q_values(*seen))
        )

    def _update_on(self, scheduled: Tensor, places: NDArray[np.int64]) -> None:
        needs = self._settings.lanes, self.learner.horizon, self.learner.needs_next
        self._descend(scheduled, as_batch(select(self._finished, places, *needs)))

    def _keep_for_measuring(self, places: NDArray[np.int64]) -> None:
        lanes = self._settings.lanes
        self._measured = select(self._finished, places, lanes, self._measured_horizon)

    def _measured_batch(self, uniforms: NDArray[np.float64]) -> Batch:
        return as_batch(self._measured)

    def _replayed(self) -> Tensor:
        """Until a rollout is whole, what the lanes see now."""
        seen = self._measured["observation"] if self._measured else self._observations()
        return torch.from_numpy(seen).to(self._device)

    def get_state(self, member: int) -> Folders:
        folders = {
            "rollout": self._rollout.get_state(member) | {"counts": self._counts()},
            "measured": {name: array[member] for name, array in self._measured.items()},
        }
        for lane, number in enumerate(self._lanes[member].tolist()):
            folders |= self._get_lane(number, str(lane))
        return folders

    def _counts(self) -> NDArray[np.int64]:
        return np.array([self._rollouts, self._settings.lanes, self._settings.rollout_steps])

    def set_state(self, members: list[Folders]) -> bool:
        self._rollouts, *sizes = members[0]["rollout"]["counts"].tolist()
        if sizes != self._counts()[1:].tolist():
            message = f"the checkpoint has {sizes[0]} lanes and {sizes[1]} rollout_steps"
            raise InputError(message, ("config", "lanes"))
        for member, folders in enumerate(members):
            self._rollout.set_state(member, folders["rollout"])
        self._measured = {
            name: np.stack([folders["measured"][name] for folders in members])
            for name in members[0].get("measured", ())
        }
        return self._set_lanes(members, [str(lane) for lane in range(self._settings.lanes)])
