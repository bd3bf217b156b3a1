"""Imports the user's own modules, and finds what `module:Name` names in them."""

import contextlib
import functools
import importlib
import os
import sys
import traceback
from collections.abc import Callable, Collection
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

from qsweep_algos.errors import InputError, KeyPath, suggestion

_Function = TypeVar("_Function", bound=Callable[..., Any])
_caches: list[Any] = []


def cached_until_unload(size: int) -> Callable[[_Function], _Function]:
    """For what follows from code that the arguments only name, as an `EnvSpec` does."""

    def cached(function: Any) -> Any:
        _caches.append(functools.lru_cache(size)(function))
        return _caches[-1]

    return cached


def unload(files: Collection[Path]) -> None:
    """The next import of these files' modules runs them anew, and registers their envs anew."""
    registry = getattr(sys.modules.get("gymnasium"), "registry", {})
    names = tuple(file.name for file in files)  # Making a path of every module's file is slow.
    for name, module in list(sys.modules.items()):
        file = getattr(module, "__dict__", {}).get("__file__")
        is_named = isinstance(file, str) and file.endswith(names)
        if is_named and name != "__main__" and Path(str(file)).absolute() in files:
            del sys.modules[name]
            for entry in list(registry.values()):
                if getattr(entry.entry_point, "__module__", None) == name:
                    del registry[entry.id]
    for cache in _caches:
        cache.cache_clear()


def import_named(reference: str, key: KeyPath) -> Any:
    module_name, _, name = reference.partition(":")
    module = import_user_module(module_name, key, reference)
    try:
        return functools.reduce(getattr, filter(None, name.split(".")), module)
    except AttributeError:
        own = [n for n, v in vars(module).items() if getattr(v, "__module__", "") == module_name]
        hint = hiding(module_name) or suggestion(name, own)
        message = f"cannot import {reference!r}: {module_name} has no {name!r}. {hint}"
        raise InputError(message.strip(), key) from None


def import_user_module(name: str, key: KeyPath, reference: str | None = None) -> ModuleType:
    """The module sees no command-line arguments, and what it prints goes to standard error."""
    failure = f"cannot import {reference or name!r}"
    if name.endswith(".py") and os.path.isfile(name):  # noqa: PTH113 (takes any text)
        module = name.removesuffix(".py").removeprefix("./").replace("/", ".")
        raise InputError(f"{failure}: name the module and not its file, as in {module}:Name", key)
    if name == "__main__":
        raise InputError(
            f"{failure}: trials run in other processes, which cannot see what a script or notebook "
            "defines. Move it to a file such as mine.py, and write mine:Name.",
            key,
        )
    if name.partition(".")[0] in sys.stdlib_module_names and (hidden := hiding(name)):
        raise InputError(f"{failure}. {hidden}", key)
    if name in sys.modules:
        return sys.modules[name]
    arguments, sys.argv = sys.argv, [f"{name}.py"]
    try:
        with contextlib.redirect_stdout(sys.stderr):
            return importlib.import_module(name)
    except SystemExit as error:
        raise InputError(
            f"{failure}: it calls sys.exit({error.code!r}) as it is imported{_place(error, name)}. "
            'Move what runs it as a script under `if __name__ == "__main__":`.',
            key,
        ) from error
    except Exception as error:  # Importing runs the user's code, which may raise anything.
        cause = f"{failure}: {type(error).__name__}: {error}{_place(error, name)}."
        if isinstance(error, ModuleNotFoundError) and f"{name}.".startswith(f"{error.name}."):
            advice = "Write module:Name, with the module installed or beside the sweep file."
            cause = f"{cause} {hiding(name) or advice}"
        raise InputError(cause, key) from error
    finally:
        sys.argv = arguments


def hiding(name: str) -> str:
    """A sentence, if a file on the path is not imported since another module has its name."""
    top = name.partition(".")[0]
    found = (PathFinder.find_spec(top, [folder]) for folder in sys.path)
    files = list(dict.fromkeys(spec.origin for spec in found if spec and spec.origin))
    if len(files) + (top in sys.builtin_module_names) < 2:
        return ""
    other = "Python's own" if top in sys.stdlib_module_names else "The installed"
    return f"{other} module {top!r} hides {files[-1]}: give your file another name."


def _place(error: BaseException, name: str) -> str:
    """The last line that ran of the module or its package."""
    top, places = name.partition(".")[0], [""]
    for frame, line in traceback.walk_tb(error.__traceback__):
        if frame.f_globals.get("__name__", "").partition(".")[0] == top:
            places.append(f" ({frame.f_code.co_filename}, line {line})")
    return places[-1]
