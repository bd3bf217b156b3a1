"""The mirror against a real MLflow database."""

import json
import math
import sqlite3

import pytest
from mlflow import MlflowClient
from mlflow.artifacts import load_text
from played import played
from stored import advance, resume, start

from qsweep.engine.sync import sync
from qsweep.errors import SweepError
from qsweep.ranking.leaderboard import leaderboard
from qsweep.tracking import dashboard
from qsweep.tracking.mirror import Mirror


@pytest.fixture
def uri(tmp_path, monkeypatch, empty_database):
    monkeypatch.chdir(tmp_path)
    return empty_database(tmp_path / "mlflow.db")


def conclude(folder, uri):
    Mirror(folder, uri, bool).conclude(folder.read(ended=True), None)
    client = MlflowClient(uri)
    runs = client.search_runs([client.get_experiment_by_name("s").experiment_id])
    (child,) = [run for run in runs if "mlflow.parentRunId" in run.data.tags]
    assert len(runs) == 2
    return child, lambda key: [
        (point.step, point.value) for point in client.get_metric_history(child.info.run_id, key)
    ]


def test_odd_keys_long_values_and_broken_numbers_are_all_logged(tmp_path, uri):
    knots = [[n, 1 / (n + 1)] for n in range(1000)]
    folder, number = start(tmp_path, config={"step_size": {"kind": "piecewise", "knots": knots}})
    attempt, _ = resume(folder, number)
    odd = {"q[0]": [1, 1], "q(0)": [2, 2], "a//b": [3, 3], "a/b": [4, 4], "x" * 300: [5, 5]}
    advance(attempt, 10, **odd, huge=[math.inf, 1], later=[math.nan, math.nan])
    advance(attempt, 20, diverged=[1, 0])
    run, history = conclude(folder, uri)
    assert {1, 2, 3, 4, 5} <= {history(key)[0][1] for key in run.data.metrics}
    assert math.isnan(history("huge")[0][1])
    assert all(step == 20 for step, _ in history("later"))
    assert history("return")[0] == (10, 10.5)
    assert math.isnan(history("return")[1][1])  # the diverged seed is not averaged away
    assert history("diverged") == [(10, 0), (20, 1)]
    config = json.loads(load_text(f"{run.info.artifact_uri}/config.json"))
    assert config["step_size"]["knots"] == knots


def test_repeating_a_delivery_that_was_cut_short_doubles_nothing(tmp_path, uri):
    folder, number = start(tmp_path)
    attempt, _ = resume(folder, number)
    advance(attempt, 10, checkpoint=True)
    first, _ = conclude(folder, uri)
    client = MlflowClient(uri)
    client.delete_tag(first.info.run_id, "qsweep.delivered")
    ours = {key: first.data.tags[key] for key in ("qsweep.sweep_id", "qsweep.trial_id")}
    client.create_run(first.info.experiment_id, start_time=1, tags=ours)  # a request that timed out
    advance(attempt, 20)
    run, history = conclude(folder, uri)
    assert (run.info.run_id, run.info.status) == (first.info.run_id, "KILLED")
    assert history("return") == [(10, 10.5), (20, 20.5)]


def test_a_run_whose_rows_were_redone_is_built_anew(tmp_path, uri):
    folder, number = start(tmp_path)
    attempt, _ = resume(folder, number)
    advance(attempt, 10, checkpoint=True)
    advance(attempt, 20)
    conclude(folder, uri)
    folder, number = start(tmp_path)
    advance(resume(folder, number)[0], 20, mark=1.0)
    assert conclude(folder, uri)[1]("return") == [(10, 10.5), (20, 21)]


def test_a_live_trial_is_mirrored_only_up_to_its_checkpoint(tmp_path, uri):
    folder, number = start(tmp_path)
    attempt, _ = resume(folder, number)
    advance(attempt, 10, checkpoint=True)
    advance(attempt, 20)
    Mirror(folder, uri, bool).update(folder.read_trial(next(iter(folder.trials)), 1), is_live=True)
    (run,) = MlflowClient(uri).search_runs(["1"], "metrics.return > 0")
    assert (run.info.status, run.data.metrics["return"]) == ("RUNNING", 10.5)


def test_a_view_of_many_envs_fits_the_tags_of_an_older_server(tmp_path):
    envs = {"id": "FrozenLake-v1", "max_episode_steps": {"grid_search": list(range(10, 22))}}
    folder = played(tmp_path, lambda _: 1.0, env=envs)
    texts = dashboard.leaderboard_views(folder.current, leaderboard(folder.read())).values()
    curves, seeds = (json.loads(json.loads(text)["state"]) for text in texts)
    assert max(map(len, texts)) <= 5000 and len(curves["compareRunCharts"]) >= 6
    assert f"on {len(seeds['compareRunCharts'])} of 12" in seeds["compareRunSections"][0]["name"]


def test_sync_names_the_upgrade_that_a_store_needs_and_not_itself(tmp_path, uri):
    with sqlite3.connect(tmp_path / "mlflow.db") as database:
        database.execute("UPDATE alembic_version SET version_num = '451aebb31d03'")
    said = []
    with pytest.raises(SweepError):
        sync(start(tmp_path)[0], uri, said.append)
    assert f"mlflow db upgrade {uri}" in said[-1] and "qsweep sync" not in " ".join(said)
