"""Takes a sweep out of MLflow."""

import os

from qsweep.errors import SweepError
from qsweep.redaction import redact
from qsweep.store.folder import SweepFolder
from qsweep.tracking.uris import CLIENT, cause_of, sqlite_file, tracking_uri_for


def remove_runs(folder: SweepFolder, given_uri: str | None) -> int:
    """Deletes the sweep's runs and their artifacts, and returns how many runs there were."""
    uri = tracking_uri_for(folder, given_uri)
    if (file := sqlite_file(uri)) and not file.exists():
        return 0
    os.environ.update(CLIENT)
    from qsweep.tracking.experiments import Store

    try:
        store = Store(folder, uri)
        return sum(store.remove(name) for name in (folder.name, *store.former_names()))
    except Exception as error:
        cause = cause_of(error)
        raise SweepError(redact(f"cannot delete the runs in MLflow at {uri} ({cause})")) from None
