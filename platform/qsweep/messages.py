"""Progress, notes and warnings go to standard error, which leaves standard output to results."""

import sys


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)
