"""MinAtar and MiniGrid: optional packages, whose ids work without naming a module."""

import importlib
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec as Registration

from qsweep_algos.envs.builtin.pictures import enlarged
from qsweep_algos.errors import InputError

# MinAtar has no time limit. Freeway lasts 2,500 steps, and an idle Seaquest for ever.
MINATAR_CAP = 5_000
_LARGEST_MINIGRID_CODE = 10  # of an object, a colour or a door's state


def register(name: str) -> None:
    """Registers the suite that the id belongs to, if any."""
    if name.lower().startswith("minatar/"):
        module = _imported("minatar.gym", "minatar", name)
        if "MinAtar/Breakout-v1" not in gym.registry:
            module.register_envs()
    elif name.lower().startswith(("minigrid-", "babyai-")):
        _imported("minigrid", "minigrid", name)


def adapted(entry: Registration, env: gym.Env) -> gym.Env:
    if str(entry.entry_point).startswith("minatar."):
        return MinAtarGame(env)
    if _is_minigrid(env) and "image" in getattr(env.observation_space, "spaces", ()):
        return MiniGridImage(env)
    return env


def evaluation_cap(env: gym.Env) -> int | None:
    """The most steps of an episode, where a suite has a rule of its own."""
    if _is_minigrid(env):
        return int(env.get_wrapper_attr("max_steps"))
    return MINATAR_CAP if type(env.unwrapped).__module__.startswith("minatar.") else None


class MinAtarGame(gym.Wrapper):
    """An episode follows from its seed alone, and renders large enough to watch."""

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        if seed is not None:  # A sticky action would otherwise repeat the last game's last move.
            self.get_wrapper_attr("game").last_action = 0
        return self.env.reset(seed=seed, options=options)

    def render(self) -> Any:
        picture: Any = self.env.render()
        if self.render_mode != "rgb_array":
            return picture
        return enlarged((255 * picture).astype(np.uint8).transpose(2, 0, 1))


class MiniGridImage(gym.ObservationWrapper):
    """The agent's view alone. Its numbers are small codes, and must not be scaled as pixels."""

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        shape = env.observation_space["image"].shape
        coded = shape[0] == env.unwrapped.agent_view_size or shape[0] == env.unwrapped.width
        most = _LARGEST_MINIGRID_CODE if coded else 255
        self.observation_space = gym.spaces.Box(0, most, shape, np.uint8)

    def observation(self, observation: Any) -> Any:
        return observation["image"]


def _is_minigrid(env: gym.Env) -> bool:
    return any(kind.__module__ == "minigrid.minigrid_env" for kind in type(env.unwrapped).__mro__)


def _imported(module: str, extra: str, name: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        message = f"{name} needs a package that is not installed: pip install 'qsweep[{extra}]'"
        raise InputError(message, ("env",)) from error
