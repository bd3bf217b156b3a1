"""PBT's decisions. All of a round's are stored at once, before any trial acts on them."""

from typing import TypedDict

from qsweep.store.files import Files


class Move(TypedDict):
    source: str  # the trial whose state is copied
    values: dict[str, float]  # the swept settings from here on


def write_round(files: Files, step: int, moves: dict[str, Move]) -> None:
    files.write_json(f"rounds/{step:015}.json", moves)


def read_round(files: Files, step: int) -> dict[str, Move] | None:
    """The move of each trial that makes one; None while the round is undecided."""
    return files.read_json(f"rounds/{step:015}.json")
