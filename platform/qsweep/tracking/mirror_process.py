"""The process that feeds MLflow. It keeps no backlog but a set of ids: the journal is the queue."""

import contextlib
import gc
import queue
import time
from collections.abc import Callable, Iterator

from qsweep.child import Message, listen, tell
from qsweep.store import lock, outages
from qsweep.store.files import StorageError
from qsweep.store.folder import SweepFolder
from qsweep.tracking.uris import cause_of, sqlite_file

_RETRY_S = 2.0
_BATCH = 20  # trials that are sent before the inbox and the plans are looked at again


class _StorageTroubleError(Exception):
    pass


def main() -> None:
    inbox = listen()
    order = inbox.get()
    outages.expect_answers()
    gc.set_threshold(200_000)  # Importing MLflow makes a million objects, and nearly no garbage.
    feed(SweepFolder(order["storage"], order["name"]), order["uri"], inbox, tell)


def feed(
    folder: SweepFolder, uri: str, inbox: "queue.SimpleQueue[Message]", tell: Callable[..., None]
) -> None:
    """Until the driver says to finish. `busy` is told only while MLflow is waited for."""
    from qsweep.tracking import database
    from qsweep.tracking.mirror import Mirror

    @contextlib.contextmanager
    def reading() -> Iterator[None]:
        tell(reading=True)
        try:
            yield
        except (StorageError, OSError) as error:
            raise _StorageTroubleError(cause_of(error)) from None
        tell(busy=True)

    mirror: Mirror | None = None
    changed: dict[str, None] = {}
    finish: Message | None = None
    while True:
        for message in _drain(inbox, wait=mirror is not None and not changed):
            if "finish" in message:
                finish = message
            else:
                changed[message["trial"]] = None
        is_new = mirror is None
        try:
            with reading():
                folder.refresh()
                live = lock.live_start(folder.files)
            if mirror is None:
                if file := sqlite_file(uri):
                    database.create(file)
                mirror = Mirror(folder, uri, lambda: tell(busy=True), reading)
                changed = dict.fromkeys(folder.trials)
            if finish:
                with reading():
                    record = folder.read(ended=True)
                tell(complete=mirror.conclude(record, finish["finish"]))
                return
            for trial_id in list(changed)[:_BATCH]:
                with reading():
                    trial = folder.read_trial(trial_id, live) if trial_id in folder.trials else None
                if trial:
                    mirror.update(trial, is_live=live is not None)
                del changed[trial_id]
            if not changed:
                tell(idle=True)
        except Exception as error:
            mirror = None  # What MLflow holds is looked up anew.
            if finish and not is_new:
                continue
            if isinstance(error, _StorageTroubleError):
                tell(storage_trouble=str(error))
            else:
                tell(trouble=cause_of(error))
            if finish:
                return
            time.sleep(_RETRY_S)


def _drain(inbox: "queue.SimpleQueue[Message]", *, wait: bool) -> list[Message]:
    messages = [inbox.get()] if wait else []
    while not inbox.empty():
        messages.append(inbox.get())
    return messages
