"""Plays evaluation episodes: the rules that all algorithms share, and the loop."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from qsweep_algos import seeding
from qsweep_algos.envs.atari import AtariGame
from qsweep_algos.envs.lanes import Lanes, make_lanes
from qsweep_algos.envs.spec import EnvSpec
from qsweep_algos.fields import Count, Model, Probability

STEP_CAP = 1_000  # for an env with no time limit, in which a greedy policy may loop for ever
_ATARI_EPSILON = 0.001
_EPISODES_AT_ONCE = 10

Policy = Callable[[list[int], Sequence[Any]], Sequence[Any]]
"""From the lanes that still play and their observations, to their greedy actions."""


class Evaluation(Model):
    """How `return` is measured. `None` leaves the choice to the env."""

    episodes: Count = 10
    epsilon: Probability | None = None
    max_episode_steps: Count | None = None


@dataclass(frozen=True)
class Rules:
    epsilon: float
    cap: int  # the most steps of an episode


def evaluation_rules(spec: EnvSpec, asked: Evaluation) -> Rules:
    limit: int | None
    with spec.make() as env:
        if isinstance(env, AtariGame):
            epsilon, limit = _ATARI_EPSILON, env.max_episode_steps
        else:
            epsilon, limit = 0.0, env.spec.max_episode_steps if env.spec else None
    cap = min(filter(None, (asked.max_episode_steps, limit)), default=STEP_CAP)
    return Rules(epsilon if asked.epsilon is None else asked.epsilon, cap)


class Episodes:
    """One episode on each of the first lanes, each with a random stream of its own."""

    def __init__(self, lanes: Lanes, randoms: Sequence[np.random.Generator], rules: Rules) -> None:
        self._lanes, self._randoms, self._rules = lanes, randoms, rules
        self.scores = np.zeros(len(randoms))
        self.steps = np.zeros(len(randoms), np.int64)
        self.capped = np.zeros(len(randoms), np.bool_)  # stopped by us, and not by the env

    def play(self, policy: Policy) -> "Episodes":
        for _ in self.moments(policy):
            pass
        return self

    def moments(self, policy: Policy) -> Iterator[None]:
        """Plays, and pauses after the reset and after each step."""
        playing = list(range(len(self._randoms)))
        seeds = [int(random.integers(2**31)) for random in self._randoms]
        observations = self._lanes.reset(playing, seeds)
        yield
        for _ in range(self._rules.cap):
            actions = policy(playing, observations)
            if self._rules.epsilon:
                actions = list(map(self._explored, playing, actions))
            step = self._lanes.step(playing, actions)
            self.scores[playing] += step.rewards
            self.steps[playing] += 1
            yield
            observations = step.observations
            if (ended := step.terminated | step.truncated).any():
                going = np.flatnonzero(~ended).tolist()
                playing, observations = ([x[i] for i in going] for x in (playing, observations))
                if not playing:
                    return
        self.capped[playing] = True

    def _explored(self, lane: int, greedy: Any) -> Any:
        random, space = self._randoms[lane], self._lanes.action_space
        if random.random() >= self._rules.epsilon:
            return greedy
        if isinstance(space, gym.spaces.Discrete):
            return int(space.start) + int(random.integers(int(space.n)))
        space.seed(int(random.integers(2**31)))
        return space.sample()


class Evaluator:
    """Plays whole episodes on lanes of its own, which it keeps between evaluations."""

    def __init__(self, env: EnvSpec, evaluation: Evaluation) -> None:
        self._env, self._evaluation = env, evaluation
        self.rules = evaluation_rules(env, evaluation)
        self._lanes: dict[int, Lanes] = {}  # by the number of seeds

    def returns(
        self, new_policy: Callable[[], Policy], seeds: Sequence[int], step: int
    ) -> NDArray[np.float64]:
        """(seeds, episodes). Episodes are numbered first, so the short ones gain nothing.

        They are played in rounds, each with a new policy, and each seed on neighbouring lanes.
        """
        episodes = range(self._evaluation.episodes)
        width = _EPISODES_AT_ONCE
        if len(seeds) not in self._lanes:
            self._lanes[len(seeds)] = make_lanes(self._env, len(seeds) * len(episodes[:width]))
        scores = []
        for first in episodes[::width]:
            some = episodes[first : first + width]
            randoms = [seeding.generator(s, "evaluation", step, e) for s in seeds for e in some]
            played = Episodes(self._lanes[len(seeds)], randoms, self.rules).play(new_policy())
            scores.append(played.scores.reshape(len(seeds), -1))
        return np.hstack(scores)

    def close(self) -> None:
        while self._lanes:
            self._lanes.popitem()[1].close()
