"""PQN's training loop: a rollout on every lane, then some epochs over it."""

import math

import numpy as np
import torch
from numpy.typing import NDArray

from qsweep_algos import seeding
from qsweep_algos.agent import State
from qsweep_algos.deep.exploration.epsilon_greedy import epsilon_greedy
from qsweep_algos.deep.loop import TrainingLoop
from qsweep_algos.deep.plan import MEASURED_BATCH_SIZE
from qsweep_algos.deep.pqn.plan import PQNPlan
from qsweep_algos.deep.replay.collector import Collector
from qsweep_algos.deep.replay.frames import Batch, Masks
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
    def __init__(self, plan: PQNPlan, seeds: tuple[int, ...], device: torch.device) -> None:
        super().__init__(plan, seeds, device)
        self._pqn = pqn = plan.pqn
        mask_size = plan.actions * pqn.action_mask
        self._rollout = Rollout(len(seeds), pqn.lanes, pqn.rollout_size, plan.packer, mask_size)
        self.collector = Collector(plan, seeds, self._rollout, pqn.lanes)
        self._lanes = np.arange(len(seeds) * pqn.lanes).reshape(len(seeds), -1)
        self._exploration = Stream(seeds, "exploration", 2, pqn.lanes)
        self._measured: Arrays = {}  # some of the last whole rollout
        self._rollouts = 0

    @property
    def steps(self) -> int:
        return self._rollouts * self._rollout.size + self._rollout.filled

    def train(self, steps: int) -> None:
        rollout, task, end = self._rollout, self._plan.task, self.steps + steps
        while (start := self.steps) < end:
            counts = np.arange(start, min(end, start + rollout.size - rollout.filled)) + 1
            epsilons = self._pqn.epsilon.at(counts, self._pqn.gamma, task.total_steps)
            while self.steps < start + len(counts):
                self._play(epsilons[self.steps - start :])
            if rollout.filled == rollout.size:
                self._learn()

    def _play(self, epsilons: NDArray[np.float64]) -> None:
        """One step on each lane that is next in turn, for as many as have an ε."""
        collector, shape = self.collector, self._lanes.shape
        row, first = divmod(self.steps, shape[1])
        turn = np.s_[:, first : first + len(epsilons)]
        observations = collector.observations.reshape(*shape, *collector.observations.shape[1:])
        masks = collector.masks
        masks = None if masks is None else masks.reshape(*shape, -1)
        # Of all the lanes, since a batch's shape must not depend on where training was cut.
        q = self.q_values(observations, masks)
        actions, values = epsilon_greedy(q, masks, self._exploration[row], epsilons, first)
        self._rollout.note(observations[turn], values, None if masks is None else masks[turn])
        whole = actions.shape == shape
        collector.step(actions.ravel(), None if whole else self._lanes[turn].ravel())

    def _best_q(self, observations: NDArray[np.generic], masks: Masks) -> NDArray[np.float32]:
        return self.q_values(observations, masks).max(2)

    def _learn(self) -> None:
        pqn, size = self._pqn, self._rollout.size
        # At the rollout's first step, so that a step size which ends at 0 wastes no rollout.
        scheduled = self._scheduled(self.steps - size + 1)
        everything = self._rollout.finish(pqn.gamma, pqn.td_lambda, self._best_q)
        randoms = [seeding.generator(seed, "sampling", self._rollouts) for seed in self.seeds]
        self._rollouts += 1
        needed = dict(everything)
        if not self._learner.needs_next:
            del needed["next_observation"]
        step_size = float(scheduled[0])
        for _ in range(pqn.epochs):
            order = np.stack([random.permutation(size) for random in randoms])
            for places in np.split(order, pqn.minibatches, 1):
                scheduled[0] = step_size * rectification(self.updates + 1)
                self._descend(scheduled, as_batch(select(needed, places)))
        self._measured = select(everything, order[:, :MEASURED_BATCH_SIZE])

    def _measured_batch(self, uniforms: NDArray[np.float64]) -> Batch:
        return as_batch(self._measured)

    def get_state(self, member: int) -> dict[str, State]:
        folders = {
            "rollout": self._rollout.get_state(member) | {"counts": self._counts()},
            "measured": {name: array[member] for name, array in self._measured.items()},
        }
        for lane, number in enumerate(self._lanes[member].tolist()):
            folders[f"env{lane}"] = self.collector.get_state(number)
        return folders

    def _counts(self) -> NDArray[np.int64]:
        return np.array([self._rollouts, self._pqn.lanes, self._pqn.rollout_steps])

    def set_state(self, members: list[dict[str, State]]) -> bool:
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
        lanes = range(self._pqn.lanes)
        return self._resume([folders[f"env{k}"] for folders in members for k in lanes])
