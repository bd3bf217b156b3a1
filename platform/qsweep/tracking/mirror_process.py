"""The process that feeds MLflow. It keeps no backlog but a set of ids: the journal is the queue."""

import contextlib
import gc
import importlib
import queue
import time
from collections.abc import Callable, Iterator

from qsweep.child import Message, listen, tell
from qsweep.store import lock, outages
from qsweep.store.files import StorageError
from qsweep.store.folder import SweepFolder
from qsweep.tracking.uris import cause_of, sqlite_file

_SLOW_TO_LOAD = ("qsweep.tracking.mirror", "mlflow.store.tracking.sqlalchemy_store")
_RETRY_S = 2.0
_RANK_EVERY_S, _RANKING_TIME_SHARE = 10.0, 0.04
_BATCH = 20  # trials that are sent before the inbox and the plans are looked at again


class _StorageTroubleError(Exception):
    pass


def main() -> None:
    inbox = listen()
    gc.set_threshold(200_000)  # Importing MLflow makes a million objects, and nearly no garbage.
    for module in _SLOW_TO_LOAD:  # while the driver plans the sweep
        importlib.import_module(module)
    order = inbox.get()
    outages.expect_answers()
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
    due: float | None = None  # when the leaderboard is next ranked, once trials run
    while True:
        for message in _drain(inbox, until=due if mirror and not changed else 0.0):
            if "finish" in message:
                finish = message
            elif "begin" in message:
                due = 0.0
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
            if due is not None and (began := time.monotonic()) >= due:
                due = began + _RANK_EVERY_S
                with reading():
                    record = folder.read()
                mirror.rank(record)
                due = max(due, began + (time.monotonic() - began) / _RANKING_TIME_SHARE)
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


def _drain(inbox: "queue.SimpleQueue[Message]", *, until: float | None) -> list[Message]:
    """Waits for the first message until that time, or for ever."""
    messages = []
    with contextlib.suppress(queue.Empty):
        messages.append(inbox.get(timeout=until and max(0.0, until - time.monotonic())))
    while not inbox.empty():
        messages.append(inbox.get())
    return messages
