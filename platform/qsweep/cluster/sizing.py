"""How large a sweep's workers are, and how many it can use."""

import math
from dataclasses import dataclass

from qsweep.spec.planning.plan import Plan

MIB, GIB = 2**20, 2**30
OBJECT_STORE_BYTES = 256 * MIB
NODE_BYTES = GIB  # the raylet, its agents and the object store
PROCESS_BYTES = GIB  # a trial's interpreter and libraries
CUDA_PROCESS_BYTES = 3 * GIB  # the same with a CUDA context, cuDNN and cuBLAS
# Trials share a CPU pod only while it stays small enough to place on a common node.
SHARED_POD_CPUS = 4
SHARED_POD_BYTES = 12 * GIB


@dataclass(frozen=True)
class Workers:
    count: int
    trials: int  # that run at once in each
    cpus: int
    gpus: int
    memory_mib: int

    def __str__(self) -> str:
        return (
            f"{self.count}. Each has {self.cpus} CPU, {self.gpus} GPU and {self.memory_mib:,} MiB, "
            f"and runs {self.trials} at a time."
        )


def size_workers(plan: Plan, max_workers: int) -> Workers:
    spec = plan.spec
    cpu, gpu = spec.resources.cpu, spec.resources.gpu
    total = max(plan.trial_count, _race_trials(plan))
    at_once = min(total, spec.max_concurrent or total)
    trial_bytes = plan.memory_bytes + (CUDA_PROCESS_BYTES if gpu else PROCESS_BYTES)
    trial_bytes = max(trial_bytes, spec.resources.memory_bytes)
    if gpu:
        room = _times(gpu, within=1)
    else:
        room = min(_times(cpu, SHARED_POD_CPUS), (SHARED_POD_BYTES - NODE_BYTES) // trial_bytes)
    trials = max(1, min(room, at_once))
    if spec.search.method == "optuna" and not spec.max_concurrent:
        # It proposes a trial only for a free slot, so it asks for no new worker.
        at_once = max(trials, _race_trials(plan))
    return Workers(
        count=min(max_workers, math.ceil(at_once / trials)),
        trials=trials,
        cpus=math.ceil(round(trials * cpu, 4)),
        gpus=math.ceil(gpu),
        memory_mib=math.ceil((NODE_BYTES + trials * trial_bytes) / MIB),
    )


def _race_trials(plan: Plan) -> int:
    """In a race's last round, which adds half of the seeds, if two entrants get that far."""
    spec = plan.spec
    if spec.until is None:
        return 0
    each = math.ceil(spec.until.max_seeds / 2 / spec.most_seeds_per_trial)
    return 2 * len(spec.as_tested.env) * each


def _times(share: float, within: float) -> int:
    return math.floor(round(within / share, 4))  # plain `1 // 0.1` is 9
