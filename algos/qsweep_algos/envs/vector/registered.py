"""Lanes on the vector env that a user's env registers as its `vector_entry_point`."""

import warnings
from typing import Any

import gymnasium as gym
import numpy as np

from qsweep_algos.envs.spec import EnvSpec
from qsweep_algos.envs.vector.base import Batch, LockstepVectorEnv, Step
from qsweep_algos.errors import InputError


class RegisteredVectorEnv(LockstepVectorEnv):
    """Every reset must be seeded for a lane to be able to pause."""

    def __init__(self, spec: EnvSpec, count: int) -> None:
        entry, self._label = spec.registration(), spec.label
        with warnings.catch_warnings(action="ignore"):  # on autoreset, which is never left to it
            self._env = gym.make_vec(entry, count, "vector_entry_point", **spec.args)
        self.action_space = self._env.single_action_space
        self._limit = spec.args.get("max_episode_steps") or entry.max_episode_steps or np.inf
        self._seeds: list[Any] = [None] * count
        self._clocks = np.zeros(count, np.int64)
        self._actions = np.zeros((64, count), np.int64)  # of each lane's episode so far

    def reset(self, lanes: Batch, seeds: Batch) -> Any:
        chosen, each = np.zeros(len(self._seeds), np.bool_), list[Any]([None] * len(self._seeds))
        for lane, seed in zip(lanes, seeds, strict=True):
            chosen[lane], self._clocks[lane] = True, 0
            each[lane] = self._seeds[lane] = None if seed is None else int(seed)
        observations = self._env.reset(seed=each, options={"reset_mask": chosen})[0]  # type: ignore[arg-type]
        return np.asarray(observations)[np.asarray(lanes)]

    def step(self, lanes: Batch, actions: Batch) -> Step:
        if len(lanes) < len(self._seeds):
            return self._step_some(np.asarray(lanes), actions)
        if self._clocks.max() == len(self._actions):
            self._actions = np.vstack([self._actions] * 2)
        self._actions[self._clocks, lanes] = actions
        self._clocks += 1
        observations, rewards, terminated, truncated, _ = self._env.step(np.array(actions))
        observations, rewards = np.array(observations), np.array(rewards, np.float64)
        terminated = np.array(terminated, np.bool_)
        if not (np.isfinite(rewards).all() and np.isfinite(observations).all()):
            raise InputError(
                f"the vector env of {self._label} gave NaN or an infinity as a reward or an "
                "observation: the fault is in the env, not the learner",
                ("env",),
            )
        truncated = np.array(truncated, np.bool_) | (self._clocks >= self._limit)
        return Step(observations, rewards, terminated, truncated, np.zeros_like(terminated))

    def _step_some(self, lanes: Any, actions: Batch) -> Step:
        """All lanes step, and the others are then put back by playing their episodes again."""
        lengths, everyone = self._clocks.copy(), np.arange(len(self._seeds))
        lengths[lanes] += 1
        moves = np.full(len(everyone), getattr(self.action_space, "start", 0))
        moves[lanes] = actions
        step = self.step(everyone, moves)
        played = [self._actions[: lengths[lane], lane].tolist() for lane in everyone]
        self.restore_all(list(self._seeds), played)
        return Step(*(part[lanes] for part in step))

    def close(self) -> None:
        self._env.close()
