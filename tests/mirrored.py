"""Stored sweeps in a real MLflow database."""

import json

import pytest
from mlflow import MlflowClient

from qsweep.report.outputs import write_outputs
from qsweep.tracking.mirror import Mirror


@pytest.fixture
def storage(tmp_path, monkeypatch, empty_database):
    monkeypatch.chdir(tmp_path)
    empty_database(tmp_path / "runs" / "mlflow.db")
    return tmp_path / "runs"


def uri_of(folder):
    return f"sqlite:///{folder.storage.locate('mlflow.db')}"


def synced(folder):
    record = folder.read(ended=True)
    Mirror(folder, uri_of(folder), bool).conclude(record, write_outputs(folder, record))
    return MlflowClient(uri_of(folder))


def state_of(experiment, view):
    return json.loads(json.loads(experiment.tags[f"mlflow.sharedViewState.{view}"])["state"])


def viewed(client, experiment, view):
    """The runs that a saved view lists, in its order."""
    experiment = client.get_experiment_by_name(experiment)
    state = state_of(experiment, view)
    order = f"{state['orderByKey']} {'ASC' if state['orderByAsc'] else 'DESC'}"
    return client.search_runs([experiment.experiment_id], state["searchFilter"], order_by=[order])
