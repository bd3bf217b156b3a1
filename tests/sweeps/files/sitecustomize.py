"""In every Python process of a test's run: refuses, and records, any look past this machine."""

import os
import sys


def _guard(event, arguments):
    if event in ("socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    elif event == "socket.getaddrinfo":
        host = arguments[0]
    else:
        return
    if host not in ("127.0.0.1", "::1", "localhost", None):
        with open(os.environ["OUTSIDE_CONTACTS"], "a") as record:  # noqa: PTH123
            print(host, sys.argv, file=record)
        raise OSError(f"a local run must not contact {host}")


sys.addaudithook(_guard)
