"""`qsweep ui`: the MLflow dashboard, on this machine alone."""

import http.client
import json
import queue
import signal
import socket
import sys
import time
import webbrowser
from pathlib import Path
from typing import Annotated

import typer

from qsweep.cli.options import DEFAULT_STORAGE, Storage, TrackingUri
from qsweep.messages import say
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
    from qsweep.redaction import redact
    from qsweep.store.files import Files
    from qsweep.tracking.dashboard import link
    from qsweep.tracking.uris import SQLITE, absolute_uri, default_uri

    uri = absolute_uri(tracking_uri) if tracking_uri else default_uri(Files(storage))
    if uri.startswith("http"):
        _show(link(redact(uri), None), browser)
        return
    if uri.startswith(SQLITE) and not Path(uri.removeprefix(SQLITE)).exists():
        raise InputError(f"there is no MLflow store at {uri}. `qsweep run` or `sync` makes one.")
    if _listening(port):
        raise InputError(f"port {port} is in use. Choose another with --port.")
    _serve(uri, port, name, browser)


def _serve(uri: str, port: int, name: str | None, browser: bool) -> None:
    from qsweep.child import Child, Message
    from qsweep.errors import SweepError
    from qsweep.tracking.dashboard import link
    from qsweep.tracking.uris import PRIVATE

    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
    ended: queue.SimpleQueue[Message] = queue.SimpleQueue()
    # Without its job runner, the server starts in a third of the time and a seventh of the memory.
    env = PRIVATE | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", "MLFLOW_BACKEND_STORE_URI": uri}
    server = Child(__name__, env, ended.put)
    try:
        server.send({"port": port})
        while ended.empty() and not _listening(port):
            time.sleep(0.2)
        if ended.empty():
            _show(link(f"http://127.0.0.1:{port}", _experiment_id(port, name)), browser)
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


def _experiment_id(port: int, name: str | None) -> str | None:
    """That of the named sweep, or of the newest."""
    connection = http.client.HTTPConnection("127.0.0.1", port)
    query = "max_results=10000&order_by=creation_time+DESC"
    connection.request("GET", f"/api/2.0/mlflow/experiments/search?{query}")
    found = json.load(connection.getresponse()).get("experiments", [])
    ids = {experiment["name"]: experiment["experiment_id"] for experiment in found}
    if name is not None and name not in ids:
        raise InputError(f"MLflow has no sweep named {name!r}. {suggestion(name, ids)}")
    return ids[name] if name else next(iter(ids.values()), None)


def _listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def _show(url: str, browser: bool) -> None:
    print(url, flush=True)
    if browser and sys.stdout.isatty():
        webbrowser.open(url)
