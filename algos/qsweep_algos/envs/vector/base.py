"""Copies of an env, side by side, that are reset and stepped as arrays. Each copy is a lane."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from qsweep_algos.envs.masks import legal_actions
from qsweep_algos.envs.running_statistics import (
    OWN_REWARD,
    Statistics,
    as_json,
    freeze,
    from_json,
    keeper_of,
)

Batch = Sequence[Any] | NDArray[Any]
"""An entry for each of some lanes. Arrays are the faster."""

Reached = tuple[Any, float] | None
"""The observation and the score that some actions lead to; None if they end the episode."""


class Step(NamedTuple):
    """An entry for each lane that was stepped. An ending gives the episode's true last state."""

    observations: Any
    rewards: NDArray[np.float64]
    terminated: NDArray[np.bool_]
    truncated: NDArray[np.bool_]
    life_lost: NDArray[np.bool_]  # ends the learner's episode, but not the game


class VectorEnv(ABC):
    """Observations and actions are the env's own. No lane resets by itself.

    An env cannot be saved, so a lane's state is its reset seed and the actions taken since.
    """

    action_space: gym.Space
    steps_between_seeds = 0  # where seeding is slow: episodes go unseeded until so many steps pass

    @abstractmethod
    def reset(self, lanes: Batch, seeds: Batch) -> Any:
        """These lanes' first observations. With a seed of None, a lane's stream goes on."""

    @abstractmethod
    def step(self, lanes: Batch, actions: Batch) -> Step: ...

    def send(self, lanes: Batch, actions: Batch) -> None:
        """With `receive`, a step in two halves. Lanes with threads of their own work in between."""
        self._sent = lanes, actions

    def receive(self) -> Step:
        return self.step(*self._sent)

    def action_space_of(self, lane: int) -> gym.Space:
        """Lanes may play different Atari games."""
        return self.action_space

    def masks(self, lanes: Batch) -> NDArray[np.bool_]:
        """(lanes, actions): what each may do next, by `info["action_mask"]`. Made `masked` only."""
        raise NotImplementedError

    def scores(self, step: Step) -> NDArray[np.float64]:
        """What the latest step adds to the returns: its rewards, before any running statistics."""
        return step.rewards

    def statistics(self, lane: int) -> Statistics:
        """Of the lane's wrappers that remember earlier episodes."""
        return {}

    def freeze(self, lane: int, statistics: Statistics) -> None:  # noqa: B027
        """The lane makes its observations with these from now on."""

    def saved_statistics(self, lane: int) -> dict[str, Any]:
        """As JSON, from before the episode in progress, which `restore` then plays again."""
        return {}

    def load_statistics(self, lane: int, saved: dict[str, Any]) -> None:  # noqa: B027
        """Before `restore`."""

    def close(self) -> None:  # noqa: B027
        pass

    def restore(self, lane: int, seed: int, actions: Batch) -> Reached:
        observation, score = self.reset([lane], [seed])[0], 0.0
        for action in actions:
            step = self.step([lane], [action])
            if step.terminated[0] or step.truncated[0]:
                return None
            observation, score = step.observations[0], score + float(self.scores(step)[0])
        return observation, score

    def restore_all(self, seeds: Sequence[int], actions: Sequence[Batch]) -> list[Reached]:
        return [self.restore(i, *each) for i, each in enumerate(zip(seeds, actions, strict=True))]


class SerialVectorEnv(VectorEnv):
    """Any Gymnasium envs, stepped in turn."""

    def __init__(self, envs: Sequence[gym.Env]) -> None:
        self._envs, self.action_space = envs, envs[0].action_space
        self._infos: list[dict[str, Any] | None] = [None] * len(envs)  # None at a terminal state
        self._keepers = [keeper for env in envs if (keeper := keeper_of(env))]
        self._own_rewards: list[float] = []

    def reset(self, lanes: Batch, seeds: Batch) -> list[Any]:
        observations = []
        for i, seed in zip(_plain(lanes), _plain(seeds), strict=True):
            observation, self._infos[i] = self._envs[i].reset(seed=seed)
            observations.append(observation)
        return observations

    def step(self, lanes: Batch, actions: Batch) -> Step:
        results = []
        for i, action in zip(_plain(lanes), _plain(actions), strict=True):
            results.append(result := self._envs[i].step(action))
            self._infos[i] = None if result[2] else result[4]
        observations, rewards, terminated, truncated, infos = zip(*results, strict=True)
        if self._keepers:
            self._own_rewards = [i.get(OWN_REWARD, r) for i, r in zip(infos, rewards, strict=True)]
        lost = [info.get("life_lost", False) for info in infos]
        flags = np.array((terminated, truncated, lost), np.bool_)
        return Step(observations, np.array(rewards, np.float64), flags[0], flags[1], flags[2])

    def masks(self, lanes: Batch) -> NDArray[np.bool_]:
        return np.array([legal_actions(self._infos[i], self.action_space) for i in lanes])

    def scores(self, step: Step) -> NDArray[np.float64]:
        return np.array(self._own_rewards, np.float64) if self._keepers else step.rewards

    def statistics(self, lane: int) -> Statistics:
        return self._keepers[lane].statistics() if self._keepers else {}

    def freeze(self, lane: int, statistics: Statistics) -> None:
        freeze(self._envs[lane], statistics)

    def saved_statistics(self, lane: int) -> dict[str, Any]:
        return as_json(self._keepers[lane].at_reset) if self._keepers else {}

    def load_statistics(self, lane: int, saved: dict[str, Any]) -> None:
        if self._keepers:
            self._keepers[lane].restore(from_json(saved))

    def close(self) -> None:
        for env in self._envs:
            env.close()


class LockstepVectorEnv(VectorEnv):
    """Lanes of one simulator, which can only step them all."""

    def restore_all(self, seeds: Sequence[int], actions: Sequence[Batch]) -> list[Reached]:
        """The actions may span several games. Shorter replays start later, and all end together."""
        assert isinstance(self.action_space, gym.spaces.Discrete)
        everyone, longest = np.arange(len(seeds)), max(map(len, actions))
        starts, idle = np.array([longest - len(each) for each in actions]), self.action_space.start
        moves = np.array([[idle] * n + list(a) for n, a in zip(starts, actions, strict=True)])
        observations, scores = self.reset(everyone, seeds), np.zeros(len(seeds))
        for done, column in enumerate(moves.T, 1):
            step = self.step(everyone, column)
            observations, scores = step.observations, scores + step.rewards
            if len(over := everyone[step.terminated | step.truncated | (starts == done)]):
                again = [seeds[lane] if starts[lane] == done else None for lane in over]
                observations[over], scores[over] = self.reset(over, again), 0
        return list(zip(observations, scores.tolist(), strict=True))


def _plain(batch: Batch) -> Any:
    """Envs expect Python's own numbers."""
    return batch.tolist() if isinstance(batch, np.ndarray) and batch.ndim == 1 else batch
