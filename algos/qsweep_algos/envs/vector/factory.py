"""Chooses the fastest lanes that give an env's own episodes."""

from collections.abc import Callable, Sequence
from contextlib import closing
from typing import Literal

import gymnasium as gym
import numpy as np

from qsweep_algos.envs import registry
from qsweep_algos.envs.atari.game import game_of
from qsweep_algos.envs.builtin.listed import ListedEnv
from qsweep_algos.envs.exact.model import model_of
from qsweep_algos.envs.spec import EnvSpec, is_stock
from qsweep_algos.envs.vector.base import SerialVectorEnv, VectorEnv
from qsweep_algos.envs.vector.emulators import JoinedEmulators, SeparateEmulators, SharedEmulator
from qsweep_algos.envs.vector.registered import RegisteredVectorEnv
from qsweep_algos.importing import cached_until_unload
from qsweep_algos.mdp.finite import FiniteMDP

_COMPARED_STEPS = 60
_COMPARED_VECTOR_STEPS = 300
_COMPARED_LANES = 3
_MOST_PICTURE_BYTES = 2**27
_TOY_TEXT = ("frozen_lake:FrozenLakeEnv", "cliffwalking:CliffWalkingEnv", "taxi:TaxiEnv")

Maker = Callable[[int], VectorEnv]
Pauses = Literal["never", "seldom", "often"]


def make_vector_env(
    spec: EnvSpec,
    count: int,
    masked: bool = False,
    threads: int = 1,
    pauses: Pauses = "often",
    clears_stack: bool = False,
    games: Sequence[EnvSpec] = (),
) -> VectorEnv:
    """`pauses` says how often a step leaves out some lanes.

    Unless that is often, the caller must restore all lanes together. With `clears_stack`, a life
    that is lost on Atari blackens the frames from before it. There, `games` may give each lane
    a game of its own, under the arguments of `spec`.
    """
    if spec.factory is None and not masked:
        if game := game_of(spec.registration()):
            names = [str(game_of(own.registration())) for own in games] or [game] * count
            if pauses == "never" and len(set(names)) == 1:
                return SharedEmulator(
                    names[0], spec.atari_arguments(), count, threads, clears_stack
                )
            kind = JoinedEmulators if pauses == "never" else SeparateEmulators
            return kind(names, spec.atari_arguments(), threads, clears_stack)
        if maker := _compiled(spec, model_of(spec)) if is_stock(spec) else None:
            return maker(count)
        if pauses != "often" and count > 1 and offers_vector(spec) and not why_not_vector(spec):
            return RegisteredVectorEnv(spec, count)
    return SerialVectorEnv([spec.make() for _ in range(count)])


def offers_vector(spec: EnvSpec) -> bool:
    """Whether it is a user's env that registers a vector entry point."""
    entry = None if spec.factory else spec.registration()
    return bool(entry and entry.vector_entry_point and not registry.is_stock(entry))


def why_not_vector(spec: EnvSpec) -> str | None:
    """None if its vector env gives the very episodes of the single one."""
    if spec.args.get("wrappers") or spec.registration().additional_wrappers:
        return "wrappers apply to single envs"
    try:
        if plays_as(spec, lambda count: RegisteredVectorEnv(spec, count), _COMPARED_VECTOR_STEPS):
            return None
    except Exception as error:  # The user's code, asked for what it may not offer.
        return f"trying it raised {type(error).__name__}: {error!s:.200}"
    return "its episodes differ from the single env's"


@cached_until_unload(16)
def _compiled(spec: EnvSpec, mdp: FiniteMDP | None) -> Maker | None:
    """Only if it agrees with the env that is installed, which may be another than we followed."""
    maker = _twin(spec, mdp)
    return maker if maker and plays_as(spec, maker) else None


def _twin(spec: EnvSpec, mdp: FiniteMDP | None) -> Maker | None:
    # Imported here: Numba takes longer to load than all of `qsweep check`.
    from qsweep_algos.envs.vector.compiled import TableVectorEnv
    from qsweep_algos.envs.vector.twins import TWINS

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
    return lambda count: TableVectorEnv(mdp, pictures, count)


def plays_as(spec: EnvSpec, maker: Maker, steps: int = _COMPARED_STEPS) -> bool:
    """Whether these lanes give the same episodes as the env itself, to the bit, in a short run."""
    envs = SerialVectorEnv([spec.make() for _ in range(_COMPARED_LANES)])
    with closing(envs), closing(maker(_COMPARED_LANES)) as lanes:
        everyone = over = np.arange(_COMPARED_LANES)
        space, random = envs.action_space, np.random.default_rng(0)
        assert isinstance(space, gym.spaces.Discrete)
        for step in range(steps):
            if len(over):
                seeds = random.integers(2**31, size=len(over))
                if not np.array_equal(envs.reset(over, seeds), lanes.reset(over, seeds)):
                    return False
            actions = int(space.start) + random.integers(int(space.n), size=_COMPARED_LANES)
            theirs, ours = envs.step(everyone, actions), lanes.step(everyone, actions)
            if not all(map(np.array_equal, theirs, ours)):
                return False
            early = (everyone == step % 20) & (everyone > 0)  # Lane 0 plays whole episodes.
            over = everyone[theirs.terminated | theirs.truncated | early]
    return True
