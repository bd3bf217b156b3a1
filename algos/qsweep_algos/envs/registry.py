"""From an env's id to Gymnasium's entry for it."""

import inspect
from collections.abc import Callable
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec as Registration
from gymnasium.envs.registration import load_env_creator

from qsweep_algos.envs import suites
from qsweep_algos.errors import InputError, suggestion
from qsweep_algos.importing import hiding, import_user_module

_STOCK = ("gymnasium.envs.", "qsweep_algos.envs.", "ale_py.", "minatar.", "minigrid.")


def look_up(env_id: str) -> Registration:
    """Imports whatever registers the id. In `module:Name`, a registered id wins over a class,
    unless it is a stock env that only happens to have the name, as Taxi-v3 has `mine:Taxi`'s.
    """
    module_name, _, name = env_id.rpartition(":")
    module = import_user_module(module_name, ("env",)) if module_name else None
    if name not in gym.registry:
        suites.register(name)
    own = getattr(module, name, None)
    known = registered(name)
    if "ale_py" in str(known.entry_point) if known else own is None:
        import ale_py  # registers the Atari ids

        ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)  # no banner
    if (entry := registered(name)) and not (_is_env_class(own) and is_stock(entry)):
        return entry
    if callable(own):
        return Registration(id=name, entry_point=own)
    classes = [key for key, value in vars(module or object).items() if _is_env_class(value)]
    hint = suggestion(name, [*classes, *gym.registry])
    if not hint.startswith("Did you mean"):  # The list of all ids is hundreds long.
        hint = "Write a Gymnasium id, module:Class, or module:Id for one that a module registers."
    hidden = module_name and hiding(module_name)
    raise InputError(f"unknown env {env_id!r}. {hidden or hint}", ("env",))


def registered(name: str) -> Registration | None:
    """As in Gymnasium, an id without a version means the newest."""
    if name in gym.registry:
        return gym.registry[name]
    versions = [entry for entry in gym.registry.values() if entry.id.rpartition("-v")[0] == name]
    return max(versions, key=lambda entry: entry.version or 0, default=None)


def is_stock(entry: Registration) -> bool:
    """Whether all its code is Gymnasium's, ours or a suite's, which need no watching."""
    point = entry.entry_point
    return isinstance(point, str) and point.startswith(_STOCK) and not entry.additional_wrappers


def creator_of(entry: Registration) -> Callable[..., Any]:
    point: Any = entry.entry_point
    return load_env_creator(point) if isinstance(point, str) else point


def _is_env_class(value: Any) -> bool:
    return inspect.isclass(value) and issubclass(value, gym.Env)
