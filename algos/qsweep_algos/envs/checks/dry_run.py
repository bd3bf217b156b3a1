"""Tries the user's env briefly, before any trial depends on it.

It is played in a process of its own, which knows only what a worker will know, and which the env
may crash or fill with its prints.
"""

import json
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from qsweep_algos.envs.checks import random_play
from qsweep_algos.envs.checks.random_return import random_return
from qsweep_algos.envs.spec import EnvSpec, is_stock
from qsweep_algos.envs.wrappers import named_wrappers
from qsweep_algos.errors import InputError
from qsweep_algos.importing import import_user_module
from qsweep_algos.upgrade import CONVENTIONS

PATIENCE_SECONDS = 60

_CHILD = (
    "import json, sys; asked = json.load(sys.stdin); sys.path[:] = asked['path']; "
    f"import {__name__} as trial; trial._answer(asked)"
)
_MOVE_IT = (
    "Trials run in other processes, which cannot see it. Move it to a module beside the script or "
    "notebook, and write `env: module:Class` or `env: module:Id`"
)


class Findings(NamedTuple):
    notes: list[str]  # on the env's habits
    random_return: float | None = None  # of an env that had to be played in another process


def try_env(spec: EnvSpec, masked: bool = False, imports: Iterable[str] = ()) -> Findings:
    """Raises `InputError` for a habit that would spoil the results.

    It runs in the working folder. `imports` are the modules that a trial loads before the env.
    """
    _refuse_if_local(spec)
    notes = _hidden_class(spec)
    if spec.factory is not None or (is_stock(spec) and _any_process_knows(spec)):
        notes += random_play.notes_on(spec, masked) if masked or spec.factory else []
        return Findings(notes)
    with tempfile.TemporaryDirectory() as scratch:
        answer = Path(scratch, "answer.json")
        asked = {"path": sys.path, "env": spec.model_dump(), "masked": masked}
        asked["defaults_of"] = next(
            k for k, each in CONVENTIONS.items() if each == spec.conventions
        )
        asked |= {"imports": list(imports), "answer": str(answer)}
        try:
            code = subprocess.run(
                [sys.executable, "-P", "-c", _CHILD],
                input=json.dumps(asked, default=str).encode(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                timeout=PATIENCE_SECONDS,
                check=False,
            ).returncode
        except subprocess.TimeoutExpired:
            slow = f"did not finish a few hundred steps in {PATIENCE_SECONDS} s"
            return Findings(
                [*notes, f"the env {spec.label} {slow}, so it is unchecked, and may hang"]
            )
        if not answer.exists():
            how = f"by {signal.strsignal(-code)}" if code < 0 else f"with code {code}"
            ended = f"the env {spec.label} ended its process {how} when it was tried"
            return Findings([*notes, f"{ended}. A trial that meets this will fail"])
        found = json.loads(answer.read_text())
    if "error" in found:
        raise InputError(found["error"], ("env",))
    return Findings(notes + found["notes"], found.get("random_return"))


def _refuse_if_local(spec: EnvSpec) -> None:
    """Raises `InputError` for an env or a wrapper that the calling script or notebook defines."""
    if spec.factory is not None:
        return
    point = spec.registration().entry_point
    sources = [spec.id, point if isinstance(point, str) else f"{getattr(point, '__module__', '')}:"]
    if "__main__:" in str(spec.args.get("wrappers")):
        sources += [wrapper.reference for wrapper in named_wrappers(spec.args["wrappers"])]
    if any(source.startswith("__main__:") for source in sources):
        message = f"{spec.label} is defined in the calling script or notebook. {_MOVE_IT}"
        raise InputError(message, ("env",))


def _any_process_knows(spec: EnvSpec) -> bool:
    """A script may register a stock class under an id of its own."""
    import gymnasium.envs

    entry = spec.registration()
    if ":" in spec.id or not str(entry.entry_point).startswith("gymnasium."):
        return True
    return f'"{entry.id}"' in Path(gymnasium.envs.__file__).read_text("utf-8")


def _hidden_class(spec: EnvSpec) -> list[str]:
    module, _, name = spec.id.rpartition(":")
    if spec.factory is None and isinstance(own := getattr(sys.modules.get(module), name, 0), type):
        entry = spec.registration()
        if entry.entry_point not in (own, spec.id, f"{own.__module__}:{name}"):
            return [
                f"{spec.id} means the registered env {entry.id}, and not the class {name} of "
                f"{module}. To use the class, give it another name"
            ]
    return []


def _answer(asked: dict[str, Any]) -> None:
    spec = EnvSpec(**asked["env"], conventions=CONVENTIONS[asked["defaults_of"]])
    found: dict[str, Any]
    try:
        for module in asked["imports"]:
            import_user_module(module, ("env",))
        found = {"notes": list(random_play.notes_on(spec, asked["masked"]))}
        Path(asked["answer"]).write_text(json.dumps(found))  # in case longer play ends the process
        found["random_return"] = random_return(spec, asked["masked"])
    except InputError as error:
        found = {"error": str(error)}
        if found["error"].startswith("unknown env"):
            found["error"] = (
                f"{spec.id} is registered by the calling script or notebook. {_MOVE_IT}"
            )
    except Exception as error:  # The user's code, outside `reset` and `step`.
        found = {"notes": [f"the env {spec.label} is unchecked: trying it raised {error!r:.300}"]}
    Path(asked["answer"]).write_text(json.dumps(found))
