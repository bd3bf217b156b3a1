"""One run of a script under its supervisor: its exit code, and what it printed."""

import contextlib
import json
import os
import select
import signal
import subprocess
import sys
import threading
from collections.abc import Sequence
from pathlib import Path

_SUPERVISOR = Path(__file__).with_name("supervisor.py")
_HEAD_BYTES, _TAIL_BYTES = 2**18, 3 * 2**18  # of the output that is kept
_LAST_OUTPUT_S = 5.0


class ScriptProcess:
    """Takes over `scratch`, the script's working folder, which is gone after `close`.

    `env` is added to our own variables for the script alone: under its PYTHONPATH, a user's
    `resource.py` would stand in for a module that the supervisor imports.
    """

    def __init__(self, arguments: Sequence[str], scratch: Path, env: dict[str, str]) -> None:
        reader, writer = os.pipe()
        self._launcher = subprocess.Popen(
            [sys.executable, "-P", _SUPERVISOR, str(writer), scratch, json.dumps(env), *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            pass_fds=[writer],
            start_new_session=True,  # so that whatever kills the worker spares the supervisor
        )
        os.close(writer)
        self._status = os.fdopen(reader, "rb", buffering=0)
        self._head, self._tail, self._printed = b"", b"", 0
        self._listener = threading.Thread(target=self._listen, daemon=True)
        self._listener.start()
        self.exit_code: int | None = None  # negative for a signal
        self.cpu_seconds = 0.0  # known once it has ended

    def wait(self, seconds: float) -> bool:
        """Whether the script has ended, by now or within this time."""
        if self.exit_code is None and select.select([self._status], [], [], seconds)[0]:
            if line := self._status.readline().split():
                self.exit_code, self.cpu_seconds = int(line[0]), float(line[1])
            else:  # The supervisor was killed.
                self.exit_code = -signal.SIGKILL
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    os.killpg(self._launcher.pid, signal.SIGKILL)
            self._listener.join(_LAST_OUTPUT_S)
        return self.exit_code is not None

    def output(self) -> str:
        """Standard output and error together; of more than 1 MiB, the start and the end."""
        dropped = self._printed - _HEAD_BYTES - _TAIL_BYTES
        gap = f"\n[{dropped:,} bytes left out]\n".encode() if dropped > 0 else b""
        return (self._head + gap + self._tail).decode("utf-8", "replace")

    def close(self) -> None:
        """Returns once all of the script's processes have ended."""
        assert self._launcher.stdin is not None
        if not self._status.closed:
            self._launcher.stdin.close()
            with self._status:
                self._status.read()
            self._launcher.wait()
            self._listener.join(_LAST_OUTPUT_S)

    def _listen(self) -> None:
        assert self._launcher.stdout is not None
        with self._launcher.stdout as stream:
            while data := os.read(stream.fileno(), 2**20):
                room = _HEAD_BYTES - len(self._head)
                self._head += data[:room]
                self._tail = (self._tail + data[room:])[-_TAIL_BYTES:]
                self._printed += len(data)
