"""A script's command, and how a trial's values become its arguments."""

import json
import os
import re
import shutil
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from pydantic import Field, field_validator, model_serializer

from qsweep_algos.agent import Settings, Task
from qsweep_algos.errors import InputError, suggestion

# A doubled brace, `{name}`, or the switch `{name: if true | if false}`.
_PLACEHOLDER = re.compile(r"\{\{|\}\}|\{([A-Za-z_][\w.-]*)(?::([^{}|]*)\|([^{}|]*))?\}")
_OURS = ("env", "seed", "steps", "logdir")
_PYTHONS = ("python", "python3")
_SET_BY_US = {
    "QSWEEP_METRICS": "qsweep sets it",
    "CUDA_VISIBLE_DEVICES": "`resources: {gpu: ...}` gives each trial its own GPU",
}


def with_whole_numbers(value: Any) -> Any:
    """YAML reads 1e4 as 10000.0, which no parser takes for an int. All take 10000 for a float."""
    if isinstance(value, Mapping):
        return {key: with_whole_numbers(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(with_whole_numbers, value))
    is_whole = isinstance(value, float) and value.is_integer() and abs(value) < 1e16
    return int(value) if is_whole else value


def _text(value: Any) -> str:
    """Anything but text is written as in JSON: 0.001, true, null."""
    return value if isinstance(value, str) else json.dumps(value)


def _filled(text: str, values: Mapping[str, Any]) -> str:
    def fill(found: re.Match[str]) -> str:
        name, if_true, if_false = found.groups()
        if if_true is None:
            return _text(values[name]) if name else found[0][0]
        if not isinstance(values[name], bool):
            message = f"config.{name}: {found[0]} takes true or false, not {values[name]!r}"
            raise InputError(message, ("config", *name.split(".")))
        return (if_true if values[name] else if_false).strip()

    return _PLACEHOLDER.sub(fill, text)


class ScriptSettings(Settings):
    command: tuple[str, ...] = Field(min_length=1)
    metrics: dict[str, str] = Field(default={}, validate_default=True)  # our name: the script's
    values: dict[str, Any] = Field(default_factory=dict)  # for the placeholders: the `config`
    python: str | None = None
    environment: dict[str, str] = Field(default={})
    steps_per_count: dict[str, float] = Field(default={})  # by our name, where it is stated

    @model_serializer(mode="wrap")
    def _without_the_unset(self, dump: Any) -> dict[str, Any]:
        return {key: value for key, value in dump(self).items() if value or key == "values"}

    @field_validator("metrics")
    @classmethod
    def _return_by_default(cls, metrics: dict[str, str]) -> dict[str, str]:
        return metrics or {"return": "return"}

    def placeholders(self) -> set[str]:
        texts = (*self.command, *self.environment.values())
        return {found[1] for text in texts for found in _PLACEHOLDER.finditer(text) if found[1]}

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
        for name, value in self.variables(task, Path()).items():
            if not name or "=" in name or "\0" in name + value:
                raise InputError(f"environment: {name!r} cannot be set so", ("environment", name))
            if name in _SET_BY_US:
                message = f"environment: leave out {name}, since {_SET_BY_US[name]}"
                raise InputError(message, ("environment", name))
        self._check_files(self.arguments(task, Path()), task)

    def _check_files(self, arguments: list[str], task: Task) -> None:
        program, *others = arguments or [""]
        if any("\0" in argument for argument in arguments):
            raise InputError("command: an argument cannot hold a null character", ("command",))
        if not shutil.which(program, path=self.search_path(task)):
            raise InputError(
                f"command: {program!r} is no program that can be run. Each argument is an entry "
                "of its own, and a Python file needs `python` first: [python, train.py].",
                ("command",),
            )
        script = next((part for part in others if part not in ("-u", "-O", "-B")), "")
        is_missing = script.endswith(".py") and not Path(script).is_absolute()
        if self.command[0] in _PYTHONS and is_missing:
            raise InputError(f"command: there is no {script} beside the sweep file", ("command",))

    def interpreter(self, task: Task) -> str | None:
        """The script's own Python, under `python` or first in its command. None if it has ours."""
        first = self.command[0]
        is_python = first not in _PYTHONS and re.fullmatch(r"python[\d.]*", Path(first).name)
        if not (name := self.python or (is_python and first)):
            return None
        # Never a worker's copy, nor where a link leads: its place says whose packages it has.
        path = (task.origin or task.folder).absolute() / Path(name).expanduser()
        if "\0" in name or not (found := shutil.which(path if "/" in name else name)):
            raise InputError(
                f"{name} is no Python that can be run. Give its path from the sweep file, "
                "as in `python: ../project/.venv/bin/python`",
                ("python" if self.python else "command",),
            )
        return str(found)

    def search_path(self, task: Task) -> str:
        """As if the virtual environment of `python` were active."""
        path = self.variables(task, Path()).get("PATH") or os.getenv("PATH", os.defpath)
        python = self.python and self.interpreter(task)
        return f"{Path(python).parent}{os.pathsep}{path}" if python else path

    def variables(self, task: Task, logdir: Path) -> dict[str, str]:
        values = self._values(task, logdir)
        return {name: _filled(text, values) for name, text in self.environment.items()}

    def arguments(self, task: Task, logdir: Path) -> list[str]:
        """For the task's first seed."""
        values, arguments = self._values(task, logdir), []
        for place, part in enumerate(self.command):
            whole = _PLACEHOLDER.fullmatch(part)
            if whole and whole[2] is not None:
                arguments += [_located(word, task) for word in _filled(part, values).split()]
            elif whole and isinstance(entries := values.get(whole[1]), list | tuple):
                arguments += [_located(_text(entry), task) for entry in entries]
            elif place == 0 and part in _PYTHONS:
                arguments.append(self.interpreter(task) or sys.executable)
            else:
                filled = _filled(part, values)
                arguments.append(filled if whole and whole[1] in _OURS else _located(filled, task))
        return arguments

    def _values(self, task: Task, logdir: Path) -> dict[str, Any]:
        ours = (task.env.id, task.seeds[0], task.total_steps, str(logdir))
        given = {**self.values, "env": task.env.args}
        given = with_whole_numbers(given) if task.env.conventions.whole_numbers else given
        dotted = dict(_dotted(given))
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


def _located(argument: str, task: Task) -> str:
    """`data.csv`, `--table=data.csv` or `table=data.csv`, with the full path if that is a file.

    Never a folder: `--out runs` would send every seed's results to one place.
    """
    name, equals, value = argument.partition("=")
    is_named = equals and (name.startswith("-") or task.env.conventions.assigned_files)
    for start, rest in [("", argument), *[(name + equals, value)] * bool(is_named)]:
        if os.path.isfile(path := task.place_of(rest)):  # noqa: PTH113 (takes any text)
            return f"{start}{path}"
    return argument
