"""What an API server does not check: who may talk to whom, and who holds which password."""

import itertools
import json
import subprocess
from ipaddress import ip_address, ip_network

import pytest
from deployment import manifests
from deployment.kubelet import container_variables, contents
from deployment.manifests import OVERLAYS, pod_templates
from harness import ROOT

LISTENERS = {
    "mlflow": 5000,
    "postgres": 5432,
    "seaweedfs": 8333,
    "ray-head": 8265,
    "ray-worker": 10002,
}
RAY_TRAFFIC = set(
    itertools.product(["ray-head", "ray-worker", "ray-submitter"], ["ray-head", "ray-worker"])
)


def selects(selector, labels):
    wanted = {key: [value] for key, value in selector.get("matchLabels", {}).items()}
    for expression in selector.get("matchExpressions", []):
        assert expression["operator"] == "In"
        wanted[expression["key"]] = expression["values"]
    return all(labels.get(key) in values for key, values in wanted.items())


def matches(wanted, peer):
    if "ipBlock" in wanted:
        return isinstance(peer, str) and ip_address(peer) in ip_network(wanted["ipBlock"]["cidr"])
    return isinstance(peer, dict) and selects(wanted["podSelector"], peer)


def allows(objects, direction, pod, peer, port):
    """NetworkPolicy's rules, for one end of a connection. A peer outside is None or an address."""
    policies = [o["spec"] for o in objects if o["kind"] == "NetworkPolicy"]
    policies = [p for p in policies if direction.title() in p["policyTypes"]]
    policies = [p for p in policies if selects(p["podSelector"], pod)]
    side = {"ingress": "from", "egress": "to"}[direction]
    return not policies or any(
        (side not in rule or any(matches(p, peer) for p in rule[side]))
        and ("ports" not in rule or port in (p["port"] for p in rule["ports"]))
        for policy in policies
        for rule in policy.get(direction, [])
    )


def labels_of(objects):
    return {app: pod["metadata"]["labels"] for app, pod in pod_templates(objects).items()}


def test_pods_reach_what_they_need_and_nothing_else(namespace, gpu_sweep):
    pods = labels_of(namespace + gpu_sweep) | {"stranger": {"app": "stranger"}}
    open_ways = {
        (client, server)
        for client, (server, port) in itertools.product(pods, LISTENERS.items())
        if allows(namespace, "egress", pods[client], pods[server], port)
        and allows(namespace, "ingress", pods[server], pods[client], port)
    }
    assert open_ways == RAY_TRAFFIC | {
        ("ray-head", "mlflow"),
        ("mlflow-account", "mlflow"),
        ("mlflow", "postgres"),
        ("mlflow", "seaweedfs"),
        ("ray-head", "seaweedfs"),
        ("ray-worker", "seaweedfs"),
    }
    operator = {"app.kubernetes.io/component": "kuberay-operator"}
    assert allows(namespace, "ingress", pods["ray-head"], operator, 8265)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("small", {("ray-head", 443)}),
        ("external", {("ray-head", 443), ("ray-worker", 443), ("mlflow", 443), ("mlflow", 5432)}),
    ],
)
def test_ways_out_of_the_cluster(gpu_sweep, name, expected):
    objects = manifests.overlay(name)
    pods = labels_of(objects + gpu_sweep)
    ways = itertools.product(pods, [80, 443, 5432])
    assert {
        (a, port) for a, port in ways if allows(objects, "egress", pods[a], None, port)
    } == expected
    assert all(allows(objects, "egress", labels, None, 53) for labels in pods.values())


@pytest.mark.parametrize(
    ("peer", "port"), [("169.254.169.254", 80), ("169.254.170.23", 80), (None, 9000)]
)
def test_on_paper_only_the_buckets_users_reach_its_keys_and_its_own_port(gpu_sweep, peer, port):
    objects = manifests.overlay("external")
    pods = labels_of(objects + gpu_sweep)
    allowed = {app for app in pods if allows(objects, "egress", pods[app], peer, port)}
    assert allowed == {"mlflow", "ray-head", "ray-worker"}


@pytest.mark.parametrize("name", OVERLAYS)
def test_overlays_hold_no_password_and_limit_every_container(name, passwords):
    objects = manifests.overlay(name)
    assert "Secret" not in {o["kind"] for o in objects}
    assert not passwords.keys() & contents(objects, "ConfigMap", "qsweep").keys()
    for template in pod_templates(objects).values():
        for container in template["spec"]["containers"]:
            assert container["resources"]["limits"].keys() == {"cpu", "memory"}
            assert not any("value" in v for v in container.get("env", []) if v["name"] in passwords)


def test_each_service_leads_to_its_pod(namespace):
    templates = pod_templates(namespace)
    for service in (o for o in namespace if o["kind"] == "Service"):
        (container,) = templates[service["spec"]["selector"]["app"]]["spec"]["containers"]
        ports = {port["name"]: port["containerPort"] for port in container["ports"]}
        (port,) = service["spec"]["ports"]
        assert ports[port["targetPort"]] == port["port"] == LISTENERS[service["metadata"]["name"]]


def test_a_sweeps_pods_hold_only_the_passwords_they_use(namespace, gpu_sweep, passwords):
    held = {
        app: passwords.keys() & container_variables(pod["spec"]["containers"][0], namespace).keys()
        for app, pod in pod_templates(gpu_sweep).items()
    }
    keys = {"AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"}
    head = keys | {"MLFLOW_TRACKING_PASSWORD"}
    assert held == {"ray-submitter": set(), "ray-head": head, "ray-worker": keys}


def test_passwords_are_drawn_anew_or_given(passwords):
    again = json.dumps({k: v.decode() for k, v in _secret("small", PGPASSWORD="mine").items()})
    assert not any(password in again for password in [*passwords.values(), "mine"])
    awkward = "p@ss w'rd\"=#$HOME"
    assert _secret("external", PGPASSWORD=awkward)["PGPASSWORD"] == awkward.encode()
    script = ROOT / "k8s" / "create-secret.sh"
    done = subprocess.run([script, "external"], env={}, capture_output=True, text=True)
    assert done.returncode == 1 and "export the password" in done.stderr


def _secret(name, **variables):
    return contents(manifests.secret(name, **variables), "Secret", "qsweep")
