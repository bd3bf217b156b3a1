"""Whether runs in MLflow came from this folder, wherever it lay then, or from a copy of it.

A copy has the same contents, so the parent run keeps what a copy changes: the folder's path, its
machine, and its identity on the disk. In doubt, runs are another folder's.
"""

import socket
from collections.abc import Mapping
from pathlib import Path

from qsweep.store.folder import SweepFolder, sweep_names
from qsweep.store.layout import own_names

LOCATION, _HOST, _INODE = "storage", "qsweep.host", "qsweep.inode"


def tags(folder: SweepFolder) -> dict[str, str]:
    """For the parent run."""
    files = folder.files
    if not files.is_local:
        return {LOCATION: files.location}
    # A move within a disk keeps both. Inodes are used again, and no copy can be given a ctime.
    first_plan = Path(files.location, "plans", own_names(files, "plans")[0])
    inode = f"{Path(files.location).stat().st_ino}-{first_plan.stat().st_ctime_ns}"
    return {LOCATION: files.location, _HOST: socket.gethostname(), _INODE: inode}


def sent(folder: SweepFolder, database: Path | None, name: str, then: Mapping[str, str]) -> bool:
    """`then` has the tags of a parent run in the experiment `name`, and `database` holds it."""
    now, location = tags(folder), then.get(LOCATION, "")
    has_inode = _INODE in now and then.get(_INODE) == now[_INODE]
    if str(database) == folder.storage.locate("mlflow.db") and not folder.current.tracking:
        # This database moves and is copied with the storage, so only its sweeps can have a claim.
        others = (each for each in sweep_names(folder.storage.location) if each != folder.name)
        twins = (each for each in others if _holds(folder.storage.location, each, folder))
        return name == folder.name or has_inode or not any(twins)
    if location.partition("?")[0] == now[LOCATION].partition("?")[0]:
        return has_inode or _HOST not in then or then[_HOST] == now.get(_HOST)
    # A file system's snapshot has the inodes of its original.
    was = Path(location)
    return has_inode and then[_HOST] == now[_HOST] and not _holds(was.parent, was.name, folder)


def _holds(storage: str | Path, name: str, folder: SweepFolder) -> bool:
    header = SweepFolder(storage, name).header
    return header is not None and header.sweep_id == folder.current.sweep_id
