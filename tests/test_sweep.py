"""The Python interface, on a stored sweep."""

import shutil

import numpy as np
import pytest
from harness import ROOT

import qsweep


@pytest.fixture
def sweep(tmp_path):
    shutil.copytree(ROOT / "tests/released/format-1/pbt", tmp_path / "pbt")
    return qsweep.load("pbt", storage=tmp_path)


def test_the_agent_is_the_best_configurations_or_the_chosen_seeds(sweep):
    def policies(config):
        (file,) = (ROOT / "tests/released/format-1/pbt/trials").glob(f"{config}-*/*3000.npz")
        return np.load(file)["state/weights/q"].argmax(axis=2).tolist()

    states, best = np.arange(16), sweep.leaderboard().config_id[0]
    assert sweep.agent().act(states).tolist() == policies(best)[0]
    first, second = policies("c002")
    assert first != second
    assert sweep.agent("c002", seed=1).act(states).tolist() == second
    assert sweep.agent("c002", seed=1).act(states, 0).tolist() == first
    with pytest.raises(qsweep.InputError, match="The seeds are"):
        sweep.agent(seed=9)


def test_a_notebook_shows_the_table_and_the_verdict(sweep):
    html = sweep._repr_html_()
    assert "<table" in html and "c002" in html and "share their history" in html
