"""The one exception for input that a user can correct."""

import difflib
from collections.abc import Iterable

KeyPath = tuple[str | int, ...]


class InputError(ValueError):
    """Bad input. The command line prints the message alone and exits with code 2.

    `key` is the place in a sweep file that caused it, such as `("config", "gamma")` or
    `("env",)`. The sweep loader turns it into a file name and a line.
    """

    def __init__(self, message: str, key: KeyPath = ()) -> None:
        super().__init__(message)
        self.key = key


def suggestion(word: str, valid: Iterable[str]) -> str:
    """The sentence that follows "unknown ...": the nearest valid name, or else all of them."""
    names = list(valid)
    by_lower = {name.lower(): name for name in names}
    if near := difflib.get_close_matches(word.lower(), by_lower, n=1):
        return f"Did you mean {by_lower[near[0]]!r}?"
    return f"Choose from: {', '.join(names)}." if names else ""
