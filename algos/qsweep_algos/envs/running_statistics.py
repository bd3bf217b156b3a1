"""Wrappers that remember earlier episodes, as those that normalise observations or rewards do."""

import contextlib
import copy
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium.utils.env_checker import data_equivalence

from qsweep_algos.envs.wrappers import layers

OWN_REWARD = "qsweep_own_reward"  # in `info`: the reward before any wrapper with a history

_PROBED_STEPS = 200
_KNOWN = ("gymnasium.", "qsweep_algos.")  # whose wrappers with a history have the switch
_SWITCH = "update_running_mean"

Statistics = dict[str, Any]
"""Numbers and arrays by name, such as `2.obs_rms.mean` for the third wrapper from outside."""


class History(NamedTuple):
    """The wrappers, counted from outside, whose output depends on earlier episodes."""

    observations: tuple[int, ...]
    rewards: tuple[int, ...]


class RunningStatistics(gym.Wrapper):
    """Gives such wrappers a state that can be saved, and keeps them out of an episode's return."""

    def __init__(self, env: gym.Env, history: History) -> None:
        super().__init__(env)
        inner = list(layers(env))
        self._keepers = {at: inner[at] for at in (*history.observations, *history.rewards)}
        self._history, self._frozen = history, Statistics()
        self._meter: RewardMeter | None = None
        if history.rewards:
            innermost = inner[max(history.rewards)]
            innermost.env = self._meter = RewardMeter(innermost.env)
        self.at_reset = self.statistics()  # from which the episode's actions lead to the present

    @property
    def spec(self) -> Any:  # type: ignore[override]
        return self.env.spec

    def statistics(self) -> Statistics:
        found = (pair for at, each in self._keepers.items() for pair in _numbers(each, str(at)))
        return {name: copy.copy(value) for name, value in found}

    def restore(self, statistics: Statistics) -> None:
        for name, value in statistics.items():
            at, *path, last = name.split(".")
            holder = self._keepers[int(at)]
            for key in path:
                holder = _fields(holder)[key]
            _fields(holder)[last] = copy.copy(value)

    def freeze(self, statistics: Statistics) -> None:
        """From now on, observations are made with these. One without a switch is put back."""
        self.restore(statistics)
        self._frozen = {}
        for at in self._history.observations:
            if hasattr(self._keepers[at], _SWITCH):
                setattr(self._keepers[at], _SWITCH, False)
            else:
                self._frozen |= {k: v for k, v in statistics.items() if k.startswith(f"{at}.")}

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        self.restore(self._frozen)
        self.at_reset = self.statistics()
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> Any:
        self.restore(self._frozen)
        if self._meter is None:
            return self.env.step(action)
        self._meter.total = 0.0
        *outcome, info = self.env.step(action)
        return *outcome, {**info, OWN_REWARD: self._meter.total}


class RewardMeter(gym.Wrapper):
    """It sums, since a wrapper further out may take several steps for one."""

    total = 0.0

    def step(self, action: Any) -> Any:
        result = self.env.step(action)
        self.total += float(np.asarray(result[1]).item())
        return result


def keeper_of(env: gym.Env) -> RunningStatistics | None:
    return next((layer for layer in layers(env) if isinstance(layer, RunningStatistics)), None)


def freeze(env: gym.Env, statistics: Statistics) -> None:
    if statistics and (keeper := keeper_of(env)):
        keeper.freeze(statistics)


def as_json(statistics: Statistics) -> dict[str, Any]:
    return {
        name: [value.tolist(), value.dtype.str] if hasattr(value, "dtype") else value
        for name, value in statistics.items()
    }


def from_json(stored: dict[str, Any]) -> Statistics:
    return {
        name: np.array(*value)[()] if isinstance(value, list) else value
        for name, value in stored.items()
    }


def _fields(holder: Any) -> dict[str, Any]:
    return holder if isinstance(holder, dict) else vars(holder)


def _numbers(holder: Any, prefix: str, depth: int = 3) -> Iterator[tuple[str, Any]]:
    """Its own, and those of the plain objects and dicts that it holds. A switch is no number."""
    for key, value in _fields(holder).items():
        if not isinstance(key, str) or "." in key or key.startswith(("_saved_", "_cached_")):
            continue
        is_array = isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "iuf"
        if is_array or value is None or type(value) in (int, float):
            if key not in ("_action_space", "_observation_space", "_metadata"):
                yield f"{prefix}.{key}", value
        elif depth and (isinstance(value, dict) or _is_plain(value)):
            yield from _numbers(value, f"{prefix}.{key}", depth - 1)


def _is_plain(value: Any) -> bool:
    is_other = isinstance(value, gym.Env | gym.Space | type | type(np)) or callable(value)
    return not is_other and isinstance(getattr(value, "__dict__", None), dict)


def may_have_history(env: gym.Env) -> bool:
    return any(hasattr(layer, _SWITCH) or _is_unknown(layer) for layer in layers(env))


def _is_unknown(layer: gym.Wrapper) -> bool:
    return not type(layer).__module__.startswith(_KNOWN)


def history_of(make: Callable[[], gym.Env]) -> History:
    """Gymnasium's own are known by their attributes, and any other is tried."""
    observations, rewards = [], []
    with make() as env:
        found = list(layers(env))
    for at, layer in enumerate(found):
        sees, pays = (
            hasattr(layer, _SWITCH) and hasattr(layer, n) for n in ("obs_rms", "return_rms")
        )
        if not (sees or pays) and _is_unknown(layer):
            with contextlib.suppress(Exception):  # The env's check says what is wrong with it.
                sees, pays = _remembers(make, at)
        observations += [at] * sees
        rewards += [at] * pays
    return History(tuple(observations), tuple(rewards))


def _remembers(make: Callable[[], gym.Env], at: int) -> tuple[bool, bool]:
    """Whether its observations, and its rewards, differ from a new one's once it has been used.

    Two new ones must agree, or the difference is chance.
    """
    with make() as one, make() as other, make() as third:
        used, new, spare = (list(layers(env))[at] for env in (one, other, third))
        first, control = _played(used), _played(new)
        used.env, spare.env = spare.env, used.env
        again = _played(used)
    sees, pays = (
        data_equivalence(a, b, True) and not data_equivalence(a, c, True)
        for a, b, c in zip(first, control, again, strict=True)
    )
    return sees, pays


def _played(env: gym.Env) -> tuple[tuple[Any, ...], tuple[float, ...]]:
    actions = copy.deepcopy(env.action_space)
    actions.seed(0)
    observations, rewards, over = [], [], True
    for step in range(_PROBED_STEPS):
        if over:
            observation, info = env.reset(seed=step)
            observations.append(copy.deepcopy(observation))
        legal = [np.asarray(info["action_mask"], np.int8)] if "action_mask" in info else []
        observation, reward, terminated, truncated, info = env.step(actions.sample(*legal))
        observations.append(copy.deepcopy(observation))
        rewards.append(float(np.asarray(reward).item()))
        over = bool(terminated or truncated)
    return tuple(observations), tuple(rewards)
