"""What the dashboard shows of whole sweeps, against a real MLflow database."""

import dataclasses
import math
import queue
import re
import shutil

import pytest
from mirrored import state_of, synced, uri_of, viewed
from mirrored import storage as storage
from mlflow import MlflowClient
from played import played
from stored import advance, resume, start

from qsweep.ranking.leaderboard import leaderboard
from qsweep.report.outputs import write_outputs
from qsweep.store import lock
from qsweep.store.files import Files, StorageError
from qsweep.store.folder import SweepFolder
from qsweep.tracking import mirror_process
from qsweep.tracking.keys import COLOUR, NOTE
from qsweep.tracking.mirror import Mirror
from qsweep.tracking.mirror_process import feed
from qsweep.tracking.removal import remove_runs
from qsweep.tracking.uris import command_for

GRID = {"config": {"gamma": {"grid_search": [0.5, 0.6, 0.7, 0.8]}}}
ERROR = (
    'Traceback (most recent call last):\n  File "env.py", line 1\nOSError: no a\udcff\nsee above'
)
OUTCOMES = {0.5: ERROR, 0.6: 2.0, 0.7: "pruned", 0.8: 9.0}


def by_gamma(client, experiment="s"):
    runs = viewed(client, experiment, "env0")
    return {run.data.params.get("gamma"): run for run in runs}


def trial_runs(client):
    return {run.data.tags["qsweep.trial_id"]: run for run in viewed(client, "s", "env0")}


def artifacts(client, run):
    return {artifact.path for artifact in client.list_artifacts(run.info.run_id)}


def test_each_configuration_has_one_row_in_the_leaderboards_order(storage):
    folder = played(storage, lambda trial: OUTCOMES[trial.swept["gamma"]], **GRID)
    client = synced(folder)
    rows = viewed(client, "s leaderboard", "leaderboard")
    assert [(r.data.tags["label"], r.data.tags["standing"], r.info.status) for r in rows[2:]] == [
        ("gamma=0.7", "pruned", "FINISHED"),
        ("gamma=0.5", "failed", "FAILED"),
    ]
    failed = by_gamma(client)["0.5"]
    assert failed.data.tags["error"] == "OSError: no a\\udcff"
    assert "error.txt" in artifacts(client, failed)
    assert rows[3].data.tags["error"] == "OSError: no a\\udcff (on FrozenLake-v1)"
    assert f"/runs/{failed.info.run_id}?" in rows[3].data.tags[NOTE]
    trials_page = client.get_experiment_by_name("s").tags[NOTE]
    assert f"[Leaderboard](#/experiments/{rows[0].info.experiment_id}/runs?" in trials_page
    colours = {run.data.params["gamma"]: run.data.tags[COLOUR] for run in rows}
    assert len(set(colours.values())) == 4
    assert colours == {key: run.data.tags[COLOUR] for key, run in by_gamma(client).items() if key}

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
    logged = {k: v for t in own for k, v in trial_runs(client)[t.trial.id].data.metrics.items()}
    assert {seed: logged[f"seed/return_{seed}"] for seed in finals} == finals
    assert {run.data.params["gamma"]: run.data.tags[COLOUR] for run in rows} == colours
    assert [run.data.tags[COLOUR] for run in rows] == [board.colours[r.name] for r in board.rows]
    assert len(viewed(client, "s", "env0")) == len(folder.trials) + 1


def test_the_rows_follow_status_in_mid_run_and_after_ctrl_c(storage, monkeypatch):
    """The first configuration trains furthest, and so has the highest latest value."""
    monkeypatch.setattr(mirror_process, "_RANK_EVERY_S", 0)
    monkeypatch.setattr(mirror_process, "_RANKING_TIME_SHARE", math.inf)
    folder, _ = start(storage, **GRID)
    client, inbox = MlflowClient(uri_of(folder)), queue.SimpleQueue()

    def rows():
        found, board = viewed(client, "s leaderboard", "leaderboard"), leaderboard(folder.read())
        assert found[0].data.tags["config_id"] == board.status_json()["leader"]
        for place, (run, row) in enumerate(zip(found, board.rows, strict=False), 1):
            assert run.info.run_name.startswith(f"#{place} {row.mark}")
            figures = {key: run.data.metrics.get(key, math.nan) for key in row.figures}
            assert figures == pytest.approx(row.figures, nan_ok=True)
        return {run.data.tags["config_id"]: run for run in found}

    def story(attempts):
        assert "leaderboard" in client.get_experiment_by_name("s").tags["qsweep.opening"]
        for attempt, mark in zip(attempts, (0, 4, 2), strict=False):
            advance(attempt, 10, mark=mark)
        advance(attempts[0], 20)
        yield
        first = rows()
        assert list(first) == ["c001", "c002", "c000"]
        assert first["c001"].info.run_name == "#1 leader 12.5 so far | s | gamma=0.6 | at step 10"
        assert {run.info.status for run in first.values()} == {"RUNNING"}
        advance(attempts[1], 20, mark=4)
        advance(attempts[2], 20, mark=-2)
        yield
        second = rows()
        assert list(second) == ["c001", "c000", "c002"]
        assert all(second[name].info.run_id == run.info.run_id for name, run in first.items())
        curve = client.get_metric_history(first["c002"].info.run_id, "curve/return/FrozenLake-v1")
        assert sorted((point.step, point.value) for point in curve) == [(10, 11.5), (20, 19.5)]
        for attempt, mark in zip(attempts, (9, 0, 1), strict=False):
            advance(attempt, 30, mark=mark)
        advance(attempts[0], 40)
        attempts[0].finish()
        yield
        assert [(name, run.info.status) for name, run in rows().items()] == [
            ("c000", "FINISHED"),
            ("c002", "RUNNING"),
            ("c001", "RUNNING"),
        ]
        inbox.put({"finish": None})

    with lock.locked(folder.files, print, print) as number:
        steps = story([resume(folder, number, index)[0] for index in range(3)])

        def go_on(**message):
            assert not message.keys() & {"trouble", "storage_trouble"}, message
            if "idle" in message:
                next(steps, None)

        inbox.put({"begin": True})
        feed(SweepFolder.open(storage, "s"), uri_of(folder), inbox, go_on)
    last = rows().values()
    assert [run.info.status for run in last] == ["FINISHED", "KILLED", "KILLED", "KILLED"]
    assert {run.data.tags["provisional"] for run in last} == {"true"}


def test_nothing_is_a_winner_while_a_sweep_runs_again(storage):
    def said():
        experiment = client.get_experiment_by_name("s leaderboard")
        runs = [*viewed(client, "s leaderboard", "leaderboard"), by_gamma(client)[None]]
        texts = [text for run in runs for text in run.data.tags.values()]
        return " ".join([*texts, experiment.tags[NOTE]])

    config = {"gamma": {"grid_search": [0.1, 0.9]}}
    folder = played(storage, lambda trial: 100 * trial.swept["gamma"], seeds=30, config=config)
    client = synced(folder)
    assert "#1 winner" in said() and " wins " in said()
    client.set_experiment_tag(client.get_experiment_by_name("s").experiment_id, NOTE, "Mine")
    with lock.locked(folder.files, print, print):
        Mirror(folder, uri_of(folder), bool).rank(folder.read())
    assert "#1 leader" in said() and "Running" in said() and not re.search(r"\bwin", said())
    synced(folder)
    assert "#1 winner" in said() and "Running" not in said()
    assert client.get_experiment_by_name("s").tags[NOTE] == "Mine"


def test_two_sweeps_in_mlflows_own_order_take_turns_from_the_best(storage):
    for name in "ab":
        played(storage, lambda trial: 100 * trial.swept["gamma"], **GRID)
        (storage / "s").rename(storage / name)
        client = synced(SweepFolder.open(storage, name))
    boards = [client.get_experiment_by_name(f"{name} leaderboard").experiment_id for name in "ab"]
    runs = client.search_runs(boards)
    assert [run.data.metrics["rank"] for run in runs] == [1, 1, 2, 2, 3, 3, 4, 4]
    assert [run.info.run_name.split(" | ")[1] for run in runs[:2]] == ["b", "a"]


@pytest.mark.parametrize(("seeds", "heading"), [(48, "all its 48"), (200, "{} of its 200")])
def test_the_leaders_seeds_are_those_behind_its_score_and_are_counted(storage, seeds, heading):
    config, confirm = {"gamma": {"grid_search": [0.1, 0.9]}}, {"top": 2, "seeds": seeds}
    folder = played(storage, lambda t: 100 * t.swept["gamma"], config=config, confirm=confirm)
    client = synced(folder)
    (run,) = viewed(client, "s leaderboard", "seeds")
    state = state_of(client.get_experiment_by_name("s leaderboard"), "seeds")
    (keys,) = (chart["selectedMetricKeys"] for chart in state["compareRunCharts"])
    assert f"{heading.format(len(keys))} fresh seeds" in state["compareRunSections"][0]["name"]
    finals = {
        f"seed/FrozenLake-v1_{seed}": value
        for each in folder.read().trials
        if (each.trial.config_id, each.trial.phase) == ("c001", "confirm")
        for seed, value in zip(each.trial.seeds, each.values["return"][-1], strict=True)
    }
    assert len(keys) >= 48 and all(run.data.metrics[key] == finals[key] for key in keys)


def test_a_diverged_trial_does_not_look_fine(storage):
    attempt, _ = resume(*(begun := start(storage)))
    advance(attempt, 40, diverged=[1, 0])
    attempt.finish()
    trial = by_gamma(client := synced(begun[0]))["0.9"]
    assert trial.info.status == "FAILED" and trial.info.run_name.startswith("1 of 2 diverged")
    (row,) = viewed(client, "s leaderboard", "leaderboard")
    assert row.info.status == "FAILED" and trial.info.run_id in row.data.tags[NOTE]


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
