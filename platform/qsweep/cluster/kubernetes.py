"""Fills in k8s/rayjob.yaml.j2 for one sweep."""

import base64
import hashlib
import math
import re
from importlib.metadata import version
from typing import Any

import jinja2
import pyarrow.fs
import yaml  # YAML 1.1, as Kubernetes reads it; sweep files are 1.2

from qsweep.cluster.bundle import Bundle
from qsweep.cluster.sizing import MIB, OBJECT_STORE_BYTES, Workers
from qsweep.redaction import redact
from qsweep.shipped import shipped
from qsweep_algos.errors import InputError

MAX_CONFIG_MAP_BYTES = MIB
MAX_NAME_LENGTH = 47  # KubeRay's limit, which leaves room for its suffixes
MOUNT = "/sweep"


def render(
    bundle: Bundle,
    workers: Workers,
    image: str | None = None,
    namespace: str | None = None,
    upload: str | None = None,
) -> str:
    """The manifests as YAML. With `upload`, the files go to that bucket folder, not a ConfigMap."""
    base = yaml.safe_load((shipped("k8s") / "base" / "kustomization.yaml").read_bytes())
    if not bundle.variables.get("QSWEEP_STORAGE", "s3://").startswith("s3://"):
        raise InputError("pods share no folder, so --storage must be an s3:// URI.")
    working_dir = _upload(bundle, upload) if upload else f"local://{MOUNT}"
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(shipped("k8s")),
        undefined=jinja2.StrictUndefined,
        finalize=_quoted,
    )
    text = templates.get_template("rayjob.yaml.j2").render(
        name=job_name(bundle.name),
        namespace=namespace or base["namespace"],
        image=image or "{newName}:{newTag}".format_map(base["images"][0]),
        entrypoint=bundle.entrypoint,
        working_dir=working_dir.replace("$", "$$"),
        runtime_env=yaml.safe_dump({"working_dir": working_dir}),
        # Kubernetes would expand $(NAME) in a variable's value.
        variables={name: value.replace("$", "$$") for name, value in bundle.variables.items()},
        files=None if upload else _config_map(bundle.files),
        ray_version=version("ray"),
        object_store_bytes=OBJECT_STORE_BYTES,
        workers=workers,
    )
    return yaml.dump_all(
        yaml.safe_load_all(text),
        Dumper=_Dumper,
        sort_keys=False,
        width=math.inf,
        allow_unicode=True,
    )


def job_name(sweep: str) -> str:
    """A DNS label, which differs for any two sweeps."""
    name = f"sweep-{sweep}"
    if len(name) <= MAX_NAME_LENGTH and re.fullmatch(r"[a-z0-9-]*[a-z0-9]", name):
        return name
    digest = hashlib.sha256(sweep.encode()).hexdigest()[:6]
    label = re.sub(r"[^a-z0-9]+", "-", name.lower())
    return f"{label[: MAX_NAME_LENGTH - len(digest) - 1].rstrip('-')}-{digest}"


def _config_map(files: dict[str, bytes]) -> dict[str, Any]:
    size = sum(map(len, files.values()))
    if size > MAX_CONFIG_MAP_BYTES:
        largest = max(files, key=lambda path: len(files[path]))
        raise InputError(
            f"the sweep's files take {size:,} bytes (the largest is {largest}), and a ConfigMap "
            f"holds {MAX_CONFIG_MAP_BYTES:,}. Send them through the bucket, with "
            "--upload s3://BUCKET/FOLDER."
        )
    text, binary, paths = {}, {}, []
    for number, (path, content) in enumerate(files.items()):
        # A key has no folders and few characters. The volume maps it back to its path.
        key = path if re.fullmatch(r"\w[\w.-]*\.\w+", path, re.ASCII) else f"file-{number}"
        paths.append({"key": key, "path": path})
        if content.isascii() or path.endswith(".yaml"):
            text[key] = content.decode()
        else:
            binary[key] = base64.b64encode(content).decode()
    return {"folder": MOUNT, "text": text, "binary": binary, "paths": paths}


def _upload(bundle: Bundle, folder: str) -> str:
    if not folder.startswith("s3://") or redact(folder) != folder:
        raise InputError(f"--upload takes s3://BUCKET/FOLDER, not {redact(folder)}.")
    uri = f"{folder.rstrip('/')}/{bundle.archive_name}"
    try:
        filesystem, path = pyarrow.fs.FileSystem.from_uri(uri)
        with filesystem.open_output_stream(path) as stream:
            stream.write(bundle.archive())
    except (OSError, ValueError) as error:
        raise InputError(f"cannot write {uri}: {error}") from error
    return uri


def _quoted(value: Any) -> str:
    return yaml.safe_dump(value, default_style='"', default_flow_style=True, width=math.inf).strip()


class _Dumper(yaml.SafeDumper):
    """Writes repeated parts out in full, and files as they look."""

    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_scalar(self, tag: str, value: str, style: str | None = None) -> yaml.ScalarNode:
        return super().represent_scalar(tag, value, "|" if "\n" in value else style)
