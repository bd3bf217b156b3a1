"""The `wrappers` of an env: Gymnasium wrappers that a sweep file names, innermost first."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import gymnasium as gym

from qsweep_algos.errors import InputError
from qsweep_algos.importing import import_named


@dataclass(frozen=True)
class NamedWrapper:
    reference: str  # module:Class
    args: dict[str, Any]

    @property
    def label(self) -> str:
        args = ", ".join(f"{key}={value}" for key, value in sorted(self.args.items()))
        return f"{self.reference}({args})" if args else self.reference

    def around(self, env: gym.Env) -> gym.Env:
        wrap = import_named(self.reference, ("env",))
        try:
            wrapped = wrap(env, **self.args)
        except Exception as error:  # The user's code, with their arguments.
            message = f"cannot apply the wrapper {self.label}: {type(error).__name__}: {error}"
            raise InputError(message, ("env",)) from error
        if not isinstance(wrapped, gym.Env):
            message = f"the wrapper {self.label} must give a gymnasium.Env, not {wrapped!r:.60}"
            raise InputError(message, ("env",))
        return wrapped


def named_wrappers(entries: Any) -> list[NamedWrapper]:
    found = []
    for entry in entries if isinstance(entries, list | tuple) else [entries]:
        args = dict(entry) if isinstance(entry, dict) else {"class": entry}
        if not isinstance(reference := args.pop("class", None), str) or ":" not in reference:
            raise InputError(
                "write each of `wrappers` as {class: module:Class, argument: ...}, "
                f"as in {{class: gymnasium.wrappers:ClipReward, max_reward: 1}}, not {entry!r:.80}",
                ("env",),
            )
        found.append(NamedWrapper(reference, args))
    return found


def layers(env: gym.Env) -> Iterator[gym.Wrapper]:
    """Its wrappers, outermost first."""
    while isinstance(env, gym.Wrapper):
        yield env
        env = env.env
