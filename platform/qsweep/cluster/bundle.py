"""A sweep packed to run as a Ray job: its files, its command and its variables."""

import hashlib
import io
import zipfile
from dataclasses import dataclass

from qsweep.redaction import redact
from qsweep.spec.file.document import as_yaml
from qsweep.spec.planning.plan import Plan
from qsweep.spec.user_code.sources import user_files
from qsweep.tracking.uris import absolute_uri
from qsweep_algos.errors import InputError


@dataclass(frozen=True)
class Bundle:
    name: str
    files: dict[str, bytes]  # by path inside the job's working folder
    variables: dict[str, str]
    flags: tuple[str, ...] = ()  # of `qsweep run`

    @property
    def entrypoint(self) -> str:
        # KubeRay passes this through two shells, so of the user's text it holds only the name,
        # whose characters mean nothing to a shell. All else is in the files and the variables.
        return " ".join(["qsweep", "run", f"{self.name}.yaml", *self.flags])

    @property
    def archive_name(self) -> str:
        """Differs whenever the files do: Ray caches a working folder by its name."""
        return f"{self.name}-{hashlib.sha256(self.archive()).hexdigest()[:16]}.zip"

    def archive(self) -> bytes:
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w") as archive:
            for path, content in sorted(self.files.items()):
                # A bare ZipInfo has a fixed date, so equal files give equal bytes.
                entry = zipfile.ZipInfo(path)
                entry.external_attr = (0o755 if content.startswith(b"#!") else 0o644) << 16
                archive.writestr(entry, content, zipfile.ZIP_DEFLATED)
        return buffer.getvalue()


def places(storage: str | None, tracking_uri: str | None) -> dict[str, str]:
    """As the variables that `qsweep run` reads."""
    tracking_uri = tracking_uri and absolute_uri(tracking_uri)
    given = {"QSWEEP_STORAGE": storage, "MLFLOW_TRACKING_URI": tracking_uri}
    variables = {name: uri for name, uri in given.items() if uri}
    for uri in variables.values():
        if redact(uri) != uri:
            raise InputError(
                f"{redact(uri)} holds a password, which all who can list the cluster's jobs would "
                "see. Leave it out, and set MLFLOW_TRACKING_PASSWORD, PGPASSWORD or "
                "AWS_SECRET_ACCESS_KEY on the cluster's nodes."
            )
    return variables


def pack(
    plan: Plan, storage: str | None, tracking_uri: str | None, flags: tuple[str, ...] = ()
) -> Bundle:
    """A storage or tracking URI of `None` leaves the choice to the cluster's own variables."""
    variables = places(storage, tracking_uri)
    # Without `--set`, the user's own text travels, with its comments.
    text = as_yaml(plan.document) if plan.source.overridden else plan.text
    with plan.source.locating():
        _refuse_unsent(plan)
        files = {path: source.read_bytes() for path, source in user_files(plan).items()}
    return Bundle(
        plan.spec.name, {**files, f"{plan.spec.name}.yaml": text.encode()}, variables, flags
    )


def _refuse_unsent(plan: Plan) -> None:
    """A job has the sweep's files alone, in a folder of its own."""
    for each in plan.methods.values():
        method = each.method
        named = [part.rpartition("=")[2] for part in method.command or ()]
        outside = [name for name in named if name[:3] == "../" and (plan.folder / name).is_file()]
        if method.python and "/" in method.python and method.python[0] not in "/~":
            outside.append(method.python)
        if outside:
            message = (
                f"{outside[0]} would not reach the cluster. Give a full path that every node has"
            )
            raise each.located(InputError(message, ("command",)))
