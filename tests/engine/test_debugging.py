"""`run --debug`, and what a trial records besides its declared metrics."""

import json
import subprocess

import pytest
import stored
from harness import COMMAND

from qsweep.engine import stored_plan
from qsweep.engine.debugging import debug
from qsweep.ranking.leaderboard import leaderboard
from qsweep.report.sections import report_page
from qsweep.tracking.run_contents import points, trial_tags
from qsweep_algos.errors import InputError

PEEKING = """
from qsweep_algos.deep import Loss

class Peek(Loss):
    def __init__(self, shapes):
        super().__init__()

    def forward(self, batch):
        paid = batch.reward.sum().item()
        breakpoint()
        return batch.latent.square().mean(1)
"""
PEEK = {"batch_size": 7, "warmup_steps": 20, "losses": {"peek": {"class": "peeking:Peek"}}}
SWEEP = {
    "algorithm": "DeepQ",
    "env": "CartPole-v1",
    "steps": 60,
    "methods": {"Plain": {}, "Mine": {"config": PEEK}},
}


def test_a_breakpoint_in_a_loss_stops_at_a_real_batch_and_nothing_is_stored(tmp_path):
    (tmp_path / "peeking.py").write_text(PEEKING)
    (tmp_path / "s.yaml").write_text(json.dumps(SWEEP))
    done = subprocess.run(
        [COMMAND, "run", "s.yaml", "--debug", "--method", "Mine"],
        cwd=tmp_path,
        input="p ('paid', paid, len(batch.action))\nq\n",
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert "('paid', 7.0, 7)" in done.stderr  # CartPole pays 1 for each step.
    assert {path.name for path in tmp_path.iterdir()} <= {"peeking.py", "s.yaml", "__pycache__"}


def test_a_debugged_seed_gives_the_sweeps_own_values(tmp_path, capsys):
    keys = {"steps": 4000, "config": {"gamma": {"grid_search": [0.5, 0.9]}}}
    errors = stored.run(tmp_path, **keys).trials[1].values["q_error"][:, 0]
    debug(tmp_path / "s.yaml", [], None, "c001")
    rows = [line for line in capsys.readouterr().err.splitlines() if line.startswith("step ")]
    assert all(f"q_error {error:.4g}" in row for error, row in zip(errors, rows, strict=True))
    with pytest.raises(InputError, match="there is no 'c009'"):
        debug(tmp_path / "s.yaml", [], None, "c009")


def test_each_trial_keeps_the_version_that_ran_it_and_a_mix_is_named(tmp_path, monkeypatch):
    first = stored.run(tmp_path)
    assert leaderboard(first).warnings == []
    old = first.provenance["source"]
    monkeypatch.setattr(
        stored_plan, "provenance", lambda _: first.provenance | {"source": "edited"}
    )
    record = stored.run(tmp_path, seeds=3)
    assert [trial_tags(each)["version.source"] for each in record.trials] == [old, "edited"]
    assert f"at {old} (1 trial) and edited (1 trial)" in leaderboard(record).warnings[0]
    longer = stored.run(tmp_path, seeds=3, steps=80)
    assert longer.trials[0].versions["source"] == [old, "edited"]


def test_a_metric_that_nobody_declared_reaches_the_report_and_mlflow(tmp_path):
    folder, number = stored.start(tmp_path)
    stored.advance(stored.resume(folder, number)[0], 40, shrinks=[3, 5])
    record = folder.read()
    assert "shrinks" in report_page(record).html()
    logged = {point.key: point.value for point in points(folder.current, record.trials[0], 0, 1)}
    assert logged["shrinks"] == 4
