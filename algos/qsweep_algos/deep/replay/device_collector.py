"""A `Collector` whose lanes step on the GPU, with no word to the host."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from qsweep_algos.agent import State
from qsweep_algos.deep.members import Members
from qsweep_algos.deep.replay.collector import TWIN, Collector, Experience
from qsweep_algos.envs.vector.device_twins import DEVICE_TWINS, SHORTEST_EPISODE
from qsweep_algos.envs.vector.twins import Twin
from qsweep_algos.nn.device import graphed

MOST_STEPS = 32  # of a lane, in one graph
_EPISODES_AHEAD = 64  # whose first states are drawn together


class DeviceCollector(Collector):
    """The host's lanes and log only serve to save and restore it, and `fetch` brings them up to
    date. `seen` is each lane's observation.
    """

    _lanes: Twin

    def __init__(
        self, members: Members, store: Experience, device: torch.device, lanes_per_seed: int = 1
    ) -> None:
        super().__init__(members, store, lanes_per_seed)
        self._twin, self._limit = DEVICE_TWINS[type(self._lanes)], self._lanes.limit
        self._tensors = [torch.tensor(array).to(device) for array in self._arrays()]
        self.seen, self._states, self._seeding, counts, *kept = self._tensors
        self._history, self._scores, self._recent = kept
        self._episode, self._clocks = counts[:, :2], counts[:, 2:]
        self._ended = torch.zeros_like(self._clocks)  # episodes, since `_starts` were drawn
        self._starts = self._states[:, None].repeat(1, _EPISODES_AHEAD + 1, 1)
        self._draw = graphed(self._draw_starts, device)
        self._room, self._is_fetched = 0, True

    def _arrays(self) -> list[NDArray[Any]]:
        return [self.observations, self._lanes.states, *self._episodes.arrays(self._limit)]

    def prepare(self, steps: int) -> None:
        """Comes before so many calls of `advance`, and outside their graph."""
        if self._room < steps:
            self._draw()
            self._room = _EPISODES_AHEAD * min(SHORTEST_EPISODE, self._limit)
        self._room, self._is_fetched = self._room - steps, False

    def _draw_starts(self) -> None:
        self._episode.add_(self._ended)
        self._ended.zero_()
        ahead = torch.arange(1, _EPISODES_AHEAD + 2, device=self.seen.device)
        first, stride = self._seeding.split(1, 1)
        self._starts.copy_(
            self._twin.start((first + stride * (self._episode[:, :1] + ahead)) % 2**31)
        )

    def advance(self, actions: Tensor, active: Tensor | None = None) -> tuple[Tensor, ...]:
        """Steps all lanes, or the `active`. Gives the rewards, the terminations, the endings of
        either kind, and the observations that the step led to. A lane that ends starts anew.
        """
        states, rewards, terminated = self._twin.move(self._states, actions)
        self._history.scatter_(1, self._clocks, actions.int()[:, None])
        self._clocks.add_(1 if active is None else active[:, None])
        over = terminated | (self._clocks[:, 0] >= self._limit)
        if active is not None:
            states = states.where(active[:, None], self._states)
            rewards, over = rewards * active, over & active
        ends, scores = over[:, None], self._scores.add_(rewards)[:, None]
        self._recent.copy_(torch.cat((self._recent[:, 1:], scores), 1).where(ends, self._recent))
        scores.masked_fill_(ends, 0)
        self._clocks.masked_fill_(ends, 0)
        firsts = self._starts.gather(1, self._ended[..., None].expand(-1, 1, states.shape[1]))
        self._ended.add_(ends)
        torch.where(ends, firsts[:, 0], states, out=self._states)
        seen = self._twin.observe(self._states)
        self.seen.copy_(seen if active is None else seen.where(active[:, None], self.seen))
        return rewards, terminated, over, self._twin.observe(states)

    def fetch(self) -> None:
        if not self._is_fetched:
            self._draw()  # which counts the episodes that have ended
            for array, tensor in zip(self._arrays(), self._tensors, strict=True):
                array[:] = tensor.numpy(force=True)
            self._is_fetched = True

    def recent_returns(self) -> NDArray[np.float64]:
        self.fetch()
        return super().recent_returns()

    def get_state(self, lane: int) -> State:
        """The host rounds otherwise, so the episode's actions would not lead it to this state."""
        self.fetch()
        exact = np.append(self._lanes.states[lane], self._episodes.scores[lane])
        return super().get_state(lane) | {TWIN: exact}

    def set_state(self, states: Sequence[State]) -> bool:
        resumed = super().set_state(states)
        for array, tensor in zip(self._arrays(), self._tensors, strict=True):
            tensor.copy_(torch.from_numpy(array))
        self._ended.zero_()
        self._room, self._is_fetched = 0, True
        return resumed
