"""The space that a sweep takes, and how to free it."""

import contextlib
import posixpath
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from qsweep.store.folder import OUTPUTS, SweepFolder
from qsweep.store.journal import CHECKPOINT, trial_folder

# The plans go last, so that a removal which is cut short can be repeated.
_FOLDERS = ("trials", "code", "rounds", "logs", "complete", "lease", "starts", "plans")


@dataclass
class Sizes:
    """In bytes."""

    total: int = 0
    checkpoints: int = 0
    by_trial: Counter[str] = field(default_factory=Counter)


def sizes(folder: SweepFolder) -> Sizes:
    found = Sizes()
    for info in folder.files.listing(recursive=True):
        size = info.size or 0
        found.total += size
        found.checkpoints += size if CHECKPOINT.fullmatch(info.base_name) else 0
        found.by_trial[posixpath.basename(posixpath.dirname(info.path))] += size
    return found


def delete_checkpoints(folder: SweepFolder) -> int:
    """Spares the trials that would lose work without theirs, and returns how many they are."""
    statuses = {trial: status for trial, (status, _) in folder.glance()[1].items()}
    ended = {trial for trial, status in statuses.items() if status in ("finished", "pruned")}
    if folder.current.spec.scheduler.kind == "pbt" and ended != set(statuses):
        ended = set()  # Its members copy each other's.
    spared, doomed = set(), []
    for info in folder.files.listing("trials", recursive=True):
        if CHECKPOINT.fullmatch(info.base_name):
            trial = posixpath.basename(posixpath.dirname(info.path))
            if trial in statuses and trial not in ended:
                spared.add(trial)
            else:
                doomed.append(f"{trial_folder(trial)}/{info.base_name}")
    folder.each(folder.files.delete, doomed)
    return len(spared)


def delete_sweep(folder: SweepFolder) -> list[str]:
    """Deletes only what qsweep wrote, and returns the names of whatever else lies there."""
    files = folder.files
    for name in OUTPUTS:
        files.delete(name)
    for name in _FOLDERS:
        files.delete_folder(name)
    files.delete_drafts("")
    others = files.names()
    if files.is_local:
        with contextlib.suppress(OSError):  # It is not empty.
            Path(files.location).rmdir()
    elif not others:
        files.delete_folder()
    return others
