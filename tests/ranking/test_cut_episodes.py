"""An episode that our own default cut decides no verdict."""

import numpy as np
import pytest
from records import record, trial
from stored import run

from qsweep.ranking.leaderboard import leaderboard
from qsweep_algos import InputError

NOISE = np.linspace(-1, 1, 30)
NOTE = "3 of 9 evaluation episodes at step 400 had not ended after 1,000 steps and were cut"


def kinds(board):
    return [reason.kind for reason in board.verdict.reasons]


@pytest.mark.parametrize(
    ("caps", "summary", "expected"),
    [
        ([0, 0, 0, 1000], "final", ["cut"]),
        ([1000, 0, 0, 0], "final", []),
        ([1000, 0, 0, 0], "auc", ["cut"]),
    ],
)
def test_only_the_rows_that_the_score_reads_count(caps, summary, expected):
    cut = trial("c1", NOISE, values={"cut_at": np.outer(caps, NOISE > 0.9)})
    objective = {"metric": "return", "mode": "max", "summary": summary}
    assert (
        kinds(leaderboard(record([trial("c0", NOISE + 50), cut], objective=objective))) == expected
    )


def test_a_stored_note_counts_too():
    trials = [trial("c0", NOISE + 50), trial("c1", NOISE, notes=[NOTE])]
    assert kinds(leaderboard(record(trials))) == ["cut"]


def test_writing_out_the_cap_cures_it_without_training_again(tmp_path):
    keys = {"env": "CliffWalking-v1", "config": {"gamma": {"grid_search": [0.8, 0.9]}}}
    before = run(tmp_path, **keys, evaluation={"points": 1})
    assert "max_episode_steps: 1000" in leaderboard(before).sentence
    with pytest.raises(InputError, match="`evaluation` changed"):
        run(tmp_path, **keys, evaluation={"points": 1, "max_episode_steps": 999})
    after = run(tmp_path, **keys, evaluation={"points": 1, "max_episode_steps": 1000})
    assert "cut" not in kinds(leaderboard(after))
    assert [t.times.tolist() for t in after.trials] == [t.times.tolist() for t in before.trials]
