"""Lanes that are rows of arrays, and that compiled code advances."""

from abc import abstractmethod
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from qsweep_algos.compiling import compiled, inlined
from qsweep_algos.envs.vector import pcg
from qsweep_algos.envs.vector.base import Batch, Step, VectorEnv
from qsweep_algos.mdp.finite import FiniteMDP, Ints

_NO_LIMIT = 2**62
_UNSEEDED = -1


class CompiledVectorEnv(VectorEnv):
    """Each lane has the random stream that its env would have, and a clock for the time limit."""

    def __init__(self, actions: int, count: int, time_limit: int | None) -> None:
        self.action_space, self._actions = gym.spaces.Discrete(actions), actions
        self.limit = time_limit or _NO_LIMIT
        self._clocks = np.zeros(count, np.int64)
        self._streams = np.random.default_rng().integers(2**63, size=(count, pcg.WORDS), dtype="u8")
        self._streams |= np.uint64(1)

    def reset(self, lanes: Batch, seeds: Batch) -> Any:
        if not isinstance(seeds, np.ndarray):
            seeds = [_UNSEEDED if seed is None else seed for seed in seeds]
        lanes = np.asarray(lanes, np.int64)
        _restart(self._streams, self._clocks, lanes, np.asarray(seeds, np.int64))
        return self._start(lanes)

    def step(self, lanes: Batch, actions: Batch) -> Step:
        lanes, actions = np.asarray(lanes, np.int64), np.asarray(actions, np.int64)
        rewards, flags = np.empty(len(lanes)), np.zeros((3, len(lanes)), np.bool_)
        if not _tick(self._clocks, self.limit, lanes, actions, self._actions, flags):
            raise ValueError(f"the actions are 0 to {self._actions - 1}, not {actions}")
        observations = self._move(lanes, actions, rewards, flags)
        return Step(observations, rewards, flags[0], flags[1], flags[2])

    @abstractmethod
    def _start(self, lanes: Ints) -> NDArray[Any]: ...

    @abstractmethod
    def _move(self, lanes: Ints, actions: Ints, rewards: Any, flags: Any) -> NDArray[Any]:
        """Fills `rewards`, and `flags[0]` with the terminations. Gives the observations."""


class TableVectorEnv(CompiledVectorEnv):
    """A finite MDP. `observations` are of each state; without them it is seen by its number."""

    def __init__(self, mdp: FiniteMDP, observations: NDArray[Any] | None, count: int) -> None:
        super().__init__(mdp.actions, count, mdp.time_limit)
        self._table = (mdp.indptr, mdp.cumulative, mdp.next_state, mdp.reward, mdp.terminated)
        self._start_cumulative, self._observations = np.cumsum(mdp.start), observations
        self._states = np.zeros(count, np.int64)

    def _start(self, lanes: Ints) -> NDArray[Any]:
        _draw_starts(self._start_cumulative, self._streams, self._states, lanes)
        return self._seen(lanes)

    def _move(self, lanes: Ints, actions: Ints, rewards: Any, flags: Any) -> NDArray[Any]:
        streams, states = self._streams, self._states
        _draw_moves(*self._table, self._actions, streams, states, lanes, actions, rewards, flags)
        return self._seen(lanes)

    def _seen(self, lanes: Ints) -> NDArray[Any]:
        states = self._states[lanes]
        return states if self._observations is None else self._observations[states]


@compiled
def _restart(streams: Any, clocks: Any, lanes: Any, seeds: Any) -> None:
    for i, lane in enumerate(lanes):
        clocks[lane] = 0
        if seeds[i] != _UNSEEDED:
            pcg.seed_stream(streams[lane], seeds[i])


@compiled
def _tick(clocks: Any, limit: int, lanes: Any, actions: Any, most: int, flags: Any) -> bool:
    """Returns whether the actions are valid, since compiled code checks no index."""
    if len(actions) != len(lanes):
        return False
    for i, lane in enumerate(lanes):
        if not 0 <= actions[i] < most:
            return False
        clocks[lane] += 1
        flags[1, i] = clocks[lane] >= limit
    return True


@inlined
def _draw(cumulative: Any, stream: Any) -> Any:
    return np.searchsorted(cumulative, pcg.uniform(stream) * cumulative[-1], side="right")


@compiled
def _draw_starts(cumulative: Any, streams: Any, states: Any, lanes: Any) -> None:
    for lane in lanes:
        states[lane] = _draw(cumulative, streams[lane])


@compiled
def _draw_moves(
    indptr: Any,
    cumulative: Any,
    next_state: Any,
    reward: Any,
    terminated: Any,
    width: int,
    streams: Any,
    states: Any,
    lanes: Any,
    actions: Any,
    rewards: Any,
    flags: Any,
) -> None:
    for i, lane in enumerate(lanes):
        pair = states[lane] * width + actions[i]
        k = indptr[pair] + _draw(cumulative[indptr[pair] : indptr[pair + 1]], streams[lane])
        states[lane], rewards[i], flags[0, i] = next_state[k], reward[k], terminated[k]
