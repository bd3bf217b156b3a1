"""The training loop, for the seeds that share one batched network."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from qsweep_algos import seeding
from qsweep_algos.deep.blueprint import MEASURED_BATCH_SIZE, Blueprint
from qsweep_algos.deep.episodes import Collector
from qsweep_algos.deep.learner import NOISE_SIZE, DeepMDPLearner, Learner
from qsweep_algos.deep.replay import Batch, Replay
from qsweep_algos.deep.streams import Stream
from qsweep_algos.nn.device import Graphed, Update


class Cohort:
    def __init__(
        self,
        blueprint: Blueprint,
        seeds: tuple[int, ...],
        device: torch.device,
        replay_device: torch.device,
    ) -> None:
        self._blueprint, self.seeds, self._device = blueprint, seeds, device
        self._settings = settings = blueprint.settings
        self._learner = (DeepMDPLearner if blueprint.model else Learner)(blueprint, seeds, device)
        self.parameters = self._learner.parameters
        self._update: Update = self._learner.update
        if device.type == "cuda":
            self._update = Graphed(self._update, device)
        self.replay = Replay(len(seeds), settings.replay_capacity, blueprint.packer, replay_device)
        self.collector = Collector(blueprint, seeds, self.replay)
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
                dials = self._dials(step)
                for _ in range(settings.updates_per_burst):
                    self._learn(dials)

    def _explore(self, step: int) -> NDArray[np.int64]:
        """ε-greedy; uniform during the warm-up, when the network knows nothing."""
        coin, choice = self._exploration[step].T
        actions = (choice * self._blueprint.actions).astype(np.int64)
        if step > self._settings.warmup_steps:
            greedy = coin >= self._blueprint.value(self._settings.epsilon, step)
            if greedy.any():
                best = self.greedy(self.collector.observations[:, None])[:, 0]
                return np.where(greedy, best, actions)
        return actions

    def greedy(self, packed: NDArray[Any]) -> NDArray[np.int64]:
        """(members, batch, ...) observations to (members, batch) actions."""
        observations = torch.from_numpy(packed).to(self._device)
        q = self._blueprint.network.q_values(self.parameters.current, observations)
        return q.numpy(force=True).argmax(2)

    def _dials(self, step: int) -> Tensor:
        values = [self._blueprint.value(schedule, step) for schedule in self._learner.schedules]
        return torch.from_numpy(np.array(values, np.float32))

    def _learn(self, dials: Tensor) -> None:
        settings, learner = self._settings, self._learner
        uniforms = self._sampling[self.updates]
        batch = self.replay.sample(
            uniforms, settings.n_step, settings.gamma, with_next=learner.needs_next
        )
        noise = self._noise[self.updates] if learner.needs_noise else np.zeros(0)
        self._update(dials, torch.from_numpy(noise), *batch)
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
        tensors = (self._dials(self.steps), torch.from_numpy(uniforms[:, 1:]).mT, *batch)
        dials, noise, *rest = (tensor.to(self._device) for tensor in tensors)
        values = self._learner.measure(dials, noise, Batch(*rest))
        return {name: value.numpy(force=True).astype(np.float64) for name, value in values.items()}
