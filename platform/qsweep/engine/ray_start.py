"""Starts a private Ray on this machine, or joins a cluster and checks that the sweep can run."""

import os
import secrets
import socket
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from qsweep.child import tell
from qsweep.engine import ray_private
from qsweep.engine.capacity import Amounts, slots
from qsweep.store.files import Files
from qsweep.store.lock import newest_start
from qsweep.store.outages import expect_answers
from qsweep_algos.errors import InputError

TIMED_OUT = 75  # the exit code of Tune's process when a local Ray is worth starting again
AUTOSCALER_WAIT_S = 900
LOGS = "session_latest/logs/*.err"  # of a local Ray
UNSHARED = (
    "the node {node} cannot see {location}. On a cluster, --storage must be an s3:// URI "
    "or a folder that every node mounts at the same path."
)


def environment(address: str | None) -> dict[str, str]:
    """For the process that runs Tune. Ray reads most of these once, on import."""
    tune = {
        "RAY_USAGE_STATS_ENABLED": "0",
        "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",  # the journal is the record
        "TUNE_GLOBAL_CHECKPOINT_S": "1000000000",  # and so Tune's snapshots are never read
        "TUNE_DISABLE_SIGINT_HANDLER": "1",
        "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
        "RAY_AIR_NEW_OUTPUT": "0",
        "PYTHONUNBUFFERED": "1",
    }
    if address:
        return tune
    return tune | {
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on any system, keeps Ray on loopback
        "RAY_worker_niceness": "0",  # at Ray's 15, any other program starves the trials
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),  # else Ray writes one to ~/.ray
    }


def start_here(supply: Amounts) -> None:
    ray_private.init_alone(
        num_cpus=int(supply.cpu),
        num_gpus=int(supply.gpu),
        object_store_memory=200 * 10**6,
        memory=int(supply.memory),
        temp_dir=str(Path.cwd()),
    )


def join(address: str, need: Amounts, files: Files, start: int) -> int:
    """Returns how many trials the cluster's present nodes can run at once."""
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    if "://" in address:
        raise InputError(
            "on a node of the cluster, --address is `auto` or HEAD:6379. "
            "From elsewhere, use `qsweep submit --address http://HEAD:8265`."
        )
    try:
        if address != "auto":  # Ray would go on trying a wrong address for twelve minutes.
            head = urlsplit(f"//{address}")
            socket.create_connection((head.hostname, head.port or 0), timeout=20).close()
        ray.init(address=address)
    except Exception as error:
        raise InputError(f"cannot join the Ray cluster at {address}: {error}") from None
    count = _wait_for_room(need)
    look: Any = ray.remote(num_cpus=0)(unseen)
    looks = [
        look.options(scheduling_strategy=NodeAffinitySchedulingStrategy(node, soft=True)).remote(
            files.location, start, True
        )
        for node, amounts in nodes().items()
        if amounts.holds(need)
    ]
    for message in filter(None, ray.get(looks)):
        raise InputError(message)
    return count


def unseen(location: str, start: int, joining: bool = False) -> str | None:
    """A message if this node does not see the driver's claim on the sweep.

    While `joining`, the driver has only just reached the storage, so a failure is this node's.
    Later it may be an outage, which is waited out, or raises `StorageError`.
    """
    if not joining:
        expect_answers()
    try:
        if newest_start(Files(location)) >= start:
            return None
        cause = ""
    except (OSError, InputError) as error:
        cause = f" ({error})"
    return UNSHARED.format(node=socket.gethostname(), location=location + cause)


def nodes() -> dict[str, Amounts]:
    import ray

    return {
        node["NodeID"]: Amounts(
            *(node["Resources"].get(key, 0) for key in ("CPU", "GPU", "memory"))
        )
        for node in ray.nodes()
        if node["Alive"]
    }


def _wait_for_room(need: Amounts) -> int:
    from ray.util.placement_group import placement_group, remove_placement_group

    if not any(node.holds(need) for node in nodes().values()) and autoscales():
        tell(say=f"No node has {need}. Waiting up to {AUTOSCALER_WAIT_S} s for one to join.")
        demand = placement_group([{"CPU": need.cpu, "GPU": need.gpu, "memory": need.memory}])
        demand.wait(AUTOSCALER_WAIT_S)
        remove_placement_group(demand)
    return slots(need, nodes().values(), "each node")


def autoscales() -> bool:
    """On KubeRay, on a cluster from `ray up`, or on Slurm, whose nodes may still be starting."""
    import ray

    in_groups = any("ray.io/node-group" in node["Labels"] for node in ray.nodes())
    return in_groups or "RAY_CLUSTER_NAME" in os.environ
