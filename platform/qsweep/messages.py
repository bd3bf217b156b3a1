"""Progress, notes and warnings go to standard error, which leaves standard output to results."""

import contextlib
import ctypes
import io
import os
import sys
from collections.abc import Iterator
from typing import Any, TextIO


def say(text: str) -> None:
    print(text, file=_Forgiving(sys.stderr), flush=True)


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def size(count: float) -> str:
    """Of bytes."""
    power = next((power for power in (4, 3, 2) if count >= 1000**power), 1)
    return f"{count / 1000**power:,.{int(power > 1)}f} {' kMGT'[power]}B"


@contextlib.contextmanager
def results_only() -> Iterator[None]:
    """Sends to standard error what is printed meanwhile, by Python or by compiled code."""
    _Forgiving(sys.stdout).flush()
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError):  # Either may be closed.
            kept = os.dup(1)
            stack.callback(os.close, kept)
            stack.callback(os.dup2, kept, 1)
            stack.callback(ctypes.CDLL(None).fflush, None)
            stack.callback(_Forgiving(sys.stdout).flush)
            os.dup2(2, 1)
        stack.enter_context(contextlib.redirect_stdout(sys.stderr))
        yield


@contextlib.contextmanager
def outliving_the_terminal() -> Iterator[None]:
    """Printing raises nothing meanwhile, though the terminal or the pipe's reader is gone."""
    out, err = (_Forgiving(stream) for stream in (sys.stdout, sys.stderr))
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        try:
            yield
        finally:
            out.flush()


class _Forgiving:
    def __init__(self, stream: TextIO | None) -> None:
        self._stream = stream or io.StringIO()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        with self._or_nowhere():
            self._stream.write(text)
        return len(text)

    def flush(self) -> None:
        with self._or_nowhere():
            self._stream.flush()

    @contextlib.contextmanager
    def _or_nowhere(self) -> Iterator[None]:
        try:
            yield
        except OSError:  # From now on, since Python's own last flush would fail too.
            nowhere = os.open(os.devnull, os.O_WRONLY)
            os.dup2(nowhere, self._stream.fileno())
            os.close(nowhere)
