"""Names an environment, and makes it."""

import importlib
import inspect
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec as Registration
from gymnasium.envs.registration import load_env_creator
from pydantic import Field, ValidationError

from qsweep_algos.envs import atari
from qsweep_algos.errors import InputError, suggestion
from qsweep_algos.fields import Model

__all__ = ["EnvSpec"]


class EnvSpec(Model):
    """A Gymnasium id, or `module:Id`, with the arguments of `gymnasium.make`."""

    id: str
    args: dict[str, Any] = Field(default_factory=dict)
    # For envs given to RLlib as a class or through `tune.register_env`. Takes `args`.
    factory: Callable[[dict[str, Any]], gym.Env] | None = Field(default=None, exclude=True)

    @property
    def label(self) -> str:
        args = ", ".join(f"{key}={value}" for key, value in sorted(self.args.items()))
        return f"{self.id}({args})" if args else self.id

    def __hash__(self) -> int:
        return hash((self.id, json.dumps(self.args, sort_keys=True, default=repr)))

    def beside(self, folder: Path) -> "EnvSpec":
        """The same env, with a relative `path` argument taken from `folder`."""
        if not isinstance(path := self.args.get("path"), str):
            return self
        located = str(folder / Path(path).expanduser())
        return self.model_copy(update={"args": {**self.args, "path": located}})

    def registration(self) -> Registration:
        """Gymnasium's entry for the id, after importing whatever registers it."""
        module, _, name = self.id.rpartition(":")
        if module:
            try:
                importlib.import_module(module)
            except Exception as error:  # Importing runs the user's code.
                raise InputError(
                    f"cannot import {module!r} for {self.id}: {type(error).__name__}: {error}. "
                    "The module must be installed, or lie beside the sweep file.",
                    ("env",),
                ) from error
        if name not in gym.registry or "ale_py" in str(gym.registry[name].entry_point):
            import ale_py  # registers the Atari ids

            ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)  # no banner
        if name in gym.registry:
            return gym.registry[name]
        # As in Gymnasium, an id without a version means the newest.
        if versions := [e for e in gym.registry.values() if e.id.rpartition("-v")[0] == name]:
            return max(versions, key=lambda entry: entry.version or 0)
        hint = suggestion(name, gym.registry)
        if not hint.startswith("Did you mean"):  # The list of all ids is hundreds long.
            hint = "Write a Gymnasium id, or module:Id for one that your own module registers."
        raise InputError(f"unknown env {self.id!r}. {hint}", ("env",))

    def make(self, **overrides: Any) -> gym.Env:
        args = {**self.args, **overrides}
        if self.factory is not None:
            return self.factory(args)
        entry = self.registration()
        given = {"map_name": "", "desc": None, **entry.kwargs, **args}
        if "frozen_lake" in str(entry.entry_point) and given["map_name"] is given["desc"] is None:
            from gymnasium.envs.toy_text.frozen_lake import generate_random_map

            # Gymnasium would draw a new map for every instance, and no model could fit them all.
            args["desc"] = generate_random_map(seed=args.pop("map_seed", 0))
        try:
            if game := atari.game_of(entry.id):  # under one protocol for every algorithm
                return atari.AtariGame(game, **args)
            _refuse_words_for_switches(entry, args)
            return gym.make(entry.id, disable_env_checker=True, **args)
        except Exception as error:  # The constructor is the user's code, or gets their arguments.
            if isinstance(error, InputError) and error.key:
                raise
            raise InputError(f"cannot make {self.label}: {_cause(error)}", ("env",)) from error


def _refuse_words_for_switches(entry: Registration, args: dict[str, Any]) -> None:
    """`is_slippery: no` is text in YAML 1.2, and any text is true in Python."""
    if words := {key: value for key, value in args.items() if isinstance(value, str)}:
        creator: Any = entry.entry_point
        creator = load_env_creator(creator) if isinstance(creator, str) else creator
        for name, parameter in inspect.signature(creator).parameters.items():
            if name in words and isinstance(parameter.default, bool):
                raise InputError(f"{name}: write true or false, not {words[name]!r}")


def _cause(error: Exception) -> str:
    if isinstance(error, ValidationError):
        first = error.errors()[0]
        problem = {
            "unexpected_keyword_argument": "the env has no such argument",
            "missing_keyword_only_argument": "this argument is required",
        }.get(first["type"], first["msg"].removeprefix("Value error, "))
        return f"{first['loc'][0]}: {problem}" if first["loc"] else problem
    if isinstance(error, InputError | gym.error.Error):
        return str(error)
    return f"{type(error).__name__}: {str(error).partition(' was raised from the env')[0]}"
