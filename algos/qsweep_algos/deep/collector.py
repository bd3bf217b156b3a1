"""Plays each member's lanes into a store of experience, such as the replay."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from qsweep_algos import seeding
from qsweep_algos.agent import State
from qsweep_algos.deep.architecture import Architecture
from qsweep_algos.envs.choosing import Pauses, make_lanes

Ints = NDArray[np.int64]

_RECENT_EPISODES = 20  # of a member, shared out among its lanes


class Store(Protocol):
    """As `Replay`. Under `action_mask`, a call's last argument is the observations' masks."""

    @property
    def begin(self) -> Callable[..., None]: ...

    @property
    def add(self) -> Callable[..., None]: ...


class Collector:
    """Lane k of member m is number m·lanes_per_seed + k.

    A lane's state is the number of its episode, which gives the reset seed, and the actions since.
    """

    def __init__(
        self,
        architecture: Architecture,
        seeds: tuple[int, ...],
        store: Store,
        lanes_per_seed: int = 1,
    ) -> None:
        self._architecture, self._store, self._members = architecture, store, len(seeds)
        self._pack, task = architecture.packer.pack, architecture.task
        count, masked = len(seeds) * lanes_per_seed, architecture.settings.action_mask
        pauses: Pauses = "never" if lanes_per_seed == 1 else "seldom"
        self._lanes = make_lanes(task.env, count, masked, task.threads, pauses)
        self._everyone = self._stepping = np.arange(count)
        words = [seeding.sequence(seed, "env").generate_state(2 * lanes_per_seed) for seed in seeds]
        self._first_seed, stride = np.reshape(words, (count, 2)).astype(np.int64).T
        self._stride = stride | 1  # Odd: no seed comes twice.
        self._episode = np.zeros(count, np.int64)
        self._seeded_episode = np.zeros(count, np.int64)
        self._history = _History(count)
        self._score = np.zeros(count)
        self._recent = np.full((count, -(-_RECENT_EPISODES // lanes_per_seed)), np.nan)
        self._restoring: list[State] = []
        self.observations = self._pack(
            self._lanes.reset(self._everyone, self._seeds(self._everyone))
        )
        self.masks = self._lanes.masks(self._everyone) if masked else None  # (lanes, actions)
        store.begin(self._everyone, self.observations, *self._masks(self._everyone))

    def step(self, actions: Ints, lanes: Ints | None = None) -> None:
        """Of all lanes, unless some are named. Actions count from 0."""
        self.send(actions, lanes)
        self.receive()

    def send(self, actions: Ints, lanes: Ints | None = None) -> None:
        """Begins a step, which `receive` completes. Atari's emulator runs in between."""
        self._stepping, self._actions = self._everyone if lanes is None else lanes, actions
        first = self._architecture.first_action
        self._lanes.send(self._stepping, actions + first if first else actions)
        self._history.append(self._stepping, actions)

    def receive(self) -> None:
        architecture, lanes, step = self._architecture, self._stepping, self._lanes.receive()
        observations = self._pack(step.observations)
        if lanes is self._everyone:
            self.observations = observations
            self._score += step.rewards
        else:
            self.observations[lanes] = observations
            self._score[lanes] += step.rewards
        rewards = step.rewards.clip(-1, 1) if architecture.clip_rewards else step.rewards
        terminals = step.terminated | step.life_lost if architecture.is_atari else step.terminated
        self._store.add(self._actions, rewards, terminals, observations, *self._masks(lanes))
        if len(ended := lanes[step.terminated | step.truncated]):
            recent = self._recent[ended]
            recent[:, :-1], recent[:, -1] = recent[:, 1:], self._score[ended]
            self._recent[ended] = recent
            self._next_episode(ended, self._lanes.steps_between_seeds)

    def _seeds(self, lanes: Ints) -> Ints:
        return (self._first_seed + self._stride * self._seeded_episode)[lanes] % 2**31

    def _masks(self, lanes: Ints) -> list[NDArray[np.bool_]]:
        """Reads them anew, as the store's last argument."""
        if self.masks is None:
            return []
        self.masks[lanes] = masks = self._lanes.masks(lanes)
        return [masks]

    def _next_episode(self, lanes: Ints, unseeded_steps: int = 0) -> None:
        self._episode[lanes] += 1
        self._score[lanes] = 0
        seeded = lanes[self._history.lengths[lanes] >= unseeded_steps] if unseeded_steps else lanes
        self._seeded_episode[seeded] = self._episode[seeded]
        self._history.lengths[seeded] = 0
        seeds: Any = self._seeds(lanes)
        if len(seeded) < len(lanes):
            seeds = np.where(np.isin(lanes, seeded), seeds.astype(object), None).tolist()  # type: ignore[call-overload]
        self.observations[lanes] = firsts = self._pack(self._lanes.reset(lanes, seeds))
        self._store.begin(lanes, firsts, *self._masks(lanes))

    def recent_returns(self) -> NDArray[np.float64]:
        """For each member."""
        kept = (row[~np.isnan(row)] for row in self._recent.reshape(self._members, -1))
        return np.array([scores.mean() if scores.size else np.nan for scores in kept])

    def get_state(self, lane: int) -> State:
        recent = self._recent[lane]
        state = {
            "episode": int(self._episode[lane]),
            "actions": self._history.of(lane),
            "observation": self.observations[lane],
            "recent_returns": recent[~np.isnan(recent)],
        }
        if self._lanes.steps_between_seeds:
            state["seeded_episode"] = int(self._seeded_episode[lane])
        return state

    def set_state(self, lane: int, state: State) -> bool:
        """For every lane in turn, each after the store's own. False if an episode was restarted.

        One emulator may hold all lanes, so they are restored together when the last is given.
        """
        self._restoring[lane:] = [state]
        if lane < len(self._everyone) - 1:
            return True
        states, self._restoring = self._restoring, []
        return self._restore(states)

    def _restore(self, states: Sequence[State]) -> bool:
        """Replays the episodes so far. An env that ignores its seed ends up elsewhere."""
        # Format 1 kept only the last game's actions on Atari, which cannot be replayed.
        known = not self._lanes.steps_between_seeds or "seeded_episode" in states[0]
        self._recent[:] = np.nan
        for lane, state in enumerate(states):
            self._episode[lane] = state["episode"]
            self._seeded_episode[lane] = state.get("seeded_episode", state["episode"])
            self._history.set(lane, state["actions"])
            self.observations[lane] = state["observation"]
            if count := len(state["recent_returns"]):
                self._recent[lane, -count:] = state["recent_returns"]
        first, strayed = self._architecture.first_action, np.ones(len(states), np.bool_)
        actions = [(state["actions"] + first).tolist() for state in states]
        seeds = self._seeds(self._everyone).tolist()
        for lane, reached in enumerate(self._lanes.restore_all(seeds, actions) if known else ()):
            if reached is not None:
                observation, self._score[lane] = reached
                packed = self._pack([observation])[0]
                strayed[lane] = not np.array_equal(packed, self.observations[lane], True)
        if strayed.any():
            self._next_episode(np.flatnonzero(strayed))
        self._masks(self._everyone)
        return not strayed.any()

    def close(self) -> None:
        self._lanes.close()


class _History:
    """Each lane's actions since it was last seeded."""

    def __init__(self, lanes: int) -> None:
        self.lengths = np.zeros(lanes, np.int64)
        self._actions = np.zeros((lanes, 0), np.int32)
        self._room = 0  # appends that are sure to fit

    def append(self, lanes: Ints, actions: Ints) -> None:
        if not self._room:
            self._make_room()
        self._room -= 1
        lengths = self.lengths[lanes]
        self._actions[lanes, lengths] = actions
        self.lengths[lanes] = lengths + 1

    def of(self, lane: int) -> NDArray[np.int32]:
        return self._actions[lane, : self.lengths[lane]].copy()

    def set(self, lane: int, actions: NDArray[np.int32]) -> None:
        self.lengths[lane] = len(actions)
        self._make_room()
        self._actions[lane, : len(actions)] = actions

    def _make_room(self) -> None:
        longest, width = int(self.lengths.max()), self._actions.shape[1]
        if width < longest + 256:
            self._actions = np.pad(self._actions, ((0, 0), (0, 2 * (longest + 256) - width)))
        self._room = self._actions.shape[1] - longest
