"""Stands in for KubeRay's operator: builds a rendered RayJob's cluster, and submits its entrypoint.

The commands follow the operator's controllers/ray/common/pod.go and job.go.
"""

import secrets
from pathlib import Path

import requests
from deployment.kubelet import Pod, find, wait_for

ADDRESS = "127.0.0.1:6379"
DASHBOARD = "http://127.0.0.1:8265"
UNITS = {"Mi": 2**20, "Gi": 2**30}


class RayCluster:
    def __init__(self, folder, objects):
        """`objects` are those of the namespace, with one RayJob among them."""
        self.folder, self.objects = folder, objects
        self.job = find(objects, "RayJob")["spec"]
        self.spec = self.job["rayClusterSpec"]
        self.token = secrets.token_hex(32)
        self.pods, self.head, self.workers = [], None, []

    def start(self, workers):
        command = ["ray", "start", "--head", "--block", "--no-monitor"]
        self.head = self._start_node("head", self.spec["headGroupSpec"], command)
        for _ in range(workers):
            self.add_worker()

    def add_worker(self):
        """As the autoscaler would have the operator do."""
        (group,) = self.spec["workerGroupSpecs"]
        assert len(self.workers) < group["maxReplicas"]
        command = ["python", str(Path(__file__).with_name("worker_node.py")), ADDRESS]
        self.workers.append(self._start_node("worker", group, command))

    def lose_worker(self):
        pod = self.workers.pop()
        pod.kill()
        return pod

    def submit(self, job_id, objects=None):
        """Starts the submitter of this cluster's RayJob, or of another that fits the cluster."""
        job = find(objects, "RayJob")["spec"] if objects else self.job
        variables = {
            "RAY_DASHBOARD_ADDRESS": DASHBOARD.removeprefix("http://"),
            "RAY_JOB_SUBMISSION_ID": job_id,
        }
        return self._start_pod(job_id, job["submitterPodTemplate"], None, **variables)

    def get(self, path):
        headers = {"Authorization": f"Bearer {self.token}"}
        try:
            response = requests.get(DASHBOARD + path, headers=headers, timeout=60)
        except requests.RequestException:
            return None
        return response.json() if response.ok else None

    def outcome(self, job_id):
        """Waits for the job's end. Returns its status, its exit code and its log."""

        def ended():
            job = self.get(f"/api/jobs/{job_id}")
            return job and job["status"] not in ("PENDING", "RUNNING") and job

        job = self.head.wait_until(f"the end of {job_id}", ended)
        return job["status"], job["driver_exit_code"], self.get(f"/api/jobs/{job_id}/logs")["logs"]

    def kill(self):
        for pod in self.pods:
            pod.kill()

    def _start_node(self, role, group, command):
        """Replaces a pod that dies as it starts, which on a busy machine Ray's do."""
        limits = group["template"]["spec"]["containers"][0]["resources"]["limits"]
        params = {
            "num-cpus": limits["cpu"],
            "num-gpus": limits.get("nvidia.com/gpu", 0),
            "memory": int(limits["memory"][:-2]) * UNITS[limits["memory"][-2:]],
            **group["rayStartParams"],
            # Real pods have a network each. These share one, so they take any free ports.
            **dict.fromkeys(
                ["dashboard-agent-listen-port", "min-worker-port", "max-worker-port"], 0
            ),
        }
        command = [*command, *(f"--{name}={value}" for name, value in params.items())]
        for _ in range(3):
            pod = self._start_pod(f"{role}-{len(self.pods)}", group["template"], command)
            wait_for(role, lambda pod=pod: pod.process.poll() or self._has_joined(pod))
            if pod.process.poll() is None:
                return pod
        raise AssertionError(pod.log())

    def _has_joined(self, pod):
        assert self.head is None or self.head.process.poll() is None, self.head.log()
        return "Ray runtime started" in pod.log() and self.get("/api/jobs/") is not None

    def _start_pod(self, name, template, command, **variables):
        variables |= {
            "RAY_AUTH_MODE": self.spec["authOptions"]["mode"],
            "RAY_AUTH_TOKEN": self.token,
            "RAY_ADDRESS": ADDRESS,
            "RAY_CLUSTER_NAME": self.folder.name,
            "PYTHONUNBUFFERED": "1",
            # The rest are not the operator's. One keeps Ray on loopback. The others are for a busy
            # machine, where Ray would take nodes for dead and starve its own workers.
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_health_check_timeout_ms": "60000",
            "RAY_worker_niceness": "0",
        }
        folder = self.folder / f"{self.folder.name}-{name}"  # a pod's name is never used again
        self.pods.append(Pod(folder, template, self.objects, command=command, variables=variables))
        return self.pods[-1]
