"""No test contacts anything outside this machine, and property tests repeat."""

import os
import shutil

import pytest
from hypothesis import settings

# Set before Ray, MLflow or an AWS client is imported: they read these once.
os.environ.update(
    RAY_ENABLE_AUTO_CONNECT="0",  # A Ray started by the way would ask which cloud it is on.
    RAY_USAGE_STATS_ENABLED="0",
    RAY_USAGE_STATS_REPORT_URL="",
    RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
    MLFLOW_DISABLE_TELEMETRY="true",
    MLFLOW_MODEL_CATALOG_URI="",
    AWS_EC2_METADATA_DISABLED="true",
    OMP_NUM_THREADS="1",
    SDL_VIDEODRIVER="dummy",
)
for name in ("MLFLOW_TRACKING_URI", "RAY_ADDRESS", "QSWEEP_STORAGE"):
    os.environ.pop(name, None)

pytest_plugins = ["lab"]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")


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
