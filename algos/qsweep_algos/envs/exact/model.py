"""The model of an env, where there is one that can be trusted."""

import dataclasses
import pickle
from collections.abc import Hashable
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import wrappers
from gymnasium.spaces import Discrete

from qsweep_algos.envs.builtin.listed import ListedEnv
from qsweep_algos.envs.exact.verification import NoModel, own_time_limit, play_along, read_masks
from qsweep_algos.envs.guard import Guard
from qsweep_algos.envs.running_statistics import RewardMeter, RunningStatistics
from qsweep_algos.envs.spec import EnvSpec, is_stock
from qsweep_algos.envs.wrappers import layers
from qsweep_algos.errors import InputError
from qsweep_algos.importing import cached_until_unload
from qsweep_algos.mdp.finite import FiniteMDP, Floats
from qsweep_algos.mdp.npz import checksums

START_DRAWS = 10_000
HARMLESS_WRAPPERS = (
    Guard,
    wrappers.TimeLimit,
    wrappers.OrderEnforcing,
    wrappers.PassiveEnvChecker,
    wrappers.RecordEpisodeStatistics,
    wrappers.RenderCollection,
    RewardMeter,
    RunningStatistics,
)


def model_of(env: EnvSpec | str, masked: bool = False) -> FiniteMDP | None:
    """The env's MDP, or None if it has no table or does not behave as its table says. Cached.

    State s is the observation `observation_space.start + s`, and likewise for actions. If `masked`,
    only the actions of `info["action_mask"]` are legal.
    """
    model = _cached(EnvSpec(id=env) if isinstance(env, str) else env, masked)
    return model if isinstance(model, FiniteMDP) else None


def why_no_model(spec: EnvSpec, masked: bool = False) -> str | None:
    """None if it has one."""
    return model if isinstance(model := _cached(spec, masked), str) else None


def require_model(spec: EnvSpec, masked: bool = False) -> FiniteMDP:
    """As `model_of`, but raises `InputError` with the reason."""
    if isinstance(model := _cached(spec, masked), FiniteMDP):
        return model
    raise InputError(f"{spec.label} has no exact model: {model}", ("env",))


def changing_wrappers(env: gym.Env) -> list[gym.Wrapper]:
    """Those that may change rewards, observations, actions or endings, innermost first."""
    return [wrapper for wrapper in layers(env) if type(wrapper) not in HARMLESS_WRAPPERS][::-1]


def _cached(spec: EnvSpec, masked: bool) -> FiniteMDP | str:
    source: Any = None  # what the spec stands for at present
    if spec.factory is None:
        entry = spec.registration()
        source = (entry.entry_point, repr(entry.kwargs), entry.max_episode_steps)
        path = {**entry.kwargs, **spec.args}.get("path")
        if entry.id == "qsweep/Table-v0" and path is not None:
            source = (source, checksums(str(path)))
    return _model_or_reason(spec, masked, source)


@cached_until_unload(16)
def _model_or_reason(spec: EnvSpec, masked: bool, source: Hashable) -> FiniteMDP | str:
    try:
        with spec.make() as env:
            return _model(spec, env, masked)
    except NoModel as reason:
        return str(reason)


def _model(spec: EnvSpec, env: gym.Env, masked: bool) -> FiniteMDP:
    world, changing = env.unwrapped, changing_wrappers(env)
    if not isinstance(world, ListedEnv):
        _table_of(world)  # Without one, no wrapper is to blame.
    for wrapper in changing:
        _check_maps_rewards(wrapper)
    if isinstance(world, ListedEnv):
        if masked:
            raise NoModel('it gives no info["action_mask"]')
        mdp = world.mdp
    else:
        mdp = _read_table(env, masked)
        with spec.make() as twin:
            if not _same(mdp, _read_table(twin, masked)):
                raise NoModel("each instance draws another table; give the env a fixed seed")
    for wrapper in changing:
        mdp = dataclasses.replace(mdp, reward=_mapped(wrapper, mdp.reward))
    limits = [w._max_episode_steps for w in layers(env) if isinstance(w, wrappers.TimeLimit)]
    if masked:
        mdp = mdp.restricted(read_masks(env, mdp))
    if changing or not isinstance(world, ListedEnv):
        play_along(env, mdp, [type(wrapper).__name__ for wrapper in changing])
    if not (is_stock(spec) or isinstance(world, ListedEnv)) and (own := own_time_limit(env, mdp)):
        limits.append(own)
    return dataclasses.replace(mdp, time_limit=min(limits, default=None))


def _check_maps_rewards(wrapper: gym.Wrapper) -> None:
    kind = type(wrapper)
    if kind.step is not gym.RewardWrapper.step or kind.reset is not gym.RewardWrapper.reset:
        raise NoModel(
            f"the wrapper {kind.__name__} may change what its table describes. One that only maps "
            "rewards keeps the model if it is a gymnasium.RewardWrapper that defines just `reward`"
        )


def _mapped(wrapper: Any, rewards: Floats) -> Floats:
    """The wrapper is cut off from its env meanwhile, so it can look at nothing but the reward."""
    values, where = np.unique(rewards, return_inverse=True)
    unfit = f"the wrapper {type(wrapper).__name__} is no fixed function of the reward alone"
    inner, wrapper.env = wrapper.env, None
    try:
        before = _numbers_held(wrapper)
        mapped = [np.asarray(wrapper.reward(value), np.float64).item() for value in values.tolist()]
        changed = _numbers_held(wrapper) != before
    except Exception as error:  # The user's code, which reached for the env.
        raise NoModel(unfit) from error
    finally:
        wrapper.env = inner
    if changed or not np.isfinite(mapped).all():
        raise NoModel(unfit)
    return np.array(mapped)[where]


def _numbers_held(wrapper: gym.Wrapper) -> bytes:
    """Enough of its state to notice a counter or a running mean."""
    kinds = int | float | np.ndarray | np.generic
    return pickle.dumps([value for value in vars(wrapper).values() if isinstance(value, kinds)])


def _table_of(env: gym.Env) -> Any:
    if not all(isinstance(space, Discrete) for space in (env.observation_space, env.action_space)):
        raise NoModel("its states and actions cannot be listed")
    if (table := getattr(env.unwrapped, "P", None)) is None:
        raise NoModel("it has no transition table P")
    if getattr(env.unwrapped, "fickle_passenger", False):
        raise NoModel("the fickle passenger's change of mind is not in its table P")
    return table


def _read_table(env: Any, masked: bool) -> FiniteMDP:
    table, states, actions = _table_of(env), env.observation_space, env.action_space
    s0, a0, shape = int(states.start), int(actions.start), (int(states.n), int(actions.n))

    def row(state: int, action: int) -> Any:
        """A table may leave out illegal actions. To play one anyway would show the stand-in up."""
        listed = table[state]
        if masked and isinstance(listed, dict) and not listed.get(action):
            return [(1.0, state, 0.0, True)]
        return listed[action]

    try:
        outcomes = [
            (s, a, after - s0, probability, reward, ended)
            for s, a in np.ndindex(shape)
            for probability, after, reward, ended in row(s0 + s, a0 + a)
        ]
        s, a, after, probability, reward, ended = np.array(outcomes, np.float64).T
        start, estimated = _start(env, states)
        mdp = FiniteMDP.from_outcomes(s, a, after, probability, reward, ended, start, shape=shape)
    except (LookupError, TypeError, ValueError) as error:
        if isinstance(error, InputError) and error.key:  # from the guard, at a reset
            raise
        raise NoModel(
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


def _same(one: FiniteMDP, other: FiniteMDP) -> bool:
    names = ["indptr", "next_state", "probability", "reward", "terminated"]
    if not one.start_is_estimated:
        names.append("start")
    return all(np.array_equal(getattr(one, name), getattr(other, name)) for name in names)
