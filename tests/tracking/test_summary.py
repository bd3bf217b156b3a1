"""What the dashboard shows of whole sweeps, against a real MLflow database."""

import dataclasses
import json
import queue
import shutil

import pytest
from mlflow import MlflowClient
from played import played
from stored import advance, resume, start

from qsweep.ranking.leaderboard import leaderboard
from qsweep.report.outputs import write_outputs
from qsweep.store.files import Files, StorageError
from qsweep.store.folder import SweepFolder
from qsweep.tracking.mirror import Mirror
from qsweep.tracking.mirror_process import feed
from qsweep.tracking.removal import remove_runs
from qsweep.tracking.uris import command_for

GRID = {"config": {"gamma": {"grid_search": [0.5, 0.6, 0.7, 0.8]}}}
ERROR = (
    'Traceback (most recent call last):\n  File "env.py", line 1\nOSError: no a\udcff\nsee above'
)
OUTCOMES = {0.5: ERROR, 0.6: 2.0, 0.7: "pruned", 0.8: 9.0}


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


def viewed(client, experiment, view):
    """The runs that a saved view lists, in its order."""
    experiment = client.get_experiment_by_name(experiment)
    state = json.loads(json.loads(experiment.tags[f"mlflow.sharedViewState.{view}"])["state"])
    order = f"{state['orderByKey']} {'ASC' if state['orderByAsc'] else 'DESC'}"
    return client.search_runs([experiment.experiment_id], state["searchFilter"], order_by=[order])


def by_gamma(client, experiment="s"):
    runs = viewed(client, experiment, "env0")
    return {run.data.params.get("gamma"): run for run in runs}


def artifacts(client, run):
    return {artifact.path for artifact in client.list_artifacts(run.info.run_id)}


def test_each_configuration_has_one_row_in_the_leaderboards_order(storage):
    folder = played(storage, lambda trial: OUTCOMES[trial.swept["gamma"]], **GRID)
    client = synced(folder)
    rows = viewed(client, "s leaderboard", "leaderboard")
    assert [(r.info.run_name, r.data.tags["standing"], r.info.status) for r in rows[2:]] == [
        ("gamma=0.7", "pruned", "KILLED"),
        ("gamma=0.5", "failed", "FAILED"),
    ]
    failed = by_gamma(client)["0.5"]
    assert failed.data.tags["error"] == "OSError: no a\\udcff"
    assert "error.txt" in artifacts(client, failed)

    # It is mended, and seeds are added in trials of their own.
    folder = played(storage, lambda trial: 10 * trial.swept["gamma"], seeds=4, **GRID)
    client = synced(folder)
    assert not any("error.txt" in artifacts(client, run) for run in viewed(client, "s", "env0"))
    rows, board = viewed(client, "s leaderboard", "leaderboard"), leaderboard(folder.read())
    assert [run.data.tags["config_id"] for run in rows] == [row.name for row in board.rows]
    assert [run.data.metrics["rank"] for run in rows] == [1, 2, 3, 4]
    own = [each for each in folder.read().trials if each.trial.config_id == board.best]
    finals = {s: v for t in own for s, v in zip(t.trial.seeds, t.values["return"][-1], strict=True)}
    assert len(own) == 2 and rows[0].data.metrics["score"] == pytest.approx(
        sum(finals.values()) / 4
    )
    logged = {k: v for run in viewed(client, "s", "seeds") for k, v in run.data.metrics.items()}
    assert {seed: logged[f"seed/return_{seed}"] for seed in finals} == finals
    assert len(viewed(client, "s", "env0")) == len(folder.trials) + 1


def test_a_trial_that_goes_on_from_its_checkpoint_loses_its_error(storage):
    folder, number = start(storage)
    attempt, _ = resume(folder, number)
    advance(attempt, 10, checkpoint=True)
    attempt.fail(ERROR)
    failed = by_gamma(client := synced(folder))["0.9"]
    assert "error.txt" in artifacts(client, failed)
    folder, number = start(storage)
    attempt, _ = resume(folder, number)
    for step in (20, 30, 40):
        advance(attempt, step)
    attempt.finish()
    mended = by_gamma(synced(folder))["0.9"]
    assert (mended.info.run_id, mended.info.status) == (failed.info.run_id, "FINISHED")
    assert "error.txt" not in artifacts(client, mended) and not mended.data.tags["error"]


def test_a_trial_that_waits_for_more_steps_is_not_finished(storage):
    client = synced(played(storage, lambda trial: 1.0))
    folder, _ = start(storage, steps=80)
    Mirror(folder, uri_of(folder), bool).update(folder.read().trials[0], is_live=True)
    assert by_gamma(client)["0.9"].info.status == "SCHEDULED"


def test_a_view_and_a_removal_keep_to_their_own_sweep(storage):
    synced(played(storage, lambda trial: 9.0, config={"gamma": 0.5}))
    shutil.rmtree(storage / "s")
    client = synced(folder := played(storage, lambda trial: 1.0))
    assert set(by_gamma(client)) == {"0.9", None}
    assert len(viewed(client, "s leaderboard", "leaderboard")) == 1
    assert remove_runs(folder, None) == 3
    assert (
        len(client.search_runs([each.experiment_id for each in client.search_experiments()])) == 3
    )
    assert len(list(storage.glob("mlflow-artifacts/**/report.html"))) == 1


def test_runs_and_artifacts_follow_a_moved_storage_and_a_renamed_folder(storage):
    before = by_gamma(synced(played(storage, lambda trial: 1.0)))
    storage = storage.rename(storage.with_name("moved here"))
    (storage / "s").rename(storage / "t")
    client = synced(folder := SweepFolder.open(storage, "t"))
    assert {each.name for each in client.search_experiments()} == {"Default", "t", "t leaderboard"}
    after = by_gamma(client, "t")
    assert after["0.9"].info.run_id == before["0.9"].info.run_id
    assert after[None].info.run_name == "t" and "report.html" in artifacts(client, after[None])
    assert not storage.with_name("runs").exists()
    assert command_for("ui", folder, uri_of(folder)) == f"qsweep ui t --storage '{storage}'"

    shutil.copytree(storage / "t", storage / "u")  # A copy takes nothing from its original.
    assert len(by_gamma(synced(SweepFolder.open(storage, "u")), "t")) == 2


def test_methods_have_their_names_and_budgets_under_the_note_on_edited_code(storage):
    methods = {"Old": {}, "Mine": {"config": {"epsilon": {"grid_search": [0.1, 0.5, 0.9]}}}}
    folder = played(storage, lambda t: 30 * t.swept.get("epsilon", 0), methods=methods)
    record = dataclasses.replace(folder.read(), code_note="env.py was edited.")
    Mirror(folder, uri_of(folder), bool).conclude(record, "a verdict")
    client = MlflowClient(uri_of(folder))
    first, second, *_ = (run.data for run in viewed(client, "s leaderboard", "leaderboard"))
    assert (first.tags["method"], first.params) == ("Mine", {"epsilon": "0.9"})
    assert (first.tags["scored_on"], second.tags["method"]) == ("fresh seeds", "Old")
    assert [data.metrics["tuning/env_steps"] for data in (first, second)] == [240, 80]
    for tags in (
        client.get_experiment_by_name("s leaderboard").tags,
        by_gamma(client)[None].data.tags,
    ):
        assert "Note: env.py was edited." in tags["mlflow.note.content"]


def test_a_checkpoint_costs_the_mirror_only_its_new_files(storage, monkeypatch):
    folder, number = start(storage)
    attempt, _ = resume(folder, number)
    inbox, steps, names, read = queue.SimpleQueue(), [10, 20, 30, 40], [], Files.read

    def go_on(**message):
        if "idle" in message and steps:
            advance(attempt, steps.pop(0), checkpoint=True)
            inbox.put({"trial": next(iter(folder.trials))})
        elif "idle" in message:
            inbox.put({"finish": None})

    monkeypatch.setattr(Files, "read", lambda *args: names.append(args[1]) or read(*args))
    feed(SweepFolder.open(storage, "s"), uri_of(folder), inbox, go_on)
    rows = [name for name in names if ".rows-" in name]
    assert len(rows) == len(set(rows)) == 4
    assert by_gamma(MlflowClient(uri_of(folder)))["0.9"].data.metrics["return"] == 40.5


def test_the_storage_is_never_read_on_mlflows_time_nor_blamed_on_it(storage, monkeypatch):
    folder = played(storage, lambda trial: 1.0)
    write_outputs(folder, folder.read())
    told, states, read = [], set(), Files.read

    def finish():
        inbox = queue.SimpleQueue()
        inbox.put({"finish": "a verdict"})
        feed(fresh, uri_of(folder), inbox, lambda **message: told.append(message))

    fresh = SweepFolder.open(storage, "s")
    monkeypatch.setattr(Files, "read", lambda *args: states.update(told[-1]) or read(*args))
    finish()
    assert "complete" in told[-1] and states == {"reading"}

    def fail(*_):
        raise StorageError("the bucket is gone")

    monkeypatch.setattr(Files, "read", fail)
    finish()
    assert told[-1] == {"storage_trouble": "StorageError: the bucket is gone"}
