"""Plays each member's lanes into a store of experience, such as the replay."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from qsweep_algos.agent import State
from qsweep_algos.deep.members import Members
from qsweep_algos.deep.replay.episodes import UNSEEDED, EpisodeLog, Ints
from qsweep_algos.envs.running_statistics import Statistics
from qsweep_algos.envs.vector.factory import Pauses, make_vector_env
from qsweep_algos.envs.vector.twins import Twin

TWIN = "twin"  # in the state of a lane that a GPU stepped: the env's own state, and the score


class Experience(Protocol):
    """As `Replay`. Under `action_mask`, a call's last argument is the observations' masks."""

    @property
    def begin(self) -> Callable[..., None]: ...

    @property
    def add(self) -> Callable[..., None]: ...


class Collector:
    """Lane k of member m is number m·lanes_per_seed + k."""

    def __init__(self, members: Members, store: Experience, lanes_per_seed: int = 1) -> None:
        plan, seeds = members.plan, members.seeds
        self._plan, self._store = plan, store
        self._pack, task = plan.packer.pack, plan.task
        count, masked = len(seeds) * lanes_per_seed, plan.settings.action_mask
        pauses: Pauses = "never" if lanes_per_seed == 1 else "seldom"
        games = [env for env in members.envs for _ in range(lanes_per_seed)]
        self._lanes = make_vector_env(
            games[0], count, masked, task.threads, pauses, plan.clears_stack, games
        )
        self._everyone = self._stepping = np.arange(count)
        self._first_lanes = range(0, count, lanes_per_seed)
        self._episodes = EpisodeLog(seeds, lanes_per_seed)
        self.firsts = np.ones(count, np.bool_)  # whose episode is new. Its reader clears it
        self.observations = self._pack(self._lanes.reset(self._everyone, self._episodes.seeds()))
        self.masks = self._lanes.masks(self._everyone) if masked else None  # (lanes, actions)
        store.begin(self._everyone, self.observations, *self._masks(self._everyone))

    def step(self, actions: Ints, lanes: Ints | None = None) -> None:
        """Of all lanes, unless some are named. Actions count from 0."""
        self.send(actions, lanes)
        self.receive()

    def send(self, actions: Ints, lanes: Ints | None = None) -> None:
        """Begins a step, which `receive` completes. Atari's emulator runs in between."""
        self._stepping, self._actions = self._everyone if lanes is None else lanes, actions
        first = self._plan.first_action
        self._lanes.send(self._stepping, actions + first if first else actions)

    def receive(self) -> None:
        plan, lanes, step = self._plan, self._stepping, self._lanes.receive()
        observations = self._pack(step.observations)
        if lanes is self._everyone:
            self.observations = observations
        else:
            self.observations[lanes] = observations
        rewards = step.rewards
        if plan.clip_rewards and np.count_nonzero(rewards):  # Most steps pay nothing.
            rewards = rewards.clip(-1, 1)
        terminals = step.terminated | step.life_lost if plan.is_atari else step.terminated
        self._store.add(self._actions, rewards, terminals, observations, *self._masks(lanes))
        over = step.terminated | step.truncated
        if len(ended := self._episodes.note(lanes, self._actions, self._lanes.scores(step), over)):
            self._next_episode(ended, self._lanes.steps_between_seeds)
        if plan.clears_stack and (lost := step.life_lost & ~over).any():
            self._store.begin(lanes[lost], observations[lost])

    def _masks(self, lanes: Ints) -> list[NDArray[np.bool_]]:
        """Reads them anew, as the store's last argument."""
        if self.masks is None:
            return []
        self.masks[lanes] = masks = self._lanes.masks(lanes)
        return [masks]

    def _next_episode(self, lanes: Ints, unseeded_steps: int = 0) -> None:
        seeds: Any = self._episodes.begin(lanes, unseeded_steps)
        if unseeded_steps:
            seeds = [None if seed == UNSEEDED else seed for seed in seeds.tolist()]
        self.observations[lanes] = firsts = self._pack(self._lanes.reset(lanes, seeds))
        self.firsts[lanes] = True
        self._store.begin(lanes, firsts, *self._masks(lanes))

    def recent_returns(self) -> NDArray[np.float64]:
        """For each member."""
        return self._episodes.recent_returns()

    def statistics(self) -> list[Statistics]:
        """For each member, those of its first lane's wrappers."""
        return [self._lanes.statistics(lane) for lane in self._first_lanes]

    def get_state(self, lane: int) -> State:
        state = self._episodes.get_state(lane) | {"observation": self.observations[lane]}
        saved = self._lanes.saved_statistics(lane)
        return state | {"statistics": saved} if saved else state

    def set_state(self, states: Sequence[State]) -> bool:
        """Of every lane, after the store's own. False if an episode was restarted.

        It replays the episodes so far, and an env that ignores its seed ends up elsewhere.
        """
        for lane, state in enumerate(states):
            self._episodes.set_state(lane, state)
            self.observations[lane] = state["observation"]
            self._lanes.load_statistics(lane, state.get("statistics", {}))
        first, strayed = self._plan.first_action, np.ones(len(states), np.bool_)
        actions = [(state["actions"] + first).tolist() for state in states]
        placed = [lane for lane, state in enumerate(states) if TWIN in state]
        for lane in placed if isinstance(self._lanes, Twin) else ():
            actions[lane] = []
        seeds = self._episodes.seeds().tolist()
        for lane, reached in enumerate(self._lanes.restore_all(seeds, actions)):
            if reached is not None:
                observation, self._episodes.scores[lane] = reached
                packed = self._pack([observation])[0]
                strayed[lane] = not np.array_equal(packed, self.observations[lane], True)
        if isinstance(self._lanes, Twin):
            for lane, state in ((lane, states[lane]) for lane in placed):
                self._lanes.place(lane, state[TWIN][:-1], len(state["actions"]))
                self._episodes.scores[lane], strayed[lane] = state[TWIN][-1], False
        if strayed.any():
            self._next_episode(np.flatnonzero(strayed))
        self._masks(self._everyone)
        return not strayed.any()

    def close(self) -> None:
        self._lanes.close()
