"""One driver at a time. Each start claims the next number, which then fences off earlier ones."""

import contextlib
import getpass
import os
import random
import secrets
import socket
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import psutil

from qsweep.store.files import Files, StorageError
from qsweep.store.layout import own_names
from qsweep_algos.errors import InputError

BEAT_S = 3.0
LEASE_S = 15.0


class DeletedError(StorageError):
    """The driver's own claim is gone."""


@dataclass(frozen=True)
class _Claim:
    number: int
    owner: dict[str, Any]  # empty if its file is torn

    def alive_here(self) -> bool | None:
        """None when the owner is on another machine."""
        if self.owner.get("host") != socket.gethostname():
            return None
        try:
            process = psutil.Process(self.owner["pid"])
            # The start time tells the owner from a later process with its id.
            same = abs(process.create_time() - self.owner["started"]) < 2
            return same and process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    def refusal(self) -> InputError:
        user, host, pid = (self.owner.get(key, "?") for key in ("user", "host", "pid"))
        return InputError(f"this sweep is being run by {user} on {host} (process {pid})")


def newest_start(files: Files) -> int:
    return max((int(name[:6]) for name in own_names(files, "starts")), default=0)


def still_held(files: Files, start: int) -> bool:
    """Whether no later driver has claimed the sweep."""
    newest = newest_start(files)
    if newest < start:
        raise DeletedError(f"the sweep's folder {files.location} was deleted or moved while it ran")
    return newest == start


def live_start(files: Files) -> int | None:
    """The number of the running driver, if there seems to be one."""
    claim = _open_claim(files)
    if claim is None:
        return None
    alive = claim.alive_here()
    if alive is None:
        alive = any(time.time() - b.mtime.timestamp() < LEASE_S for b in files.listing("lease"))
    return claim.number if alive else None


def running_since(files: Files) -> float | None:
    """The Unix time at which the newest driver's process began."""
    claim = _open_claim(files)
    return claim.owner.get("started") if claim else None


@contextlib.contextmanager
def locked(files: Files, say: Callable[[str], None], on_lost: Callable[[], None]) -> Iterator[int]:
    """Holds the sweep and yields this start's number. `on_lost` is called if its claim goes."""
    number = _acquire(files, say)
    released = threading.Event()

    def renew() -> None:
        beat = 0
        while True:
            beat += 1
            # The writers of real data report a lasting fault.
            with contextlib.suppress(OSError, StorageError):
                if newest_start(files) != number:
                    on_lost()
                    return
                older = own_names(files, "lease")
                files.write(f"lease/{number:06}-{beat:09}", b"")
                for name in older:
                    files.delete(f"lease/{name}")
            if released.wait(BEAT_S):
                return

    renewer = threading.Thread(target=renew, daemon=True)
    renewer.start()
    try:
        yield number
    finally:
        released.set()
        renewer.join()
        with contextlib.suppress(OSError, StorageError):
            if still_held(files, number):
                files.write(f"starts/{number:06}.released", b"")


def _open_claim(files: Files) -> _Claim | None:
    names = own_names(files, "starts")
    if not names or names[-1].endswith(".released"):
        return None
    return _Claim(int(names[-1][:6]), files.read_json(f"starts/{names[-1]}") or {})


def _acquire(files: Files, say: Callable[[str], None]) -> int:
    process = psutil.Process()
    owner = {"host": socket.gethostname(), "pid": process.pid, "started": process.create_time()}
    try:
        owner["user"] = getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        owner["user"] = f"user {os.getuid()}"
    while True:
        number = newest_start(files) + 1
        if claim := _open_claim(files):
            alive = claim.alive_here()
            if alive or (alive is None and _renews(files, say)):
                raise claim.refusal()
        name = f"{number:06}-{secrets.token_hex(4)}.json"
        files.write_json(f"starts/{name}", owner)
        if all(other == name or int(other[:6]) < number for other in own_names(files, "starts")):
            return number
        files.delete(f"starts/{name}")
        time.sleep(random.SystemRandom().uniform(0.05, 0.5))


def _renews(files: Files, say: Callable[[str], None]) -> bool:
    """Watches the lease, so that no two machines' clocks need agree."""
    say(f"The last driver ran on another machine. Waiting up to {LEASE_S:.0f} s for its lease.")
    seen, deadline = set(own_names(files, "lease")), time.monotonic() + LEASE_S
    while time.monotonic() < deadline:
        time.sleep(0.5)
        if set(own_names(files, "lease")) - seen:
            return True
    return False
