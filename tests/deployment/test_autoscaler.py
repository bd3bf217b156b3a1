"""Ray's own autoscaler, whose fake provider starts each node as processes on this machine."""

import json
import shutil
import subprocess
from pathlib import Path

from deployment.kubelet import TOOLS
from harness import COMMAND
from ray.autoscaler._private.fake_multi_node import node_provider

from qsweep.store.folder import SweepFolder

HEAD = node_provider.FAKE_HEAD_NODE_ID
SWEEP = """
algorithm: agents:Tabular
env: FrozenLake-v1
seeds: 2
steps: 1e6
config: {gamma: {grid_search: [0.7, 0.8, 0.9]}}
checkpoint_every_s: 1
"""
COMMANDS = (
    "initialization",
    "setup",
    "head_setup",
    "worker_setup",
    "head_start_ray",
    "worker_start_ray",
)
SIZE = {"CPU": 1, "memory": 2 * 10**9, "object_store_memory": 10**8}
# In a process namespace of its own, which takes all of Ray with it when it ends.
STORY = f"""
nodes() {{ pgrep --count --runstates R,S,D --exact raylet; }}  # with the head
await() {{ for _ in $(seq 120); do eval "$1" && return; sleep 3; done; echo "never: $1"; exit 9; }}
ray start --head --num-cpus=0 --object-store-memory=100000000 --include-dashboard=false \\
  --autoscaling-config=cluster.json --temp-dir=/var/tmp/ray || exit
await '[ $(nodes) = 2 ]'
touch /tmp/qsweep-test-brake
trap 'rm -f /tmp/qsweep-test-brake' EXIT
{COMMAND} run s.yaml --address=127.0.0.1:6379 &
await 'kill -0 $! || exit 8; [ $(ls qsweep-runs/s/trials/*/*.start.json | wc -l) = 3 ]' 2>/dev/null
echo "at most $(($(nodes) - 1)) workers"
rm /tmp/qsweep-test-brake
wait $! || exit
await '[ $(nodes) = 2 ]'
"""


def test_a_sweep_grows_the_cluster_from_one_worker_and_lets_it_shrink(tmp_path, monkeypatch):
    provider = {
        "type": "fake_multinode",
        "launch_multiple": True,
        "head_node_id": HEAD,
    }
    switches = ("use_node_id_as_ip", "disable_node_updaters", "disable_launch_config_check")
    config = {
        "cluster_name": "test",
        "max_workers": 3,
        "idle_timeout_minutes": 0.2,
        "provider": provider | dict.fromkeys(switches, True),
        "auth": {},
        "file_mounts": {},
        "cluster_synced_files": [],
        **{f"{kind}_commands": [] for kind in COMMANDS},
        "head_node_type": "ray.head.default",
        "available_node_types": {
            "ray.head.default": {"resources": {}, "node_config": {}, "max_workers": 0},
            "trials": {"resources": SIZE, "node_config": {}, "min_workers": 1, "max_workers": 3},
        },
    }
    (tmp_path / "cluster.json").write_text(json.dumps(config))
    (tmp_path / "ray_bootstrap_config.yaml").write_text("{}")
    (tmp_path / "s.yaml").write_text(SWEEP)
    shutil.copy(Path(__file__).parent / "sweeps/agents.py", tmp_path)
    variables = {
        "HOME": tmp_path,
        "RAY_ADDRESS": "127.0.0.1:6379",
        "RAY_AUTH_MODE": "disabled",
        "RAY_FAKE_CLUSTER": "1",
        "RAY_enable_autoscaler_v2": "1",
        "RAY_CLOUD_INSTANCE_ID": HEAD,  # These two as `ray up` sets them.
        "RAY_NODE_TYPE_NAME": config["head_node_type"],
        "RAY_OVERRIDE_NODE_ID_FOR_TESTING": HEAD,
        "RAY_worker_niceness": "0",
        "RAY_health_check_timeout_ms": "60000",
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.setenv("PATH", str(Path(COMMAND).parent), prepend=":")
    sandbox = [TOOLS / "bwrap", "--dev-bind", "/", "/", "--proc", "/proc"]
    (tmp_path / "scratch").mkdir()
    sandbox += ["--bind", tmp_path / "scratch", "/var/tmp"]  # Ray's sockets need a short path.
    sandbox += ["--unshare-user", "--unshare-pid", "--unshare-net", "--die-with-parent"]
    # The provider reads its defaults from a file that Ray's wheel leaves out.
    installed = Path(node_provider.__file__).parent
    whole = shutil.copytree(installed, tmp_path / "provider")
    shutil.copy(tmp_path / "cluster.json", whole / "example.yaml")
    # It also cannot give a node memory, which every trial asks for.
    source, gpus = whole / "node_provider.py", 'num_gpus=resources.pop("GPU", 0),'
    source.write_text(source.read_text().replace(gpus, f'{gpus} memory=resources.pop("memory"),'))
    sandbox += ["--ro-bind", whole, installed]
    done = subprocess.run(
        [*sandbox, "bash", "-c", STORY], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert "at most 3 workers" in done.stdout
    record = SweepFolder.open(tmp_path / "qsweep-runs", "s").read()
    assert [trial.status for trial in record.trials] == ["finished"] * 3
