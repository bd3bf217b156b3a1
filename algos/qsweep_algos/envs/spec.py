"""Names an environment, and makes it."""

import inspect
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec as Registration
from pydantic import Field, InstanceOf, ValidationError

from qsweep_algos.conventions import Conventions
from qsweep_algos.envs import registry, suites
from qsweep_algos.envs.atari import game as atari
from qsweep_algos.envs.guard import Guard
from qsweep_algos.envs.running_statistics import (
    History,
    RunningStatistics,
    history_of,
    may_have_history,
)
from qsweep_algos.envs.wrappers import NamedWrapper, named_wrappers
from qsweep_algos.errors import InputError
from qsweep_algos.fields import Model
from qsweep_algos.importing import cached_until_unload


class EnvSpec(Model):
    """A Gymnasium id, `module:Id` or `module:Class`, with the arguments of `gymnasium.make`.

    The argument `wrappers` lists wrappers, each as `{"class": "module:Class", **arguments}`.
    """

    id: str
    args: dict[str, Any] = Field(default_factory=dict)
    # For envs given to RLlib as a class or through `tune.register_env`. Takes `args`.
    factory: Callable[[dict[str, Any]], gym.Env] | None = Field(default=None, exclude=True)
    conventions: InstanceOf[Conventions] = Field(default=Conventions(), exclude=True, repr=False)

    @property
    def label(self) -> str:
        args = ", ".join(f"{key}={_shown(key, value)}" for key, value in sorted(self.args.items()))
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
        return registry.look_up(self.id)

    def atari_arguments(self) -> dict[str, Any]:
        usual = self.conventions.atari_protocol or atari.protocol_of(self.registration())
        return {"protocol": usual, **self.args}

    def make(self, **overrides: Any) -> gym.Env:
        """Any code of the user's own is behind a `Guard`."""
        env = self._unguarded(overrides)
        if is_stock(self):
            return env
        if self.conventions.running_statistics and may_have_history(env):
            env = RunningStatistics(env, history) if any(history := _history(self)) else env
        return Guard(env, self.label)

    def _unguarded(self, overrides: dict[str, Any]) -> gym.Env:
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
            if game := atari.game_of(entry):  # under one protocol for every algorithm
                return atari.AtariGame(game, **self.atari_arguments() | overrides)
            _refuse_words_for_switches(entry, args)
            wrappers = _take_wrappers(entry, args)
            env = gym.make(entry, disable_env_checker=True, **args)
            for wrapper in wrappers:
                env = wrapper.around(env)
            return suites.adapted(entry, env)
        except (Exception, SystemExit) as error:  # The user's code, or their arguments.
            if isinstance(error, InputError) and error.key:
                raise
            raise InputError(f"cannot make {self.label}: {_cause(error)}", ("env",)) from error


@cached_until_unload(64)
def _history(spec: EnvSpec) -> History:
    return history_of(lambda: spec._unguarded({}))


def is_stock(spec: EnvSpec) -> bool:
    """Whether it runs no code of the user's own."""
    plain = spec.factory is None and not spec.args.get("wrappers")
    return plain and registry.is_stock(spec.registration())


def _shown(key: str, value: Any) -> Any:
    try:
        wrappers = named_wrappers(value) if key == "wrappers" else []
    except InputError:
        return value
    return f"[{', '.join(wrapper.label for wrapper in wrappers)}]" if wrappers else value


def _take_wrappers(entry: Registration, args: dict[str, Any]) -> list[NamedWrapper]:
    """An env whose own argument is called `wrappers` keeps it."""
    if "wrappers" not in args or "wrappers" in _parameters(entry):
        return []
    return named_wrappers(args.pop("wrappers") or [])


def _parameters(entry: Registration) -> dict[str, inspect.Parameter]:
    return dict(inspect.signature(registry.creator_of(entry)).parameters)


def _refuse_words_for_switches(entry: Registration, args: dict[str, Any]) -> None:
    """`is_slippery: no` is text in YAML 1.2. Any text is true in Python, as is [true, false]."""
    odd = {key: value for key, value in args.items() if isinstance(value, str | list)}
    for name, parameter in _parameters(entry).items() if odd else ():
        if name in odd and isinstance(parameter.default, bool):
            if isinstance(odd[name], str):
                raise InputError(f"{name}: write true or false, not {odd[name]!r}")
            if {type(item) for item in odd[name]} == {bool}:
                raise InputError(
                    f"{name}: for an env of each, write {{grid_search: [true, false]}}"
                )


def _cause(error: BaseException) -> str:
    if isinstance(error, ValidationError):
        first = error.errors()[0]
        problem = {
            "unexpected_keyword_argument": "the env has no such argument",
            "missing_keyword_only_argument": "this argument is required",
        }.get(first["type"], first["msg"].removeprefix("Value error, "))
        return f"{first['loc'][0]}: {problem}" if first["loc"] else problem
    if isinstance(error, InputError | gym.error.Error):
        return str(error)
    if isinstance(error, SystemExit):
        return f"it called sys.exit({error.code!r}), as argparse does on arguments that it lacks"
    return f"{type(error).__name__}: {str(error).partition(' was raised from the env')[0]}"
