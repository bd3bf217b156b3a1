"""A sweep's folder: its name, its history, and what it costs to read."""

import json
import shutil
from collections import Counter
from pathlib import Path

import pytest
from stored import advance, resume, start

import qsweep
from qsweep.store.files import Files
from qsweep.store.folder import SweepFolder


@pytest.fixture
def opened(monkeypatch):
    """The names of the trials' files that were opened."""
    names, usual = Counter(), Files.open

    def counting(self, name):
        names.update([name] if name.startswith("trials/") else [])
        return usual(self, name)

    monkeypatch.setattr(Files, "open", counting)
    return names


def finish(folder, number):
    for index in range(len(folder.trials)):
        attempt, _ = resume(folder, number, index)
        for step in range(attempt.checkpoint_step + 1, folder.current.spec.steps + 1):
            if step % 10 == 0:
                advance(attempt, step)
            attempt.checkpoint(step, {"at": step}, keep=1)
        attempt.finish()
    folder.mark_complete(number)


def test_a_checkpoint_between_two_rows_writes_no_row_file_and_is_resumed(tmp_path):
    attempt, _ = resume(*start(tmp_path))
    advance(attempt, 10)
    attempt.train_seconds = 7.0
    attempt.checkpoint(15, {"at": 15}, keep=2)
    folder, number = start(tmp_path)
    attempt, state = resume(folder, number)
    advance(attempt, 20)
    (trial,) = folder.read().trials
    assert (state, trial.steps.tolist(), trial.train_seconds) == ({"at": 15}, [10, 20], 7)
    assert (trial.train_seconds_by_row * len(trial.trial.seeds)).tolist() == [0, 7]
    row_files = [json.loads(path.read_text()) for path in tmp_path.rglob("*.rows-*")]
    assert sorted(chunk["steps"] for chunk in row_files) == [[10], [20]]


def test_a_finished_trial_is_two_files_to_read_and_one_to_list(tmp_path, opened):
    finish(*start(tmp_path))
    opened.clear()
    folder = SweepFolder.open(tmp_path, "s")
    assert folder.glance() == ("finished", dict.fromkeys(folder.trials, ("finished", 40)))
    assert [Path(name).name for name in opened] == ["000001-00001.end.json"]
    opened.clear()
    for _ in range(3):
        assert folder.read().trials[0].steps.tolist() == [10, 20, 30, 40]
    assert opened.total() == 2


def test_a_running_trial_is_followed_without_reading_a_file_twice(tmp_path, opened):
    folder, number = start(tmp_path)
    attempt, _ = resume(folder, number)
    for step in (10, 20, 30):
        advance(attempt, step, checkpoint=True)
        assert folder.read_trial(*folder.trials, number).steps[-1] == step
    assert [count for name, count in opened.items() if ".rows-" in name] == [1, 1, 1]


def test_a_searcher_reads_neither_the_trials_that_run_nor_those_that_have_ended(tmp_path, opened):
    folder, number = start(tmp_path, config={"gamma": {"grid_search": [0.5, 0.9]}})
    ending, going = (resume(folder, number, index)[0] for index in (0, 1))
    record, (first, second) = folder.read(), folder.trials
    advance(going, 10, checkpoint=True)
    advance(ending, 40, checkpoint=True)
    ending.finish()
    opened.clear()
    for _ in range(3):
        record = folder.reread(record, number, busy={second})
    assert [Path(name).parent.name for name in opened.elements()] == [first, first]
    assert record.trials[0].steps.tolist() == [40]


def test_a_listing_sees_that_a_finished_trial_has_further_to_go(tmp_path):
    finish(*start(tmp_path))
    folder, _ = start(tmp_path, steps=80)
    assert folder.glance() == ("interrupted", dict.fromkeys(folder.trials, ("pending", 40)))


def test_each_extension_after_a_verdict_is_a_look(tmp_path):
    def looks(ends=True, **changes):
        folder, number = start(tmp_path, config={"gamma": {"grid_search": [0.5, 0.9]}}, **changes)
        if ends:
            finish(folder, number)
        assert folder.read().looks == SweepFolder.open(tmp_path, "s").read().looks
        return folder.read().looks

    assert looks(ends=False) == 0
    assert looks(seeds=3) == 0  # There had been no verdict.
    assert looks(seeds=3, max_concurrent=1, until={"max_seeds": 9}) == 0
    assert looks(seeds=4, ends=False) == 1
    assert looks(seeds=5) == 1
    assert looks(seeds=5, steps=50) == 2
    assert looks(seeds=5, steps=50, confirm={"top": 1}) == 3


def test_a_renamed_folder_has_one_name_and_opens_by_its_path(tmp_path, monkeypatch):
    finish(*start(tmp_path))
    shutil.move(tmp_path / "s", tmp_path / "old (2)")
    monkeypatch.chdir(tmp_path / "old (2)")
    for place in (".", "../old (2)/", f"{tmp_path}/old (2)", tmp_path / "old (2)"):
        assert qsweep.load(place).name == "old (2)"
    record = SweepFolder.open(tmp_path, "old (2)").read()
    assert record.spec.name == record.document["name"] == "old (2)"
    with pytest.raises(qsweep.InputError, match="no sweep named 'trials'"):
        qsweep.load("./trials")
