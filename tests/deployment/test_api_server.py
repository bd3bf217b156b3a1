"""A real kube-apiserver judges every manifest."""

import copy
import json
import os
import secrets
import subprocess
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest
from deployment import manifests
from deployment.kubelet import TOOLS, contents, find, wait_for
from deployment.manifests import OVERLAYS, pod_templates
from harness import ROOT, qsweep

DRY_RUN = ("create", "--dry-run=server", "--validate=strict", "--filename=-")
TABLE_SWEEP = (
    "algorithm: TabularQ\nenv: {id: qsweep/Table-v0, path: my tables/mdp.npz}\nsteps: 10\n"
)


@pytest.fixture(scope="module")
def kubectl(tmp_path_factory):
    folder = tmp_path_factory.mktemp("api-server")
    token = secrets.token_hex()
    (folder / "tokens").write_text(f"{token},admin,admin,system:masters\n")
    subprocess.run([TOOLS / "openssl", "genrsa", "-out", folder / "key"], check=True)
    etcd = [
        "--listen-client-urls=http://127.0.0.1:2379",
        "--advertise-client-urls=http://127.0.0.1:2379",
        "--listen-peer-urls=http://127.0.0.1:2380",
    ]
    api_server = [
        "--etcd-servers=http://127.0.0.1:2379",
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        "--endpoint-reconciler-type=none",
        "--service-cluster-ip-range=10.0.0.0/24",
        "--service-account-issuer=tests",
        "--service-account-key-file=key",
        "--service-account-signing-key-file=key",
        "--cert-dir=.",
        "--token-auth-file=tokens",
        "--authorization-mode=RBAC",
    ]
    client = [TOOLS / "kubectl", "--server=https://127.0.0.1:6443", f"--token={token}"]
    client += [f"--certificate-authority={folder / 'apiserver.crt'}", "--namespace=qsweep"]

    def run(*arguments, objects=()):
        text = "\n".join(map(json.dumps, objects))
        env = {"HOME": str(folder)}
        return subprocess.run(
            [*client, *arguments], input=text, env=env, capture_output=True, text=True
        )

    with ExitStack() as stack:
        for program, flags in (("etcd", etcd), ("kube-apiserver", api_server)):
            log = stack.enter_context((folder / f"{program}.log").open("w"))
            server = subprocess.Popen([TOOLS / program, *flags], cwd=folder, stderr=log)
            stack.enter_context(server)
            stack.callback(server.kill)
        wait_for(f"the API server in {folder}", lambda: run("get", "--raw=/readyz").stdout == "ok")
        accepted(run("apply", "--filename=-", objects=manifests.overlay("small")))
        accepted(run("create", "serviceaccount", "default"))  # a controller's work
        yield run


@pytest.fixture(scope="module")
def kuberay(kubectl):
    if "QSWEEP_SHARED" not in os.environ:
        pytest.skip("$QSWEEP_SHARED/kuberay must hold KubeRay's CRDs")
    for crd in Path(os.environ["QSWEEP_SHARED"], "kuberay").glob("ray.io_*.yaml"):
        accepted(kubectl("apply", "--server-side", f"--filename={crd}"))
    wait_for("the CRDs", lambda: kubectl("get", "rayjobs").returncode == 0)
    return kubectl


def accepted(done):
    """Pod Security only warns of a Deployment's or Job's template, so a warning fails too."""
    assert (done.returncode, done.stderr) == (0, "")


def as_pods(objects):
    """Each pod template as a Pod, with what its controller would add."""
    pods = {}
    for app, template in copy.deepcopy(pod_templates(objects)).items():
        spec = template["spec"]
        if app == "ray-head":
            options = find(objects, "RayJob")["spec"]["rayClusterSpec"]["autoscalerOptions"]
            context = options["securityContext"]
            spec["containers"].append({"name": "scaler", "image": "x", "securityContext": context})
        for workload in (o for o in objects if o["kind"] == "StatefulSet"):
            if workload["metadata"]["name"] == app:
                for claim in workload["spec"]["volumeClaimTemplates"]:
                    name = claim["metadata"]["name"]
                    volume = {"name": name, "persistentVolumeClaim": {"claimName": name}}
                    spec["volumes"].append(volume)
        metadata = template["metadata"] | {"name": app}
        pods[app] = {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}
    return pods


@pytest.mark.parametrize("name", OVERLAYS)
def test_each_overlay_and_its_pods_are_accepted(kubectl, name):
    objects = manifests.overlay(name) + manifests.secret(name, PGPASSWORD="given")
    apply = ("apply", "--dry-run=server", "--validate=strict", "--filename=-")
    accepted(kubectl(*apply, objects=objects))
    accepted(kubectl(*DRY_RUN, objects=as_pods(objects).values()))


@pytest.mark.parametrize(
    "file", sorted((ROOT / "tune_configs").glob("*.yaml")), ids=lambda p: p.stem
)
def test_each_shipped_sweep_and_its_pods_are_accepted(kuberay, file):
    objects = manifests.rendered(file)
    accepted(kuberay(*DRY_RUN, objects=[*objects, *as_pods(objects).values()]))


def test_a_gpu_sweep_with_awkward_names_is_accepted(kuberay, gpu_sweep):
    accepted(kuberay(*DRY_RUN, objects=[*gpu_sweep, *as_pods(gpu_sweep).values()]))


def test_a_misspelt_field_is_rejected(kuberay, gpu_sweep):
    job = copy.deepcopy(find(gpu_sweep, "RayJob"))
    job["spec"]["rayClusterSpec"]["workerGroupSpecs"][0]["maxReplica"] = 2
    done = kuberay(*DRY_RUN, objects=[job])
    assert done.returncode == 1
    assert "unknown field" in done.stderr and "maxReplica" in done.stderr


def test_a_pod_that_may_gain_privileges_is_rejected(kubectl, gpu_sweep):
    pod = as_pods(gpu_sweep)["ray-worker"]
    del pod["spec"]["containers"][0]["securityContext"]["allowPrivilegeEscalation"]
    done = kubectl(*DRY_RUN, objects=[pod])
    assert done.returncode == 1
    assert 'violates PodSecurity "restricted' in done.stderr


def test_only_the_head_is_given_a_token(kubectl, namespace, gpu_sweep):
    def has_token(pod):
        admitted = json.loads(kubectl(*DRY_RUN, "--output=json", objects=[pod]).stdout)
        return "serviceAccountToken" in json.dumps(admitted["spec"])

    pods = as_pods(namespace + gpu_sweep)
    assert [app for app, pod in pods.items() if has_token(pod)] == ["ray-head"]


def test_files_fill_a_config_map_to_its_last_byte(kubectl, tmp_path):
    (tmp_path / "my tables").mkdir()
    table, file = tmp_path / "my tables" / "mdp.npz", tmp_path / "full.yaml"
    np.savez(table, P=np.full((320, 1, 320), 1 / 320), R=np.ones((320, 1)))
    padding = 2**20 - table.stat().st_size - len(TABLE_SWEEP)
    file.write_text(TABLE_SWEEP + "#" * padding)
    objects = manifests.rendered(file)
    assert table.read_bytes() in contents(objects, "ConfigMap", "sweep-full").values()
    config_map = find(objects, "ConfigMap")
    accepted(kubectl(*DRY_RUN, objects=[config_map, *as_pods(objects).values()]))

    config_map["data"]["full.yaml"] += "#"
    assert "Too long" in kubectl(*DRY_RUN, objects=[config_map]).stderr
    file.write_text(config_map["data"]["full.yaml"])
    done = qsweep("k8s", "render", file)
    assert (done.returncode, done.stdout) == (2, "")
    assert "my tables/mdp.npz" in done.stderr and "--upload" in done.stderr
