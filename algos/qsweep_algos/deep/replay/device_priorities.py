"""`Priorities` on a GPU, which adds up all the leaves sooner than it could mend a tree."""

import math

import numpy as np
import torch
from torch import Tensor

from qsweep_algos.agent import State
from qsweep_algos.deep.replay.device_frames import DeviceReplay
from qsweep_algos.deep.replay.priorities import CEILING, FLOOR


class DevicePriorities:
    """The leaves are a square: a draw chooses a row by its sum, and then a leaf of that row."""

    def __init__(self, replay: DeviceReplay, alpha: float) -> None:
        self._replay, self._alpha = replay, alpha
        self._side = side = math.isqrt(replay.capacity - 1) + 1
        device = replay.count.device
        self._leaves = torch.zeros(len(replay.count), side**2, dtype=torch.float64, device=device)
        self._largest = torch.ones_like(replay.count, dtype=torch.float64)
        self._known = torch.zeros_like(replay.count)  # the replay's count, last seen
        self._slots = torch.arange(replay.capacity, device=device)
        self._order = torch.arange(side, device=device)
        # Running sums are products with this, since CUDA's `cumsum` may add in any order.
        self._up_to = (self._order[:, None] <= self._order).double()

    def draw(self, uniforms: Tensor, betas: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Uniforms for `sample`, importance weights, and the slots. `betas` is (members, 1)."""
        replay, side = self._replay, self._side
        self._leaves[:, : replay.capacity].copy_(self._caught_up(slice(None)))
        self._known.copy_(replay.count)
        square = self._leaves.view(-1, side, side)
        sums = square.sum(2)[:, None]
        row, left = self._pick(sums, uniforms * (sums.sum(2) * (1 - 1e-12)))
        leaf, _ = self._pick(square.gather(1, row[..., None].expand(-1, -1, side)), left)
        slots = row * side + leaf
        priorities, ages = self._leaves.gather(1, slots), (slots - replay.oldest) % replay.capacity
        weights = (priorities.amin(1, keepdim=True) / priorities) ** betas
        return (ages.double() + 0.5) / (replay.count - replay.oldest), weights.float(), slots

    def _pick(self, shares: Tensor, mass: Tensor) -> tuple[Tensor, Tensor]:
        """The share that each mass falls into, and how far. Rounding never picks an empty one."""
        running = shares @ self._up_to
        ranks = torch.where(
            running > mass[..., None], 2 * self._side - self._order, self._order + 1
        )
        picked = (ranks * (shares > 0)).argmax(2, keepdim=True)
        before = (running - shares).expand_as(ranks).gather(2, picked)
        return picked[..., 0], mass - before[..., 0]

    def update(self, slots: Tensor, errors: Tensor) -> None:
        errors = errors.double()
        priorities = (errors + FLOOR).where(errors < CEILING, CEILING) ** self._alpha
        self._largest.clamp_(min=priorities.amax(1, keepdim=True))
        # A slot that was drawn twice gets its last priority from both, so no order of writes shows.
        same = slots[..., None] == slots[:, None]
        last = (same * torch.arange(slots.shape[1], device=slots.device)).amax(2)
        self._leaves.scatter_(1, slots, priorities.gather(1, last))

    def _caught_up(self, members: slice) -> Tensor:
        """Forgotten transitions get no priority, and new ones the largest."""
        replay = self._replay
        newest = replay.count[:1] - 1
        numbers = newest - (newest - self._slots) % replay.capacity
        leaves = self._leaves[members, : replay.capacity]
        leaves = leaves.where(numbers < self._known[members], self._largest[members])
        return leaves.masked_fill_(numbers < replay.oldest[members], 0)

    def get_state(self, member: int) -> State:
        leaves = self._caught_up(slice(member, member + 1))[0, : self._replay.added]
        largest = float(self._largest[member, 0].cpu())
        return {"priorities": leaves.cpu().numpy(), "largest_priority": largest}

    def set_state(self, member: int, state: State) -> None:
        leaves = torch.tensor(state.get("priorities", np.zeros(0)))
        self._leaves[member, : len(leaves)].copy_(leaves)
        self._known[member].fill_(self._replay.added if len(leaves) else 0)
        self._largest[member].fill_(float(state.get("largest_priority", 1)))
