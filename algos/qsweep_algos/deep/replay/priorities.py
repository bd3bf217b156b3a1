"""Prioritised replay (Schaul et al. 2016): which transitions to draw, and how to weigh them."""

import itertools
import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from qsweep_algos.agent import State
from qsweep_algos.compiling import compiled
from qsweep_algos.deep.replay.frames import Replay

FLOOR = 1e-6  # added to each error, so that every transition can be drawn again
CEILING = 1e30  # for a diverged seed, whose errors may be NaN
_FAN = 8  # A node's children fill one cache line.


class Priorities:
    """For each member, a tree of sums over one leaf for each of the replay's slots.

    A sum is always added afresh from its children. So no rounding builds up, and the leaves are
    all the state.
    """

    def __init__(self, replay: Replay, members: int, capacity: int, alpha: float) -> None:
        self._replay, self._capacity, self._alpha = replay, capacity, alpha
        self._starts = _level_starts(capacity)
        self._tree = np.zeros((members, self._starts[-1]))
        self._largest = np.ones(members)  # so far: a new transition's priority
        self._known = np.zeros((members, 2), np.int64)  # the replay's oldest and added, last seen
        self._betas = np.zeros(members)
        self._drawn = np.zeros((members, 0), np.int64)

    def draw(
        self, uniforms: NDArray[np.float64], beta: ArrayLike
    ) -> tuple[NDArray[np.float64], NDArray[np.float32]]:
        """Uniforms for `Replay.sample` that choose by priority, and the importance weights.

        `beta` is a number, or one for each member.
        """
        self._catch_up()
        self._betas[:] = beta
        self._drawn, places, weights = _draw(
            self._tree, self._starts, self._known, self._capacity, uniforms, self._betas
        )
        return places, weights

    def update(self, errors: NDArray[np.float32]) -> None:
        """Of the last draw. The replay may have grown since, as the leaves have not."""
        _update(self._tree, self._starts, self._largest, self._drawn, errors, self._alpha)

    def _catch_up(self) -> None:
        oldest, added = self._replay.oldest, self._replay.added
        _follow(self._tree, self._starts, self._largest, self._known, oldest, added, self._capacity)

    def get_state(self, member: int) -> State:
        self._catch_up()
        leaves = self._tree[member, : min(self._replay.added, self._capacity)]
        return {"priorities": leaves, "largest_priority": float(self._largest[member])}

    def set_state(self, member: int, state: State) -> None:
        """After the replay's own. In a state without priorities, all transitions count as new."""
        tree = self._tree[member]
        tree[:], self._known[member], self._largest[member] = 0, 0, 1
        if "priorities" in state:
            tree[: len(state["priorities"])] = state["priorities"]
            self._known[member] = self._replay.oldest[member], self._replay.added
            self._largest[member] = state["largest_priority"]
            _sum_all(tree, self._starts)


def priority_bytes(capacity: int) -> int:
    return 8 * int(_level_starts(capacity)[-1])


def _level_starts(capacity: int) -> NDArray[np.int64]:
    """From the leaves up to the root's children, and then the end. Each is whole families."""
    sizes = [_FAN * math.ceil(capacity / _FAN)]
    while sizes[-1] > _FAN:
        sizes.append(_FAN * math.ceil(sizes[-1] / _FAN**2))
    return np.array([0, *itertools.accumulate(sizes)])


@compiled
def _family(tree: Any, first: int) -> float:
    a, b = tree[first] + tree[first + 1], tree[first + 2] + tree[first + 3]
    c, d = tree[first + 4] + tree[first + 5], tree[first + 6] + tree[first + 7]
    return (a + b) + (c + d)


@compiled
def _sum_above(tree: Any, starts: Any, slots: Any) -> None:
    """Level by level, so that the processor can fetch many families at once."""
    for level in range(len(starts) - 2):
        for slot in slots:
            parent = slot >> 3 * (level + 1)
            tree[starts[level + 1] + parent] = _family(tree, starts[level] + _FAN * parent)


@compiled
def _sum_all(tree: Any, starts: Any) -> None:
    _sum_above(tree, starts, np.arange(0, starts[1], _FAN))


@compiled
def _follow(
    trees: Any, starts: Any, largest: Any, known: Any, oldest: Any, added: int, capacity: int
) -> None:
    """Forgotten transitions get no priority, and new ones the largest."""
    for m in range(len(trees)):
        gone = np.arange(known[m, 0], min(oldest[m], known[m, 1])) % capacity
        new = np.arange(max(oldest[m], known[m, 1]), added) % capacity
        for slots, priority in (gone, 0.0), (new, float(largest[m])):
            for slot in slots:
                trees[m, slot] = priority
            _sum_above(trees[m], starts, slots)
        known[m, 0], known[m, 1] = oldest[m], added


@compiled
def _draw(trees: Any, starts: Any, known: Any, capacity: int, uniforms: Any, betas: Any) -> Any:
    members, size = uniforms.shape
    slots = np.zeros((members, size), np.int64)
    places, weights = np.empty((members, size)), np.empty((members, size), np.float32)
    for m in range(members):
        tree, node = trees[m], slots[m]
        # Just under the total, so that rounding cannot lead past the last leaf with a priority.
        mass = uniforms[m] * (_family(tree, starts[-2]) * (1 - 1e-12))
        for level in range(len(starts) - 2, -1, -1):
            for b in range(size):
                first, child, passed, running = starts[level] + _FAN * node[b], 0, 0.0, 0.0
                for k in range(_FAN - 1):  # No branch, as none could be predicted.
                    running += tree[first + k]
                    beyond = running <= mass[b]
                    child += beyond
                    passed = running if beyond else passed
                while child and tree[first + child] == 0:
                    child -= 1
                node[b], mass[b] = _FAN * node[b] + child, mass[b] - passed
        oldest, count, least = known[m, 0], known[m, 1] - known[m, 0], np.inf
        start = oldest % capacity
        for b in range(size):
            least = min(least, tree[node[b]])
        for b in range(size):
            age = node[b] - start + (capacity if node[b] < start else 0)
            places[m, b] = (age + 0.5) / count
            weights[m, b] = _power(least / tree[node[b]], betas[m])
    return slots, places, weights


@compiled
def _update(trees: Any, starts: Any, largest: Any, slots: Any, errors: Any, alpha: float) -> None:
    for m in range(len(trees)):
        for b in range(slots.shape[1]):
            error = float(errors[m, b])
            priority = _power(error + FLOOR if error < CEILING else CEILING, alpha)
            trees[m, slots[m, b]], largest[m] = priority, max(largest[m], priority)
        _sum_above(trees[m], starts, slots[m])


@compiled
def _power(base: float, exponent: float) -> float:
    return math.sqrt(base) if exponent == 0.5 else base**exponent
