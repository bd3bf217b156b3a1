"""Plays evaluation episodes: the rules that all algorithms share, and the loop."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import ArrayLike, NDArray

from qsweep_algos import seeding
from qsweep_algos.envs import suites
from qsweep_algos.envs.atari.game import AtariGame, game_of
from qsweep_algos.envs.episode_lengths import longest_episode
from qsweep_algos.envs.exact.model import model_of
from qsweep_algos.envs.running_statistics import Statistics
from qsweep_algos.envs.spec import EnvSpec, is_stock
from qsweep_algos.envs.vector.base import VectorEnv
from qsweep_algos.envs.vector.factory import make_vector_env
from qsweep_algos.envs.wrappers import layers
from qsweep_algos.fields import Count, Model, Probability
from qsweep_algos.metrics import CUT_AT

STEP_CAP = (
    1_000  # or more, for an env with no time limit, in which a greedy policy may loop for ever
)
_ATARI_EPSILON = 0.001
_EPISODES_AT_ONCE = 10
_EPISODES_PER_SLOW_SEEDING = 5  # at least, since a seed reloads Atari's ROM

Policy = Callable[..., Any]
"""From the lanes that still play and their observations, to their greedy actions.

Under masked rules it gets a third argument: the legal actions, (lanes, actions).
"""


class Evaluation(Model):
    """How `return` is measured. `None` leaves the choice to the env."""

    episodes: Count = 10
    epsilon: Probability | None = None
    max_episode_steps: Count | None = None


@dataclass(frozen=True)
class Rules:
    epsilon: float
    cap: int  # the most steps of an episode
    masked: bool = False  # only the actions of `info["action_mask"]` may be taken
    cuts_short: bool = False  # the cap may stop an episode that the env would end later
    is_default: bool = False  # nobody asked for this cap

    def cuts(self, capped: ArrayLike) -> dict[str, NDArray[np.float64]]:
        """What goes beside `return`, given how many of each seed's episodes reached the cap."""
        is_owed = self.cuts_short and self.is_default
        return {CUT_AT: np.where(capped, float(self.cap), 0.0)} if is_owed else {}


def evaluation_rules(spec: EnvSpec, asked: Evaluation, masked: bool = False) -> Rules:
    limits: list[int | None]
    with spec.make() as env:
        if isinstance(env, AtariGame):
            epsilon, limits = _ATARI_EPSILON, [env.max_episode_steps]
        else:
            timers = (w for w in layers(env) if isinstance(w, gym.wrappers.TimeLimit))
            epsilon, limits = 0.0, [timer._max_episode_steps for timer in timers]
            limits.append(env.spec.max_episode_steps if env.spec else None)
        suites_cap = suites.evaluation_cap(env)
    mdp = None if any(limits) and is_stock(spec) else model_of(spec, masked)
    limit = min(filter(None, [*limits, mdp.time_limit if mdp else None]), default=None)
    cap = min(filter(None, (asked.max_episode_steps, limit)), default=suites_cap)
    if cap is None:
        # By a model, a greedy policy that has not ended by then is all but surely in a loop.
        is_tried = spec.conventions.observed_cap and (mdp is None or mdp.states > STEP_CAP)
        seen = longest_episode(spec, masked) if is_tried else 0
        cap = STEP_CAP * max(1, math.ceil(2 * seen / STEP_CAP))
    endless = mdp is not None and not limit and not mdp.terminated.any()
    epsilon = epsilon if asked.epsilon is None else asked.epsilon
    cuts_short = cap != limit and not endless
    return Rules(epsilon, cap, masked, cuts_short, is_default=asked.max_episode_steps is None)


def cap_note(capped: int, played: int, step: int, rules: Rules) -> str:
    return (
        f"{capped:,} of {played:,} evaluation episodes at step {step:,} had not ended after "
        f"{rules.cap:,} steps and were cut, so `return` leaves out the rest of them. "
        "To play on, raise evaluation.max_episode_steps"
    )


class Episodes:
    """An episode for each random stream. Lane i plays `each` in a row, from number i·each on.

    `scores` and `steps` are by episode. Only a lane's first episode is seeded.
    """

    def __init__(
        self, lanes: VectorEnv, randoms: Sequence[np.random.Generator], rules: Rules, each: int = 1
    ) -> None:
        self._lanes, self._randoms, self._rules, self._each = lanes, randoms, rules, each
        self.scores = np.zeros(len(randoms))
        self.steps = np.zeros(len(randoms), np.int64)
        self.capped = np.zeros(len(randoms), np.bool_)  # stopped by us, and not by the env

    def play(self, policy: Policy) -> "Episodes":
        for _ in self.moments(policy):
            pass
        return self

    def moments(self, policy: Policy) -> Iterator[None]:
        """Plays, and pauses after the reset and after each step."""
        episodes = np.arange(0, len(self._randoms), self._each)
        playing = list(range(len(episodes)))
        seeds = [int(self._randoms[episode].integers(2**31)) for episode in episodes.tolist()]
        observations = self._lanes.reset(playing, seeds)
        yield
        while playing:
            step = self._lanes.step(playing, self._actions(policy, playing, episodes, observations))
            self.scores[episodes] += self._lanes.scores(step)
            self.steps[episodes] += 1
            yield
            observations, ended = step.observations, step.terminated | step.truncated
            if (over := ended | (self.steps[episodes] == self._rules.cap)).any():
                self.capped[episodes] = over & ~ended
                episodes, observations = episodes + over, list(observations)
                done = over & (episodes % self._each == 0)
                for i in np.flatnonzero(over & ~done):
                    observations[i] = self._lanes.reset([playing[i]], [None])[0]
                going = np.flatnonzero(~done).tolist()
                playing, observations = ([x[i] for i in going] for x in (playing, observations))
                episodes = episodes[going]

    def _actions(self, policy: Policy, lanes: list[int], episodes: Any, observations: Any) -> Any:
        masks = [self._lanes.masks(lanes)] if self._rules.masked else []
        actions = policy(lanes, observations, *masks)
        if self._rules.epsilon:
            return list(map(self._explored, episodes.tolist(), actions, *masks))
        return actions

    def _explored(self, episode: int, greedy: Any, mask: Any = None) -> Any:
        random = self._randoms[episode]
        if random.random() >= self._rules.epsilon:
            return greedy
        space = self._lanes.action_space_of(episode // self._each)
        if isinstance(space, gym.spaces.Discrete):
            legal = np.arange(int(space.n)) if mask is None else np.flatnonzero(mask)
            return int(space.start + legal[random.integers(len(legal))])
        space.seed(int(random.integers(2**31)))
        return space.sample()


class Evaluator:
    """Plays whole episodes on lanes of its own, which it keeps between evaluations.

    `games` has each seed's, for seeds that play different Atari games under the rules of `env`.
    """

    def __init__(
        self,
        env: EnvSpec,
        evaluation: Evaluation,
        masked: bool = False,
        clears_stack: bool = False,
        games: Sequence[EnvSpec] = (),
    ) -> None:
        self._games = games if len(set(games)) > 1 else ()
        self._env, self._evaluation, self._clears_stack = env, evaluation, clears_stack
        self.rules = evaluation_rules(env, evaluation, masked)
        self._lanes: dict[int, VectorEnv] = {}  # by their number
        self._capped = self._played = self._step = 0
        self._told = False
        self.capped = np.zeros(0, np.int64)  # episodes, for each seed of the latest `returns`

    def returns(
        self,
        new_policy: Callable[[], Policy],
        seeds: Sequence[int],
        step: int,
        statistics: Sequence[Statistics] = (),
    ) -> NDArray[np.float64]:
        """(seeds, episodes). Episodes are numbered first, so the short ones gain nothing.

        They are played in rounds, each with a new policy, and each seed on neighbouring lanes.
        `statistics` are those of each seed's training env.
        """
        if step != self._step:
            self._capped, self._played, self._step = 0, 0, step
        rounds = list(self._rounds())
        most = max(len(some) // each for some, each in rounds)
        scores, self.capped = [], np.zeros(len(seeds), np.int64)
        for some, each in rounds:
            lanes_a_seed = len(some) // each
            lanes = self._lanes_for(len(seeds), lanes_a_seed if self._games else most)
            for lane in range(len(statistics) * lanes_a_seed):
                lanes.freeze(lane, statistics[lane // lanes_a_seed])
            randoms = [seeding.generator(s, "evaluation", step, e) for s in seeds for e in some]
            played = Episodes(lanes, randoms, self.rules, each).play(new_policy())
            scores.append(played.scores.reshape(len(seeds), -1))
            self.capped += played.capped.reshape(len(seeds), -1).sum(1)
            self._capped += int(played.capped.sum())
            self._played += len(randoms)
        return np.hstack(scores)

    def _lanes_for(self, seeds: int, lanes_a_seed: int) -> VectorEnv:
        if (count := seeds * lanes_a_seed) not in self._lanes:
            games = [game for game in self._games for _ in range(lanes_a_seed)]
            # All at once: waking a thread for each of Atari's lanes in turn costs a sixth more.
            self._lanes[count] = make_vector_env(
                self._env, count, self.rules.masked, count, "often", self._clears_stack, games
            )
        return self._lanes[count]

    def take_notes(self) -> list[str]:
        """What the user should be told of the latest evaluation. Each thing is told once."""
        if self._told or not (self._capped and self.rules.cuts_short):
            return []
        self._told = True
        return [cap_note(self._capped, self._played, self._step, self.rules)]

    def _rounds(self) -> Iterator[tuple[range, int]]:
        """A seed's episodes, and how many of them a lane plays in a row."""
        left = range(self._evaluation.episodes)
        atari = self._env.factory is None and game_of(self._env.registration())
        in_a_row = max(_EPISODES_PER_SLOW_SEEDING, len(left) // _EPISODES_AT_ONCE) if atari else 1
        while left:
            each = min(len(left), in_a_row)
            taken = each * min(len(left) // each, _EPISODES_AT_ONCE)
            yield left[:taken], each
            left = left[taken:]

    def close(self) -> None:
        while self._lanes:
            self._lanes.popitem()[1].close()
