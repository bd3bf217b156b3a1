"""Fills in slurm.sh.j2 for one sweep. The nodes share this machine's files, as Slurm's do."""

import math
import re
import shlex
import sysconfig
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import jinja2

from qsweep.cluster.sizing import GIB, MIB, NODE_BYTES, OBJECT_STORE_BYTES, Workers
from qsweep_algos.errors import InputError

NOTICE_S = 180  # before the time limit: for checkpoints, the report and MLflow
_LEAST_TRIAL_MIB = 512
_HEAD_BYTES = 2 * GIB  # Ray's head and the driver. Any task may be the one that lies beside them.


@dataclass(frozen=True)
class Request:
    """What sbatch cannot be told beside the script's own requests, in its own words."""

    mem: str | None = None
    mem_per_gpu: str | None = None
    gpu_type: str | None = None

    def check(self, workers: Workers) -> None:
        if self.mem and self.mem_per_gpu:
            raise InputError("give --mem or --mem-per-gpu, not both")
        if (self.mem_per_gpu or self.gpu_type) and not workers.gpus:
            raise InputError("the sweep asks for no GPU: write `resources: {gpu: 1}`, or a share")
        for size in self.mem, self.mem_per_gpu:
            if size is not None and not re.fullmatch(r"\d+([KMGT]B?)?", size, re.IGNORECASE):
                raise InputError(f"write memory as Slurm does, such as 32G, not {size!r}")
        if self.gpu_type is not None and not re.fullmatch(r"[\w.-]+", self.gpu_type):
            raise InputError(f"--gpu-type takes a name such as a100, not {self.gpu_type!r}")

    def memory_option(self, mib_per_cpu: int) -> str:
        if self.mem_per_gpu:
            return f"--mem-per-gpu={self.mem_per_gpu}"
        return f"--mem={self.mem}" if self.mem else f"--mem-per-cpu={mib_per_cpu}M"


def render(
    name: str, workers: Workers, request: Request, arguments: Sequence[str], once: Sequence[str]
) -> str:
    """The batch script. `arguments` are those of `qsweep run`, from the present folder.

    `once` are further ones for the first start alone: a requeued job must not accept later edits.
    """
    request.check(workers)
    task_mib, reserved_mib = (
        workers.memory_mib + _HEAD_BYTES // MIB,
        (NODE_BYTES + _HEAD_BYTES) // MIB,
    )
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: shlex.quote(str(value)),
        keep_trailing_newline=True,
    )
    return templates.get_template("slurm.sh.j2").render(
        name=name,
        workers=workers,
        memory=request.memory_option(math.ceil(task_mib / workers.cpus)),
        gpus=f"{request.gpu_type}:{workers.gpus}" if request.gpu_type else workers.gpus,
        task_mib=task_mib,
        least_mib=reserved_mib + _LEAST_TRIAL_MIB,
        reserved_mib=reserved_mib,
        object_store_bytes=OBJECT_STORE_BYTES,
        notice_s=NOTICE_S,
        folder=Path.cwd(),
        programs=sysconfig.get_path("scripts"),
        arguments=arguments,
        once=once,
    )
