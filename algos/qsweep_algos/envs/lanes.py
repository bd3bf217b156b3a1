"""Copies of an env, side by side, that are reset and stepped as arrays. Each copy is a lane."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from qsweep_algos.envs.spec import EnvSpec


class Step(NamedTuple):
    """An entry for each lane that was stepped. An ending gives the episode's true last state."""

    observations: Sequence[Any]
    rewards: NDArray[np.float64]
    terminated: NDArray[np.bool_]
    truncated: NDArray[np.bool_]
    life_lost: NDArray[np.bool_]  # ends the learner's episode, but not the game


class Lanes(ABC):
    """Observations and actions are the env's own. No lane resets by itself.

    An env cannot be saved, so a lane's state is its reset seed and the actions taken since.
    """

    action_space: gym.Space

    @abstractmethod
    def reset(self, lanes: Sequence[int], seeds: Sequence[int | None]) -> Sequence[Any]:
        """These lanes' first observations. With a seed of None, a lane's stream goes on."""

    @abstractmethod
    def step(self, lanes: Sequence[int], actions: Sequence[Any]) -> Step: ...

    @abstractmethod
    def close(self) -> None: ...

    def restore(self, lane: int, seed: int, actions: Sequence[Any]) -> tuple[Any, float] | None:
        """The observation and the score that the actions lead to; None if they end the episode."""
        observation, score = self.reset([lane], [seed])[0], 0.0
        for action in actions:
            step = self.step([lane], [action])
            if step.terminated[0] or step.truncated[0]:
                return None
            observation, score = step.observations[0], score + float(step.rewards[0])
        return observation, score


class PythonLanes(Lanes):
    """Any Gymnasium envs, stepped in turn."""

    def __init__(self, envs: Sequence[gym.Env]) -> None:
        self._envs, self.action_space = envs, envs[0].action_space

    def reset(self, lanes: Sequence[int], seeds: Sequence[int | None]) -> list[Any]:
        return [self._envs[i].reset(seed=seed)[0] for i, seed in zip(lanes, seeds, strict=True)]

    def step(self, lanes: Sequence[int], actions: Sequence[Any]) -> Step:
        results = [self._envs[i].step(action) for i, action in zip(lanes, actions, strict=True)]
        observations, rewards, terminated, truncated, infos = zip(*results, strict=True)
        lost = [info.get("life_lost", False) for info in infos]
        flags = np.array((terminated, truncated, lost), np.bool_)
        return Step(observations, np.array(rewards, np.float64), flags[0], flags[1], flags[2])

    def close(self) -> None:
        for env in self._envs:
            env.close()


def make_lanes(spec: EnvSpec, count: int) -> Lanes:
    return PythonLanes([spec.make() for _ in range(count)])
