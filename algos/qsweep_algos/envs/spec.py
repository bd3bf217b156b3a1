"""Names an environment, and makes it."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gymnasium as gym
from pydantic import Field

from qsweep_algos.errors import InputError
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

    def make(self, **overrides: Any) -> gym.Env:
        args = {**self.args, **overrides}
        if self.factory is not None:
            return self.factory(args)
        try:
            return gym.make(self.id, disable_env_checker=True, **args)
        except InputError:
            raise
        except Exception as error:  # The constructor is the user's code, or gets their arguments.
            cause = error if isinstance(error, gym.error.Error) else repr(error)
            raise InputError(f"cannot make {self.label}: {cause}", ("env",)) from error
