"""Which MLflow store a sweep goes to."""

import shlex
from pathlib import Path
from urllib.parse import unquote

from qsweep.redaction import redact
from qsweep.store import DEFAULT_STORAGE, storage_or_default
from qsweep.store.files import Files
from qsweep.store.folder import SweepFolder
from qsweep_algos.errors import InputError

SQLITE = "sqlite:///"
# MLflow would otherwise send usage data, and fetch a catalogue of models.
PRIVATE = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_MODEL_CATALOG_URI": ""}
# The client's own defaults retry for four minutes, and fetch each run that ends for its link.
CLIENT = PRIVATE | {
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "30",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
}


def sqlite_uri(file: Path) -> str:
    return SQLITE + str(file).replace("%", "%25").replace("?", "%3F")


def sqlite_file(uri: str) -> Path | None:
    """As SQLAlchemy reads the URI. None for another kind of store."""
    path = uri.partition("?")[0]
    return Path(unquote(path.removeprefix(SQLITE))) if uri.startswith(SQLITE) else None


def default_uri(storage: Files) -> str:
    """A bucket cannot hold a database, so the default local folder does it instead."""
    folder = Path(storage.location if storage.is_local else DEFAULT_STORAGE)
    return sqlite_uri(folder.absolute() / "mlflow.db")


def absolute_uri(uri: str) -> str:
    if file := sqlite_file(uri):
        return sqlite_uri(file.expanduser().absolute()) + "".join(uri.partition("?")[1:])
    if uri.startswith(("file:", "sqlite:")) or not ("://" in uri or uri == "databricks"):
        raise InputError(
            f"{redact(uri)!r} is no tracking URI. Write sqlite:///FILE, a database's URI, "
            "or an MLflow server's http(s):// address."
        )
    return uri


def tracking_uri_for(folder: SweepFolder, given: str | None) -> str:
    """A sweep stays with the store that it was last given, from whatever folder it is resumed."""
    last = folder.header.tracking if folder.header else None
    if last and (not given or given == last[0]):
        return last[1]
    return absolute_uri(given) if given else default_uri(folder.storage)


def remembered(folder: SweepFolder, given: str | None) -> tuple[str, str] | None:
    """What to store of it: nothing for the default, which moves with the folder, or a password."""
    if not given:
        return folder.header.tracking if folder.header else None
    return (given, tracking_uri_for(folder, given)) if redact(given) == given else None


def command_for(verb: str, folder: SweepFolder, uri: str) -> str:
    """The command that finds this sweep and this store. A password is left for the user to give."""
    words = ["qsweep", verb, folder.name]
    usual = str(storage_or_default(None))
    if folder.storage.location != (usual if "://" in usual else Files(usual).location):
        words += ["--storage", folder.storage.location]
    if uri != tracking_uri_for(folder, None) and redact(uri) == uri:
        words += ["--tracking-uri", uri]
    return shlex.join(words)


def cause_of(error: BaseException) -> str:
    """What lay at the bottom of a failed request, in one line."""
    while error.__cause__ or error.__context__:
        error = error.__cause__ or error.__context__ or error
    return f"{type(error).__name__}: {' '.join(str(error).split())}"[:300]
