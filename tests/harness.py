"""Runs the real command, as a user would."""

import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
COMMAND = str(Path(sys.executable).parent / "qsweep")


def qsweep(*args, cwd=None, env=None, timeout=600):
    return subprocess.run(
        [COMMAND, *map(str, args)],
        cwd=cwd,
        env=env,
        capture_output=True,
        text=True,
        timeout=timeout,
        check=False,
    )


def untimed(results):
    """What `qsweep results` printed, without the one column that differs from run to run."""
    assert results.partition("\n")[0].endswith(",train_seconds")
    return "\n".join(line.rpartition(",")[0] for line in results.splitlines())
