"""The decorator for every function that Python calls and Numba compiles."""

import contextlib
from collections.abc import Callable
from typing import Any

import numba


def compiled(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    """Releases the GIL, and caches the machine code on disk wherever Numba finds a folder for it.

    `cache=True` would instead fail the import on a machine where no such folder is writable.
    """
    dispatcher = numba.njit(nogil=True, **options)(function)
    with contextlib.suppress(RuntimeError):
        dispatcher.enable_caching()
    return dispatcher
