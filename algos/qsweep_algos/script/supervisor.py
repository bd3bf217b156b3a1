"""Runs a script, and leaves none of its processes behind. It is itself run as a file.

Arguments: a descriptor for the script's exit code, its scratch folder, its own environment
variables as JSON, and its command. When standard input closes, as it does however the trial's
worker ends, the script is killed and the folder deleted.
"""

import contextlib
import ctypes
import json
import os
import resource
import select
import shutil
import signal
import subprocess
import sys

import psutil

_PR_SET_CHILD_SUBREAPER = 36
_POLL_S = 0.05


def main(status: int, scratch: str, command: list[str]) -> None:
    if os.fork():  # Ray kills a worker's children, and only those, when the worker leaves.
        os._exit(0)
    if sys.platform == "linux":  # Orphans become our children, even in sessions of their own.
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    try:
        code = _run(command, scratch)
        _kill_descendants()
        used = resource.getrusage(resource.RUSAGE_CHILDREN)
        os.write(status, f"{code} {used.ru_utime + used.ru_stime}\n".encode())
        sys.stdin.read()
    finally:
        _kill_descendants()
        shutil.rmtree(scratch, ignore_errors=True)
        os.killpg(0, signal.SIGKILL)


def _run(command: list[str], scratch: str) -> int:
    try:
        script = subprocess.Popen(command, cwd=scratch, stdin=subprocess.DEVNULL)
    except OSError as error:
        print(error, flush=True)
        return 127  # as a shell says that it could not start a program
    finally:
        for stream in (1, 2):  # so that the output ends with the script's last process
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    while script.poll() is None:
        if select.select([sys.stdin], [], [], _POLL_S)[0]:
            sys.exit(1)
    return script.returncode


def _kill_descendants() -> None:
    while descendants := psutil.Process().children(recursive=True):
        for process in descendants:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        with contextlib.suppress(ChildProcessError):
            os.wait()


if __name__ == "__main__":
    os.environ.update(json.loads(sys.argv[3]))
    main(int(sys.argv[1]), sys.argv[2], sys.argv[4:])
