"""DQN's training loop on a GPU, which also stores, samples and explores.

The host steps the envs, and hands over the schedules' values and the seeds' random numbers.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from qsweep_algos.deep.dqn.loop import DQNLoop
from qsweep_algos.deep.exploration.epsilon_greedy import epsilon_greedy_on_device
from qsweep_algos.deep.members import Members
from qsweep_algos.deep.networks.q_network import allowed
from qsweep_algos.deep.replay.batch import Batch
from qsweep_algos.deep.replay.device_frames import DeviceReplay
from qsweep_algos.deep.replay.device_priorities import DevicePriorities
from qsweep_algos.nn.device import graphed


class DeviceDQNLoop(DQNLoop):
    replay: DeviceReplay  # type: ignore[assignment]
    _priorities: DevicePriorities | None  # type: ignore[assignment]

    def __init__(self, members: Members, device: torch.device) -> None:
        super().__init__(members, device)
        settings, eager = self._settings, self._plan.unbatched
        self._longest = max(settings.n_step, (settings.anneal and settings.anneal.n_step) or 1)
        if self.learner.augments:  # It then does so in the pass that gathers the frames.
            self.learner.frames = self.replay.stacked_frames
        self._look = graphed(lambda normals: self._q_now(normals)[0], device, eager=eager)
        self._choose = graphed(self._choose_actions, device, eager=eager)
        self._improve = graphed(self._sample_and_update, device, eager=eager)
        # Under `drq`, a copy before every update would move half as many bytes as Adam does.
        copies = settings.target_period_steps == settings.updates_per_burst == 1
        self._spares_copies = copies and not (
            settings.target_tau or settings.act_with_target or self._plan.hooks
        )
        if self._spares_copies:
            self.learner.read_online_as_target()
        self._end = 0  # of the present call

    def _make_stores(self, members: Members, device: torch.device) -> tuple[Any, Any]:
        plan, settings = members.plan, self._settings
        sizes = len(members.seeds), settings.replay_capacity
        replay = DeviceReplay(*sizes, plan.packer, device, plan.actions * settings.action_mask)
        return replay, settings.priority and DevicePriorities(replay, settings.priority.alpha)

    def train(self, steps: int) -> None:
        for _ in self.turns(steps):
            pass

    def turns(self, steps: int) -> Iterator[None]:
        """On Atari the GPU updates while the emulator steps, from a replay that lacks that step."""
        self._end = end = self.steps + steps
        while self.steps < end:
            for step, epsilon, scheduled in zip(*self._upcoming(end), strict=True):
                actions = self._act(step, epsilon)
                if self._plan.is_atari and step > 1:
                    self.collector.send(actions)
                    self._learn(step, scheduled)
                    yield
                    self.collector.receive()
                else:
                    self.collector.step(actions)
                    self._learn(step, scheduled)
            self.hooks.call(self.steps)

    def _act(self, step: int, epsilon: NDArray[np.float64]) -> NDArray[np.int64]:
        """The one place where the host waits for the device."""
        *exploring, normals = _tensors(self._acting_inputs(step, epsilon))
        if self._explorers and step > self._settings.warmup_steps:
            return self._explorers.act(self._look(normals).numpy(force=True), step).ravel()
        return self._choose(*exploring, normals).numpy(force=True)

    def _acting_inputs(self, step: int, epsilon: NDArray[np.float64]) -> Sequence[Any]:
        normals = self._acting_normals[step].astype(np.float32) if self._settings.noisy else None
        return self._exploration[step], epsilon.T, normals

    def _seen(self) -> tuple[Tensor, Tensor | None]:
        return self.replay.newest()

    def _q_now(self, normals: Tensor | None) -> tuple[Tensor, Tensor | None]:
        observations, masks = self._seen()
        q = allowed(self.learner.q(observations, normals), masks)
        return q, self.learner.own_actions if masks is None else masks

    def _choose_actions(self, uniforms: Tensor, epsilons: Tensor, normals: Tensor | None) -> Tensor:
        return epsilon_greedy_on_device(*self._q_now(normals), uniforms, epsilons)[:, 0]

    def _copy_target(self, step: int) -> None:
        if not self._spares_copies or step == self._end:  # where it may be saved or measured
            super()._copy_target(step)

    def _update_once(self, step: int, scheduled: NDArray[np.float32]) -> None:
        self._improve(*_tensors(self._update_inputs(step, scheduled)))

    def _update_inputs(self, step: int, scheduled: NDArray[np.float32]) -> Sequence[Any]:
        """Of the next update, which now counts as made."""
        number, noisy = self.updates, self._settings.noisy
        normals = self._update_normals[number].astype(np.float32) if noisy else None
        numbers = self._numbers(self._betas.get(step, 0.0))
        inputs = scheduled, self._drawn_noise(), self._sampling[number], numbers, normals
        self.updates += 1
        return inputs

    def _numbers(self, beta: Any) -> NDArray[np.float64]:
        """n, γ and β: (3, members, 1)."""
        numbers = np.empty((3, len(self.seeds)))
        (numbers[0], numbers[1]), numbers[2] = self._annealed(), beta
        return numbers[..., None]

    def _sample_and_update(
        self,
        scheduled: Tensor,
        noise: Tensor,
        uniforms: Tensor,
        numbers: Tensor,
        normals: Tensor | None,
    ) -> None:
        learner, importance, (n_steps, gammas, betas) = self.learner, None, numbers.unbind()
        if self._priorities:
            uniforms, importance, slots = self._priorities.draw(uniforms, betas)
        chosen = uniforms, n_steps, gammas, self._longest
        batch = self.replay.sample(
            *chosen,
            with_next=learner.needs_next,
            horizon=learner.horizon,
            as_rows=learner.frames is not None,
        )
        learner.update(scheduled, noise, *batch._replace(importance=importance, normals=normals))
        if self._priorities and learner.errors is not None:
            self._priorities.update(slots, learner.errors)

    def _measured_batch(self, uniforms: NDArray[np.float64]) -> Batch:
        given = (torch.from_numpy(x).to(self._device) for x in (uniforms, *self._numbers(0)[:2]))
        places, n_steps, gammas = given
        horizon = self._measured_horizon
        return self.replay.sample(places, n_steps, gammas, self._longest, horizon=horizon)


def _tensors(arrays: Sequence[Any]) -> list[Tensor | None]:
    return [None if array is None else torch.from_numpy(array) for array in arrays]
