"""Takes a sweep out of MLflow."""

import os

from qsweep.errors import SweepError
from qsweep.messages import say
from qsweep.redaction import redact
from qsweep.store.folder import SweepFolder
from qsweep.tracking.uris import CLIENT, cause_of, sqlite_file, tracking_uri_for


def remove_runs(folder: SweepFolder, given_uri: str | None) -> int:
    """Deletes the runs that this folder sent, with their artifacts, and returns their number."""
    uri = tracking_uri_for(folder, given_uri)
    if (file := sqlite_file(uri)) and not file.exists():
        return 0
    os.environ.update(CLIENT)
    from qsweep.tracking.experiments import Store

    try:
        store = Store(folder, uri)
        removed = sum(map(store.remove, store.holdings))
    except Exception as error:
        cause = cause_of(error)
        raise SweepError(redact(f"cannot delete the runs in MLflow at {uri} ({cause})")) from None
    for location in dict.fromkeys(store.elsewhere):
        say(f"Left in MLflow the runs that came from {location}: this folder may be a copy of it.")
    return removed
