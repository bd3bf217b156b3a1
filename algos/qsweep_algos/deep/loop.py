"""What DQN's and PQN's training loops share. Each trains some seeds as one batched network."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from qsweep_algos import seeding
from qsweep_algos.agent import State
from qsweep_algos.deep.exploration.explorers import Explorers
from qsweep_algos.deep.fused.learner import make_learner
from qsweep_algos.deep.hooks.runner import HookRunner, Reach
from qsweep_algos.deep.members import Members
from qsweep_algos.deep.plan import MEASURED_BATCH_SIZE
from qsweep_algos.deep.replay.batch import Batch, Masks
from qsweep_algos.deep.replay.collector import Collector
from qsweep_algos.deep.streams import Stream
from qsweep_algos.nn.device import graphed

Folders = dict[str, State]

_NO_NOISE = torch.zeros(0, dtype=torch.float64)


class TrainingLoop(ABC):
    def __init__(self, members: Members, device: torch.device, collector: Collector) -> None:
        self._members, plan, seeds = members, members.plan, members.seeds
        self._plan, self.seeds, self._device, self.collector = plan, seeds, device, collector
        self.learner = learner = make_learner(members, device)
        self.parameters, self.updates = learner.parameters, 0
        self._update = graphed(learner.update, device, eager=plan.unbatched)
        self._noise = [Stream(seeds, name, plan.batch_size, n) for name, n in learner.noise.items()]
        self._measured_horizon = max(loss.horizon for loss in plan.losses)
        rules = [own.exploration for own in members.plans if own.exploration]
        self._explorers = Explorers(rules, seeds, collector.firsts) if rules else None
        total_steps = plan.task.total_steps
        reach = Reach(
            plan.network, self.parameters, total_steps, self._replayed, self._restart_annealing
        )
        self.hooks = HookRunner(plan.hooks, seeds, reach, device)

    @property
    @abstractmethod
    def steps(self) -> int: ...

    @abstractmethod
    def train(self, steps: int) -> None: ...

    def turns(self, steps: int) -> Iterator[None]:
        """As `train`. It may pause while its envs step, so that another loop can act meanwhile."""
        self.train(steps)
        yield

    @abstractmethod
    def get_state(self, member: int) -> Folders:
        """All that is one member's but its parameters and hooks."""

    @abstractmethod
    def set_state(self, members: list[Folders]) -> bool:
        """Returns whether the episodes in progress go on."""

    @abstractmethod
    def _measured_batch(self, uniforms: NDArray[np.float64]) -> Batch: ...

    def _restart_annealing(self, member: int) -> None:  # noqa: B027
        """For a loop that anneals."""

    def q_values(
        self, packed: NDArray[Any], masks: Masks = None, normals: Tensor | None = None
    ) -> NDArray[np.float32]:
        """(members, batch, ...) observations to (members, batch, actions), −∞ where forbidden."""
        q = self.learner.q_values(packed, normals)
        return q if masks is None else np.where(masks.reshape(q.shape), q, -np.inf)

    def _scheduled(self, steps: ArrayLike) -> Tensor:
        """The values that an update reads, along two last axes: (schedules, members)."""
        values = [
            self._members.values(lambda plan, name=name: plan.schedules[name], steps)
            for name in self._plan.schedules
        ]
        return torch.from_numpy(np.stack(values, -2).astype(np.float32))

    def _epsilons(self, steps: ArrayLike) -> NDArray[np.float64]:
        """(steps, members)"""
        return self._members.values(lambda plan: plan.settings.epsilon, steps)

    def _descend(self, scheduled: Tensor, batch: Batch) -> None:
        noise = torch.from_numpy(self._drawn_noise()) if self._noise else _NO_NOISE
        self._update(scheduled, noise, *batch)
        self.updates += 1

    def _drawn_noise(self) -> NDArray[np.float64]:
        """For the next update."""
        drawn = [stream[self.updates] for stream in self._noise]
        return np.concatenate(drawn, 2) if drawn else np.zeros(0)

    def _uniforms(self, stream: str, rows: int) -> NDArray[np.float64]:
        """(members, rows, measured batch), of this step's own."""
        randoms = (seeding.generator(seed, stream, self.steps) for seed in self.seeds)
        return np.stack([each.random((rows, MEASURED_BATCH_SIZE)) for each in randoms])

    def _replayed(self) -> Tensor:
        batch = self._measured_batch(self._uniforms("activations", 1)[:, 0])
        return batch.observation.to(self._device)

    def measure(self) -> dict[str, NDArray[np.float64]]:
        """The learner's diagnostics, on a batch of their own. None before the first update."""
        if not self.updates:
            return {}
        uniforms = self._uniforms("measurement", 1 + sum(self.learner.measured_noise.values()))
        batch = self._measured_batch(uniforms[:, 0].copy())
        uniforms = uniforms[:, 1:, : batch.action.shape[1]]  # A rollout may be smaller.
        tensors = (self._scheduled(self.steps), torch.from_numpy(uniforms).mT)
        scheduled, noise = (tensor.to(self._device) for tensor in tensors)
        values = self.learner.measure(scheduled, noise, batch.to(self._device))
        return {name: value.numpy(force=True).astype(np.float64) for name, value in values.items()}

    def _get_lane(self, lane: int, suffix: str = "") -> Folders:
        folders = {f"env{suffix}": self.collector.get_state(lane)}
        if self._explorers:
            folders[f"exploration{suffix}"] = self._explorers.get_state(lane)
        return folders

    def _set_lanes(self, members: list[Folders], suffixes: Sequence[str] = ("",)) -> bool:
        lanes = [(folders, suffix) for folders in members for suffix in suffixes]
        for lane, (folders, suffix) in enumerate(lanes):
            if self._explorers:
                self._explorers.set_state(lane, folders.get(f"exploration{suffix}", {}))
        return self.collector.set_state([folders[f"env{suffix}"] for folders, suffix in lanes])
