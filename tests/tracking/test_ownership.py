"""A sweep and its copies share an id, and must not share their MLflow runs."""

import shutil

import pytest
from mlflow import MlflowClient
from stored import advance, resume, start

from qsweep.store.folder import SweepFolder
from qsweep.tracking.mirror import Mirror
from qsweep.tracking.removal import remove_runs


@pytest.fixture
def uri(tmp_path, monkeypatch, empty_database):
    monkeypatch.chdir(tmp_path)
    return empty_database(tmp_path / "shared/mlflow.db")


def synced(path, uri):
    folder = SweepFolder.open(".", path)
    Mirror(folder, uri, bool).conclude(folder.read(ended=True), None)


def sent(storage, uri, mark=0.0):
    advance(resume(*start(storage))[0], 10, mark=mark)
    synced(storage / "s", uri)
    return storage / "s"


def removed(path, uri):
    return remove_runs(SweepFolder.open(".", path), uri)


def runs(uri):
    client = MlflowClient(uri)
    found = client.search_runs([each.experiment_id for each in client.search_experiments()])
    return {
        run.info.run_id: (run.data.tags, run.data.metrics, client.list_artifacts(run.info.run_id))
        for run in found
    }


def test_a_copy_that_is_removed_or_run_leaves_the_originals_runs(tmp_path, uri, capsys):
    original = sent(tmp_path / "runs", uri)
    before = runs(uri)
    copy = shutil.copytree(original, tmp_path / "backup/s")
    assert removed(copy, uri) == 0
    assert f"Left in MLflow the runs that came from {original}" in capsys.readouterr().err
    for mark in (1.0, 2.0):  # Each redoes the row that the original has.
        sent(tmp_path / "backup", uri, mark)
        assert len(runs(uri)) == 4
    synced(original, uri)
    assert removed(copy, uri) == 2
    assert runs(uri) == before
    assert (removed(original, uri), runs(uri)) == (2, {})


def test_of_a_moved_sweep_and_its_copy_only_the_former_has_the_runs(tmp_path, uri):
    original = sent(tmp_path / "runs", uri)
    before = runs(uri)
    copy = shutil.copytree(original, tmp_path / "runs/backup")
    moved = original.rename(tmp_path / "t")
    assert removed(copy, uri) == 0
    synced(moved, uri)
    assert runs(uri).keys() == before.keys()
    assert removed(moved.rename(tmp_path / "u"), uri) == 2


def test_the_same_path_on_another_machine_is_a_copy(tmp_path, uri, monkeypatch):
    original = sent(tmp_path / "runs", uri)
    monkeypatch.setattr("socket.gethostname", lambda: "another")
    kept = original.rename(tmp_path / "kept")
    shutil.copytree(kept, original)
    assert removed(original, uri) == 0
    shutil.rmtree(original)
    assert removed(kept.rename(original), uri) == 2  # as on a disk that both machines mount


def test_runs_of_an_earlier_release_are_known_by_their_path(tmp_path, uri):
    original, client = sent(tmp_path / "runs", uri), MlflowClient(uri)
    (parent,) = (run for run, (tags, *_) in runs(uri).items() if "storage" in tags)
    for key in ("qsweep.host", "qsweep.inode"):
        client.delete_tag(parent, key)
    assert removed(shutil.copytree(original, tmp_path / "backup/s"), uri) == 0
    assert removed(original, uri) == 2


def test_a_copy_in_or_of_the_storage_leaves_the_originals_runs_and_artifacts(tmp_path, uri):
    original = sent(tmp_path / "shared", uri)
    before = runs(uri)
    skipped = shutil.ignore_patterns("mlflow-artifacts")
    assert (
        removed(shutil.copytree(original.parent, tmp_path / "b", ignore=skipped) / "s", None) == 2
    )
    copy = shutil.copytree(original, tmp_path / "shared/backup")
    renamed = original.rename(tmp_path / "shared/t")
    assert removed(copy, None) == 0
    assert runs(uri) == before
    assert removed(renamed, None) == 2
