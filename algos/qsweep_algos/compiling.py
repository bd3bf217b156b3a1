"""The decorators for every function that Numba compiles."""

import ast
import contextlib
import functools
import hashlib
import inspect
import sys
import time
from collections.abc import Callable
from typing import Any

import numba

from qsweep_algos.numba_private import event, stamp_cache


def compiled(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    """Releases the GIL, and caches the machine code on disk wherever Numba finds a folder for it.

    `cache=True` would instead fail the import on a machine where no such folder is writable.
    """
    dispatcher = numba.njit(nogil=True, **options)(function)
    with contextlib.suppress(RuntimeError):
        dispatcher.enable_caching()
        stamp_cache(dispatcher, _digest(function.__module__))
    return dispatcher


def inlined(function: Callable[..., Any]) -> Callable[..., Any]:
    """For a small function that only compiled ones call."""
    return numba.njit(inline="always")(function)


def vectorised(function: Callable[..., Any]) -> Callable[..., Any]:
    """As `compiled`, for loops that divide or add up. A sum's order depends on its length alone."""
    return compiled(function, error_model="numpy", fastmath={"reassoc"})


class _Compiling(event.Listener):
    """The CPU time that Numba takes to compile, or to load what it compiled before."""

    seconds, _depth, _began = 0.0, 0, 0.0

    def on_start(self, _: Any) -> None:
        self._began = self._began if self._depth else time.thread_time()
        self._depth += 1

    def on_end(self, _: Any) -> None:
        self._depth -= 1
        self.seconds += 0 if self._depth else time.thread_time() - self._began


_compiling = _Compiling()
event.register("numba:compiler_lock", _compiling)


def running_seconds() -> float:
    """This process's CPU time, less what it spent on compiling."""
    return time.process_time() - _compiling.seconds


@functools.cache
def _digest(module: str) -> str:
    """Of its source and all that it imports of its own package. Numba looks at one file alone."""
    sources, waiting = {}, [module]
    while waiting:
        if (name := waiting.pop()) not in sources and name in sys.modules:
            sources[name] = inspect.getsource(sys.modules[name])
            package = module.partition(".")[0]
            waiting += (n for n in _imports(sources[name]) if n.startswith(f"{package}."))
    return hashlib.sha256(repr(sorted(sources.items())).encode()).hexdigest()


@functools.cache
def _imports(source: str) -> list[str]:
    nodes = [node for node in ast.parse(source).body if isinstance(node, ast.ImportFrom)]
    members = [f"{node.module}.{each.name}" for node in nodes for each in node.names]
    return [f"{node.module}" for node in nodes] + members
