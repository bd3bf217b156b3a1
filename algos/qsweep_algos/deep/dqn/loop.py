"""DQN's training loop: act, step, store, sample, update. Each seed has one env and one replay."""

from typing import Any, cast

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from qsweep_algos.deep.dqn.plan import DQNPlan
from qsweep_algos.deep.exploration.epsilon_greedy import epsilon_greedy
from qsweep_algos.deep.loop import Folders, TrainingLoop
from qsweep_algos.deep.members import Members
from qsweep_algos.deep.replay.batch import Batch
from qsweep_algos.deep.replay.collector import Collector
from qsweep_algos.deep.replay.frames import Replay
from qsweep_algos.deep.replay.priorities import Priorities
from qsweep_algos.deep.streams import Stream

_STEPS_AT_ONCE = 1024  # whose schedules are looked up together


class DQNLoop(TrainingLoop):
    """With the replay on the host: for a CPU, or for a GPU that has no room for it."""

    replay: Replay
    _priorities: Priorities | None

    def __init__(self, members: Members, device: torch.device) -> None:
        plan, seeds = cast(DQNPlan, members.plan), members.seeds
        self._settings = settings = plan.settings
        self.replay, self._priorities = self._make_stores(members, device)
        super().__init__(members, device, self._make_collector(members, device))
        self._betas: dict[int, NDArray[np.float64]] = {}  # of the steps in hand
        self._errors_unread = False
        self._anneals_from = np.zeros(len(seeds), np.int64)  # an update's number
        self._no_q = np.zeros((len(seeds), 1, plan.actions), np.float32)
        self._exploration = Stream(seeds, "exploration", 2, 1)
        self._sampling = Stream(seeds, "sampling", settings.batch_size)
        size = plan.network.noise_size or 1
        self._acting_normals = Stream(seeds, "acting noise", size, normal=True)
        self._update_normals = Stream(seeds, "update noise", 3, size, normal=True)

    def _make_stores(self, members: Members, device: torch.device) -> tuple[Any, Any]:
        plan, settings = members.plan, self._settings
        sizes = len(members.seeds), settings.replay_capacity
        replay = Replay(*sizes, plan.packer, plan.actions * settings.action_mask)
        return replay, settings.priority and Priorities(replay, *sizes, settings.priority.alpha)

    def _make_collector(self, members: Members, device: torch.device) -> Collector:
        return Collector(members, self.replay)

    @property
    def steps(self) -> int:
        return self.replay.added

    def train(self, steps: int) -> None:
        end = self.steps + steps
        while self.steps < end:
            for step, epsilon, scheduled in zip(*self._upcoming(end), strict=True):
                actions = self._act(step, epsilon)
                self.collector.step(actions)  # steps the envs, and stores what came of it
                self._learn(step, scheduled)
            self.hooks.call(self.steps)
        self._read_errors()

    def _upcoming(self, end: int) -> tuple[list[int], NDArray[np.float64], NDArray[np.float32]]:
        """Some next steps with no hook between them, their ε, and what their updates read."""
        last = min(end, self.steps + _STEPS_AT_ONCE, self.hooks.next_due(self.steps))
        counts = np.arange(self.steps, int(last)) + 1
        # Actions are uniform during the warm-up, when the network knows nothing.
        warming = counts[:, None] <= self._settings.warmup_steps
        epsilons = np.where(warming, 1.0, self._epsilons(counts))
        if self._priorities:
            betas = self._members.values(lambda plan: plan.settings.priority.beta, counts)
            self._betas = dict(zip(counts.tolist(), betas, strict=True))
        return counts.tolist(), epsilons[:, None], self._scheduled(counts).numpy()

    def _act(self, step: int, epsilon: NDArray[np.float64]) -> NDArray[np.int64]:
        uniforms, masks, q = self._exploration[step], self.collector.masks, self._no_q
        masks = None if masks is None else masks[:, None]
        explorers = self._explorers if step > self._settings.warmup_steps else None
        if explorers or np.count_nonzero(uniforms[:, 0, 0] >= epsilon[0]):
            normals = _floats(self._acting_normals[step]) if self._settings.noisy else None
            q = self.q_values(self.collector.observations[:, None], masks, normals)
        if explorers:
            return explorers.act(q, step).ravel()
        return epsilon_greedy(q, masks, uniforms, epsilon, 0)[0].ravel()

    def _learn(self, step: int, scheduled: NDArray[np.float32]) -> None:
        settings = self._settings
        if step % settings.target_period_steps == 0 and not settings.target_tau:
            self._copy_target(step)
        if step % settings.burst_period_steps == 0 and step >= settings.warmup_steps:
            for _ in range(settings.updates_per_burst):
                self._update_once(step, scheduled)

    def _copy_target(self, step: int) -> None:
        self.parameters.update_target()

    def _update_once(self, step: int, scheduled: NDArray[np.float32]) -> None:
        self._descend(torch.from_numpy(scheduled), self._sample(step))  # `update.py`

    def _sample(self, step: int) -> Batch:
        settings, learner = self._settings, self.learner
        uniforms, importance = self._sampling[self.updates], None
        if self._priorities:
            self._read_errors()
            uniforms, importance = self._priorities.draw(uniforms, self._betas[step])
            self._errors_unread = True
        batch = self.replay.sample(
            uniforms, *self._annealed(), with_next=learner.needs_next, horizon=learner.horizon
        )
        if importance is not None:
            batch = batch._replace(importance=torch.from_numpy(importance))
        if settings.noisy:
            batch = batch._replace(normals=_floats(self._update_normals[self.updates]))
        return batch

    def _annealed(self) -> tuple[ArrayLike, ArrayLike]:
        """Each member's n and γ. Under `anneal`, n and 1 − γ move geometrically to their own."""
        n, gamma, anneal = self._settings.n_step, self._settings.gamma, self._settings.anneal
        if anneal is None:
            return n, gamma
        since = (self.updates - self._anneals_from).tolist()
        left = [max(0.0, 1 - updates / anneal.updates) for updates in since]
        steps = [round(n * ((anneal.n_step or n) / n) ** share) for share in left]
        if anneal.gamma is None:
            return steps, gamma
        ratio = (1 - anneal.gamma) / (1 - gamma)
        return steps, [1 - (1 - gamma) * ratio**share for share in left]

    def _restart_annealing(self, member: int) -> None:
        self._anneals_from[member] = self.updates

    def _read_errors(self) -> None:
        """As late as can be, when acting has already waited for the device."""
        if self._errors_unread and self._priorities and self.learner.errors is not None:
            self._priorities.update(self.learner.errors.numpy(force=True))
            self._errors_unread = False

    def _measured_batch(self, uniforms: NDArray[np.float64]) -> Batch:
        return self.replay.sample(uniforms, *self._annealed(), horizon=self._measured_horizon)

    def get_state(self, member: int) -> Folders:
        folders = {"replay": self.replay.get_state(member)} | self._get_lane(member)
        if self._priorities:
            folders["replay"] |= self._priorities.get_state(member)
        if self._settings.anneal:
            folders["anneal"] = {"start": int(self._anneals_from[member])}
        return folders

    def set_state(self, members: list[Folders]) -> bool:
        for member, folders in enumerate(members):
            self.replay.set_state(member, folders["replay"])
            if self._priorities:
                self._priorities.set_state(member, folders["replay"])
            self._anneals_from[member] = folders.get("anneal", {}).get("start", 0)
        return self._set_lanes(members)


def _floats(array: NDArray[np.float64]) -> Tensor:
    return torch.from_numpy(array.astype(np.float32))
