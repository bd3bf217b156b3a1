"""A helper process that exchanges lines of JSON with the driver, and never outlives it.

Tune and the MLflow mirror each run in one. That keeps their logs, environment variables and signal
handlers out of the user's process, and lets the driver end either, whatever it is waiting for.
"""

import atexit
import contextlib
import gc
import json
import os
import queue
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import psutil

from qsweep.redaction import redact

Message = dict[str, Any]
_CHANNEL = "QSWEEP_CHANNEL"
_PROGRAM = "import qsweep.child as c; c.load_cheaply(); import {} as child; child.main()"
_LOG_BYTES = 10**6


class Child:
    """The driver's end. The process imports its module at once, and then waits for a message."""

    def __init__(self, module: str, env: Mapping[str, str]) -> None:
        # Ray puts sockets in here, and their paths must be short.
        self._scratch = Path(tempfile.mkdtemp(prefix="qs", dir=os.getenv("RAY_TMPDIR", "/tmp")))
        reader, writer = os.pipe()
        paths = os.pathsep.join(str(Path(path).absolute()) for path in sys.path)
        with (self._scratch / "log").open("wb") as log:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", _PROGRAM.format(module)],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                cwd=self._scratch,
                env={**os.environ, **env, "PYTHONPATH": paths, _CHANNEL: str(writer)},
                pass_fds=[writer],
                start_new_session=True,  # so that Ctrl-C reaches the driver alone
            )
        os.close(writer)
        self._unheard: int | None = reader

    def hear(self, on_message: Callable[[Message], None]) -> None:
        """`on_message` runs on a thread, and gets `{"exit": code}` last."""
        reader, self._unheard = self._unheard, None
        threading.Thread(target=self._listen, args=(reader, on_message), daemon=True).start()

    def _listen(self, reader: int, on_message: Callable[[Message], None]) -> None:
        with os.fdopen(reader) as lines:
            for line in lines:
                if line.endswith("\n"):
                    on_message(json.loads(line))
        on_message({"exit": self._process.wait()})

    def send(self, message: Message) -> None:
        assert self._process.stdin is not None
        with contextlib.suppress(BrokenPipeError):  # Its exit is reported as a message.
            self._process.stdin.write(json.dumps(message).encode() + b"\n")
            self._process.stdin.flush()

    def terminate(self) -> None:
        self._process.terminate()

    def close(self, logs: str | None = None) -> str:
        """Ends the process and all that it started, and returns the last that they printed.

        `logs` is a pattern for more files that they print to, in the process's folder.
        """
        assert self._process.stdin is not None
        if self._process.stdin.closed:  # It has ended already, and its id may be another's.
            return ""
        _kill_session(self._process.pid)
        self._process.wait()
        if self._unheard is not None:
            os.close(self._unheard)
        with contextlib.suppress(BrokenPipeError):
            self._process.stdin.close()
        others = sorted(self._scratch.glob(logs)) if logs else []
        tails = [(path.name, tail(path, _LOG_BYTES // len(others))) for path in others]
        text = "".join(f"== {name}\n{end}" for name, end in tails if end)
        text += "== this process\n" * bool(text) + tail(self._scratch / "log", _LOG_BYTES)
        shutil.rmtree(self._scratch, ignore_errors=True)
        return redact(text)


def load_cheaply() -> None:
    """For a process of our own, before it imports much."""
    # Python's default would spend a fifth of the time that Ray and torch take to load.
    gc.set_threshold(50_000, 10, 10)
    atexit.register(gc.freeze)  # At the end it would search them for garbage, for a second.
    # NumPy and SciPy each start a thread for every core, which would spin for 0.1 s. In 2ⁿ cycles.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "20")


def tail(path: Path, size: int) -> str:
    """Empty if there is no such file."""
    with contextlib.suppress(OSError), path.open("rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - size))
        return file.read(size).decode("utf-8", "replace")
    return ""


def listen() -> "queue.SimpleQueue[Message]":
    """The child's end: the driver's messages. When the driver is gone, this process ends too."""
    os.set_inheritable(int(os.environ[_CHANNEL]), False)
    messages: queue.SimpleQueue[Message] = queue.SimpleQueue()
    scratch = Path.cwd()

    def read() -> None:
        with os.fdopen(os.dup(0)) as lines:
            for line in lines:
                if line.endswith("\n"):
                    messages.put(json.loads(line))
        _kill_session(os.getpid())
        shutil.rmtree(scratch, ignore_errors=True)
        os._exit(1)

    threading.Thread(target=read, daemon=True).start()
    return messages


def tell(**message: Any) -> None:
    """From the child to the driver."""
    with contextlib.suppress(BrokenPipeError):
        os.write(int(os.environ[_CHANNEL]), json.dumps(message).encode() + b"\n")


def _kill_session(leader: int) -> None:
    """By session, since Ray's workers make process groups of their own."""
    while members := [pid for pid in psutil.pids() if pid != os.getpid() and _is_in(pid, leader)]:
        for pid in members:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        time.sleep(0.02)


def _is_in(pid: int, session: int) -> bool:
    try:
        return os.getsid(pid) == session and psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except (OSError, psutil.Error):
        return False
