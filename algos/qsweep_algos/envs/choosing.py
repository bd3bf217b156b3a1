"""Chooses the fastest lanes that give an env's own episodes."""

import functools
from collections.abc import Callable
from contextlib import closing

import gymnasium as gym
import numpy as np

from qsweep_algos.envs.atari import game_of
from qsweep_algos.envs.atari_lanes import AtariLanes, SeparateEmulators
from qsweep_algos.envs.lanes import Lanes, PythonLanes
from qsweep_algos.envs.listed import ListedEnv
from qsweep_algos.envs.model import model_of
from qsweep_algos.envs.spec import EnvSpec, is_stock
from qsweep_algos.mdp.finite import FiniteMDP

_COMPARED_STEPS = 60
_COMPARED_LANES = 3
_MOST_PICTURE_BYTES = 2**27
_TOY_TEXT = ("frozen_lake:FrozenLakeEnv", "cliffwalking:CliffWalkingEnv", "taxi:TaxiEnv")

Maker = Callable[[int], Lanes]


def make_lanes(
    spec: EnvSpec, count: int, masked: bool = False, threads: int = 1, lockstep: bool = False
) -> Lanes:
    """`lockstep` promises that every step is of all lanes, and that they are restored together."""
    if spec.factory is None and not masked:
        if game := game_of(spec.registration()):
            return (AtariLanes if lockstep else SeparateEmulators)(game, spec.args, count, threads)
        if maker := _compiled(spec, model_of(spec)) if is_stock(spec) else None:
            return maker(count)
    return PythonLanes([spec.make() for _ in range(count)])


@functools.lru_cache(maxsize=16)
def _compiled(spec: EnvSpec, mdp: FiniteMDP | None) -> Maker | None:
    """Only if it agrees with the env that is installed, which may be another than we followed."""
    from qsweep_algos import compiling  # Numba takes longer to import than all of `qsweep check`.

    maker = _twin(spec, mdp) if compiling.AVAILABLE else None
    return maker if maker and plays_as(spec, maker) else None


def _twin(spec: EnvSpec, mdp: FiniteMDP | None) -> Maker | None:
    from qsweep_algos.envs.compiled_lanes import TableLanes
    from qsweep_algos.envs.twins import TWINS

    entry = spec.registration()
    given = entry.kwargs | spec.args
    with spec.make() as env:
        world, limit = env.unwrapped, env.spec and env.spec.max_episode_steps
    if given.get("render_mode"):
        return None
    if (twin := TWINS.get(str(entry.entry_point))) and given.keys() <= {"max_episode_steps"}:
        return lambda count: twin(count, limit)
    if mdp is None or not (
        isinstance(world, ListedEnv) or str(entry.entry_point).endswith(_TOY_TEXT)
    ):
        return None
    pictures = None
    if isinstance(world, ListedEnv) and isinstance(world.observation_space, gym.spaces.Box):
        if mdp.states * world.observe(0).nbytes > _MOST_PICTURE_BYTES:
            return None
        pictures = world.observations()
    return lambda count: TableLanes(mdp, pictures, count)


def plays_as(spec: EnvSpec, maker: Maker) -> bool:
    """Whether these lanes give the same episodes as the env itself, to the bit, in a short run."""
    envs = PythonLanes([spec.make() for _ in range(_COMPARED_LANES)])
    with closing(envs), closing(maker(_COMPARED_LANES)) as lanes:
        everyone = over = np.arange(_COMPARED_LANES)
        space, random = envs.action_space, np.random.default_rng(0)
        assert isinstance(space, gym.spaces.Discrete)
        for step in range(_COMPARED_STEPS):
            if len(over):
                seeds = random.integers(2**31, size=len(over))
                if not np.array_equal(envs.reset(over, seeds), lanes.reset(over, seeds)):
                    return False
            actions = space.start + random.integers(space.n, size=_COMPARED_LANES)
            theirs, ours = envs.step(everyone, actions), lanes.step(everyone, actions)
            if not all(map(np.array_equal, theirs, ours)):
                return False
            over = everyone[theirs.terminated | theirs.truncated | (everyone == step % 20)]
    return True
