"""Steps the envs: one for each member in training, and others for evaluation."""

from collections import deque
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from qsweep_algos import seeding
from qsweep_algos.agent import State
from qsweep_algos.deep.blueprint import Blueprint
from qsweep_algos.deep.replay import Replay
from qsweep_algos.evaluation import evaluation_rules

Policy = Callable[[NDArray[Any]], NDArray[np.int64]]
"""Packed observations (members, batch, ...) to greedy actions (members, batch), counted from 0."""

_RECENT_EPISODES = 20
_EPISODES_AT_ONCE = 10


class Collector:
    """Plays one env for each member into the replay.

    An env cannot be saved, so its state is the number of its episode, which gives the reset seed,
    and the actions since.
    """

    def __init__(self, blueprint: Blueprint, seeds: tuple[int, ...], replay: Replay) -> None:
        self._blueprint, self._replay, self._pack = blueprint, replay, blueprint.packer.pack
        self._envs = [blueprint.task.env.make() for _ in seeds]
        self._seeding = [seeding.sequence(seed, "env").generate_state(2).tolist() for seed in seeds]
        self._episode = [0] * len(seeds)
        self._actions: list[list[int]] = [[] for _ in seeds]
        self._score = np.zeros(len(seeds))
        self._recent: list[deque[float]] = [deque(maxlen=_RECENT_EPISODES) for _ in seeds]
        self.observations = self._pack([self._reset(member) for member in range(len(seeds))])
        replay.begin(np.arange(len(seeds)), self.observations)

    def _reset(self, member: int, *, seeded: bool = True) -> Any:
        start, stride = self._seeding[member]
        seed = (start + (stride | 1) * self._episode[member]) % 2**31  # Odd: no seed comes twice.
        return self._envs[member].reset(seed=seed if seeded else None)[0]

    def step(self, actions: NDArray[np.int64]) -> None:
        blueprint = self._blueprint
        results = []
        for env, history, action in zip(self._envs, self._actions, actions.tolist(), strict=True):
            history.append(action)
            results.append(env.step(action + blueprint.first_action))
        observations, paid, terminated, truncated, infos = zip(*results, strict=True)
        self.observations = self._pack(observations)
        rewards, terminals = np.array(paid, np.float64), np.array(terminated, np.bool_)
        self._score += rewards
        if blueprint.is_atari:
            terminals |= [info["life_lost"] for info in infos]
        if blueprint.clip_rewards:
            rewards = rewards.clip(-1, 1)
        self._replay.add(actions, rewards, terminals, self.observations)
        if any(terminated) or any(truncated):
            ended = np.flatnonzero(np.logical_or(terminated, truncated))
            for member in ended:
                self._recent[member].append(float(self._score[member]))
            # Seeding ALE reloads the ROM, and its episodes are never replayed.
            self._next_episode(ended, seeded=not blueprint.is_atari)

    def _next_episode(self, members: NDArray[np.int64], *, seeded: bool) -> None:
        for member in members:
            self._episode[member] += 1
            self._actions[member] = []
        self._score[members] = 0
        firsts = self._pack([self._reset(member, seeded=seeded) for member in members])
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
        resumed = not self._blueprint.is_atari and self._retrace(member)
        if not resumed:
            self._next_episode(np.array([member]), seeded=True)
        return resumed

    def _retrace(self, member: int) -> bool:
        """Replays the episode so far. An env that ignores its seed ends up elsewhere."""
        observation, self._score[member] = self._reset(member), 0
        for action in self._actions[member]:
            result = self._envs[member].step(action + self._blueprint.first_action)
            observation, reward, terminated, truncated, _ = result
            self._score[member] += float(reward)
            if terminated or truncated:
                return False
        return np.array_equal(self._pack([observation])[0], self.observations[member], True)

    def close(self) -> None:
        for env in self._envs:
            env.close()


class Evaluator:
    """Plays whole episodes on envs of its own, which it keeps between evaluations."""

    def __init__(self, blueprint: Blueprint) -> None:
        self._blueprint = blueprint
        self._envs: list[gym.Env] = []

    def returns(self, policy: Policy, seeds: tuple[int, ...], step: int) -> NDArray[np.float64]:
        """Each seed's mean score. Episodes are numbered first, so the short ones gain nothing."""
        episodes = range(self._blueprint.task.evaluation.episodes)
        rounds = (episodes[i : i + _EPISODES_AT_ONCE] for i in episodes[::_EPISODES_AT_ONCE])
        return np.hstack([self._play(policy, seeds, step, each) for each in rounds]).mean(1)

    def _play(
        self, policy: Policy, seeds: tuple[int, ...], step: int, episodes: range
    ) -> NDArray[np.float64]:
        blueprint, shape = self._blueprint, (len(seeds), len(episodes))
        pack = blueprint.packer.pack
        randoms = [seeding.generator(s, "evaluation", step, e) for s in seeds for e in episodes]
        self._envs += [blueprint.task.env.make() for _ in randoms[len(self._envs) :]]
        epsilon, cap = evaluation_rules(self._envs[0], blueprint.task.evaluation)
        lanes = list(zip(self._envs, randoms, strict=False))
        observations = pack([env.reset(seed=int(each.integers(2**31)))[0] for env, each in lanes])
        scores = np.zeros(len(lanes))
        playing = list(range(len(lanes)))
        for _ in range(cap):
            # Finished lanes stay in the batch: its shape must not depend on the other seeds.
            actions = policy(observations.reshape(*shape, *blueprint.packer.shape)).ravel().tolist()
            results = []
            for lane in playing:
                env, random = lanes[lane]
                if epsilon and random.random() < epsilon:
                    actions[lane] = int(random.integers(blueprint.actions))
                results.append(env.step(actions[lane] + blueprint.first_action))
            observations[playing] = pack([result[0] for result in results])
            scores[playing] += [float(result[1]) for result in results]
            playing = [i for i, r in zip(playing, results, strict=True) if not (r[2] or r[3])]
            if not playing:
                break
        return scores.reshape(shape)

    def close(self) -> None:
        while self._envs:
            self._envs.pop().close()
