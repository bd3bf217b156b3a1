"""The driver's side of the MLflow mirror: it says what changed, and holds up no trial."""

import shlex
import threading
import time
from collections.abc import Callable

from qsweep.child import Child, Message
from qsweep.redaction import redact
from qsweep.store.folder import SweepFolder
from qsweep.tracking.dashboard import link
from qsweep.tracking.uris import CLIENT, SQLITE, command_for, tracking_uri_for

_SLOW_S = 8.0


def start_mirror() -> Child:
    return Child("qsweep.tracking.mirror_process", CLIENT)


class MirrorClient:
    def __init__(
        self,
        child: Child,
        folder: SweepFolder,
        given_uri: str | None,
        say: Callable[[str], None],
        *,
        is_sync: bool = False,
    ) -> None:
        uri = tracking_uri_for(folder, given_uri)
        self._uri, self._say = redact(uri), say
        self._ui, self._sync = (command_for(verb, folder, uri) for verb in ("ui", "sync"))
        self._is_sync = is_sync
        self._page: str | None = None  # where the dashboard opens
        self._is_remote = not uri.startswith(SQLITE)
        self._seen: dict[str, int | None] = {}
        self._busy_since: float | None = None
        self._trouble: str | None = None  # the cause, from a warning until it is over
        self._ended, self._complete = threading.Event(), False
        self._child = child
        self._child.hear(self._hear)
        self._child.send({"storage": folder.storage.location, "name": folder.name, "uri": uri})
        threading.Thread(target=self._watch, daemon=True).start()

    def begin(self) -> None:
        """Trials are about to run: until `finish`, the leaderboard is provisional."""
        self._child.send({"begin": True})

    def changed(self, trial_id: str, checkpoint_step: int | None, done: bool) -> None:
        """Only rows up to a checkpoint are mirrored, since a kill can undo later ones."""
        if done or self._seen.get(trial_id, -1) != checkpoint_step:
            self._seen[trial_id] = checkpoint_step
            self._child.send({"trial": trial_id})

    def finish(self, verdict: str | None, interrupted: Callable[[], bool] = bool) -> bool:
        """Waits for as long as the mirror makes progress. Returns whether it is complete."""
        self._child.send({"finish": verdict})
        began = time.monotonic()
        while not self._ended.wait(0.1) and not interrupted():
            if self._waited() > 2 * _SLOW_S and time.monotonic() - began > _SLOW_S:
                break
        if not self._complete:
            self._say(f"MLflow is behind. {self._cure()}")
        elif self._uri.startswith("http"):
            self._say(f"MLflow: {link(self._uri, self._page)}")
        else:
            self._say(f"MLflow: {self._uri} (open it with `{self._ui}`)")
        return self._complete

    def _cure(self) -> str:
        then = "try again" if self._is_sync else f"`{self._sync}` brings it up to date"
        if "mlflow db upgrade" in (self._trouble or ""):
            upgrade = shlex.join(["mlflow", "db", "upgrade", self._uri])
            cause = "Another version of MLflow made its store"
            return f"{cause}. Back that up and run `{upgrade}`. Then {then}."
        return f"Once it takes results, {then}."

    def close(self) -> None:
        self._ended.set()
        self._child.close()

    def _hear(self, message: Message) -> None:
        # Only a wait for MLflow is timed: the mirror says so whenever it turns to the storage.
        self._busy_since = time.monotonic() if "busy" in message else None
        match message:
            case {"trouble": cause}:
                self._warn(cause)
            case {"storage_trouble": cause} if self._trouble is None:
                self._trouble = cause
                self._say(f"warning: the storage cannot be read to feed MLflow ({redact(cause)}).")
            case {"idle": True} if self._trouble:
                self._trouble = None
                self._say("MLflow has caught up.")
            case {"complete": page}:
                self._complete, self._page = True, page
                self._ended.set()
            case {"exit": code}:
                if code and not self._ended.is_set():
                    self._warn(f"the mirror ended with code {code}")
                self._ended.set()

    def _waited(self) -> float:
        since = self._busy_since
        return time.monotonic() - since if since is not None and self._is_remote else 0.0

    def _watch(self) -> None:
        while not self._ended.wait(0.5):
            if self._waited() > _SLOW_S:
                self._warn(f"no answer for {_SLOW_S:.0f} s")

    def _warn(self, cause: str) -> None:
        if self._trouble is None:
            self._trouble = cause
            self._say(
                f"warning: MLflow at {self._uri} is not taking results ({redact(cause)}). "
                "They are safe in the journal, and will be sent when it does."
            )
