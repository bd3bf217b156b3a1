"""No test contacts anything outside this machine, and property tests repeat."""

import gc
import inspect
import os
import shutil
from pathlib import Path

import pytest
from hypothesis import settings

_NO_RAY = "/tmp/a test that starts Ray needs the fixture lab or ray_environment"
Path(_NO_RAY).mkdir(exist_ok=True)  # Its name leaves no room for those of Ray's sockets.

# Set before Ray, MLflow or an AWS client is imported: they read these once.
os.environ.update(
    RAY_ENABLE_AUTO_CONNECT="0",  # A Ray started by the way would ask which cloud it is on.
    RAY_USAGE_STATS_ENABLED="0",
    RAY_USAGE_STATS_REPORT_URL="",
    RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
    MLFLOW_DISABLE_TELEMETRY="true",
    MLFLOW_MODEL_CATALOG_URI="",
    AWS_EC2_METADATA_DISABLED="true",
    RAY_TMPDIR=_NO_RAY,
    OMP_NUM_THREADS="1",
    SDL_VIDEODRIVER="dummy",
)
for name in ("MLFLOW_TRACKING_URI", "RAY_ADDRESS", "QSWEEP_STORAGE"):
    os.environ.pop(name, None)

pytest_plugins = ["lab"]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)  # before `-m` chooses
def pytest_collection_modifyitems(items):
    """Files with such tests go first, so that no worker is left alone with one at the end."""
    starting = [item for item in items if {"ray_environment", "browser"} & {*item.fixturenames}]
    for item in starting:
        item.add_marker("services")
    files = {item.path for item in starting}
    items.sort(key=lambda item: item.path not in files)


def pytest_collection_finish():
    """All is imported by now, and two kinds of search through it would take a tenth of the time."""
    gc.freeze()
    for frame in inspect.stack(0):  # RLlib asks whose these are, and xdist's are in no module.
        inspect.modulesbyfile.setdefault(str(Path(frame.filename).absolute()), "__main__")


@pytest.fixture(scope="session")
def ray_environment():
    """The variables for a process that may start Ray. With the tests' own, that fails."""
    return {name: value for name, value in os.environ.items() if name != "RAY_TMPDIR"}


@pytest.fixture(scope="session")
def empty_database(tmp_path_factory):
    """Puts a new MLflow database at a path and returns its URI. Making one takes seconds."""
    from mlflow import MlflowClient

    template = tmp_path_factory.mktemp("mlflow") / "empty.db"
    MlflowClient(f"sqlite:///{template}").search_experiments()

    def copy_to(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(template, path)
        return f"sqlite:///{path}"

    return copy_to
