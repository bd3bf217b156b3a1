"""Fills in slurm.sh.j2 for one sweep. The nodes share this machine's files, as Slurm's do."""

import math
import shlex
import sysconfig
from collections.abc import Sequence
from pathlib import Path

import jinja2

from qsweep.cluster.sizing import GIB, MIB, NODE_BYTES, OBJECT_STORE_BYTES, Workers

NOTICE_S = 180  # before the time limit: for checkpoints, the report and MLflow
_HEAD_BYTES = 2 * GIB  # Ray's head and the driver. Any task may be the one that lies beside them.


def render(name: str, workers: Workers, arguments: Sequence[str], once: Sequence[str]) -> str:
    """The batch script. `arguments` are those of `qsweep run`, from the present folder.

    `once` are further ones for the first start alone: a requeued job must not accept later edits.
    """
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: shlex.quote(str(value)),
        keep_trailing_newline=True,
    )
    return templates.get_template("slurm.sh.j2").render(
        name=name,
        workers=workers,
        mib_per_cpu=math.ceil((workers.memory_mib + _HEAD_BYTES // MIB) / workers.cpus),
        reserved_mib=(NODE_BYTES + _HEAD_BYTES) // MIB,
        object_store_bytes=OBJECT_STORE_BYTES,
        notice_s=NOTICE_S,
        folder=Path.cwd(),
        programs=sysconfig.get_path("scripts"),
        arguments=arguments,
        once=once,
    )
