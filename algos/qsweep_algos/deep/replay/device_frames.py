"""`Replay` on a GPU, counts and all. No shape depends on a value, so a graph can hold each call."""

import functools
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from qsweep_algos.agent import State
from qsweep_algos.deep.networks.observations import Packer
from qsweep_algos.deep.replay.batch import Batch, Masks
from qsweep_algos.deep.replay.frames import TRANSITION, check_capacity, frame_slots
from qsweep_algos.nn.cuda.stacks import gather_stacks
from qsweep_algos.nn.device import graphed

_COLUMNS = ("frame", "depth", "action", "terminal", "last")


class DeviceReplay:
    """`begin` and `add` take the host's arrays, and `restart` and `record` the device's tensors.

    `added` is the host's copy of `count`, which a caller of `record` must keep up itself.
    """

    def __init__(
        self,
        members: int,
        capacity: int,
        packer: Packer,
        device: torch.device,
        mask_size: int = 0,
    ) -> None:
        self._packer, self.capacity, self.added = packer, capacity, 0
        self._slots = slots = frame_slots(capacity, packer)
        zeros = functools.partial(torch.zeros, device=device)
        # After a member's ring come a row that stays black, and one for frames that are not wanted.
        rows, dtype = members * (slots + 2), torch.from_numpy(np.zeros(0, packer.dtype)).dtype
        self._frames = zeros(rows, packer.frame_size, dtype=dtype)
        self.stacked_frames = (
            self._frames.view(rows, *packer.shape[:2]) if packer.stack > 1 else None
        )
        self._masks = zeros(rows, mask_size, dtype=torch.bool) if mask_size else None
        self._table = zeros(members * capacity, len(_COLUMNS), dtype=torch.int64)
        self._rewards = zeros(members * capacity)
        self._counts = zeros(4, members, 1, dtype=torch.int64)
        self.count, self._written, self._depth, self.oldest = self._counts.unbind()
        everyone = torch.arange(members, device=device)[:, None]
        self._first_rows, self._first_places = everyone * (slots + 2), everyone * capacity
        self._ages = torch.arange(packer.stack - 1, -1, -1, device=device)
        self._restart, self._record = graphed(self.restart, device), graphed(self.record, device)

    def begin(
        self, members: NDArray[np.int64], observations: NDArray[Any], masks: Masks = None
    ) -> None:
        def spread(values: NDArray[Any]) -> Tensor:
            everyones = np.zeros((len(self.count), *values.shape[1:]), values.dtype)
            everyones[members] = values
            return torch.from_numpy(everyones)

        given = np.ones(len(members), np.bool_), self._packer.newest_frames(observations), masks
        self._restart(*(spread(each) for each in given if each is not None))

    def add(
        self,
        actions: NDArray[np.int64],
        rewards: NDArray[np.float64],
        terminals: NDArray[np.bool_],
        next_observations: NDArray[Any],
        next_masks: Masks = None,
    ) -> None:
        frames = self._packer.newest_frames(next_observations)
        given = actions, rewards, terminals, frames, next_masks
        self._record(*(torch.from_numpy(each) for each in given if each is not None))
        self.added += 1

    def restart(self, chosen: Tensor, frames: Tensor, masks: Tensor | None = None) -> None:
        """The `chosen` members start a new episode. Each argument has a row for every member."""
        chosen, latest = chosen[:, None], self._places(self.count - 1)
        self._table[:, -1][latest] = self._table[:, -1][latest] | chosen
        self._depth.masked_fill_(chosen, 0)
        self._write((self._written % self._slots).where(chosen, self._slots + 1), frames, masks)
        self._advance(chosen)

    def record(
        self,
        actions: Tensor,
        rewards: Tensor,
        terminals: Tensor,
        frames: Tensor,
        masks: Tensor | None = None,
    ) -> None:
        places, ends = self._places(self.count)[:, 0], terminals.long()[:, None]
        columns = self._written - 1, self._depth, actions[:, None], ends, ends
        self._table[places], self._rewards[places] = torch.cat(columns, 1), rewards.float()
        self.oldest.clamp_(min=self.count.add_(1) - self.capacity)
        self._write(self._written % self._slots, frames, masks)
        self._advance(1)

    def _places(self, numbers: Tensor) -> Tensor:
        """Of the transitions with these numbers, (members, ...)."""
        return numbers % self.capacity + self._first_places.view(-1, *[1] * (numbers.ndim - 1))

    def _write(self, slots: Tensor, frames: Tensor, masks: Tensor | None) -> None:
        rows = (self._first_rows + slots)[:, 0]
        self._frames[rows] = frames
        if self._masks is not None and masks is not None:
            self._masks[rows] = masks

    def _advance(self, frames: Tensor | int) -> None:
        """Forgets the transitions that a new frame has overwritten, a stack's worth at most."""
        self._written.add_(frames)
        self._depth.add_(frames).clamp_(max=self._packer.stack)
        if self._slots <= 2 * self.capacity + self._packer.stack:  # or every episode has room
            numbers = self.oldest + torch.arange(self._packer.stack + 1, device=self.count.device)
            frame, depth, *_ = self._table[self._places(numbers)].unbind(2)
            lost = (frame - depth < self._written - (self._slots + 1)) & (numbers < self.count - 1)
            self.oldest.add_(lost.sum(1, keepdim=True))

    def newest(self) -> tuple[Tensor, Tensor | None]:
        """What each member sees now, and what it may do: (members, 1, ...)."""
        rows = self._rows(self._written - 1, self._depth)
        return self._read(rows), self._allowed(rows)

    def sample(
        self,
        uniforms: Tensor,
        n_steps: Tensor,
        gammas: Tensor,
        longest: int,
        *,
        with_next: bool = True,
        horizon: int = 0,
        as_rows: bool = False,
    ) -> Batch:
        """As the host's. `n_steps` and `gammas` are (members, 1), and no n is above `longest`.

        `as_rows` leaves each observation as its rows of `stacked_frames`, for the caller to gather.
        """
        read = (lambda rows: rows) if as_rows else self._read
        starts = self.oldest + (uniforms * (self.count - self.oldest)).long()
        ks = torch.arange(max(longest, horizon), device=starts.device)
        numbers = starts[..., None] + ks
        places = self._places(numbers)
        frames, depths, actions, terminals, lasts = self._table[places].unbind(3)
        rewards = self._rewards[places]
        valid = (lasts.cumsum(2) == lasts) & (numbers < self.count[..., None])
        summed = valid & (ks < n_steps[..., None])
        steps = summed.sum(2)
        n_step_return = (rewards * gammas[..., None] ** ks).where(summed, 0).sum(2)
        ended = terminals.gather(2, steps[..., None] - 1)[..., 0]

        frame, depth = frames[..., 0], depths[..., 0]
        rows, last_rows = self._rows(frame, depth), self._rows(frame + steps, depth + steps)
        following = bootstrap = read(last_rows)
        if not with_next:
            following = bootstrap[:0]
        elif longest > 1:
            following = read(self._rows(frame + 1, depth + 1))
        batch = Batch(
            read(rows),
            actions[..., 0].contiguous(),
            rewards[..., 0].contiguous(),
            following,
            n_step_return.float(),
            (gammas**steps * (1 - ended)).float(),
            bootstrap,
            (gammas * (1 - terminals[..., 0])).float(),
            self._allowed(rows),
            self._allowed(last_rows),
        )
        if not horizon:
            return batch
        valid = valid[..., :horizon].contiguous()
        taken = valid.cumsum(2)
        ahead = self._rows(*((first[..., None] + taken).flatten(1) for first in (frame, depth)))
        return batch._replace(
            ahead_action=actions[..., :horizon] * valid,
            ahead_reward=rewards[..., :horizon].where(valid, 0),
            ahead_observation=read(ahead).unflatten(1, (-1, horizon)),
            ahead_valid=valid,
        )

    def _rows(self, frames: Tensor, depths: Tensor) -> Tensor:
        """(members, batch, stack), of the observations whose newest frames have these numbers."""
        if self._packer.stack == 1:
            return (frames % self._slots + self._first_rows)[..., None]
        slots = (frames[..., None] - self._ages) % self._slots
        slots = slots.where(self._ages < depths[..., None], self._slots)
        return slots + self._first_rows[..., None]

    def _read(self, rows: Tensor) -> Tensor:
        if self.stacked_frames is not None:
            return gather_stacks(self.stacked_frames, rows)
        return self._frames[rows].view(*rows.shape[:2], *self._packer.shape)

    def _allowed(self, rows: Tensor) -> Tensor | None:
        return None if self._masks is None else self._masks[rows[..., -1]]

    def get_state(self, member: int) -> State:
        counts = self._counts[:, member, 0].cpu().numpy().copy()
        rows, places = self._spans(member, int(counts[1]))
        columns = dict(zip(_COLUMNS, self._table[places].cpu().numpy().T, strict=True))
        columns["reward"] = self._rewards[places].cpu().numpy()
        masks = {} if self._masks is None else {"masks": self._masks[rows].cpu().numpy()}
        return masks | {
            "frames": self._frames[rows].cpu().numpy(),
            **{name: columns[name].astype(TRANSITION[name]) for name in TRANSITION.names or ()},
            "counts": counts,
        }

    def set_state(self, member: int, state: State) -> None:
        """In place, because graphs hold these addresses."""
        check_capacity(state, self.capacity, self._slots)
        self.added, written = state["counts"][:2].tolist()
        rows, places = self._spans(member, written)
        pairs = [
            (self._counts[:, member, 0], state["counts"]),
            (self._table[places], np.stack([state[name] for name in _COLUMNS], 1)),
            (self._rewards[places], state["reward"].copy()),
            (self._frames[rows], state["frames"]),
        ]
        pairs += [] if self._masks is None else [(self._masks[rows], state["masks"])]
        for tensor, array in pairs:
            tensor.copy_(torch.from_numpy(np.require(array, requirements=("C", "W"))))

    def _spans(self, member: int, written: int) -> tuple[slice, slice]:
        """The member's frames and transitions that are filled."""
        row, place = member * (self._slots + 2), member * self.capacity
        rows = slice(row, row + min(written, self._slots))
        return rows, slice(place, place + min(self.added, self.capacity))
