"""The training loop, for the seeds that share one batched network."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from qsweep_algos import seeding
from qsweep_algos.deep.architecture import MEASURED_BATCH_SIZE, Architecture
from qsweep_algos.deep.collector import Collector
from qsweep_algos.deep.learner import NOISE_SIZE, Learner
from qsweep_algos.deep.replay import Batch, Replay
from qsweep_algos.deep.streams import Stream
from qsweep_algos.evaluation import Policy
from qsweep_algos.nn.device import Graphed, Update


class Cohort:
    def __init__(
        self,
        architecture: Architecture,
        seeds: tuple[int, ...],
        device: torch.device,
        replay_device: torch.device,
    ) -> None:
        self._architecture, self.seeds, self._device = architecture, seeds, device
        self._settings = settings = architecture.settings
        self._learner = Learner(architecture, seeds, device)
        self.parameters = self._learner.parameters
        self._update: Update = self._learner.update
        if device.type == "cuda":
            self._update = Graphed(self._update, device)
        self.replay = Replay(
            len(seeds), settings.replay_capacity, architecture.packer, replay_device
        )
        self.collector = Collector(architecture, seeds, self.replay)
        self._exploration = Stream(seeds, "exploration", 2)
        self._sampling = Stream(seeds, "sampling", settings.batch_size)
        self._noise = Stream(seeds, "noise", settings.batch_size, NOISE_SIZE)
        self.updates = 0

    @property
    def steps(self) -> int:
        return self.replay.added

    def train(self, steps: int) -> None:
        settings = self._settings
        burst_period = settings.burst_period_steps
        for step in range(self.steps + 1, self.steps + steps + 1):
            self.collector.step(self._explore(step))
            if step % settings.target_period_steps == 0:
                self.parameters.update_target()
            if step % burst_period == 0 and step >= settings.warmup_steps:
                scheduled = self._scheduled(step)
                for _ in range(settings.updates_per_burst):
                    self._learn(scheduled)

    def _explore(self, step: int) -> NDArray[np.int64]:
        """ε-greedy; uniform during the warm-up, when the network knows nothing."""
        coin, choice = self._exploration[step].T
        actions = (choice * self._architecture.actions).astype(np.int64)
        if step > self._settings.warmup_steps:
            greedy = coin >= self._architecture.value(self._settings.epsilon, step)
            if greedy.any():
                best = self.greedy(self.collector.observations[:, None])[:, 0]
                return np.where(greedy, best, actions)
        return actions

    def greedy(self, packed: NDArray[Any]) -> NDArray[np.int64]:
        """(members, batch, ...) observations to (members, batch) actions."""
        observations = torch.from_numpy(packed).to(self._device)
        q = self._architecture.network.q_values(self.parameters.current, observations)
        return q.numpy(force=True).argmax(2)

    def policy(self) -> Policy:
        """For one round of episodes, whose lanes are split evenly among the members."""
        packer, first_action = self._architecture.packer, self._architecture.first_action
        packed: Any = None

        def act(lanes: list[int], observations: Sequence[Any]) -> list[int]:
            nonlocal packed
            # Finished lanes stay in the batch: its shape must not depend on the other seeds.
            if packed is None:
                packed = packer.pack(observations)
            else:
                packed[lanes] = packer.pack(observations)
            greedy = self.greedy(packed.reshape(len(self.seeds), -1, *packer.shape))
            return (greedy.ravel()[lanes] + first_action).tolist()

        return act

    def _scheduled(self, step: int) -> Tensor:
        values = [self._architecture.value(schedule, step) for schedule in self._learner.schedules]
        return torch.from_numpy(np.array(values, np.float32))

    def _learn(self, scheduled: Tensor) -> None:
        settings, learner = self._settings, self._learner
        uniforms = self._sampling[self.updates]
        batch = self.replay.sample(
            uniforms, settings.n_step, settings.gamma, with_next=learner.needs_next
        )
        noise = self._noise[self.updates] if learner.needs_noise else np.zeros(0)
        self._update(scheduled, torch.from_numpy(noise), *batch)
        self.updates += 1

    def measure(self) -> dict[str, NDArray[np.float64]]:
        """The learner's diagnostics, on a batch of their own. None before the first update."""
        if not self.updates:
            return {}
        randoms = (seeding.generator(seed, "measurement", self.steps) for seed in self.seeds)
        uniforms = np.stack(
            [each.random((1 + NOISE_SIZE, MEASURED_BATCH_SIZE)) for each in randoms]
        )
        batch = self.replay.sample(
            uniforms[:, 0].copy(), self._settings.n_step, self._settings.gamma
        )
        tensors = (self._scheduled(self.steps), torch.from_numpy(uniforms[:, 1:]).mT, *batch)
        scheduled, noise, *rest = (tensor.to(self._device) for tensor in tensors)
        values = self._learner.measure(scheduled, noise, Batch(*rest))
        return {name: value.numpy(force=True).astype(np.float64) for name, value in values.items()}
