"""The names that qsweep gives its files in a sweep's folder. Anything else there is the user's."""

import re

from qsweep.store.files import DRAFT, Files

OUTPUTS = ("leaderboard.csv", "best.yaml", "report.html")  # made anew after every run
_OF_AN_ATTEMPT = r"(start|all|end|rows-\d{6})\.json|step-\d{15}(-\d{6})?\.npz|kept\.output\.txt"
# By folder. The plans come last, so that a removal which is cut short can be repeated.
_FILES = {
    r"trials/c\d{3,}-[0-9a-f]{8}": rf"pruned|\d{{6}}-\d{{5}}\.({_OF_AN_ATTEMPT})",
    "code": r"[0-9a-f]{64}",
    "rounds": r"\d{15}\.json",
    "logs": r"\d{6}\.log",
    "complete": r"\d{6}",
    "lease": r"\d{6}-\d{9}",
    "starts": r"\d{6}(-[0-9a-f]{8}\.json|\.released)",
    "plans": r"\d{6}-\d{6}\.json",
}
FOLDERS = tuple(folder.partition("/")[0] for folder in _FILES)
_OWN = re.compile(
    "|".join(
        [
            *map(re.escape, OUTPUTS),
            DRAFT.pattern,
            "trials/",
            *(f"{folder}/({files}|{DRAFT.pattern})?" for folder, files in _FILES.items()),
        ]
    )
)


def is_own(path: str) -> bool:
    """`path` is from the sweep's folder, and that of a folder ends with a slash."""
    return _OWN.fullmatch(path) is not None


def own_names(files: Files, folder: str) -> list[str]:
    return [name for name in files.names(folder) if is_own(f"{folder}/{name}")]
