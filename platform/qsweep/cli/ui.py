"""`qsweep ui`: the MLflow dashboard, on this machine alone."""

import contextlib
import os
import queue
import signal
import socket
import sys
import time
import webbrowser
from typing import Annotated

import typer

from qsweep.cli.options import DEFAULT_STORAGE, Storage, TrackingUri
from qsweep.errors import SweepError
from qsweep.messages import say
from qsweep.redaction import redact
from qsweep_algos.errors import InputError, suggestion


def ui(
    name: Annotated[
        str | None, typer.Argument(metavar="[NAME]", help="The sweep to show; else the newest.")
    ] = None,
    storage: Storage = DEFAULT_STORAGE,
    tracking_uri: TrackingUri = None,
    port: Annotated[int, typer.Option(min=1, max=65535)] = 5000,
    browser: Annotated[bool, typer.Option(help="Open it in a browser.")] = True,
) -> None:
    """Opens the MLflow dashboard."""
    from qsweep.tracking.dashboard import link
    from qsweep.tracking.uris import sqlite_file

    name, uri = _store_of(name, storage, tracking_uri)
    if uri.startswith("http"):
        try:
            page = _opening_page(uri, name) if name else None
        except (InputError, SweepError) as error:  # A browser may get in where we cannot.
            say(f"warning: {error}")
            page = None
        _show(link(redact(uri), page), browser)
        return
    if (file := sqlite_file(uri)) and not file.exists():
        raise InputError(f"there is no MLflow store at {uri}. `qsweep run` or `sync` makes one.")
    if _listening(port):
        raise InputError(f"port {port} is in use. Choose another with --port.")
    _serve(uri, port, name, browser)


def _store_of(name: str | None, storage: str, given: str | None) -> tuple[str | None, str]:
    """The sweep's name and tracking URI. MLflow may hold a sweep that this storage does not."""
    from qsweep.store.files import Files
    from qsweep.store.folder import SweepFolder
    from qsweep.tracking.uris import absolute_uri, default_uri, tracking_uri_for

    if name is not None:
        with contextlib.suppress(InputError):
            folder = SweepFolder.open(storage, name)
            return folder.name, tracking_uri_for(folder, given)
    return name, absolute_uri(given) if given else default_uri(Files(storage))


def _serve(uri: str, port: int, name: str | None, browser: bool) -> None:
    from qsweep.child import Child, Message
    from qsweep.tracking.dashboard import link
    from qsweep.tracking.uris import PRIVATE

    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
    ended: queue.SimpleQueue[Message] = queue.SimpleQueue()
    # Without its job runner, the server starts in a third of the time and a seventh of the memory.
    env = PRIVATE | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", "MLFLOW_BACKEND_STORE_URI": uri}
    server = Child(__name__, env)
    try:
        server.hear(ended.put)
        server.send({"port": port})
        page = _opening_page(uri, name)
        while ended.empty() and not _listening(port):
            time.sleep(0.2)
        if ended.empty():
            _show(link(f"http://127.0.0.1:{port}", page), browser)
            say("Ctrl-C stops the dashboard.")
        ended.get()
    finally:
        log = server.close()
    raise SweepError(f"the MLflow server ended:\n{log[-2000:]}")


def main() -> None:
    """In the server's own process."""
    from mlflow.cli import server

    from qsweep.child import listen

    server(["--host", "127.0.0.1", "--port", str(listen().get()["port"]), "--workers", "1"])


def _opening_page(uri: str, name: str | None) -> str | None:
    """That of the named sweep, or of the newest: its leaderboard or, while it runs, its trials."""
    from qsweep.tracking import dashboard
    from qsweep.tracking.keys import OPENING
    from qsweep.tracking.uris import CLIENT, cause_of, sqlite_file

    os.environ.update(CLIENT)
    from mlflow import MlflowClient

    from qsweep.tracking.database import find_moved_artifacts

    try:
        client = MlflowClient(uri)
        found = client.search_experiments(order_by=["creation_time DESC"])
        sweeps = {each.name: each for each in found if " " not in each.name}
        chosen = client.get_experiment_by_name(name) if name else next(iter(sweeps.values()), None)
        if file := sqlite_file(uri):
            find_moved_artifacts(file)
    except Exception as error:
        raise SweepError(redact(f"cannot read MLflow at {uri} ({cause_of(error)})")) from None
    if name and (chosen is None or chosen.lifecycle_stage != "active"):
        hint = suggestion(name, sweeps) or f"`qsweep sync {name}` sends a stored one there."
        raise InputError(f"MLflow has no sweep named {name!r}. {hint}")
    if chosen is None:
        return None
    return chosen.tags.get(OPENING, dashboard.page(chosen.experiment_id, "env0"))


def _listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def _show(url: str, browser: bool) -> None:
    print(url, flush=True)
    if browser and sys.stdout.isatty():
        webbrowser.open(url)
