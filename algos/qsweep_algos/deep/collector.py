"""Plays one lane for each member into the replay."""

from collections import deque
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qsweep_algos import seeding
from qsweep_algos.agent import State
from qsweep_algos.deep.architecture import Architecture
from qsweep_algos.deep.replay import Replay
from qsweep_algos.envs.lanes import make_lanes

_RECENT_EPISODES = 20


class Collector:
    """A lane's state is the number of its episode, which gives the reset seed, and the actions."""

    def __init__(self, architecture: Architecture, seeds: tuple[int, ...], replay: Replay) -> None:
        self._architecture, self._replay, self._pack = (
            architecture,
            replay,
            architecture.packer.pack,
        )
        self._lanes = make_lanes(architecture.task.env, len(seeds))
        self._everyone = range(len(seeds))
        self._seeding = [seeding.sequence(seed, "env").generate_state(2).tolist() for seed in seeds]
        self._episode = [0] * len(seeds)
        self._actions: list[list[int]] = [[] for _ in seeds]
        self._score = np.zeros(len(seeds))
        self._recent: list[deque[float]] = [deque(maxlen=_RECENT_EPISODES) for _ in seeds]
        self.observations = self._reset(self._everyone, seeded=True)
        replay.begin(np.arange(len(seeds)), self.observations)

    def _seed(self, member: int) -> int:
        start, stride = self._seeding[member]
        return (start + (stride | 1) * self._episode[member]) % 2**31  # Odd: no seed comes twice.

    def _reset(self, members: Sequence[int], *, seeded: bool) -> NDArray[Any]:
        seeds = [self._seed(member) if seeded else None for member in members]
        return self._pack(self._lanes.reset(members, seeds))

    def step(self, actions: NDArray[np.int64]) -> None:
        architecture = self._architecture
        for history, action in zip(self._actions, actions.tolist(), strict=True):
            history.append(action)
        step = self._lanes.step(self._everyone, (actions + architecture.first_action).tolist())
        self.observations = self._pack(step.observations)
        self._score += step.rewards
        rewards = step.rewards.clip(-1, 1) if architecture.clip_rewards else step.rewards
        terminals = step.terminated | step.life_lost if architecture.is_atari else step.terminated
        self._replay.add(actions, rewards, terminals, self.observations)
        if len(ended := (step.terminated | step.truncated).nonzero()[0]):
            for member in ended:
                self._recent[member].append(float(self._score[member]))
            # Seeding ALE reloads the ROM, and its episodes are never replayed.
            self._next_episode(ended, seeded=not architecture.is_atari)

    def _next_episode(self, members: NDArray[np.int64], *, seeded: bool) -> None:
        for member in members:
            self._episode[member] += 1
            self._actions[member] = []
        self._score[members] = 0
        firsts = self._reset(members.tolist(), seeded=seeded)
        self.observations[members] = firsts
        self._replay.begin(members, firsts)

    def recent_returns(self) -> NDArray[np.float64]:
        return np.array([np.mean(recent) if recent else np.nan for recent in self._recent])

    def get_state(self, member: int) -> State:
        return {
            "episode": self._episode[member],
            "actions": np.array(self._actions[member], np.int32),
            "observation": self.observations[member],
            "recent_returns": np.array(self._recent[member]),
        }

    def set_state(self, member: int, state: State) -> bool:
        """After the replay's own. Returns whether the episode in progress goes on."""
        self._episode[member] = int(state["episode"])
        self._actions[member] = state["actions"].tolist()
        self._recent[member] = deque(state["recent_returns"].tolist(), _RECENT_EPISODES)
        self.observations[member] = state["observation"]
        resumed = not self._architecture.is_atari and self._retrace(member)
        if not resumed:
            self._next_episode(np.array([member]), seeded=True)
        return resumed

    def _retrace(self, member: int) -> bool:
        """Replays the episode so far. An env that ignores its seed ends up elsewhere."""
        actions = [action + self._architecture.first_action for action in self._actions[member]]
        if (reached := self._lanes.restore(member, self._seed(member), actions)) is None:
            return False
        observation, self._score[member] = reached
        return np.array_equal(self._pack([observation])[0], self.observations[member], True)

    def close(self) -> None:
        self._lanes.close()
