"""A finite MDP, stored as a sparse list of outcomes."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from qsweep_algos.errors import InputError

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]

SUM_TOLERANCE = 1e-5  # admits float32 tables and six printed digits; rows are then rescaled
BYTES_PER_OUTCOME = 64  # with the derived arrays


@dataclass(frozen=True, eq=False)
class FiniteMDP:
    """The outcomes of action a in state s are `indptr[pair] : indptr[pair + 1]`, pair = s·A + a.

    Termination belongs to an outcome. Build one with `from_arrays` or `from_outcomes`, which check
    their input. The arrays are read-only, since models are cached and shared.
    """

    states: int
    actions: int
    indptr: Ints
    next_state: Ints
    probability: Floats
    reward: Floats
    terminated: Mask
    start: Floats
    time_limit: int | None = None
    start_is_estimated: bool = False  # counted from resets, for an env that does not state it
    legal: Mask | None = None  # (states, actions); see `restricted`

    def __post_init__(self) -> None:
        for value in vars(self).values():
            if isinstance(value, np.ndarray):
                value.flags.writeable = False

    def __repr__(self) -> str:
        return f"FiniteMDP(states={self.states}, actions={self.actions})"

    @classmethod
    def from_arrays(
        cls,
        P: ArrayLike,
        R: ArrayLike,
        start: ArrayLike | None = None,
        terminal: ArrayLike | None = None,
    ) -> "FiniteMDP":
        """From `P[s, a, s']`, and `R[s, a]` or `R[s, a, s']`. The start is uniform by default.

        Entering a `terminal` state ends the episode, so its own rows are not used.
        """
        table, rewards = _numbers("P", P), _numbers("R", R)
        if table.ndim != 3 or table.shape[0] != table.shape[2] or not table.size:
            hint = ""
            if table.ndim == 3 and table.shape[1] == table.shape[2]:
                hint = " If it is P[a, s, s'], save P.transpose(1, 0, 2)."
            raise InputError(f"P has shape {table.shape}, not (states, actions, states).{hint}")
        states, actions, _ = table.shape
        if rewards.shape not in (table.shape, table.shape[:2]):
            raise InputError(
                f"R has shape {rewards.shape}, but P asks for {table.shape[:2]} or {table.shape}"
            )
        ends = np.zeros(states, bool) if terminal is None else _flags("terminal", terminal, states)
        possible = table != 0
        possible[ends] = False
        possible[ends, :, ends] = True
        s, a, t = np.nonzero(possible)
        paid = np.where(ends[s], 0.0, rewards[s, a] if rewards.ndim == 2 else rewards[s, a, t])
        chance = np.where(ends[s], 1.0, table[s, a, t])
        return cls.from_outcomes(s, a, t, chance, paid, ends[t], start, shape=(states, actions))

    @classmethod
    def from_outcomes(
        cls,
        state: ArrayLike,
        action: ArrayLike,
        next_state: ArrayLike,
        probability: ArrayLike,
        reward: ArrayLike,
        terminated: ArrayLike | None = None,
        start: ArrayLike | None = None,
        *,
        shape: tuple[int, int] | None = None,
    ) -> "FiniteMDP":
        """From one entry for each outcome, in any order. `shape` is (states, actions)."""
        size = np.size(state)
        if not size:
            raise InputError("there are no outcomes")
        s = _indices("state", state, size)
        a = _indices("action", action, size)
        t = _indices("next_state", next_state, size)
        p, r = _numbers("probability", probability, size), _numbers("reward", reward, size)
        ends = _flags("terminated", np.zeros(size) if terminated is None else terminated, size)
        states, actions = shape or (int(s.max()) + 1, int(a.max()) + 1)
        if t.max() >= states:
            raise InputError(f"an outcome leads to state {t.max()}, but the last is {states - 1}")
        if not shape and states * actions > size:
            raise InputError(
                f"{states:,} states and {actions:,} actions need an outcome for each pair, "
                f"but there are only {size:,}"
            )
        if p.min() < 0:
            worst = p.argmin()
            raise InputError(
                f"state {s[worst]}, action {a[worst]} has the negative probability {p[worst]:g}"
            )
        pair = s * actions + a
        sums = np.bincount(pair, p, states * actions)
        if (bad := np.flatnonzero(np.abs(sums - 1) > SUM_TOLERANCE)).size:
            raise InputError(
                f"the probabilities of state {bad[0] // actions}, action {bad[0] % actions} sum to "
                f"{sums[bad[0]]:.8g}, not 1 ({bad.size:,} of {sums.size:,} rows are off)"
            )
        kept = np.flatnonzero(p)
        kept = kept[np.argsort(pair[kept], kind="stable")]
        pair = pair[kept]
        indptr = np.searchsorted(pair, np.arange(states * actions + 1))
        first = _start(start, states)
        return cls(
            states, actions, indptr, t[kept], p[kept] / sums[pair], r[kept], ends[kept], first
        )

    @cached_property
    def pair(self) -> Ints:
        """s·A + a, for each outcome."""
        return _frozen(np.repeat(np.arange(self.states * self.actions), np.diff(self.indptr)))

    @cached_property
    def cumulative(self) -> Floats:
        """The running probability inside each pair, for sampling. Each pair's last is exactly 1."""
        total = self.probability.copy()
        first, count = self.indptr[:-1], np.diff(self.indptr)
        # Rank by rank: one cumulative sum over all pairs would lose digits as it grew.
        for rank in range(1, count.max()):
            first, count = first[count > rank], count[count > rank]
            total[first + rank] += total[first + rank - 1]
        total[self.indptr[1:] - 1] = 1.0
        return _frozen(total)

    @cached_property
    def expected_reward(self) -> Floats:
        """(states, actions)."""
        sums = np.add.reduceat(self.probability * self.reward, self.indptr[:-1])
        return _frozen(sums.reshape(self.states, self.actions))

    @cached_property
    def continuing(self) -> sparse.csr_array:
        """(pairs, states): the probability of moving to a state without the episode ending."""
        on = ~self.terminated
        return sparse.csr_array(
            (self.probability[on], (self.pair[on], self.next_state[on])),
            shape=(self.states * self.actions, self.states),
        )

    def with_ending(self) -> tuple[sparse.csr_array, Floats]:
        """Transitions and expected rewards, an ending being a move to one more, unpaid, state."""
        end, own = self.states, np.arange(self.actions)
        pairs = np.append(self.pair, end * self.actions + own)
        after = np.append(np.where(self.terminated, end, self.next_state), np.full(own.size, end))
        probability = np.append(self.probability, np.ones(own.size))
        transitions = sparse.csr_array((probability, (pairs, after)))
        return transitions, np.vstack([self.expected_reward, np.zeros(self.actions)])

    def restricted(self, legal: Mask) -> "FiniteMDP":
        """The MDP in which only `legal` (states, actions) may be chosen.

        An illegal action gets the outcomes of its state's first legal one, so that what is
        reachable, and the best that can be had, follow from the legal actions alone.
        """
        own = np.where(legal, np.arange(self.actions), legal.argmax(axis=1)[:, None])
        source = (own + self.actions * np.arange(self.states)[:, None]).ravel()
        counts = np.diff(self.indptr)[source]
        indptr = np.append(0, np.cumsum(counts))
        kept = np.arange(indptr[-1]) + np.repeat(self.indptr[source] - indptr[:-1], counts)
        return replace(
            self,
            indptr=indptr,
            next_state=self.next_state[kept],
            probability=self.probability[kept],
            reward=self.reward[kept],
            terminated=self.terminated[kept],
            legal=legal.copy(),
        )

    def merged(self, chosen: Ints, image: Ints) -> "FiniteMDP":
        """The MDP whose state i acts as state `chosen[i]`, and that calls s `image[s]`."""
        rank = np.full(self.states, -1)
        rank[chosen] = np.arange(chosen.size)
        kept = rank[self.pair // self.actions] >= 0
        s, a = np.divmod(self.pair[kept], self.actions)
        smaller = FiniteMDP.from_outcomes(
            rank[s],
            a,
            image[self.next_state[kept]],
            self.probability[kept],
            self.reward[kept],
            self.terminated[kept],
            np.bincount(image, self.start, chosen.size),
        )
        return replace(smaller, time_limit=self.time_limit)

    @cached_property
    def live(self) -> Mask:
        """The states in which an agent can face a choice: reachable, and not terminal."""
        return _frozen(self._acted_in & ~self.terminal)

    @cached_property
    def reachable(self) -> Mask:
        """The states that some episode shows, its last included. The time limit plays no part."""
        seen = self._acted_in.copy()
        seen[self.next_state[self._acted_in[self.pair // self.actions]]] = True
        return _frozen(seen)

    @cached_property
    def terminal(self) -> Mask:
        """The states that are only seen as an episode's last, or that end it unpaid in place."""
        source = self.pair // self.actions
        idle = self.terminated & (self.next_state == source) & (self.reward == 0)
        absorbing = np.bincount(source[~idle], minlength=self.states) == 0
        return _frozen(absorbing | (self.reachable & ~self._acted_in))

    @property
    def nbytes(self) -> int:
        """An estimate that includes the derived arrays."""
        return BYTES_PER_OUTCOME * self.next_state.size + 24 * self.indptr.size

    @cached_property
    def _acted_in(self) -> Mask:
        # One more node, which leads to every start state, makes this a single search.
        root, firsts, on = self.states, np.flatnonzero(self.start), ~self.terminated
        tails = np.concatenate([self.pair[on] // self.actions, np.full(firsts.size, root)])
        heads = np.concatenate([self.next_state[on], firsts])
        graph = sparse.csr_array((np.ones(tails.size), (tails, heads)), shape=(root + 1, root + 1))
        found = np.zeros(root + 1, bool)
        found[sparse.csgraph.breadth_first_order(graph, root, return_predecessors=False)] = True
        return found[:root]


def _frozen(array: NDArray[Any]) -> NDArray[Any]:
    array.flags.writeable = False
    return array


def _numbers(name: str, values: ArrayLike, size: int | None = None) -> Floats:
    array = np.asarray(values)
    if array.dtype.kind not in "biuf":
        raise InputError(f"{name} must hold real numbers, not {array.dtype}")
    if size is not None and array.shape != (size,):
        raise InputError(f"{name} has shape {array.shape}, not ({size},)")
    if not (finite := np.isfinite(array)).all():
        at = np.unravel_index(finite.argmin(), array.shape)
        value = "NaN" if np.isnan(array[at]) else array[at]
        raise InputError(f"{name}[{', '.join(map(str, at))}] is {value}; it must be finite")
    return array.astype(np.float64, copy=False)


def _indices(name: str, values: ArrayLike, size: int) -> Ints:
    array = _numbers(name, values, size)
    if (bad := np.flatnonzero((array < 0) | (array >= 2**31) | (array % 1 != 0))).size:
        raise InputError(f"{name}[{bad[0]}] is {array[bad[0]]:g}, not an index counted from 0")
    return array.astype(np.int64)


def _flags(name: str, values: ArrayLike, size: int) -> Mask:
    array = _numbers(name, values)
    if array.shape != (size,) or not np.isin(array, (0, 1)).all():
        raise InputError(f"{name} must be a mask of {size:,} true or false values")
    return array.astype(bool)


def _start(values: ArrayLike | None, states: int) -> Floats:
    if values is None:
        return np.full(states, 1 / states)
    start = _numbers("start", values)
    if start.shape != (states,) or start.min() < 0:
        raise InputError(f"start must hold a probability for each of the {states:,} states")
    if abs(start.sum() - 1) > SUM_TOLERANCE:
        raise InputError(f"the probabilities in start sum to {start.sum():.8g}, not 1")
    return start / start.sum()
