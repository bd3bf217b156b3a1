"""Stands in for KubeRay's operator: builds a rendered RayJob's cluster, and submits its entrypoint.

The commands follow the operator's controllers/ray/common/pod.go and job.go.
"""

import json
import secrets

import requests
import yaml
from cluster.kubelet import Pod, find

HEAD_IP = "127.0.0.10"
DASHBOARD = f"http://{HEAD_IP}:8265"
UNITS = {"Mi": 2**20, "Gi": 2**30}


class RayCluster:
    def __init__(self, folder, objects):
        """`objects` are those of the namespace, with one RayJob among them."""
        self.folder, self.objects = folder, objects
        self.job = find(objects, "RayJob")["spec"]
        self.spec = self.job["rayClusterSpec"]
        self.token = secrets.token_hex(32)
        self.auth = {
            "RAY_AUTH_MODE": self.spec["authOptions"]["mode"],
            "RAY_AUTH_TOKEN": self.token,
        }
        self.pods = {}

    def start(self, workers):
        flags = ["--head", "--dashboard-host=0.0.0.0", "--no-monitor"]
        head = self._start_node("head", self.spec["headGroupSpec"], flags)
        head.wait_until("the dashboard", lambda: self.get("/api/jobs/") is not None)
        (group,) = self.spec["workerGroupSpecs"]
        assert group["minReplicas"] <= workers <= group["maxReplicas"]
        for number in range(workers):
            self._start_node(f"worker-{number}", group, [f"--address={HEAD_IP}:6379"])
        for name, pod in self.pods.items():
            pod.wait_until(name, lambda pod=pod: "Ray runtime started" in pod.log())

    def submit(self, job_id, objects=None):
        """Starts the submitter of this cluster's RayJob, or of another that fits the cluster."""
        job = find(objects, "RayJob")["spec"] if objects else self.job
        runtime_env = json.dumps(json.dumps(yaml.safe_load(job["runtimeEnvYAML"])))
        script = (
            f"ray job submit --address {DASHBOARD} --no-wait --runtime-env-json {runtime_env} "
            f"--submission-id {job_id} -- {job['entrypoint']} ; "
            f"ray job logs --address {DASHBOARD} --follow {job_id}"
        )
        return self._start_pod(job_id, job["submitterPodTemplate"], ["bash", "-ec", script])

    def get(self, path):
        headers = {"Authorization": f"Bearer {self.token}"}
        try:
            response = requests.get(DASHBOARD + path, headers=headers, timeout=60)
        except requests.RequestException:
            return None
        return response.json() if response.ok else None

    def kill(self):
        for pod in self.pods.values():
            pod.kill()

    def _start_node(self, name, group, flags):
        limits = group["template"]["spec"]["containers"][0]["resources"]["limits"]
        number = len(self.pods)
        ip = f"127.0.0.{10 + number}"
        params = {
            "num-cpus": limits["cpu"],
            "num-gpus": limits.get("nvidia.com/gpu", 0),
            "memory": int(limits["memory"][:-2]) * UNITS[limits["memory"][-2:]],
            **group["rayStartParams"],
            # Real pods have a network each. These share one, so each gets its own ports.
            "node-ip-address": ip,
            "dashboard-agent-listen-port": 20000 + 1000 * number,
            "min-worker-port": 20001 + 1000 * number,
            "max-worker-port": 20999 + 1000 * number,
        }
        command = ["ray", "start", "--block", *flags, *(f"--{k}={v}" for k, v in params.items())]
        return self._start_pod(name, group["template"], command, ip)

    def _start_pod(self, name, template, command, ip="127.0.0.1"):
        folder = self.folder / f"{self.folder.name}-{name}"  # a pod's name is never used again
        variables = self.auth | {"RAY_ADDRESS": f"{HEAD_IP}:6379"}
        self.pods[name] = Pod(
            folder, template, self.objects, command=command, variables=variables, ip=ip
        )
        return self.pods[name]
