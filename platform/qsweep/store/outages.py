"""Waits for a bucket that has stopped answering, and says so when it does not come back."""

import random
import re
import threading
import time
from collections.abc import Callable
from typing import TypeVar

from qsweep.errors import SweepError
from qsweep.messages import say

T = TypeVar("T")

PATIENCE_S = 600.0
_LONGEST_PAUSE_S = 10.0
# Answers that no wait will change.
_REFUSAL = re.compile(r"ACCESS_DENIED|NO_SUCH_BUCKET|INVALID_ACCESS_KEY|SIGNATURE_DOES_NOT_MATCH")

# Until a bucket has answered once, silence more likely means a wrong address than an outage.
_expected, _given_up, _announcing = threading.Event(), threading.Event(), threading.Lock()


class StorageError(SweepError):
    """The storage failed, and trying again at once is no use. What it held is unharmed.

    It is no `OSError`, which readers such as `zipfile` would take for a damaged file.
    """


def expect_answers() -> None:
    """For a process whose storage another has just reached: its first request waits too."""
    _expected.set()


def stop_waiting() -> None:
    """For a user who wants to leave: until the storage answers again, no request is repeated."""
    _given_up.set()


def patiently(request: Callable[[], T], location: str) -> T:
    """`request` must be safe to repeat."""
    began, pause, announced = time.monotonic(), 0.5, False
    try:
        while True:
            try:
                result = request()
            except FileNotFoundError:
                raise
            except OSError as error:
                if not _expected.is_set():
                    raise
                if _REFUSAL.search(str(error)):
                    raise StorageError(f"the storage {location} refuses us: {error}") from error
                if pause > 1 and not announced and (announced := _announcing.acquire(False)):
                    say(f"The storage {location} is failing. Waiting up to {PATIENCE_S:.0f} s.")
                waited = time.monotonic() - began
                if waited > PATIENCE_S or _given_up.wait(random.SystemRandom().uniform(0, pause)):
                    message = f"the storage {location} has been failing for {waited:.0f} s: {error}"
                    raise StorageError(message) from error
                pause = min(2 * pause, _LONGEST_PAUSE_S)
            else:
                _expected.set()
                _given_up.clear()
                return result
    finally:
        if announced:
            _announcing.release()
