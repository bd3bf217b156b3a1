import os
import signal
from contextlib import ExitStack

import psutil
import pytest
from deployment import manifests
from deployment.kubelet import Pod, contents

# A shell's background job ignores Ctrl-C, and so would the commands that these tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)
del os.environ["RAY_TMPDIR"]  # Any of these tests may start Ray.


@pytest.fixture(scope="session", autouse=True)
def private_network():
    """The manifests' servers listen on every interface, so there must be none but loopback."""
    if [name for name, state in psutil.net_if_stats().items() if state.isup] != ["lo"]:
        pytest.exit("run these through `make test-cluster`, which gives them a private network", 2)


@pytest.fixture(scope="session")
def namespace():
    return manifests.overlay("small") + manifests.secret("small")


@pytest.fixture(scope="session")
def passwords(namespace):
    return {key: value.decode() for key, value in contents(namespace, "Secret", "qsweep").items()}


@pytest.fixture(scope="session")
def bucket(namespace, tmp_path_factory):
    template = manifests.pod_templates(namespace)["seaweedfs"]
    pod = Pod(tmp_path_factory.mktemp("bucket") / "seaweedfs", template, namespace)
    try:
        pod.wait_until_ready()
        yield pod
    finally:
        pod.kill()


@pytest.fixture(scope="session")
def services(namespace, bucket, tmp_path_factory):
    """The pods of the small overlay, up and ready."""
    templates = manifests.pod_templates(namespace)
    folder = tmp_path_factory.mktemp("services")
    with ExitStack() as stack:
        pods = {"seaweedfs": bucket}
        for app in ("postgres", "mlflow"):
            pods[app] = Pod(folder / app, templates[app], namespace)
            stack.callback(lambda app=app: pods[app].kill())
            pods[app].wait_until_ready()
        job = Pod(folder / "mlflow-account", templates["mlflow-account"], namespace)
        assert job.process.wait() == 0, job.log()
        yield pods


@pytest.fixture(scope="session")
def gpu_sweep(tmp_path_factory):
    file = tmp_path_factory.mktemp("sweeps") / f"A_Long.Name_{'x' * 80}.yaml"
    file.write_text("algorithm: DeepQ\nenv: CartPole-v1\nsteps: 1e4\nresources: {gpu: 0.25}\n")
    return manifests.rendered(file, "--storage=s3://b/$(X); y: z", "--tracking-uri=http://m:1")
