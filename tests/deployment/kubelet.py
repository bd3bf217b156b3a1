"""Stands in for a kubelet: runs a pod template's container with bubblewrap.

A pod gets the command, variables, user, volumes and probes of its manifest, and its own host name,
processes and files. This checkout and `.tools` stand in for the images. All pods share the tests'
network, which has only loopback, and each Service's name leads there.
"""

import base64
import contextlib
import re
import subprocess
import sys
import time
from pathlib import Path

import psutil
import requests
from harness import ROOT

TOOLS = ROOT / ".tools" / "bin"
SYSTEM = ["/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc", "/sys"]
LIBRARIES = Path(psutil.__file__).parents[1]
HOME = "/home/qsweep"


def wait_for(what, condition, seconds=600):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(1)
    return value


def find(objects, kind, name=None):
    (match,) = (o for o in objects if o["kind"] == kind and name in (None, o["metadata"]["name"]))
    return match


def contents(objects, kind, name):
    """The values of a ConfigMap or a Secret, as bytes."""
    source = find(objects, kind, name)
    plain, encoded = ("data", "binaryData") if kind == "ConfigMap" else ("stringData", "data")
    return {key: value.encode() for key, value in source.get(plain, {}).items()} | {
        key: base64.b64decode(value) for key, value in source.get(encoded, {}).items()
    }


def image_variables():
    """What the last ENV of the Dockerfile sets: among others, all outbound defaults off."""
    block = (ROOT / "k8s" / "Dockerfile").read_text().rpartition("\nENV ")[2]
    return {
        **dict(re.findall(r'(\w+)="?([^"\s]*)', block)),
        "PATH": f"{Path(sys.executable).parent}:{TOOLS}:/usr/bin:/bin",
    }


def container_variables(container, objects):
    values = {}
    for source in container.get("envFrom", []):
        ((field, reference),) = source.items()
        kind = "Secret" if field == "secretRef" else "ConfigMap"
        values |= {k: v.decode() for k, v in contents(objects, kind, reference["name"]).items()}
    for variable in container.get("env", []):
        if "value" in variable:
            values[variable["name"]] = expand(variable["value"], values)
        else:
            ((field, reference),) = variable["valueFrom"].items()
            kind = "Secret" if field == "secretKeyRef" else "ConfigMap"
            source = contents(objects, kind, reference["name"])
            values[variable["name"]] = source[reference["key"]].decode()
    return values


def expand(text, variables):
    """Kubernetes replaces $(NAME) by a known variable, and $$ by $."""
    return re.sub(r"\$\$|\$\((\w+)\)", lambda m: variables.get(m[1], m[0]) if m[1] else "$", text)


class Pod:
    def __init__(self, folder, template, objects, *, command=None, variables=()):
        """`folder` names the pod and holds its disks. `objects` are those of its namespace."""
        self.folder = folder
        self.spec = template["spec"]
        (self.container,) = self.spec["containers"]
        own = container_variables(self.container, objects)
        self.variables = image_variables() | own | dict(variables)
        self.sandbox = self._sandbox(objects)
        command = command or self.container["command"] + self.container.get("args", [])
        with (folder / "log").open("a") as log:
            self.process = subprocess.Popen(
                [*self.sandbox, *(expand(word, own) for word in command)],
                env=self.variables,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=subprocess.STDOUT,
            )

    def log(self):
        return (self.folder / "log").read_text()

    def wait_until(self, what, condition):
        def met():
            assert self.process.poll() is None, self.log()
            return condition()

        return wait_for(f"{what} in {self.folder}", met)

    def wait_until_ready(self):
        if hook := self.container.get("lifecycle", {}).get("postStart"):
            assert self._passes(hook)
        for probe in ("startupProbe", "readinessProbe", "livenessProbe"):
            self.wait_until(probe, lambda probe=probe: self._passes(self.container[probe]))

    def kill(self):
        """As a power cut would. The kernel ends all processes of a namespace with its first."""
        if self.process.poll() is None:
            inside = psutil.Process(self.process.pid).children(recursive=True)
            self.process.kill()
            self.process.wait()
            wait_for("the pod to end", lambda: not any(map(_alive, inside)))

    def freeze(self):
        """As the loss of its node looks: connections stay open, and nothing answers."""
        for process in psutil.Process(self.process.pid).children(recursive=True):
            with contextlib.suppress(psutil.NoSuchProcess):
                process.suspend()

    def _passes(self, probe):
        if "exec" in probe:
            command = [*self.sandbox, *probe["exec"]["command"]]
            done = subprocess.run(command, env=self.variables, capture_output=True, timeout=300)
            return done.returncode == 0
        ports = {port["name"]: port["containerPort"] for port in self.container["ports"]}
        if "tcpSocket" in probe:
            port = ports[probe["tcpSocket"]["port"]]
            return any(
                c.laddr.port == port and c.status == "LISTEN" for c in psutil.net_connections()
            )
        action = probe["httpGet"]
        # A kubelet names the pod by its address, which no list of allowed hosts has.
        return answers(f"http://127.0.0.9:{ports[action['port']]}{action['path']}")

    def _sandbox(self, objects):
        user = self.spec["securityContext"]["runAsUser"]
        services = [o["metadata"]["name"] for o in objects if o["kind"] == "Service"]
        files = {
            "/etc/hosts": f"127.0.0.1 localhost {self.folder.name} {' '.join(services)}\n",
            "/etc/passwd": f"user:x:{user}:{user}::{HOME}:/bin/bash\n",
            f"{HOME}/ray_bootstrap_config.yaml": "{}",
        }
        flags = ["--unshare-user", "--uid", user, "--gid", user, "--unshare-pid", "--unshare-ipc"]
        flags += ["--unshare-uts", "--hostname", self.folder.name, "--die-with-parent"]
        flags += ["--proc", "/proc", "--dev", "/dev"]
        read_only = self.container["securityContext"].get("readOnlyRootFilesystem")
        if not read_only:
            flags += ["--bind", self._disk("tmp"), "/tmp"]
        volumes = {volume["name"]: volume for volume in self.spec.get("volumes", [])}
        for mount in self.container.get("volumeMounts", []):
            volume = volumes.get(mount["name"], {})  # a StatefulSet's claim has no entry
            disk = volume["nfs"]["path"] if "nfs" in volume else self._disk(mount["name"])
            if source := volume.get("configMap"):
                _project(contents(objects, "ConfigMap", source["name"]), source.get("items"), disk)
            flags += ["--ro-bind" if source else "--bind", disk, mount["mountPath"]]
        for path in [*SYSTEM, sys.base_prefix, sys.prefix, ROOT, TOOLS.resolve().parent, LIBRARIES]:
            flags += ["--ro-bind-try", path, path]
        for path, text in files.items():
            source = self._disk("image") / Path(path).name
            source.write_text(text)
            flags += ["--ro-bind", source, path]
        flags += ["--chdir", HOME, *(["--remount-ro", "/"] if read_only else [])]
        return [str(word) for word in (TOOLS / "bwrap", *flags)]

    def _disk(self, name):
        (self.folder / name).mkdir(parents=True, exist_ok=True)
        return self.folder / name


def _alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def _project(values, items, folder):
    """Lays out a ConfigMap as a kubelet does: links that lead through `..data`."""
    if any(folder.iterdir()):
        return
    (folder / "..data").symlink_to("..2026_01_01")
    for item in items or [{"key": key, "path": key} for key in values]:
        path = folder / "..2026_01_01" / item["path"]
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(values[item["key"]])
    for path in (folder / "..data").iterdir():
        (folder / path.name).symlink_to(Path("..data", path.name))


def answers(url, **options):
    try:
        return requests.get(url, timeout=30, **options).ok
    except requests.RequestException:
        return False
