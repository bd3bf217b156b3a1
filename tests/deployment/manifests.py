"""The manifests, made by the commands that a user would type."""

import os
import subprocess

import yaml
from deployment.kubelet import TOOLS
from harness import ROOT, qsweep

OVERLAYS = sorted(path.name for path in (ROOT / "k8s" / "overlays").iterdir())


def _objects(done):
    assert done.returncode == 0, done.stderr
    return list(yaml.safe_load_all(done.stdout))


def overlay(name):
    command = [TOOLS / "kubectl", "kustomize", ROOT / "k8s" / "overlays" / name]
    return _objects(subprocess.run(command, capture_output=True, text=True))


def secret(name, **variables):
    command = [ROOT / "k8s" / "create-secret.sh", name, "--dry-run=client", "--output=yaml"]
    env = {"PATH": f"{TOOLS}:{os.defpath}", **variables}
    return _objects(subprocess.run(command, env=env, capture_output=True, text=True))


def rendered(*arguments, env=None):
    return _objects(qsweep("k8s", "render", *arguments, env=env))


def pod_templates(objects):
    """Each pod template, by its `app` label."""
    templates = []
    for spec in (o["spec"] for o in objects if "spec" in o):
        if cluster := spec.get("rayClusterSpec"):
            groups = [cluster["headGroupSpec"], *cluster["workerGroupSpecs"]]
            templates += [spec["submitterPodTemplate"], *(group["template"] for group in groups)]
        elif "template" in spec:
            templates.append(spec["template"])
    return {template["metadata"]["labels"]["app"]: template for template in templates}
