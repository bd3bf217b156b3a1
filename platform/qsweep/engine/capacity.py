"""Whether trials fit the machines, and how many at a time. Tune itself would wait for ever."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from qsweep.engine.ray_private import cpus_and_memory
from qsweep.spec.file.model import Resources
from qsweep_algos.errors import InputError

WORKER_BYTES = 500 * 10**6  # Python, Ray and torch
_GPU_FILL = 0.9  # The rest is for what an estimate misses.


@dataclass(frozen=True)
class Amounts:
    cpu: float
    gpu: float
    memory: float

    def __str__(self) -> str:
        return f"{self.cpu:g} CPU, {self.gpu:g} GPU and {self.memory / 1e9:.1f} GB of memory"

    def holds(self, need: "Amounts") -> int:
        counts = [self.cpu / need.cpu, self.memory / need.memory]
        if need.gpu:
            counts.append(self.gpu * math.floor(1 / need.gpu + 1e-9))  # no trial spans two GPUs
        return math.floor(min(counts) + 1e-9)


def trial_need(resources: Resources, memory_bytes: int) -> Amounts:
    """The same for all of a sweep's trials, since Tune reuses a worker only for an equal need."""
    memory = max(memory_bytes + WORKER_BYTES, resources.memory_bytes)
    return Amounts(resources.cpu, resources.gpu, memory)


def pack_bytes(node: Amounts, places: int) -> float:
    """What the trials of one pack may take, where so many places share a node's memory."""
    return node.memory / places - WORKER_BYTES


def gpu_pack_bytes(need: Amounts) -> float | None:
    """What the trials of one pack may take of a GPU of this machine."""
    if not need.gpu:
        return None
    from qsweep_algos.nn.device import CUDA_CONTEXT_BYTES, smallest_gpu_bytes, why_no_gpu

    if why_no_gpu():  # A script's own Python may still be able to use it.
        return None
    return _GPU_FILL * need.gpu * smallest_gpu_bytes() - CUDA_CONTEXT_BYTES


def this_machine(need: Amounts) -> Amounts:
    (cpus, memory), gpus = cpus_and_memory(), 0
    if need.gpu:
        import torch

        from qsweep_algos.nn.device import why_no_gpu

        if not (gpus := torch.cuda.device_count()):
            message = f"a trial needs {need}, but this machine has 0 GPU: {why_no_gpu()}"
            raise InputError(message, ("resources", "gpu"))
    return Amounts(cpus, gpus, 0.85 * memory)


def slots(need: Amounts, nodes: Iterable[Amounts], where: str) -> int:
    """How many trials can run at once; an error if none can."""
    nodes = list(nodes)
    if count := sum(node.holds(need) for node in nodes):
        return count
    supply = "; ".join(dict.fromkeys(map(str, nodes))) or "nothing"
    raise InputError(
        f"a trial needs {need}, but {where} has {supply}. "
        "Lower `resources`, or for memory, `seeds_per_trial`.",
        ("resources",),
    )
