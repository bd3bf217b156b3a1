"""The model of an env, where there is one that can be trusted."""

import dataclasses
from collections.abc import Hashable, Iterator
from functools import lru_cache
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import wrappers
from gymnasium.spaces import Discrete

from qsweep_algos.envs.listed import ListedEnv
from qsweep_algos.envs.spec import EnvSpec
from qsweep_algos.errors import InputError
from qsweep_algos.mdp.finite import FiniteMDP, Floats
from qsweep_algos.mdp.npz import checksums

TRIAL_STEPS = 500  # played to see that an env follows its own table
START_DRAWS = 10_000
HARMLESS_WRAPPERS = (
    wrappers.TimeLimit,
    wrappers.OrderEnforcing,
    wrappers.PassiveEnvChecker,
    wrappers.RecordEpisodeStatistics,
    wrappers.RenderCollection,
)


class _NoModel(Exception):
    """Its text says why."""


def model_of(env: EnvSpec | str) -> FiniteMDP | None:
    """The env's MDP, or None if it has no table or does not behave as its table says. Cached.

    State s is the observation `observation_space.start + s`, and likewise for actions.
    """
    model = _cached(EnvSpec(id=env) if isinstance(env, str) else env)
    return model if isinstance(model, FiniteMDP) else None


def require_model(spec: EnvSpec) -> FiniteMDP:
    """As `model_of`, but raises `InputError` with the reason."""
    if isinstance(model := _cached(spec), FiniteMDP):
        return model
    raise InputError(f"{spec.label} has no exact model: {model}", ("env",))


def changing_wrapper(env: gym.Env) -> str | None:
    """The name of a wrapper that may change rewards, observations, actions or endings."""
    kinds = (type(wrapper) for wrapper in _wrappers(env))
    return next((kind.__name__ for kind in kinds if kind not in HARMLESS_WRAPPERS), None)


def _cached(spec: EnvSpec) -> FiniteMDP | str:
    source: Any = None  # what the spec stands for at present
    if spec.factory is None:
        entry = spec.registration()
        source = (entry.entry_point, repr(entry.kwargs), entry.max_episode_steps)
        path = {**entry.kwargs, **spec.args}.get("path")
        if entry.id == "qsweep/Table-v0" and path is not None:
            source = (source, checksums(str(path)))
    return _model_or_reason(spec, source)


@lru_cache(maxsize=16)
def _model_or_reason(spec: EnvSpec, source: Hashable) -> FiniteMDP | str:
    try:
        with spec.make() as env:
            if name := changing_wrapper(env):
                raise _NoModel(f"the wrapper {name} may change what its table describes")
            limits = (w for w in _wrappers(env) if isinstance(w, wrappers.TimeLimit))
            limit = min((wrapper._max_episode_steps for wrapper in limits), default=None)
            if isinstance(env.unwrapped, ListedEnv):
                return dataclasses.replace(env.unwrapped.mdp, time_limit=limit)
            mdp = _read_table(env)
            _play_along(env, mdp)
            with spec.make() as twin:
                if not _same(mdp, _read_table(twin)):
                    raise _NoModel("each instance draws another table; give the env a fixed seed")
            return dataclasses.replace(mdp, time_limit=limit)
    except _NoModel as reason:
        return str(reason)


def _wrappers(env: gym.Env) -> Iterator[gym.Wrapper]:
    while isinstance(env, gym.Wrapper):
        yield env
        env = env.env


def _read_table(env: gym.Env) -> FiniteMDP:
    states, actions = env.observation_space, env.action_space
    if not (isinstance(states, Discrete) and isinstance(actions, Discrete)):
        raise _NoModel("its states and actions cannot be listed")
    if (table := getattr(env.unwrapped, "P", None)) is None:
        raise _NoModel("it has no transition table P")
    if getattr(env.unwrapped, "fickle_passenger", False):
        raise _NoModel("the fickle passenger's change of mind is not in its table P")
    s0, a0, shape = int(states.start), int(actions.start), (int(states.n), int(actions.n))
    try:
        outcomes = [
            (s, a, after - s0, probability, reward, ended)
            for s, a in np.ndindex(shape)
            for probability, after, reward, ended in table[s0 + s][a0 + a]
        ]
        s, a, after, probability, reward, ended = np.array(outcomes, np.float64).T
        start, estimated = _start(env, states)
        mdp = FiniteMDP.from_outcomes(s, a, after, probability, reward, ended, start, shape=shape)
    except (LookupError, TypeError, ValueError) as error:
        raise _NoModel(
            "P[state][action] must list (probability, next state, reward, terminated), "
            f"and reading it gave {error!r}"
        ) from error
    return dataclasses.replace(mdp, start_is_estimated=estimated)


def _start(env: gym.Env, states: Discrete) -> tuple[Floats, bool]:
    if (stated := getattr(env.unwrapped, "initial_state_distrib", None)) is not None:
        return stated, False
    env.reset(seed=0)
    firsts = [int(env.reset()[0] - states.start) for _ in range(START_DRAWS)]
    return np.bincount(firsts, minlength=int(states.n)) / START_DRAWS, len(set(firsts)) > 1


def _play_along(env: Any, mdp: FiniteMDP) -> None:
    """Catches a subclass whose `step` or `reset` departs from the table that it inherited."""
    s0, a0 = env.observation_space.start, env.action_space.start
    over = True
    for step, a in enumerate(np.random.default_rng(0).integers(mdp.actions, size=TRIAL_STEPS)):
        if over or step % 50 == 0:
            s = env.reset(seed=step)[0] - s0
            if not (0 <= s < mdp.states and (mdp.start[s] > 0 or mdp.start_is_estimated)):
                raise _NoModel(f"it started in state {s0 + s}, outside its start distribution")
        observation, reward, ended, cut, _ = env.step(int(a0 + a))
        span = slice(*mdp.indptr[s * mdp.actions + a :][:2])
        listed = (mdp.next_state[span] == observation - s0) & (mdp.terminated[span] == ended)
        if not (np.abs(mdp.reward[span][listed] - reward) <= 1e-6 * abs(reward)).any():
            raise _NoModel(
                f"action {a0 + a} in state {s0 + s} led to state {observation} with reward "
                f"{reward}, which its table P does not list"
            )
        s, over = observation - s0, ended or cut


def _same(one: FiniteMDP, other: FiniteMDP) -> bool:
    names = ["indptr", "next_state", "probability", "reward", "terminated"]
    if not one.start_is_estimated:
        names.append("start")
    return all(np.array_equal(getattr(one, name), getattr(other, name)) for name in names)
