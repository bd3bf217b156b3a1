"""The seeds that share one batched network, and what every training loop does with them."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from qsweep_algos import seeding
from qsweep_algos.agent import State
from qsweep_algos.deep.fused.learner import make_learner
from qsweep_algos.deep.plan import MEASURED_BATCH_SIZE, LearnerPlan
from qsweep_algos.deep.replay.collector import Collector
from qsweep_algos.deep.replay.frames import Batch, Masks
from qsweep_algos.deep.streams import Stream
from qsweep_algos.deep.update import NOISE_SIZE
from qsweep_algos.evaluation import Policy
from qsweep_algos.nn.device import graphed

_NO_NOISE = torch.zeros(0, dtype=torch.float64)


class TrainingLoop(ABC):
    collector: Collector

    def __init__(self, plan: LearnerPlan, seeds: tuple[int, ...], device: torch.device) -> None:
        self._plan, self.seeds, self._device = plan, seeds, device
        self._learner = make_learner(plan, seeds, device)
        self.parameters = self._learner.parameters
        self._update = graphed(self._learner.update, device)
        self._noise = Stream(seeds, "noise", plan.settings.batch_size, NOISE_SIZE)
        self.updates = 0

    @property
    @abstractmethod
    def steps(self) -> int: ...

    @abstractmethod
    def train(self, steps: int) -> None: ...

    @abstractmethod
    def get_state(self, member: int) -> dict[str, State]:
        """All that is one member's but its parameters, by folder."""

    @abstractmethod
    def set_state(self, members: list[dict[str, State]]) -> bool:
        """Returns whether the episodes in progress go on."""

    @abstractmethod
    def _measured_batch(self, uniforms: NDArray[np.float64]) -> Batch: ...

    def q_values(
        self, packed: NDArray[Any], masks: Masks = None, normals: Tensor | None = None
    ) -> NDArray[np.float32]:
        """(members, batch, ...) observations to (members, batch, actions), −∞ where forbidden."""
        q = self._learner.q_values(packed, normals)
        return q if masks is None else np.where(masks.reshape(q.shape), q, -np.inf)

    def policy(self) -> Policy:
        """For one round of episodes, whose lanes are split evenly among the members."""
        packer, first_action = self._plan.packer, self._plan.first_action
        packed: Any = None

        def act(lanes: list[int], observations: Sequence[Any], masks: Masks = None) -> list[int]:
            nonlocal packed
            # Finished lanes stay in the batch: its shape must not depend on the other seeds.
            if packed is None:
                packed = packer.pack(observations)
            else:
                packed[lanes] = packer.pack(observations)
            every = None
            if masks is not None:
                every = np.ones((len(packed), masks.shape[1]), np.bool_)
                every[lanes] = masks
            q = self.q_values(packed.reshape(len(self.seeds), -1, *packer.shape), every)
            return (q.argmax(2).ravel()[lanes] + first_action).tolist()

        return act

    def _resume(self, lanes: list[State]) -> bool:
        resumed = [self.collector.set_state(lane, state) for lane, state in enumerate(lanes)]
        return all(resumed)

    def _scheduled(self, steps: ArrayLike) -> Tensor:
        """The learner's schedules, along a last axis."""
        gamma, total = self._plan.settings.gamma, self._plan.task.total_steps
        values = [schedule.at(steps, gamma, total) for schedule in self._learner.schedules]
        return torch.from_numpy(np.stack(values, -1).astype(np.float32))

    def _descend(self, scheduled: Tensor, batch: Batch) -> None:
        noisy = self._learner.needs_noise
        noise = torch.from_numpy(self._noise[self.updates]) if noisy else _NO_NOISE
        self._update(scheduled, noise, *batch)
        self.updates += 1

    def measure(self) -> dict[str, NDArray[np.float64]]:
        """The learner's diagnostics, on a batch of their own. None before the first update."""
        if not self.updates:
            return {}
        randoms = (seeding.generator(seed, "measurement", self.steps) for seed in self.seeds)
        uniforms = np.stack(
            [each.random((1 + NOISE_SIZE, MEASURED_BATCH_SIZE)) for each in randoms]
        )
        batch = self._measured_batch(uniforms[:, 0].copy())
        tensors = (self._scheduled(self.steps), torch.from_numpy(uniforms[:, 1:]).mT)
        scheduled, noise = (tensor.to(self._device) for tensor in tensors)
        values = self._learner.measure(scheduled, noise, batch.to(self._device))
        return {name: value.numpy(force=True).astype(np.float64) for name, value in values.items()}
