"""What a release stored opens whole and resumes. Never regenerate format-*/: users have such files.

NAME.csv is what the release read of a sweep, and NAME.resumed.csv what it got by going on.
"""

import shutil
from pathlib import Path

import pandas as pd
import pytest

import qsweep
from qsweep.report.outputs import write_outputs
from qsweep.store.folder import SweepFolder

GROWN = {
    "tabular": ["steps=4000"],
    "deep": ["steps=400"],
    "images": ["steps=100", "seeds=2"],
    "pbt": ["steps=5000"],
    "unfinished": [],
    "race": ["until.max_seeds=10"],
    "agents": ["steps=160"],
    "atari": ["steps=60"],
}
STORED = {file.stem: file.parent for file in Path(__file__).parent.glob("format-*/*.yaml")}
NETWORKS = ("images", "agents", "atari")  # whose rounding depends on the processor


def assert_rows(found, file, **tolerance):
    expected = pd.read_csv(file)
    found = found[expected.columns].astype(dict.fromkeys(expected.select_dtypes("str"), "str"))
    pd.testing.assert_frame_equal(found, expected, check_dtype=False, **tolerance)


@pytest.mark.parametrize("name", GROWN)
def test_a_stored_sweep_opens_whole(tmp_path, name):
    shutil.copytree(STORED[name] / name, tmp_path / name)
    sweep = qsweep.load(name, storage=tmp_path)
    assert sweep.status == ("interrupted" if name == "unfinished" else "finished")
    assert list(sweep.results()) == list(pd.read_csv(STORED[name] / f"{name}.csv"))
    assert_rows(sweep.results(), STORED[name] / f"{name}.csv")
    folder = SweepFolder.open(tmp_path, name)
    assert write_outputs(folder, folder.read()) == sweep.verdict()


@pytest.mark.parametrize("name", GROWN)
def test_a_stored_sweep_resumes(lab, name):
    shutil.copytree(STORED[name] / name, lab.storage / name)
    (lab.storage / name / "starts/000001.released").touch()  # spares the wait for its lease
    before = qsweep.load(name, storage=lab.storage).results()
    lab.run("run", STORED[name] / f"{name}.yaml", *(f"--set={change}" for change in GROWN[name]))
    after = qsweep.load(name, storage=lab.storage)
    assert after.status == "finished"
    kept = before.drop(columns="step_size", errors="ignore")  # whose type follows the rows present
    assert len(after.results().merge(kept)) == len(before)
    for checkpoint in (STORED[name] / name).glob("trials/*/*.npz"):  # None of these began anew.
        trial = lab.storage / name / "trials" / checkpoint.parent.name
        assert not list(trial.glob("000002-*.rows-000000.json"))
    if (STORED[name] / f"{name}.resumed.csv").exists():
        rtol = 1e-2 if name in NETWORKS else 1e-9
        assert_rows(after.results(), STORED[name] / f"{name}.resumed.csv", rtol=rtol)
