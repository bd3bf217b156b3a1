"""`qsweep remove`: deletes a sweep, or only its checkpoints."""

from typing import Annotated

import typer

from qsweep.cli.options import DEFAULT_STORAGE, Storage, SweepName, TrackingUri
from qsweep.errors import SweepError
from qsweep.messages import say, size
from qsweep_algos.errors import InputError


def remove(
    name: SweepName,
    checkpoints: Annotated[
        bool, typer.Option("--checkpoints", help="Only the checkpoints of trials that have ended.")
    ] = False,
    keep_mlflow: Annotated[
        bool, typer.Option("--keep-mlflow", help="Leave its MLflow runs as they are.")
    ] = False,
    storage: Storage = DEFAULT_STORAGE,
    tracking_uri: TrackingUri = None,
) -> None:
    """Deletes a sweep and its MLflow runs, or frees the space of its checkpoints."""
    from qsweep.ranking.text.wording import count, some_of
    from qsweep.store import disk, lock
    from qsweep.store.folder import SweepFolder
    from qsweep.tracking.removal import remove_runs

    folder = SweepFolder.open(storage, name)
    if lock.live_start(folder.files):  # Taking the lock would need room on the disk.
        raise InputError(f"{folder.name!r} is running: stop it first")
    before = disk.sizes(folder).total
    try:
        if checkpoints:
            spared = disk.delete_checkpoints(folder)
            freed = size(before - disk.sizes(folder).total)
            say(f"Freed {freed} of checkpoints in {folder.files.location}. The results stay.")
            if spared:
                say(f"Kept those of {count(spared, 'trial')} that the next run goes on with.")
            return
        try:
            runs = 0 if keep_mlflow else remove_runs(folder, tracking_uri)
        except SweepError as error:
            cure = "Nothing else was deleted. --keep-mlflow deletes the sweep alone."
            raise SweepError(f"{error}. {cure}") from None
        others = disk.delete_sweep(folder)
    except OSError as error:
        raise SweepError(f"cannot delete from {folder.files.location}: {error}") from None
    freed = size(before - disk.sizes(folder).total if others else before)
    say(f"Removed {folder.files.location} ({freed}) and {count(runs, 'MLflow run')}.")
    if others:
        say(f"Left there what qsweep did not write: {some_of(others)}.")
