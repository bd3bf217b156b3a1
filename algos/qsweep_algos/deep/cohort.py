"""The training loop, for the seeds that share one batched network."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from qsweep_algos import seeding
from qsweep_algos.agent import State
from qsweep_algos.deep.architecture import MEASURED_BATCH_SIZE, Architecture
from qsweep_algos.deep.collector import Collector
from qsweep_algos.deep.learner import NOISE_SIZE, Learner
from qsweep_algos.deep.priorities import Priorities
from qsweep_algos.deep.replay import Masks, Replay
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
        capacity, mask_size = settings.replay_capacity, architecture.actions * settings.action_mask
        self.replay = Replay(len(seeds), capacity, architecture.packer, replay_device, mask_size)
        self._priorities: Priorities | None = None
        if settings.priority:
            self._priorities = Priorities(
                self.replay, len(seeds), capacity, settings.priority.alpha
            )
        self._errors_unread = False
        self.collector = Collector(architecture, seeds, self.replay)
        self._exploration = Stream(seeds, "exploration", 2)
        self._sampling = Stream(seeds, "sampling", settings.batch_size)
        self._noise = Stream(seeds, "noise", settings.batch_size, NOISE_SIZE)
        size = architecture.network.noise_size or 1
        self._acting_normals = Stream(seeds, "acting noise", size, normal=True)
        self._update_normals = Stream(seeds, "update noise", 3, size, normal=True)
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
                    self._learn(step, scheduled)
        self._read_errors()

    def _explore(self, step: int) -> NDArray[np.int64]:
        """ε-greedy; uniform during the warm-up, when the network knows nothing."""
        coin, choice = self._exploration[step].T
        masks = getattr(self.collector, "masks", None)
        if masks is None:
            actions = (choice * self._architecture.actions).astype(np.int64)
        else:
            actions = (masks.cumsum(1) > (choice * masks.sum(1)).astype(int)[:, None]).argmax(1)
        if step > self._settings.warmup_steps:
            greedy = coin >= self._architecture.value(self._settings.epsilon, step)
            if greedy.any():
                normals = self._acting_normals[step] if self._settings.noisy else None
                best = self.greedy(self.collector.observations[:, None], masks, normals)[:, 0]
                return np.where(greedy, best, actions)
        return actions

    def greedy(
        self, packed: NDArray[Any], masks: Masks = None, normals: NDArray[Any] | None = None
    ) -> NDArray[np.int64]:
        """(members, batch, ...) observations to (members, batch) actions."""
        network, weights = self._architecture.network, self.parameters.current
        if normals is not None:
            weights = network.perturbed(weights, torch.from_numpy(normals).float().to(self._device))
        q = network.q_values(weights, torch.from_numpy(packed).to(self._device)).numpy(force=True)
        return (q if masks is None else np.where(masks.reshape(q.shape), q, -np.inf)).argmax(2)

    def policy(self) -> Policy:
        """For one round of episodes, whose lanes are split evenly among the members."""
        packer, first_action = self._architecture.packer, self._architecture.first_action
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
            greedy = self.greedy(packed.reshape(len(self.seeds), -1, *packer.shape), every)
            return (greedy.ravel()[lanes] + first_action).tolist()

        return act

    def _scheduled(self, step: int) -> Tensor:
        values = [self._architecture.value(schedule, step) for schedule in self._learner.schedules]
        return torch.from_numpy(np.array(values, np.float32))

    def _learn(self, step: int, scheduled: Tensor) -> None:
        settings, learner = self._settings, self._learner
        uniforms, importance = self._sampling[self.updates], None
        if self._priorities and settings.priority:
            self._read_errors()
            beta = self._architecture.value(settings.priority.beta, step)
            uniforms, importance = self._priorities.draw(uniforms, beta)
            self._errors_unread = True
        batch = self.replay.sample(
            uniforms, settings.n_step, settings.gamma, with_next=learner.needs_next
        )
        if importance is not None:
            batch = batch._replace(importance=torch.from_numpy(importance))
        if settings.noisy:
            batch = batch._replace(
                normals=torch.from_numpy(self._update_normals[self.updates]).float()
            )
        noise = self._noise[self.updates] if learner.needs_noise else np.zeros(0)
        self._update(scheduled, torch.from_numpy(noise), *batch)
        self.updates += 1

    def _read_errors(self) -> None:
        """As late as can be, when acting has already waited for the device."""
        if self._errors_unread and self._priorities and self._learner.errors is not None:
            self._priorities.update(self._learner.errors.numpy(force=True))
            self._errors_unread = False

    def get_state(self, member: int) -> dict[str, State]:
        """All that is one member's but its parameters, by folder."""
        replay = self.replay.get_state(member)
        if self._priorities:
            replay |= self._priorities.get_state(member)
        return {"replay": replay, "env": self.collector.get_state(member)}

    def set_state(self, member: int, folders: dict[str, State]) -> bool:
        """Returns whether the episode in progress goes on."""
        self.replay.set_state(member, folders["replay"])
        if self._priorities:
            self._priorities.set_state(member, folders["replay"])
        return self.collector.set_state(member, folders["env"])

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
        tensors = (self._scheduled(self.steps), torch.from_numpy(uniforms[:, 1:]).mT)
        scheduled, noise = (tensor.to(self._device) for tensor in tensors)
        values = self._learner.measure(scheduled, noise, batch.to(self._device))
        return {name: value.numpy(force=True).astype(np.float64) for name, value in values.items()}
