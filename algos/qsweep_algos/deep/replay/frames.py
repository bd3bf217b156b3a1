"""A replay buffer for each member of a population, which stores every frame once."""

from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from qsweep_algos.agent import State
from qsweep_algos.compiling import compiled, inlined
from qsweep_algos.deep.networks.observations import Packer, stack_of_four
from qsweep_algos.deep.replay.batch import Batch, Masks
from qsweep_algos.errors import InputError

TRANSITION = np.dtype(
    [
        ("frame", np.int64),  # the number of the observation's newest frame; the next one follows
        ("action", np.int32),
        ("reward", np.float32),
        ("depth", np.uint8),  # how many frames of the stack are from this episode, not black
        ("terminal", np.bool_),  # stops bootstrapping
        ("last", np.bool_),  # ends the episode, by termination or by a time limit
    ]
)
_SMALL_FRAME_BYTES = 4096


def frame_slots(capacity: int, packer: Packer) -> int:
    """Each episode has one frame more than it has steps.

    Small frames get room for the shortest episodes. Large ones get room for episodes of 50 steps,
    and shorter ones than that push the oldest transitions out early.
    """
    small = packer.frame_size * np.dtype(packer.dtype).itemsize <= _SMALL_FRAME_BYTES
    return capacity + (capacity if small else capacity // 50) + packer.stack + 2


def replay_bytes(capacity: int, packer: Packer, steps: int | None = None) -> int:
    """For one member. A run of few `steps` never touches the rest of its host memory."""
    held = min(capacity, steps or capacity)
    frame_bytes = packer.frame_size * np.dtype(packer.dtype).itemsize
    return (frame_slots(held, packer) + 1) * frame_bytes + held * TRANSITION.itemsize


def check_capacity(state: State, capacity: int, slots: int) -> None:
    added, written = state["counts"][:2].tolist()
    if (len(state["action"]), len(state["frames"])) != (min(added, capacity), min(written, slots)):
        message = "the checkpoint's replay was filled under another replay_capacity"
        raise InputError(message, ("config", "replay_capacity"))


class Replay:
    """Two rings for each member: frames, and the transitions that point into them."""

    def __init__(self, members: int, capacity: int, packer: Packer, mask_size: int = 0) -> None:
        self._packer, self._capacity = packer, capacity
        self._slots = frame_slots(capacity, packer)
        self._transitions = np.zeros((members, capacity), TRANSITION)
        # Row 0 of each member stays black. Frame number f is in row 1 + f % slots.
        dtype = torch.from_numpy(np.zeros(0, packer.dtype)).dtype
        shape = (members * (self._slots + 1), packer.frame_size)
        self._frames = torch.empty(shape, dtype=dtype).numpy()
        self._frames[:: self._slots + 1] = 0
        self._masks = np.zeros((shape[0], mask_size), np.bool_) if mask_size else None
        self._written = np.zeros(members, np.int64)  # frames
        self._depth = np.zeros(members, np.int64)
        self.oldest = np.zeros(members, np.int64)  # the first transition that is still whole
        self._everyone = np.arange(members)
        counts = self._written, self._depth, self.oldest
        self._n_steps, self._gammas = np.ones(members, np.int64), np.ones(members)
        self._rings = self._transitions, *counts, self._slots, packer.stack
        self.added = 0  # transitions, the same for every member

    def begin(
        self, members: NDArray[np.int64], observations: NDArray[Any], masks: Masks = None
    ) -> None:
        """These members start a new episode. One that was in progress ends as a truncation."""
        self._write(_restart(self._rings, self.added, members), observations, masks)

    def add(
        self,
        actions: NDArray[np.int64],
        rewards: NDArray[np.float64],
        terminals: NDArray[np.bool_],
        next_observations: NDArray[Any],
        next_masks: Masks = None,
    ) -> None:
        """One step of every member. At an episode's end, give its true last observation."""
        rows = _record(self._rings, self.added, self._everyone, actions, rewards, terminals)
        self.added += 1
        self._write(rows, next_observations, next_masks)

    def sample(
        self,
        uniforms: NDArray[np.float64],
        n_step: ArrayLike,
        gamma: ArrayLike,
        *,
        with_next: bool = True,
        horizon: int = 0,
    ) -> Batch:
        """The transitions that `uniforms` (members, batch) choose, from oldest (0) to newest (1).

        `n_step` and `gamma` are numbers, or one for each member. A return is shorter at the end
        of an episode or of the data. Unless `with_next`, `next_observation` is empty.
        """
        self._n_steps[:], self._gammas[:], stack = n_step, gamma, self._packer.stack
        chosen = self._transitions, self.oldest, self.added, self._slots, stack, uniforms
        rows, actions, numbers = _look_up(*chosen, self._n_steps, self._gammas)
        observation, bootstrap = self._read(rows[0]), self._read(rows[2])
        following = bootstrap[:0]
        if with_next:
            following = (
                bootstrap if isinstance(n_step, int) and n_step == 1 else self._read(rows[1])
            )
        reward, n_step_return, discount, step_discount = map(torch.from_numpy, numbers)
        one_step = observation, torch.from_numpy(actions), reward, following
        batch = Batch(*one_step, n_step_return, discount, bootstrap, step_discount)
        if horizon:
            ahead, *steps = _look_ahead(*chosen, horizon)
            frames = self._read(ahead.reshape(len(ahead), -1, self._packer.stack))
            action, reward, valid = map(torch.from_numpy, steps)
            batch = batch._replace(
                ahead_action=action,
                ahead_reward=reward,
                ahead_observation=frames.unflatten(1, (-1, horizon)),
                ahead_valid=valid,
            )
        if self._masks is None:
            return batch
        mask, bootstrap_mask = map(torch.from_numpy, self._masks[rows[::2, ..., -1]])
        return batch._replace(mask=mask, bootstrap_mask=bootstrap_mask)

    def _write(self, rows: NDArray[np.int64], observations: NDArray[Any], masks: Masks) -> None:
        frames = self._packer.newest_frames(observations)
        if self._masks is not None:
            self._masks[rows] = masks
        self._frames[rows] = frames

    def _read(self, rows: NDArray[np.int64]) -> Tensor:
        """(members, batch, stack) rows of frames, as packed observations."""
        shape = (*rows.shape[:2], *self._packer.shape)
        if self._packer.stack == 1:
            frames = self._frames.take(rows, axis=0)
        else:
            frames = stack_of_four(self._frames, rows.reshape(-1, 4))
        return torch.from_numpy(frames.reshape(shape))

    def get_state(self, member: int) -> State:
        first = member * (self._slots + 1) + 1
        filled = self._frames[first : first + min(self._written[member], self._slots)]
        transitions = self._transitions[member, : self.added]
        masks = {} if self._masks is None else {"masks": self._masks[first : first + len(filled)]}
        return masks | {
            "frames": filled,
            **{name: transitions[name] for name in TRANSITION.names or ()},
            "counts": np.array(
                [self.added, self._written[member], self._depth[member], self.oldest[member]]
            ),
        }

    def set_state(self, member: int, state: State) -> None:
        added, written, depth, oldest = state["counts"].tolist()
        check_capacity(state, self._capacity, self._slots)
        self.added = added
        self._written[member], self._depth[member], self.oldest[member] = written, depth, oldest
        for name in TRANSITION.names or ():
            self._transitions[name][member, :added] = state[name]
        first = member * (self._slots + 1) + 1
        rows = slice(first, first + len(state["frames"]))
        if self._masks is not None:
            self._masks[rows] = state["masks"]
        self._frames[rows] = state["frames"]


@compiled
def _restart(rings: Any, added: int, members: Any) -> Any:
    transitions, _, depth = rings[:3]
    for m in members:
        depth[m] = 0
        if added:
            transitions[m, (added - 1) % transitions.shape[1]]["last"] = True
    return _claim_rows(rings, added, members)


@compiled
def _record(rings: Any, added: int, members: Any, actions: Any, rewards: Any, ends: Any) -> Any:
    transitions, written, depth = rings[:3]
    for m in members:
        transition = transitions[m, added % transitions.shape[1]]
        transition["frame"] = written[m] - 1
        transition["depth"] = depth[m]
        transition["action"] = actions[m]
        transition["reward"] = rewards[m]
        transition["terminal"] = transition["last"] = ends[m]
    return _claim_rows(rings, added + 1, members)


@inlined
def _claim_rows(rings: Any, added: int, members: Any) -> Any:
    """The rows for these members' next frames. Forgets the transitions that this overwrites."""
    transitions, written, depth, oldest, slots, stack = rings
    capacity = transitions.shape[1]
    rows = np.empty_like(members)
    for i, m in enumerate(members):
        rows[i] = m * (slots + 1) + 1 + written[m] % slots
        written[m] += 1
        depth[m] = min(depth[m] + 1, stack)
        oldest[m] = max(oldest[m], added - capacity)
        while oldest[m] < added - 1:
            transition = transitions[m, oldest[m] % capacity]
            if transition["frame"] - transition["depth"] + 1 >= written[m] - slots:
                break
            oldest[m] += 1
    return rows


@compiled
def _look_up(
    transitions: Any,
    oldest: Any,
    added: int,
    slots: int,
    stack: int,
    uniforms: Any,
    n_steps: Any,
    gammas: Any,
) -> Any:
    """Rows of the three observations; actions; reward, n-step return and both discounts."""
    members, size = uniforms.shape
    capacity = transitions.shape[1]
    rows = np.empty((3, members, size, stack), np.int64)
    actions, starts = np.empty((members, size), np.int64), np.empty(size, np.int64)
    numbers = np.empty((4, members, size), np.float32)
    for m in range(members):
        black, n_step, gamma = m * (slots + 1), n_steps[m], gammas[m]
        for b in range(size):  # In so short a loop, the waits for memory overlap.
            starts[b] = oldest[m] + int(uniforms[m, b] * (added - oldest[m]))
            actions[m, b] = transitions[m, starts[b] % capacity]["action"]
        for b, start in enumerate(starts):
            first = final = transitions[m, start % capacity]
            total, discount, steps = float(first["reward"]), gamma, 1
            while steps < n_step and start + steps < added and not final["last"]:
                final = transitions[m, (start + steps) % capacity]
                total += discount * final["reward"]
                discount *= gamma
                steps += 1
            numbers[0, m, b] = first["reward"]
            numbers[1, m, b] = total
            numbers[2, m, b] = 0.0 if final["terminal"] else discount
            numbers[3, m, b] = 0.0 if first["terminal"] else gamma
            slot = first["frame"] % slots
            for which in range(3):
                ahead = steps if which == 2 else which
                for age in range(stack):
                    near = slot + ahead - age  # Division is slow, and seldom needed.
                    row = black + 1 + (near if 0 <= near < slots else near % slots)
                    rows[which, m, b, -1 - age] = row if age < first["depth"] + ahead else black
    return rows, actions, numbers


@compiled
def _look_ahead(
    transitions: Any, oldest: Any, added: int, slots: int, stack: int, uniforms: Any, horizon: int
) -> Any:
    """Rows of the following states; the actions and rewards that lead there; which are real."""
    shape, capacity = (*uniforms.shape, horizon), transitions.shape[1]
    rows, actions = np.empty((*shape, stack), np.int64), np.zeros(shape, np.int64)
    rewards, valid = np.zeros(shape, np.float32), np.zeros(shape, np.bool_)
    for m in range(shape[0]):
        black = m * (slots + 1)
        for b in range(shape[1]):
            start = oldest[m] + int(uniforms[m, b] * (added - oldest[m]))
            step, going = transitions[m, start % capacity], True
            for k in range(horizon):
                if going:
                    step = transitions[m, (start + k) % capacity]
                    actions[m, b, k], rewards[m, b, k] = step["action"], step["reward"]
                    valid[m, b, k], going = True, not step["last"] and start + k + 1 < added
                for age in range(stack):
                    row = black + 1 + (step["frame"] + 1 - age) % slots
                    rows[m, b, k, -1 - age] = row if age <= step["depth"] else black
    return rows, actions, rewards, valid
