"""A script's command, and how a trial's values become its arguments."""

import json
import os
import re
import shutil
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from pydantic import Field, field_validator

from qsweep_algos.agent import Settings, Task
from qsweep_algos.errors import InputError, suggestion

_PLACEHOLDER = re.compile(r"\{\{|\}\}|\{([A-Za-z_][\w.-]*)\}")
_OURS = ("env", "seed", "steps", "logdir")
_PYTHONS = ("python", "python3")


def _text(value: Any) -> str:
    """Anything but text is written as in JSON: 0.001, true, null."""
    return value if isinstance(value, str) else json.dumps(value)


class ScriptSettings(Settings):
    command: tuple[str, ...] = Field(min_length=1)
    metrics: dict[str, str] = Field(default={}, validate_default=True)  # our name: the script's
    values: dict[str, Any] = Field(default_factory=dict)  # for the placeholders: the `config`

    @field_validator("metrics")
    @classmethod
    def _return_by_default(cls, metrics: dict[str, str]) -> dict[str, str]:
        return metrics or {"return": "return"}

    def placeholders(self) -> set[str]:
        return {name for part in self.command for name in _PLACEHOLDER.findall(part) if name}

    def check(self, task: Task) -> None:
        """Refuses a value that would not reach the script, and a placeholder without a value."""
        given, used = self.values, self.placeholders()
        for name in given.keys() & _OURS:
            raise InputError(f"config.{name}: qsweep fills in {{{name}}}", ("config", name))
        for name in self.metrics.keys() & {"diverged", "step"}:
            raise InputError(f"metrics: {name!r} is qsweep's own, so choose another", ("metrics",))
        known = self._values(task, Path())
        for name in sorted(used - known.keys()):
            raise InputError(
                f"command: nothing fills in {{{name}}}. {suggestion(name, known)} "
                "For a brace itself, write two.",
                ("command",),
            )
        for name in _unused(given, used):
            raise InputError(
                f'config.{name} would not reach the script: add "{{{name}}}" to its command',
                ("config", *name.split(".")),
            )
        if task.env.args.get("wrappers"):
            raise InputError("a script makes its own env, so `wrappers` cannot apply", ("env",))
        for name in _unused({f"env.{key}": value for key, value in task.env.args.items()}, used):
            raise InputError(
                f"a script makes its own env, and would not get this argument: "
                f'add "{{{name}}}" to its command',
                ("env",),
            )
        self._check_files(self.arguments(task, Path()))

    def _check_files(self, arguments: list[str]) -> None:
        program, *others = arguments
        if any("\0" in argument for argument in arguments):
            raise InputError("command: an argument cannot hold a null character", ("command",))
        if not shutil.which(program):
            raise InputError(
                f"command: {program!r} is no program that can be run. Each argument is an entry "
                "of its own, and a Python file needs `python` first: [python, train.py].",
                ("command",),
            )
        script = next((part for part in others if part not in ("-u", "-O", "-B")), "")
        if program == sys.executable and script.endswith(".py") and not Path(script).is_absolute():
            raise InputError(f"command: there is no {script} beside the sweep file", ("command",))

    def arguments(self, task: Task, logdir: Path) -> list[str]:
        """For the task's first seed."""
        values, arguments = self._values(task, logdir), []
        for place, part in enumerate(self.command):
            whole = _PLACEHOLDER.fullmatch(part)
            if whole and isinstance(entries := values.get(whole[1]), list | tuple):
                arguments += [_located(_text(entry), task.folder) for entry in entries]
            elif place == 0 and part in _PYTHONS:
                arguments.append(sys.executable)
            else:
                filled = _PLACEHOLDER.sub(lambda m: _text(values[m[1]]) if m[1] else m[0][0], part)
                is_ours = whole and whole[1] in _OURS
                arguments.append(filled if is_ours else _located(filled, task.folder))
        return arguments

    def _values(self, task: Task, logdir: Path) -> dict[str, Any]:
        ours = (task.env.id, task.seeds[0], task.total_steps, str(logdir))
        dotted = dict(_dotted({**self.values, "env": task.env.args}))
        return dotted | dict(zip(_OURS, ours, strict=True))


def _dotted(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        yield f"{prefix}{key}", value
        if isinstance(value, Mapping):
            yield from _dotted(value, f"{prefix}{key}.")


def _unused(values: Mapping[str, Any], used: set[str], prefix: str = "") -> Iterator[str]:
    for key, value in values.items():
        if (name := f"{prefix}{key}") in used:
            continue
        if isinstance(value, Mapping) and any(other.startswith(f"{name}.") for other in used):
            yield from _unused(value, used, f"{name}.")
        else:
            yield name


def _option_and_value(argument: str) -> tuple[str, str]:
    option, equals, value = argument.partition("=")
    return (option + equals, value) if equals and option.startswith("-") else ("", argument)


def _located(argument: str, folder: Path) -> str:
    """`data.csv` or `--table=data.csv`, with the file's full path if it lies in `folder`.

    Never a folder: `--out runs` would send every seed's results to one place.
    """
    option, value = _option_and_value(argument)
    path = folder.absolute() / value
    return f"{option}{path}" if os.path.isfile(path) else argument  # noqa: PTH113 (takes any text)
