"""PQN's training loop where the env and the rollout are on the GPU. The host never waits for it."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from qsweep_algos.deep.exploration.epsilon_greedy import epsilon_greedy_on_device
from qsweep_algos.deep.loop import Folders
from qsweep_algos.deep.members import Members
from qsweep_algos.deep.pqn.loop import PQNLoop
from qsweep_algos.deep.replay.batch import Batch
from qsweep_algos.deep.replay.collector import Collector
from qsweep_algos.deep.replay.device_collector import MOST_STEPS, DeviceCollector
from qsweep_algos.deep.replay.rollouts import batch_of, lambda_returns
from qsweep_algos.nn.device import graphed

Tensors = dict[str, Tensor]


class TwinPQNLoop(PQNLoop):
    """The host's rollout only serves to save, restore and measure it."""

    collector: DeviceCollector

    def __init__(self, members: Members, device: torch.device) -> None:
        super().__init__(members, device)
        arrays, eager = self._rollout.arrays, self._plan.unbatched
        self._kept = {name: torch.tensor(array).to(device) for name, array in arrays.items()}
        like = {"discount": "value", "return": "value", "cut": "last"}
        self._found = {name: torch.zeros_like(self._kept[same]) for name, same in like.items()}
        self._rows = graphed(self._play_rows, device, eager=eager)
        self._conclude = graphed(self._find_returns, device, eager=eager)
        self._improve = graphed(self._select_and_update, device, eager=eager)
        self._pick = graphed(lambda places: self._select(places, self._measured_horizon), device)
        self._picked: Tensors = {}  # until `_measured` has them
        self._is_fetched = True

    def _make_collector(self, members: Members, device: torch.device) -> Collector:
        return DeviceCollector(members, self._rollout, device, self._settings.lanes)

    def _play(self, epsilons: NDArray[np.float64]) -> None:
        """Many whole rows of the rollout, if it can, or else some lanes of one."""
        (members, lanes), rollout = self._lanes.shape, self._rollout
        row, first = divmod(self.steps, lanes)
        rows, active = min(MOST_STEPS, self._settings.rollout_steps), None
        if first or len(epsilons) < rows * lanes:
            rows, turn = 1, np.arange(lanes) - first
            active = torch.from_numpy(np.tile((turn >= 0) & (turn < len(epsilons)), members))
        epsilons = epsilons[: rows * lanes - first]
        by_lane = np.zeros((rows * lanes, members))
        by_lane[first : first + len(epsilons)] = epsilons
        inputs = (
            rollout.filled // lanes + np.arange(rows),
            np.stack([self._exploration[row + k] for k in range(rows)]),
            by_lane.reshape(rows, lanes, members),
        )
        self.collector.prepare(rows)
        self._rows(*map(torch.from_numpy, inputs), active, self._target_schedules())
        rollout.filled, self._is_fetched = rollout.filled + len(epsilons), False

    def _play_rows(
        self, rows: Tensor, uniforms: Tensor, epsilons: Tensor, active: Any, scheduled: Any
    ) -> None:
        shape, played = self._lanes.shape, []
        for k in range(len(rows)):
            seen = self.collector.seen.clone()
            q = self.learner.q(seen.unflatten(0, shape), None)
            actions = epsilon_greedy_on_device(q, None, uniforms[k], epsilons[k].T).flatten()
            values = self._valued(q, scheduled).flatten()
            played.append((seen, values, actions, *self.collector.advance(actions, active)))
        for whole, each in zip(self._kept.values(), zip(*played, strict=True), strict=True):
            by_row = whole.unflatten(1, (-1, shape[1]))
            news = torch.stack([x.unflatten(0, shape) for x in each], 1).to(whole.dtype)
            if active is not None:
                chosen = active.view(shape[0], 1, shape[1], *[1] * (whole.ndim - 2))
                news = news.where(chosen, by_row.index_select(1, rows))
            by_row.index_copy_(1, rows, news)

    def _finish(self) -> None:
        self._conclude(self._target_schedules())
        self._rollout.filled = 0

    def _find_returns(self, scheduled: Tensor | None) -> None:
        kept, found, settings = self._kept, self._found, self._settings
        cut = found["cut"].copy_(kept["last"])
        cut[:, -settings.lanes :].fill_(True)
        unseen = self._valued(self.learner.q(kept["next_observation"], None), scheduled)
        ahead = unseen.where(cut, kept["value"].roll(-settings.lanes, 1))
        found["discount"].copy_(~kept["terminal"] * settings.gamma)
        each = kept["reward"], found["discount"], ahead, ~cut * settings.td_lambda
        returns = lambda_returns(*(x.unflatten(1, (-1, settings.lanes)) for x in each))
        found["return"].copy_(returns.flatten(1))

    def _update_on(self, scheduled: Tensor, places: NDArray[np.int64]) -> None:
        self._improve(scheduled, *map(torch.from_numpy, (self._drawn_noise(), places)))
        self.updates += 1

    def _select_and_update(self, scheduled: Tensor, noise: Tensor, places: Tensor) -> None:
        self.learner.update(scheduled, noise, *batch_of(self._select(places, self.learner.horizon)))

    def _select(self, places: Tensor, horizon: int) -> Tensors:
        """As `select` in `rollouts.py`."""
        flat = {name: x.flatten(0, 1) for name, x in (self._kept | self._found).items()}
        everyone = torch.arange(len(places), device=places.device)[:, None]
        rows = [places + self._rollout.size * everyone]
        names = "action", "next_observation", "observation", "reward", "discount", "return"
        selected = {name: flat[name][rows[0]] for name in names}
        if horizon:
            going = [torch.ones_like(places, dtype=torch.bool)]
            for _ in range(1, horizon):
                going.append(~flat["cut"][rows[-1]])
                rows.append(rows[-1] + self._settings.lanes * going[-1])
            ahead, valid = torch.stack(rows, 2), torch.stack(going, 2)
            selected |= {
                f"ahead_{name}": flat[name][ahead] * valid for name in ("action", "reward")
            }
            selected |= {"ahead_observation": flat["next_observation"][ahead], "ahead_valid": valid}
        return selected

    def _keep_for_measuring(self, places: NDArray[np.int64]) -> None:
        self._picked = self._pick(torch.from_numpy(places))

    def _fetch(self) -> None:
        if not self._is_fetched:
            self.collector.fetch()
            for name, array in self._rollout.arrays.items():
                array[:] = self._kept[name].numpy(force=True)
            self._measured |= {name: x.numpy(force=True) for name, x in self._picked.items()}
            self._picked, self._is_fetched = {}, True

    def _measured_batch(self, uniforms: NDArray[np.float64]) -> Batch:
        self._fetch()
        return super()._measured_batch(uniforms)

    def _replayed(self) -> Tensor:
        self._fetch()
        return super()._replayed()

    def get_state(self, member: int) -> Folders:
        self._fetch()
        return super().get_state(member)

    def set_state(self, members: list[Folders]) -> bool:
        resumed = super().set_state(members)
        for name, array in self._rollout.arrays.items():
            self._kept[name].copy_(torch.from_numpy(array))
        self._picked, self._is_fetched = {}, True
        return resumed
