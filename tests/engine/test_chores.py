"""`qsweep status` and `qsweep remove`."""

import contextlib
import json
import shutil
import time
from pathlib import Path

import numpy as np
import pytest
from records import record, trial
from stored import SWEEP, advance, resume, run, start
from typer.testing import CliRunner

import qsweep
from qsweep.cli import app
from qsweep.engine import training
from qsweep.engine.pace import seconds_left
from qsweep.engine.progress import SweepProgress
from qsweep.engine.trial_run import Worker
from qsweep.ranking.leaderboard import leaderboard
from qsweep.ranking.verdict.reasons import GO_ON
from qsweep.store import lock
from qsweep.store.folder import SweepFolder
from qsweep_algos import InputError

RELEASED = Path(__file__).parents[1] / "released"
LAKE = {"env": {"id": "FrozenLake-v1", "is_slippery": False}, "steps": 20_000, "seeds": 3}
METHODS = {"Still": {"config": {"step_size": 0}}, "Learns": {"config": {"step_size": 0.5}}}


def command(storage, *args):
    return CliRunner().invoke(app, [*args, "--storage", str(storage)], catch_exceptions=False)


def test_status_and_evaluate_speak_of_methods(tmp_path):
    stored = run(tmp_path, **LAKE, methods=METHODS, config={"epsilon": 1})
    storage = tmp_path / "runs"
    answer = json.loads(command(storage, "status", "s", "--json").stdout)
    assert list(answer) == [
        "status",
        "outcome",
        "winner",
        "leader",
        "bound",
        "reasons",
        "notes",
        "runs",
    ]
    assert (answer["status"], answer["leader"]) == ("finished", "Learns")
    assert answer["runs"] == sum(len(each.trial.seeds) for each in stored.trials)
    size = sum(path.stat().st_size for path in (storage / "s").rglob("*") if path.is_file())
    listed = command(storage, "status").stdout
    assert listed.startswith("s  finished; Still, Learns; trials: ")
    assert listed.endswith(f"; {size / 1000:.0f} kB\n")
    lines = command(storage, "status", "s", "--trials").stdout.splitlines()
    assert lines[4].split()[:5] == [stored.trials[0].trial.id, "finished", "search", "20,000", "3"]
    for arguments, method, score in (([], "Learns", 1), (["--method", "Still"], "Still", 0)):
        played = json.loads(command(storage, "evaluate", "s", "--json", *arguments).stdout)
        assert (played["method"], played["return"]) == (method, score)


def test_a_race_shows_its_round_and_its_answer(tmp_path, capsys):
    sizes = {"step_size": {"grid_search": [0, 0.5, 0.6]}, "epsilon": 1}
    until = {"max_seeds": 40, "within": 0.1}
    stored = run(tmp_path, **LAKE, config=sizes, until=until, evaluation={"points": 1})
    answer = json.loads(command(tmp_path / "runs", "status", "s", "--json").stdout)
    race = [each.trial for each in stored.trials if each.trial.race]
    assert answer.pop("leader") in ("c001", "c002")  # Both always reach the goal.
    assert 0 <= answer.pop("bound") <= 0.1
    assert (answer.pop("reasons"), answer.pop("notes")) == ([], leaderboard(stored).warnings)
    runs = 3 * 3 + sum(len(each.seeds) for each in race)
    assert answer == {"status": "finished", "outcome": "within", "winner": None, "runs": runs}

    place = race[0].race.model_copy(update={"round": 7})
    left = [each for each in race if each.config_id != "c000"]
    with SweepProgress(stored, 0) as progress:
        progress.add([e.model_copy(update={"id": f"{e.id}+", "race": place}) for e in left], ())
    assert "round 7 of the race, with c001, c002 left" in capsys.readouterr().err


def test_a_sweep_with_no_row_yet_has_an_answer_too(tmp_path):
    start(tmp_path)
    assert json.loads(command(tmp_path, "status", "s", "--json").stdout) == {
        "status": "interrupted",
        "reasons": [{"kind": "unfinished", "text": f"the search is unfinished. {GO_ON}"}],
        "notes": [],
        "outcome": "undecided",
        **dict.fromkeys(("winner", "leader", "bound")),
        "runs": 0,
    }


def test_a_stop_is_no_kill_and_progress_is_the_checkpoints(tmp_path, monkeypatch):
    config = {"gamma": {"grid_search": [0.5, 0.9]}}
    folder, number = start(tmp_path, config=config, steps=1000, evaluation={"points": 1})
    killed, _ = resume(folder, number, 1)
    killed.train_seconds = 7.0
    killed.checkpoint(500, {"at": 500}, keep=2)

    def move_once(self, algorithm, target):
        self._call(algorithm, 900)
        self._active[0].attempt.train_seconds = 12.0
        time.sleep(0.2)

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(training, "_RESULT_EVERY_S", 0.2)
    monkeypatch.setattr(training.Training, "_move_toward", move_once)
    worker = Worker(folder.files, number, folder.current, tmp_path, tmp_path)
    with contextlib.closing(training.training_of(worker, [*folder.trials.values()][:1])) as pack:
        while not pack.advance()["reports"][0]["step"]:
            pass
    summary = "trials: 1 stopped, 1 killed; 70% of their steps done"
    assert all(summary in command(tmp_path, "status", *name).stdout for name in ([], ["s"]))
    lines = command(tmp_path, "status", "s", "--trials").stdout.splitlines()
    assert [line.split()[1:7] for line in lines[4:]] == [
        ["stopped", "search", "900", "2", "12", "s"],
        ["killed", "search", "500", "2", "7", "s"],
    ]

    killed.train_seconds += 2  # A row file has all the time since the one before it.
    killed.notes = ["a note"]
    killed.flush(600)
    assert " 9 s " in command(tmp_path, "status", "s", "--trials").stdout.splitlines()[5]


def test_the_time_left_follows_the_pace_of_this_run():
    old = trial("old", [1, 1], times=np.array([1.0, 2, 3, 4]))
    resumed = trial("resumed", [1, 1], steps=(100, 200, 300), status="running")
    resumed.times = np.array([5.0, 110, 120])  # 200 steps in the 20 s since this run began
    waiting = trial("waiting", [1, 1], steps=(), status="pending")
    assert seconds_left(record([old, resumed, waiting]), since=100, now=123) == 50 - 3
    assert seconds_left(record([old, waiting]), since=100, now=123) is None


@pytest.fixture
def half_done(tmp_path):
    folder, number = start(tmp_path, config={"gamma": {"grid_search": [0.5, 0.9]}})
    finished, going = (resume(folder, number, index)[0] for index in (0, 1))
    advance(finished, 40, checkpoint=True)
    finished.finish()
    advance(going, 10, checkpoint=True)
    return folder


def test_removing_checkpoints_keeps_the_results_and_what_a_trial_needs(tmp_path, half_done):
    assert "Kept those of 1 trial" in command(tmp_path, "remove", "s", "--checkpoints").stderr
    trials = SweepFolder.open(tmp_path, "s").read().trials
    found = [(each.status, each.steps.tolist(), each.checkpoint_step) for each in trials]
    assert found == [("finished", [40], 0), ("killed", [10], 10)]


def test_a_sweep_without_checkpoints_grows_to_the_same_rows(tmp_path):
    for name in ("kept", "freed"):
        (tmp_path / name).mkdir()
        run(tmp_path / name, steps=2000)
    command(tmp_path / "freed/runs", "remove", "s", "--checkpoints")
    kept, freed = (run(tmp_path / name, steps=4000).trials[0] for name in ("kept", "freed"))
    np.testing.assert_equal((freed.steps, freed.values), (kept.steps, kept.values))


def test_remove_refuses_a_running_sweep_and_leaves_no_trace_of_another(tmp_path, half_done):
    with lock.locked(half_done.files, print, print), pytest.raises(InputError, match="running"):
        command(tmp_path, "remove", "s")
    with pytest.raises(InputError, match="no sweep named"):
        command(tmp_path, "remove", str(tmp_path))
    (tmp_path / "s/plans/.draft-0123456789ab").touch()
    command(tmp_path, "remove", "s")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "stored", sorted(RELEASED.glob("format-*/*/plans")), ids=lambda p: p.parent.name
)
def test_every_file_of_an_earlier_release_is_known_and_removed(tmp_path, stored):
    shutil.copytree(stored.parent, tmp_path / "s")
    command(tmp_path, "remove", "s")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["code/train.py", "logs/a.txt", "report.html", ".git/HEAD"])
def test_a_sweep_never_begins_among_the_users_files(tmp_path, name):
    mine = tmp_path / "s" / name
    mine.parent.mkdir(parents=True)
    mine.write_text("mine")
    with pytest.raises(InputError, match=f"is no sweep, and holds {name.partition('/')[0]}"):
        qsweep.run(SWEEP, storage=tmp_path)
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == [mine]


def test_files_put_into_a_sweep_outlast_all_that_is_done_to_it(tmp_path):
    (tmp_path / "mine.py").write_text("from qsweep_algos.tabular.agent import TabularQAgent")
    keys = {"algorithm": "mine:TabularQAgent"}
    sweep, trial = tmp_path / "runs/s", f"trials/{run(tmp_path, **keys).trials[0].trial.id}"
    checkpoint = next((sweep / trial).glob("*.npz")).name
    folders = ("code", "logs", "lease", "starts", "plans", "complete", "rounds", "trials", trial)
    names = [f"{folder}/{name}" for folder in (*folders, ".") for name in ("a.txt", ".draft-1")]
    names += [f"{trial}/best/{checkpoint}", f"trials/kept/{checkpoint}", f"{trial}/my.start.json"]
    for name in names:
        (sweep / name).parent.mkdir(exist_ok=True)
        (sweep / name).write_text("mine")
    (sweep / "logs/empty").mkdir()
    elsewhere = shutil.copytree(sweep / trial, tmp_path / "elsewhere")
    (sweep / "trials/c009-0123abcd").symlink_to(elsewhere)
    before = sorted(elsewhere.rglob("*"))

    (tmp_path / "mine.py").write_text("from qsweep_algos.tabular.agent import *")
    again = run(tmp_path, "redo", **keys)
    assert (again.status, again.code_note, again.trials[0].notes) == ("finished", None, [])
    command(tmp_path / "runs", "remove", "s", "--checkpoints")
    assert not list((sweep / trial).glob("*.npz"))
    assert "did not write: .draft-1, a.txt" in command(tmp_path / "runs", "remove", "s").stderr
    assert {path for path in sweep.rglob("*") if path.is_file()} == {sweep / n for n in names}
    assert (sweep / "logs/empty").is_dir() and (sweep / "trials/c009-0123abcd").is_symlink()
    assert sorted(elsewhere.rglob("*")) == before
