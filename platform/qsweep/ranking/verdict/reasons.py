"""Why no verdict can be given, and what would mend that."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

Kind = Literal[
    "unfinished",
    "failed",
    "no value",
    "resumed",
    "measure",
    "truth",
    "code",
    "steps",
    "cut",
    "selection",
    "seeds",
    "diverged",
    "scale",
    "threshold",
]
GO_ON = "If it has stopped, `qsweep run` carries on."
_UNLIKE: tuple[Kind, ...] = ("resumed", "measure", "truth", "code", "steps", "selection")


@dataclass(frozen=True)
class Reason:
    kind: Kind
    clause: str  # ends the sentence "X leads, but ..."
    cure: str

    @property
    def text(self) -> str:
        return f"{self.clause}. {self.cure}"


def may_be_tested(reasons: Sequence[Reason]) -> bool:
    """Whether the scores that there are mean the same, so that one can be behind another."""
    return not any(reason.kind in _UNLIKE for reason in reasons)
