"""Atari games as lanes of ALE's vector emulator, which runs on threads of its own."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.utils.seeding import np_random

from qsweep_algos.envs.atari.game import STACK, GameRules
from qsweep_algos.envs.vector.base import Batch, LockstepVectorEnv, Step, VectorEnv

_UNSEEDED = -1
_ONLY = (0,)


class SharedEmulator(LockstepVectorEnv):
    """One emulator, which steps all its lanes at once. Each plays as an `AtariGame` would."""

    # A seed reloads the ROM, which costs as much as 400 steps. A restore replays all steps since.
    steps_between_seeds = 10_000

    def __init__(
        self, game: str, args: dict[str, Any], count: int, threads: int, clears_stack: bool = False
    ) -> None:
        rules = GameRules.of(**args)
        self._emulator = rules.emulator(game, count, min(threads, count))
        self._counts_lives = rules.protocol.life_loss_is_terminal
        self.action_space = self._emulator.single_action_space
        self._paddle_strengths = [1.0] * count
        self._lives, self._none_lost = np.zeros(count, np.int64), np.zeros(count, np.bool_)
        # How many of each stack's frames are from an earlier life.
        self._stale = np.zeros(count, np.int64) if clears_stack else None

    def reset(self, lanes: Batch, seeds: Batch) -> Any:
        chosen, drawn = np.zeros(len(self._lives), np.bool_), np.full(len(self._lives), _UNSEEDED)
        for lane, seed in zip(lanes, seeds, strict=True):
            chosen[lane] = True
            if seed is not None:
                drawn[lane] = np_random(int(seed))[0].integers(2**31)
        observations, info = self._emulator.reset(
            seed=drawn[chosen], options={"reset_mask": chosen}
        )
        self._lives[chosen] = info["lives"][chosen]
        if self._stale is not None:
            self._stale[chosen] = 0
        return observations[np.asarray(lanes)]

    def step(self, lanes: Batch, actions: Batch) -> Step:
        self.send(lanes, actions)
        return self.receive()

    def send(self, lanes: Batch, actions: Batch) -> None:
        # Straight to ALE: its Python wrapper's checks cost a fiftieth of a lane's step.
        self._emulator.ale.send(actions, self._paddle_strengths)

    def receive(self) -> Step:
        observations, rewards, terminated, truncated, info = self._emulator.ale.recv()
        lost = self._none_lost
        if self._counts_lives:
            lost, self._lives = info["lives"] < self._lives, info["lives"]
        if self._stale is not None:
            self._stale = np.where(lost, STACK - 1, np.maximum(self._stale - 1, 0))
            observations[np.arange(STACK) < self._stale[:, None]] = 0
        return Step(observations, rewards.astype(np.float64), terminated, truncated, lost)

    def close(self) -> None:
        self._emulator = None  # ALE stops an emulator's threads when the object is freed.


class JoinedEmulators(LockstepVectorEnv):
    """Lanes of several games: a `SharedEmulator` for each, with its share of the threads.

    If there are more games than threads, the rest start as the first ones end their step.
    """

    steps_between_seeds = SharedEmulator.steps_between_seeds

    def __init__(
        self, games: Sequence[str], args: dict[str, Any], threads: int, clears_stack: bool = False
    ) -> None:
        self._lanes = [np.flatnonzero(np.array(games) == game) for game in dict.fromkeys(games)]
        self._order, self._threads = np.concatenate(self._lanes).argsort(), threads
        spare = max(0, threads - len(self._lanes))
        self._games = [
            SharedEmulator(games[own[0]], args, n, 1 + spare * n // len(games), clears_stack)
            for own, n in zip(self._lanes, map(len, self._lanes), strict=True)
        ]
        self.action_space = self._games[0].action_space

    def reset(self, lanes: Batch, seeds: Batch) -> Any:
        given = dict(zip(lanes, seeds, strict=True))
        firsts: dict[int, Any] = {}
        for game, own in zip(self._games, self._lanes, strict=True):
            if len(here := np.flatnonzero(np.isin(own, lanes))):
                seen = game.reset(here, [given[lane] for lane in own[here]])
                firsts.update(zip(own[here], seen, strict=True))
        return np.stack([firsts[lane] for lane in lanes])

    def step(self, lanes: Batch, actions: Batch) -> Step:
        self.send(lanes, actions)
        return self.receive()

    def send(self, lanes: Batch, actions: Batch) -> None:
        self._actions = np.asarray(actions)
        for number in range(self._threads):
            self._start(number)

    def _start(self, number: int) -> None:
        if number < len(self._games):
            self._games[number].send(self._lanes[number], self._actions[self._lanes[number]])

    def receive(self) -> Step:
        steps = []
        for number, game in enumerate(self._games):
            steps.append(game.receive())
            self._start(number + self._threads)
        return Step(*(np.concatenate(each)[self._order] for each in zip(*steps, strict=True)))

    def close(self) -> None:
        self._games.clear()


class SeparateEmulators(VectorEnv):
    """An emulator for each lane, so that a lane whose games are over costs nothing."""

    def __init__(
        self, games: Sequence[str], args: dict[str, Any], threads: int, clears_stack: bool = False
    ) -> None:
        self._games = [SharedEmulator(game, args, 1, 1, clears_stack) for game in games]
        self.action_space, self._threads = self._games[0].action_space, threads

    def action_space_of(self, lane: int) -> gym.Space:
        return self._games[lane].action_space

    def reset(self, lanes: Batch, seeds: Batch) -> Any:
        """Seeds are slow, and ALE lets other threads run meanwhile."""

        def first(lane: int, seed: int | None) -> Any:
            return self._games[lane].reset(_ONLY, [seed])

        if (threads := min(len(lanes), self._threads, os.cpu_count() or 1)) == 1:
            return np.concatenate(list(map(first, lanes, seeds)))
        with ThreadPoolExecutor(threads) as pool:
            return np.concatenate(list(pool.map(first, lanes, seeds)))

    def step(self, lanes: Batch, actions: Batch) -> Step:
        """As many run at once as there are threads."""
        games = [self._games[lane] for lane in lanes]
        steps: list[Step] = []
        for number, game in enumerate(games):
            if number >= self._threads:
                steps.append(games[len(steps)].receive())
            game.send(_ONLY, actions[number : number + 1])
        # The last to start is waited for first, so that this thread is seldom woken twice.
        steps += reversed([game.receive() for game in reversed(games[len(steps) :])])
        return Step(*map(np.concatenate, zip(*steps, strict=True)))

    def close(self) -> None:
        self._games.clear()
