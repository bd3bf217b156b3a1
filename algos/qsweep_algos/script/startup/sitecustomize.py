"""Lists the files that a script's Python runs, reads and writes, in $QSWEEP_OPENED.

Python imports this by its name as it starts. It may be any Python from 3.8 on, without qsweep.
"""

import contextlib
import importlib
import os
import sys
from typing import Any


def _listen(log: str) -> None:
    libraries = [
        each + lib for each in (sys.prefix, sys.base_prefix) for lib in ("/lib/", "/lib64/")
    ]
    skipped, told = (*libraries, "/proc/", "/sys/", "/dev/", log), set()

    def hear(event: str, arguments: Any) -> None:
        if event != "open" and event != "exec":
            return
        with contextlib.suppress(OSError, TypeError, AttributeError):
            name = os.fsdecode(arguments[0] if event == "open" else arguments[0].co_filename)
            path = os.path.abspath(name)  # noqa: PTH100 (A link goes by its own name.)
            if name.startswith("<") or path.startswith(skipped) or "-packages/" in path:
                return
            writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
            entry = ("write" if writes else event) + " " + path + "\0"
            if entry not in told and "__pycache__" not in path:
                told.add(entry)
                with open(log, "ab") as file:  # noqa: PTH123
                    file.write(os.fsencode(entry))

    sys.addaudithook(hear)


def _import_the_one_that_this_hides() -> None:
    here = os.path.dirname(__file__)  # noqa: PTH120
    sys.path[:] = [path for path in sys.path if path != here]
    ours = sys.modules.pop(__name__)
    try:
        importlib.import_module(__name__)
    except ModuleNotFoundError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, ours)


if __name__ == "sitecustomize":
    _import_the_one_that_this_hides()
    if "QSWEEP_OPENED" in os.environ and hasattr(sys, "addaudithook"):
        _listen(os.environ["QSWEEP_OPENED"])
