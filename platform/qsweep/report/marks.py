"""The signs beside scores that cannot be told from the best."""

from collections.abc import Sequence

BEST = ("winner", "leader")
MEANINGS = {
    "†": "cannot be told from the best",
    "‡": "scores worse than one that is surely behind, but its runs are too few or vary too much "
    "to tell it from the best",
}


def signs(scores: Sequence[tuple[str, float]], better: int) -> list[str]:
    """For the standing and value of each of a ranking's scores. `better` is 1 if higher is."""
    behind = [better * value for mark, value in scores if mark == "behind"]
    passed = max(behind, default=float("-inf"))
    return ["†‡"[bool(better * value < passed)] * (mark == "tied") for mark, value in scores]
