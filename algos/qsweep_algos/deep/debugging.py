"""Lets a person step through their own parts of the learner."""

import contextlib
import contextvars
import io
import sys
from collections.abc import Iterator

__all__ = ["unbatched"]

_UNBATCHED = contextvars.ContextVar("unbatched", default=False)


@contextlib.contextmanager
def unbatched() -> Iterator[None]:
    """An agent that is made and trained in here runs its parts as plain eager code.

    There is no vmap, CUDA graph or compiled update, and no part is refused for what it does. So
    `breakpoint()`, `print` and `.item()` work, on real batches that have every field.
    """
    token = _UNBATCHED.set(True)
    try:
        yield
    finally:
        _UNBATCHED.reset(token)


def is_unbatched() -> bool:
    return _UNBATCHED.get()


@contextlib.contextmanager
def unseen() -> Iterator[None]:
    """For trying a part on made-up numbers, at which nobody wants to stop or look."""
    hook, sys.breakpointhook = sys.breakpointhook, lambda *_, **__: None
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            yield
    finally:
        sys.breakpointhook = hook
