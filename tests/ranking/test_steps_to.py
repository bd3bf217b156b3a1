"""`summary: steps_to`."""

import math

import numpy as np
import pandas as pd
import pytest
import simulated
import stored

from qsweep.ranking.compare.comparison import compare
from qsweep.ranking.leaderboard import leaderboard
from qsweep.ranking.scores.seeds import search_score, seed_scores
from qsweep.report.sections import report_page
from qsweep.spec.file.model import Objective
from qsweep.store.results import results_frame
from qsweep_algos.errors import InputError

NAN = math.nan
REGRET = {"metric": "regret", "summary": "steps_to"}
CHAIN = {"env": "FrozenLake-v1", "steps": 20_000, "seeds": 20, "evaluation": {"spacing": "linear"}}
CHAIN["config"] = {"gamma": 0.9, "epsilon": 1, "step_size": {"grid_search": [1e-9, 0.1]}}


@pytest.mark.parametrize(("mode", "sign"), [("max", 1), ("min", -1)])
def test_a_seed_scores_its_first_step_at_the_threshold_or_else_the_budget(mode, sign):
    objective = Objective(mode=mode, summary="steps_to", threshold=sign * 5)
    curves = [[5, 0, 0], [0, 9, 0], [0, 1, 4], [NAN, 6, 6], [9, NAN, NAN], [NAN, NAN, NAN]]
    values = {"return": sign * np.array(curves).T, "diverged": np.zeros((3, 6))}
    np.testing.assert_equal(
        seed_scores(objective, [10, 20, 30], values), [10, 20, 30, 20, NAN, NAN]
    )
    sound = {name: rows[:, :4] for name, rows in values.items()}
    assert search_score(objective, [10, 20, 30], sound) == -20


def test_the_quickest_leads_and_one_that_never_gets_there_is_only_slow(tmp_path):
    keys = CHAIN | {"objective": {"metric": "q_error", "summary": "steps_to", "threshold": 0.5}}
    record = stored.run(tmp_path, **keys)
    board, rows = leaderboard(record), results_frame(record.trials)
    first = rows.step.where(rows.q_error <= 0.5, 20_000).groupby([rows.config_id, rows.seed]).min()
    assert board.frame.set_index("config_id").score.to_dict() == pytest.approx(
        first.groupby("config_id").mean().to_dict()
    )
    assert board.winner == "c001" and board.rows[1].mark == "behind"
    assert "steps until q_error is at most 0.5" in report_page(record).html()
    assert any("20 of 20 for" in note for note in board.warnings)

    # The same runs, logged twice as often and with a lucky value in between, are no quicker.
    ours = rows[rows.config_id == "c001"][["env", "seed", "step", "q_error"]]
    between = ours.assign(step=ours.step + 1, q_error=0.0).query("step < 20_000")
    pd.concat([ours, between]).assign(method="Theirs").to_csv(tmp_path / "t.csv", index=False)
    both = compare("s", tmp_path / "t.csv", storage=tmp_path / "runs")
    assert both.frame.score.nunique() == 1 and both.winner is None

    returns = {"metric": "return", "summary": "steps_to", "threshold": 0.1}
    for name in "ab":
        stored.run(tmp_path, name=name, objective=returns)
    assert compare("a", "b", storage=tmp_path / "runs").metrics["return"].mode == "max"

    with pytest.raises(InputError, match="`objective` changed"):
        stored.run(tmp_path, **keys | {"objective": keys["objective"] | {"threshold": 0.4}})


def test_a_run_that_was_stopped_early_counts_as_the_whole_budget(tmp_path):
    objective = {"metric": "q_error", "summary": "steps_to", "threshold": -1}
    slow = leaderboard(stored.run(tmp_path, objective=objective)).configurations["c000"]
    stopped = slow.contender(slow.spec.objective, 1_000)
    assert stopped.step == 40 and {*stopped.runs["FrozenLake-v1"].scores} == {1_000}


@pytest.mark.parametrize("baseline", [None, "A"])
def test_there_is_no_verdict_if_nobody_reaches_the_threshold(tmp_path, baseline):
    keys = {"methods": {"A": {}, "B": {"config": {"initial_q": 1}}}, "baseline": baseline}
    keys["objective"] = {"metric": "return", "summary": "steps_to", "threshold": 99}
    board = leaderboard(simulated.run(tmp_path, **keys, until={"max_seeds": 160, "within": 30}))
    assert board.outcome == "undecided" and not board.is_decided
    assert [reason.kind for reason in board.verdict.reasons] == ["threshold"]
    assert board.race.rounds[-1].seeds < 160


def test_the_threshold_of_a_held_out_env_is_fixed_too(tmp_path):
    def run(threshold):
        objective = REGRET | {"threshold": {"FrozenLake-v1": 1, "Taxi-v3": threshold}}
        stored.start(tmp_path, objective=objective, test={"env": "Taxi-v3"})

    run(1)
    with pytest.raises(InputError, match="`objective` changed"):
        run(2)


def test_each_env_has_its_own_threshold_and_steps_need_no_scale(tmp_path):
    envs = ["FrozenLake-v1", "Taxi-v3"]
    with pytest.raises(InputError, match="give each env its own"):
        stored.run(tmp_path, env=envs, objective=REGRET | {"threshold": 1})
    objective = REGRET | {"threshold": dict(zip(envs, (1e9, -1), strict=True))}
    board = leaderboard(stored.run(tmp_path, env=envs, objective=objective))
    assert board.frame.score.tolist() == [(10 + 40) / 2] and not board.deciding.scale.is_open


@pytest.mark.parametrize("objective", [REGRET, {"metric": "regret", "threshold": 1}])
def test_the_summary_and_the_threshold_go_together(tmp_path, objective):
    with pytest.raises(InputError, match="together"):
        stored.start(tmp_path, objective=objective)
