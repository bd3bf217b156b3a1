"""`qsweep sync`: remakes a stored sweep's outputs and its MLflow runs, without running a trial."""

import contextlib
from collections.abc import Callable

from qsweep.errors import SweepError
from qsweep.report.outputs import write_outputs
from qsweep.store import lock
from qsweep.store.folder import SweepFolder
from qsweep.tracking.client import MirrorClient, start_mirror
from qsweep_algos.errors import InputError


def sync(folder: SweepFolder, tracking_uri: str | None, say: Callable[[str], None]) -> None:
    """Makes an MLflow store, even an empty one, equal to the journal."""
    if lock.live_start(folder.files):
        raise InputError(f"{folder.name!r} is running, and its driver keeps MLflow up to date")
    with (
        contextlib.closing(start_mirror()) as child,
        contextlib.closing(MirrorClient(child, folder, tracking_uri, say, is_sync=True)) as mirror,
    ):
        record = folder.read()
        has_rows = any(len(each.steps) for each in record.trials)
        if not mirror.finish(write_outputs(folder, record) if has_rows else None):
            raise SweepError("MLflow could not be brought up to date")
