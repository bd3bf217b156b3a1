import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from stored import advance, resume, start

import qsweep
from qsweep.redaction import redact
from qsweep.store.attempt import ReplacedError
from qsweep.store.folder import FORMAT
from qsweep.store.results import as_csv
from qsweep_algos import InputError
from qsweep_algos.checkpoint import read_checkpoint, write_checkpoint


def only(folder):
    (trial,) = folder.read().trials
    return trial


def files(folder, pattern):
    return sorted(Path(folder.files.location).glob(f"trials/*/{pattern}"))


def tear(path):
    path.write_bytes(path.read_bytes()[:-9])


@pytest.fixture
def killed(tmp_path):
    """Rows at 10, 20 and 30, and checkpoints at 10 and 20."""
    folder, number = start(tmp_path)
    attempt, _ = resume(folder, number)
    for step in (10, 20, 30):
        advance(attempt, step, checkpoint=step < 30)
    return folder, attempt


def test_rows_after_the_checkpoint_are_redone_not_repeated(tmp_path, killed):
    assert (only(killed[0]).status, only(killed[0]).steps.tolist()) == ("killed", [10, 20, 30])
    folder, number = start(tmp_path)
    attempt, state = resume(folder, number)
    assert state == {"at": 20}
    advance(attempt, 30, mark=0.5)
    advance(attempt, 40, checkpoint=True)
    attempt.finish()
    assert only(folder).values["return"][:, 0].tolist() == [10, 20, 30.5, 40]
    assert only(folder).status == "finished"
    assert len(files(folder, "*.npz")) == 2


@pytest.mark.parametrize(
    ("pattern", "index", "step"),
    [("*.npz", 1, 10), ("*.rows-*", 1, 10), ("*.rows-*", 0, 0), ("*.start.json", 0, 0)],
)
def test_a_torn_file_falls_back_to_what_is_whole_and_says_so(
    tmp_path, killed, pattern, index, step
):
    torn = files(killed[0], pattern)[index]
    tear(torn)
    folder, number = start(tmp_path)
    attempt, state = resume(folder, number)
    assert state == ({"at": step} if step else None)
    advance(attempt, step + 10)
    assert only(folder).steps.tolist() == list(range(10, step + 11, 10))
    assert any(torn.name in note and f"step {step}" in note for note in only(folder).notes)


def test_a_flipped_byte_in_a_checkpoint_is_noticed(tmp_path, killed):
    path = files(killed[0], "*.npz")[1]
    path.write_bytes(path.read_bytes().replace(b'"at": 20', b'"at": 21'))
    assert resume(*start(tmp_path))[1] == {"at": 10}


def test_a_finished_trial_that_lost_a_row_file_is_run_again(killed):
    folder, attempt = killed
    advance(attempt, 40, checkpoint=True)
    attempt.finish()
    files(folder, "*.rows-*")[1].unlink()
    assert only(folder).status == "finished"  # from its copy
    files(folder, "*.all.json")[0].unlink()
    assert (only(folder).status, only(folder).steps.tolist()) == ("pending", [10])


def test_a_torn_plan_is_planned_again_and_finds_its_journals(tmp_path, killed):
    tear(next((tmp_path / "s/plans").iterdir()))
    folder, number = start(tmp_path)
    assert folder.damage
    assert resume(folder, number)[1] == {"at": 20}


@pytest.mark.parametrize("by", ["driver", "worker"])
def test_a_leftover_worker_cannot_write_into_its_successor(tmp_path, killed, by):
    folder, leftover = killed
    if by == "driver":
        start(tmp_path)
    else:
        resume(folder, 1)
    before = files(folder, "*")
    for write in (
        lambda: advance(leftover, 40),
        lambda: leftover.checkpoint(30, {}, 1),
        leftover.finish,
    ):
        with pytest.raises(ReplacedError):
            write()
    assert files(folder, "*") == before


def test_a_leftover_write_that_wins_the_race_is_still_not_read(tmp_path, killed):
    folder, number = start(tmp_path)
    advance(resume(folder, number)[0], 30, mark=0.5)
    late = files(folder, "000001-*.rows-000002.json")[0]
    late.with_name(late.name.replace("000002", "000003")).write_text(
        json.dumps({**json.loads(late.read_text()), "index": 3, "step": 40, "steps": [40]})
    )
    assert only(folder).values["return"][:, 0].tolist() == [10, 20, 30.5]


def test_a_later_format_is_refused_not_misread(tmp_path, killed):
    plan = next((tmp_path / "s/plans").iterdir())
    plan.write_text(json.dumps({**json.loads(plan.read_text()), "format": FORMAT + 1}))
    with pytest.raises(InputError, match="upgrade qsweep"):
        qsweep.load("s", storage=tmp_path)


def test_results_have_a_row_for_each_seed_and_step(tmp_path, killed):
    sweep = qsweep.load("s", storage=tmp_path)
    rows = sweep.results()[["seed", "step", "return"]].to_numpy().tolist()
    assert rows == [[seed, step, step + seed] for seed in (0, 1) for step in (10, 20, 30)]
    assert list(sweep.results(final=True).step) == [30, 30]


def test_text_in_csv_cannot_become_a_formula():
    frame = pd.DataFrame({"=a": ["=1+1", "fine", None], "b": [-1.5, 2, 3]})
    assert as_csv(frame) == "'=a,b\n'=1+1,-1.5\nfine,2.0\n,3.0\n"


@pytest.mark.parametrize("mapped_from", [0, 10**9])
def test_checkpoints_hold_arrays_and_json_and_refuse_objects(monkeypatch, mapped_from):
    monkeypatch.setattr("qsweep_algos.checkpoint._MAPPED_BYTES", mapped_from)
    stream = io.BytesIO()
    write_checkpoint(stream, {"file": np.arange(3), "rng": {"s": 2**100}, "x": np.float32(2)}, {})
    state, _ = read_checkpoint(io.BytesIO(stream.getvalue()))
    assert (state["file"].tolist(), state["rng"], state["x"]) == ([0, 1, 2], {"s": 2**100}, 2)
    with pytest.raises(ValueError, match="allow_pickle"):
        write_checkpoint(io.BytesIO(), {"a": np.array([object()])}, {})


def test_checkpoints_compress_pictures_that_are_floats_but_not_weights():
    noise = np.random.default_rng(0).random((3, 1_000, 400), np.float32)
    state, stream = {"weights": noise, "frames": (noise < 0.02).astype(np.float32)}, io.BytesIO()
    write_checkpoint(stream, state, {})
    assert noise.nbytes < stream.tell() < 1.05 * noise.nbytes
    np.testing.assert_equal(read_checkpoint(io.BytesIO(stream.getvalue()))[0], state)


@pytest.mark.parametrize(
    ("text", "hidden"),
    [
        ("at postgresql://me:p@s/s@db:5432/x now", "at postgresql://me:***@db:5432/x now"),
        ("https://db/x?user=me&password=abc&a=1", "https://db/x?user=me&password=***&a=1"),
        ("http://127.0.0.1:5000/api?to=a@b", "http://127.0.0.1:5000/api?to=a@b"),
    ],
)
def test_passwords_are_hidden_and_ports_are_not(text, hidden):
    assert redact(text) == hidden
