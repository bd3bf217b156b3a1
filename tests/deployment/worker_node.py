"""`ray start --address`, for a Ray that is kept on loopback.

There the command refuses to run, so this starts the node as `ray.cluster_utils` does.
"""

import signal
import sys

from ray._private.node import Node
from ray._private.parameter import RayParams

address, *flags = sys.argv[1:]
pairs = (flag.removeprefix("--").split("=") for flag in flags)
params = {name.replace("-", "_"): int(value) for name, value in pairs}
Node(RayParams(gcs_address=address, node_ip_address="127.0.0.1", **params), head=False)
print("Ray runtime started.", flush=True)
signal.pause()
