"""The process that feeds MLflow. It keeps no backlog but a set of ids: the journal is the queue."""

import queue
import tempfile
import time
from pathlib import Path

from qsweep.child import Message, listen, tell
from qsweep.store import lock
from qsweep.store.folder import SweepFolder
from qsweep.tracking.uris import SQLITE

_RETRY_S = 2.0


def main() -> None:
    inbox = listen()
    order = inbox.get()
    folder = SweepFolder(order["storage"], order["name"])
    from qsweep.tracking.mirror import Mirror

    mirror: Mirror | None = None
    changed: dict[str, None] = {}
    finish: Message | None = None
    while True:
        for message in _drain(inbox, wait=mirror is not None and not changed):
            if "finish" in message:
                finish = message
            else:
                changed[message["trial"]] = None
        try:
            folder.refresh()
            if mirror is None or finish:
                # What MLflow holds is looked up anew: a request can succeed and still time out.
                _create_database(order["uri"])
                tell(busy=True)
                mirror = Mirror(folder, order["uri"], lambda: tell(busy=True))
                changed = dict.fromkeys(folder.trials)
            if finish:
                mirror.conclude(folder.read(ended=True), finish["finish"])
                tell(complete=True)
                return
            if changed:
                trial_id = next(iter(changed))
                tell(busy=True)
                live = lock.live_start(folder.files)
                mirror.update(folder.read_trial(trial_id, live), is_live=live is not None)
                del changed[trial_id]
            if not changed:
                tell(idle=True)
        except Exception as error:
            tell(trouble=_cause(error))
            if finish:
                return
            mirror = None
            time.sleep(_RETRY_S)


def _drain(inbox: "queue.SimpleQueue[Message]", *, wait: bool) -> list[Message]:
    messages = [inbox.get()] if wait else []
    while not inbox.empty():
        messages.append(inbox.get())
    return messages


def _create_database(uri: str) -> None:
    """Under another name first: MLflow cannot open one whose creation a kill cut short."""
    from mlflow import MlflowClient

    path = Path(uri.removeprefix(SQLITE))
    if not uri.startswith(SQLITE) or path.exists():
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".draft-", dir=path.parent) as folder:
        draft = Path(folder, path.name)
        MlflowClient(f"{SQLITE}{draft}").search_experiments()
        if not path.exists():
            draft.rename(path)


def _cause(error: BaseException) -> str:
    while error.__cause__ or error.__context__:
        error = error.__cause__ or error.__context__ or error
    return f"{type(error).__name__}: {' '.join(str(error).split())}"[:300]
