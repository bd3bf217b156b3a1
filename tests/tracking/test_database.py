"""What we do to an SQLite store directly, against what MLflow and SQLAlchemy do."""

import math
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from mlflow import MlflowClient
from mlflow.entities import Metric
from sqlalchemy import make_url

from qsweep.tracking import database
from qsweep.tracking.uris import absolute_uri, sqlite_file, sqlite_uri


def test_points_that_we_insert_are_stored_as_mlflow_stores_them(tmp_path, empty_database):
    path = tmp_path / "mlflow.db"
    client = MlflowClient(empty_database(path))
    ours, theirs = (client.create_run("0").info.run_id for _ in range(2))
    values = [0.1, -0.0, math.nan, 3, math.inf, 1e-320, -math.inf, 1e308, 2.5]
    points = [
        Metric(key, value, 1000 - step, step)
        for key, curve in (("return", values), ("a/b c", values[:3]), ("once", [7.0]))
        for step, value in reversed(list(enumerate(curve)))
    ]
    client.log_batch(theirs, points)
    for _ in range(2):  # A delivery may be repeated.
        left = database.add_history(path, ours, points)
        client.log_batch(ours, left)
    assert len(left) == 6

    with closing(sqlite3.connect(path)) as stored:
        for table, count in (("metrics", len(points)), ("latest_metrics", 3)):
            query = f"SELECT key, step, timestamp, value, is_nan FROM {table} WHERE run_uuid = ?"
            first, second = (sorted(stored.execute(query, [run])) for run in (ours, theirs))
            assert first == second
            assert len(first) == count


def test_no_point_goes_to_a_run_or_a_store_that_is_gone(tmp_path, empty_database):
    path, points = tmp_path / "mlflow.db", [Metric("return", 1.0, 0, step) for step in range(2)]
    with pytest.raises(sqlite3.OperationalError):
        database.add_history(path, "gone", points)
    assert not path.exists()
    empty_database(path)
    with pytest.raises(sqlite3.IntegrityError):
        database.add_history(path, "gone", points)


@pytest.mark.parametrize("name", ["plain", "My%20Runs", "why?", "50% é #1"])
def test_a_uri_names_the_file_that_sqlalchemy_opens(name, tmp_path, monkeypatch):
    (tmp_path / name).mkdir()
    monkeypatch.chdir(tmp_path / name)
    file = tmp_path / name / "mlflow.db"
    given = absolute_uri("sqlite:///mlflow.db?timeout=9")
    for uri in (sqlite_uri(file), given):
        assert sqlite_file(uri) == Path(make_url(uri).database) == file
    assert make_url(given).query == {"timeout": "9"}


def test_a_store_is_made_where_it_is_asked_for_and_nowhere_else(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    file = tmp_path / "My%20Runs?" / "mlflow.db"
    database.create(file)
    assert [each.name for each in MlflowClient(sqlite_uri(file)).search_experiments()] == [
        "Default"
    ]
    assert sorted(tmp_path.rglob("*")) == [file.parent, file]
