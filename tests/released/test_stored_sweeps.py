"""What a release stored opens whole and resumes. Never regenerate format-1/: users have such files.

NAME.csv is what the release read of a sweep, and NAME.resumed.csv what it got by going on.
"""

import shutil
from pathlib import Path

import pandas as pd
import pytest

import qsweep
from qsweep.report.outputs import write_outputs
from qsweep.store.folder import SweepFolder

STORED = Path(__file__).parent / "format-1"
GROWN = {
    "tabular": ["steps=4000"],
    "deep": ["steps=400"],
    "images": ["steps=100", "seeds=2"],
    "pbt": ["steps=5000"],
    "unfinished": [],
}


def assert_rows(found, file, **tolerance):
    expected = pd.read_csv(STORED / file)
    found = found[expected.columns].astype(dict.fromkeys(expected.select_dtypes("str"), "str"))
    pd.testing.assert_frame_equal(found, expected, check_dtype=False, **tolerance)


@pytest.mark.parametrize("name", GROWN)
def test_format_1_opens_whole(tmp_path, name):
    shutil.copytree(STORED / name, tmp_path / name)
    sweep = qsweep.load(name, storage=tmp_path)
    assert sweep.status == ("interrupted" if name == "unfinished" else "finished")
    assert list(sweep.results()) == list(pd.read_csv(STORED / f"{name}.csv"))
    assert_rows(sweep.results(), f"{name}.csv")
    folder = SweepFolder.open(tmp_path, name)
    assert write_outputs(folder, folder.read()) == sweep.verdict()


@pytest.mark.parametrize("name", GROWN)
def test_format_1_resumes(lab, name):
    shutil.copytree(STORED / name, lab.storage / name)
    (lab.storage / name / "starts/000001.released").touch()  # spares the wait for its lease
    before = qsweep.load(name, storage=lab.storage).results()
    lab.run("run", STORED / f"{name}.yaml", *(f"--set={change}" for change in GROWN[name]))
    after = qsweep.load(name, storage=lab.storage)
    assert after.status == "finished"
    kept = before.drop(columns="step_size", errors="ignore")  # whose type follows the rows present
    assert len(after.results().merge(kept)) == len(before)
    for checkpoint in (STORED / name).glob("trials/*/*.npz"):  # None of these began anew.
        trial = lab.storage / name / "trials" / checkpoint.parent.name
        assert not list(trial.glob("000002-*.rows-000000.json"))
    if (STORED / f"{name}.resumed.csv").exists():
        # A network's rounding depends on the processor.
        assert_rows(after.results(), f"{name}.resumed.csv", rtol=1e-2 if name == "images" else 1e-9)
