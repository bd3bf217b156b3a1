"""Lists the public surface, a line for each promise.

Each *.txt is what `python surface.py` printed at that release, less the members that its docs do
not show: those are private.
"""

import dataclasses
import importlib
import inspect
import json
import re

import typer
from pydantic import BaseModel

MODULES = (
    *(
        "qsweep",
        "qsweep_algos",
        "qsweep_algos.deep",
        "qsweep_algos.deep.debugging",
        "qsweep_algos.mdp",
    ),
    *("qsweep_algos.tabular.agent", "qsweep_algos.tabular.settings"),
)


def shown(value):
    return re.sub(r"<class .*?>| at 0x\w+|\n", "", repr(value))


def of_callable(name, function):
    yield name
    for place, parameter in enumerate(inspect.signature(function).parameters.values()):
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            continue
        yield f"{name}({parameter.name})"
        if parameter.kind != parameter.KEYWORD_ONLY:
            yield f"{name}({parameter.name} at {place})"
        if parameter.default is not parameter.empty:
            yield f"{name}({parameter.name}={shown(parameter.default)})"


def of_class(name, kind):
    yield name
    if issubclass(kind, BaseModel):
        for key, field in kind.model_fields.items():
            yield f"{name}.{key}"
            if not field.is_required():
                yield f"{name}.{key}={shown(field.get_default(call_default_factory=True))}"
    elif "qsweep" in getattr(kind.__init__, "__module__", "") or dataclasses.is_dataclass(kind):
        yield from of_callable(name, kind)
    for base in (base for base in kind.__mro__ if base.__module__.startswith("qsweep")):
        for key in (key for key in vars(base) if not key.startswith(("_", "model_"))):
            member = getattr(kind, key, None)
            if callable(member) and inspect.isroutine(member):
                yield from of_callable(f"{name}.{key}", member)
            else:
                yield f"{name}.{key}"


def of_command(name, command):
    yield name
    for parameter in command.params:
        for flag in (*parameter.opts, *parameter.secondary_opts):
            yield f"{name} {flag}"
            yield f"{name} {flag}={parameter.default!s} ${parameter.envvar}"
    for key, inner in getattr(command, "commands", {}).items():
        yield from of_command(f"{name} {key}", inner)


def of_keys(prefix, data):
    for key, value in data.items():
        if isinstance(value, dict):
            yield from of_keys(f"{prefix}.{key}", value)
        else:
            yield f"{prefix}.{key}={json.dumps(value)}"


def surface():
    from qsweep.cli import app
    from qsweep.spec.planning.plan import plan_sweep

    seen = set()
    for module in map(importlib.import_module, MODULES):
        for key in module.__all__:
            name, value = f"{module.__name__}.{key}", getattr(module, key)
            yield name
            if (label := (key, id(value))) in seen:
                continue
            seen.add(label)
            if isinstance(value, type):
                yield from of_class(key, value)
            elif inspect.isfunction(value):
                yield from of_callable(name, value)
    yield from of_command("qsweep", typer.main.get_command(app))
    least = {"name": "s", "algorithm": "TabularQ", "env": "Taxi-v3", "steps": 900}
    grid = {"config": {"step_size": {"grid_search": [0.1, 0.2]}}}
    for more in ({"confirm": {}}, {"scheduler": "asha"}, {"scheduler": "pbt"}):
        spec = plan_sweep(least | grid | more).spec
        yield from of_keys("sweep file", spec.model_dump(mode="json", exclude={"env", "config"}))


if __name__ == "__main__":
    print("\n".join(sorted(set(surface()))))
