"""What a release stored opens whole and resumes. Never regenerate format-*/: users have such files.

NAME.csv is what the release read of a sweep, and NAME.resumed.csv what it got by going on.
"""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
import stored

import qsweep
from qsweep.report.outputs import write_outputs
from qsweep.store.folder import FORMAT, SweepFolder

GROWN = {
    "tabular": ["steps=4000"],
    "deep": ["steps=400"],
    "images": ["steps=100", "seeds=2"],
    "pbt": ["steps=5000"],
    "unfinished": [],
    "race": ["until.max_seeds=10"],
    "agents": ["steps=160"],
    "atari": ["steps=60"],
    "packed": [],
    "retired": ["until.max_seeds=10"],
}
STORED = {file.stem: file.parent for file in Path(__file__).parent.glob("format-*/*.yaml")}
NETWORKS = ("images", "agents", "atari", "packed")  # whose rounding depends on the processor
ON_RAY = ("pbt", "race", "packed")  # Tune's process breeds, plans further rounds or forms packs.


def assert_rows(found, file, **tolerance):
    expected = pd.read_csv(file)
    found = found[expected.columns].astype(dict.fromkeys(expected.select_dtypes("str"), "str"))
    pd.testing.assert_frame_equal(found, expected, check_dtype=False, **tolerance)


@pytest.mark.parametrize("name", GROWN)
def test_a_stored_sweep_opens_whole(tmp_path, name):
    shutil.copytree(STORED[name] / name, tmp_path / name)
    sweep = qsweep.load(name, storage=tmp_path)
    assert sweep.status == ("finished" if GROWN[name] else "interrupted")
    assert list(sweep.results()) == [*pd.read_csv(STORED[name] / f"{name}.csv"), "train_seconds"]
    assert sweep.results().train_seconds.isna().all()
    assert_rows(sweep.results(), STORED[name] / f"{name}.csv")
    folder = SweepFolder.open(tmp_path, name)
    assert write_outputs(folder, folder.read()) == sweep.verdict()


def assert_it_resumes(name, storage, run):
    shutil.copytree(STORED[name] / name, storage / name)
    (storage / name / "starts/000001.released").touch()  # spares the wait for its lease
    start = len(list((storage / name).glob("starts/*.json"))) + 1
    before = qsweep.load(name, storage=storage).results()
    run(STORED[name] / f"{name}.yaml", GROWN[name])
    after = qsweep.load(name, storage=storage)
    assert after.status == "finished"
    newest = max((storage / name / "plans").iterdir())
    assert json.loads(newest.read_text())["format"] == FORMAT  # so the release refuses it
    kept = before.drop(columns="step_size", errors="ignore")  # whose type follows the rows present
    assert len(after.results().merge(kept)) == len(before)
    for checkpoint in (STORED[name] / name).glob("trials/*/*.npz"):  # None of these began anew.
        trial = storage / name / "trials" / checkpoint.parent.name
        assert not list(trial.glob(f"{start:06}-*.rows-000000.json"))
    if (STORED[name] / f"{name}.resumed.csv").exists():
        rtol = 1e-2 if name in NETWORKS else 1e-9
        assert_rows(after.results(), STORED[name] / f"{name}.resumed.csv", rtol=rtol)


@pytest.mark.parametrize("name", [name for name in GROWN if name not in ON_RAY])
def test_a_stored_sweep_resumes(tmp_path, name):
    def run(file, changes):
        stored.run_file(file, tmp_path, changes)
        folder = SweepFolder.open(tmp_path, name)
        write_outputs(folder, folder.read())

    assert_it_resumes(name, tmp_path, run)


@pytest.mark.parametrize("name", ON_RAY)
def test_a_stored_sweep_resumes_on_ray(lab, name):
    def run(file, changes):
        lab.run("run", file, *(f"--set={change}" for change in changes))

    assert_it_resumes(name, lab.storage, run)
