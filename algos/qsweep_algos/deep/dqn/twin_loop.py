"""DQN's training loop where the env too steps on the GPU. The host never waits for it."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from qsweep_algos.deep.dqn.device_loop import DeviceDQNLoop
from qsweep_algos.deep.members import Members
from qsweep_algos.deep.replay.collector import Collector
from qsweep_algos.deep.replay.device_collector import MOST_STEPS, DeviceCollector
from qsweep_algos.nn.device import graphed


class TwinDQNLoop(DeviceDQNLoop):
    collector: DeviceCollector

    def __init__(self, members: Members, device: torch.device) -> None:
        super().__init__(members, device)
        self._play = graphed(self._play_and_update, device, eager=self._plan.unbatched)

    def _make_collector(self, members: Members, device: torch.device) -> Collector:
        return DeviceCollector(members, self.replay, device)

    def turns(self, steps: int) -> Iterator[None]:
        self._end = end = self.steps + steps
        while self.steps < end:
            counts, epsilons, scheduled = self._upcoming(end)
            while (first := self.steps + 1 - counts[0]) < len(counts):
                taken = range(first, first + self._together(len(counts) - first))
                acting = [self._acting_inputs(counts[i], epsilons[i]) for i in taken]
                due = [i for i in taken if len(taken) > 1 for _ in range(self._due(counts[i]))]
                learning = [self._update_inputs(counts[i], scheduled[i]) for i in due]
                self.collector.prepare(len(taken))
                self._play(*_stacked(acting), *_stacked(learning))
                self.replay.added += len(taken)
                if len(taken) == 1:
                    self._learn(counts[first], scheduled[first])
            self.hooks.call(self.steps)
            yield

    def _due(self, step: int) -> int:
        """The updates that follow this step."""
        settings = self._settings
        is_due = step % settings.burst_period_steps == 0 and step >= settings.warmup_steps
        return settings.updates_per_burst * is_due

    def _together(self, left: int) -> int:
        """How many of the next steps make one graph: whole periods, or steps with no update.

        So that there are few graphs, any other step goes alone, as does one that copies the target.
        """
        settings, done = self._settings, self.steps
        period, burst = settings.burst_period_steps, settings.updates_per_burst
        most = MOST_STEPS
        if not settings.target_tau:
            most = min(most, settings.target_period_steps - 1)
            left = min(left, -(done + 1) % settings.target_period_steps)
        periods = most // max(period, burst)
        if periods and done % period == 0 and self._due(done + period):
            return periods * period if periods * period <= left else 1
        idle = not any(map(self._due, range(done + 1, done + most + 1)))
        return most if idle and 0 < most <= left else 1

    def _play_and_update(
        self, uniforms: Tensor, epsilons: Tensor, normals: Tensor | None, *learning: Any
    ) -> None:
        """Each input leads with an axis of the steps, or of the updates."""
        collector, settings, made = self.collector, self._settings, 0
        for k in range(len(uniforms)):
            actions = self._choose_actions(uniforms[k], epsilons[k], _at(normals, k))
            rewards, terminated, over, following = collector.advance(actions)
            self.replay.record(actions, rewards, terminated, following)
            self.replay.restart(over, collector.seen)
            if learning and (k + 1) % settings.burst_period_steps == 0:
                for number in range(made, made := made + settings.updates_per_burst):
                    self._sample_and_update(*(_at(each, number) for each in learning))

    def _seen(self) -> tuple[Tensor, Tensor | None]:
        return self.collector.seen[:, None], None


def _stacked(rows: Sequence[Sequence[Any]]) -> list[Tensor | None]:
    columns = zip(*rows, strict=True)
    return [None if each[0] is None else torch.from_numpy(np.stack(each)) for each in columns]


def _at(tensor: Tensor | None, index: int) -> Any:
    return None if tensor is None else tensor[index]
