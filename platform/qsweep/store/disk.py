"""The space that a sweep takes, and how to free it."""

import posixpath
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from qsweep.store.files import Files
from qsweep.store.folder import SweepFolder
from qsweep.store.journal import CHECKPOINT, trial_folder
from qsweep.store.layout import FOLDERS, is_own, own_names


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
    for path in filter(is_own, folder.files.tree()):
        if CHECKPOINT.fullmatch(posixpath.basename(path)):
            trial = posixpath.basename(posixpath.dirname(path))
            if trial in statuses and trial not in ended:
                spared.add(trial)
            else:
                doomed.append(path)
    folder.each(folder.files.delete, doomed)
    return len(spared)


def delete_journals(folder: SweepFolder, trial_ids: Iterable[str]) -> None:
    """With their checkpoints, so that these trials begin again."""
    folder.each(lambda trial: delete_own(folder.files, trial_folder(trial)), trial_ids)


def delete_own(files: Files, folder: str) -> None:
    for name in own_names(files, folder):
        files.delete(f"{folder}/{name}")


def delete_sweep(folder: SweepFolder) -> list[str]:
    """Deletes only what qsweep wrote, and returns the paths of whatever else lies there."""
    files, inside = folder.files, defaultdict(list)
    others, in_use = [], set()  # the latter are the folders that hold any of the former
    for path in sorted(files.tree()):
        above = posixpath.dirname(path.rstrip("/"))
        if is_own(path):
            inside[above].append(path)
        elif not above or is_own(f"{above}/"):
            others.append(path)
            in_use |= {above, posixpath.dirname(above)}

    def clear(path: str) -> None:
        name = path.rstrip("/")
        if name == path:
            files.delete(name)
        elif name in in_use:
            folder.each(clear, inside[name])
        else:
            files.delete_folder(name)  # In a bucket, one request takes a thousand files.

    order = {f"{name}/": place for place, name in enumerate(FOLDERS)}
    for path in sorted(inside[""], key=lambda path: order.get(path, -1)):
        clear(path)
    if not others:
        files.delete_empty()
    return others
