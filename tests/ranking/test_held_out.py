"""`test`: the fresh seeds run on other envs, or for longer."""

import math

import numpy as np
import pytest
import stored
from simulated import grid, noisy, run

from qsweep.ranking.compare.comparison import compare
from qsweep.ranking.leaderboard import leaderboard
from qsweep.report.sections import report_page
from qsweep.report.settings_table import settings_table
from qsweep.report.terminal import print_board
from qsweep.store.results import results_frame
from qsweep_algos.errors import InputError

LAKE, LARGE, GRID = "FrozenLake-v1", "FrozenLake8x8-v1", "qsweep/Chain-v0"
TUNED = {"methods": {"A": {"config": grid(10, 30)}, "B": {"config": grid(5, 20)}}}
LATER = [{"confirm": {"seeds": 60}}, {"until": {"max_seeds": 40}}]


def reversed_in_the_test(trial, seed):
    """In tuning A is the better. In the test B is, and more so the setting passed over."""
    return 100 - noisy(trial, seed) if trial.held_out else noisy(trial, seed)


@pytest.mark.parametrize("later", LATER, ids=str)
@pytest.mark.parametrize(
    "test", [{"env": LARGE}, {"steps": 80}, {"env": [LARGE, GRID], "steps": 30}], ids=str
)
def test_the_search_picks_and_the_test_alone_decides(tmp_path, capsys, later, test):
    record = run(tmp_path, reversed_in_the_test, **TUNED, **later, test=test)
    board, rows = leaderboard(record), results_frame(record.trials, final=True)
    fresh, envs = rows[rows.phase != "search"], np.ravel(test.get("env", LAKE)).tolist()
    assert set(zip(fresh.method, fresh.initial_q, strict=True)) == {("A", 30), ("B", 20)}
    assert (set(fresh.env), set(fresh.step)) == ({*envs}, {test.get("steps", 40)})
    assert board.status_json()["winner"] == "B" and "of the test" in board.sentence
    assert list(board.by_env) == envs and board.frame.score.isna().tolist() == [0, 0, 1, 1]
    assert [(m.runs, m.env_steps) for m in board.methods] == [(10, 400)] * 2
    print_board(board)
    said = f"tuned on {LAKE} for 40 steps, and tested on {', '.join(envs)} for {fresh.step.max()}"
    assert said in capsys.readouterr().out and said in report_page(record).html()
    assert compare("s", storage=tmp_path, metric="return").winner == f"s/{board.winner}"


@pytest.mark.parametrize("later", [{}, *LATER], ids=str)
def test_there_is_no_winner_until_the_test_has_run(tmp_path, later):
    keys = {"methods": {"A": {"config": {"initial_q": 30}}, "B": {}}, "test": {"env": LARGE}}
    for _ in range(3):
        board = leaderboard(run(tmp_path, most_trials=1, **keys, **later, seeds=20))
        assert board.winner is None and board.verdict.reasons[0].kind == "unfinished"
    assert leaderboard(run(tmp_path, **keys, **later, seeds=20)).status_json()["winner"] == "A"


def test_scores_in_tuning_never_stand_beside_those_of_the_test(tmp_path, capsys):
    keys = TUNED | {"test": {"env": [LAKE, LARGE]}}
    board = leaderboard(run(tmp_path, most_trials=6, **keys))
    print_board(board)
    assert board.fresh and "Rerun on fresh seeds" not in capsys.readouterr().out
    assert "confirm_mean" not in board.frame

    def score(trial, seed):
        return None if trial.method == "B" and trial.held_out else noisy(trial, seed)

    run(tmp_path, score, **keys)
    run(tmp_path, name="other", env=[LAKE, LARGE])
    both = compare("s", "other", storage=tmp_path)
    assert both.deciding.by_name["s/B"].runs == 0 and both.winner is None
    assert both.deciding.scale.envs == (LAKE, LARGE)
    every = compare("s", "other", storage=tmp_path, all_configurations=True)
    assert "s enters its scores in tuning, and not those of its test." in every.warnings


def test_what_was_seen_in_tuning_alone_says_so(tmp_path):
    config = {"atoms": 5, "step_size": {"grid_search": [1e-3, 1e-2]}}
    keys = {"algorithm": "DeepQ", "env": "CartPole-v1", "config": config}

    def score(trial, seed):
        return 1e4 * trial.config["step_size"] + noisy(trial, seed)

    board = leaderboard(run(tmp_path, score, **keys, test={"env": "Acrobot-v1"}))
    assert board.findings[-1].startswith("In tuning, what mattered: step_size")
    cells = dict(settings_table(board, "").rows)
    assert cells["v_min"][0].text == "-100 on Acrobot-v1 in the test; -10 on CartPole-v1"
    assert cells["atoms"][0].text == "5"


def test_results_tell_the_rows_of_two_tests_apart(tmp_path):
    run(tmp_path, **TUNED, test={"steps": 80})
    record = run(tmp_path, **TUNED, test={"steps": 160})
    rows = results_frame([*record.trials, *record.retired])
    assert rows.groupby("test_steps").step.max().to_dict() == {80: 80, 160: 160}
    assert rows.test_steps.isna().equals(rows.phase == "search")


def test_one_that_diverged_in_tuning_keeps_that_standing(tmp_path):
    def score(trial, seed):
        return math.nan if trial.config["initial_q"] == 10 else noisy(trial, seed)

    board = leaderboard(run(tmp_path, score, **TUNED, seeds=20, test={"env": LARGE}))
    assert sorted(board.frame.standing) == ["behind", "diverged", "not chosen", "winner"]
    assert len(board.listed) == 2


def test_without_methods_the_three_leaders_are_tested(tmp_path):
    record = run(
        tmp_path, reversed_in_the_test, config=grid(0, 20, 40, 60), seeds=20, test={"env": LARGE}
    )
    board = leaderboard(record)
    assert board.winner == "c001" and [row.name for row in board.listed] == ["c001", "c002", "c003"]


@pytest.mark.parametrize("later", LATER, ids=str)
def test_to_be_worse_and_diverge_in_tuning_says_nothing_of_the_test(tmp_path, later):
    def score(trial, seed):
        return (
            math.nan
            if trial.method == "B" and seed < 5 and seed
            else reversed_in_the_test(trial, seed)
        )

    keys = {"methods": {"A": {"config": {"initial_q": 30}}, "B": {}}, "test": {"env": LARGE}}
    board = leaderboard(run(tmp_path, score, **keys, **later, seeds=8))
    assert board.winner is None and board.verdict.reasons[0].kind == "diverged"


@pytest.mark.parametrize("later", LATER, ids=str)
def test_a_stored_sweep_can_gain_change_and_lose_its_test(tmp_path, later):
    def score(trial, seed):
        return None if trial.env.id == GRID else reversed_in_the_test(trial, seed)

    kept, winners = 0, []
    for test in None, {"env": GRID}, {"env": LARGE}, None:
        record = run(tmp_path, score, **TUNED, **later, test=test)
        winners.append(leaderboard(record).status_json()["winner"])
        assert kept <= (kept := len(record.trials) + len(record.retired))
    assert winners == ["A", None, "B", "A"] and record.looks == 3


def test_leaving_out_an_env_of_the_test_begins_another_race(tmp_path):
    run(tmp_path, **TUNED, **LATER[1], test={"env": [LARGE, GRID]})
    assert leaderboard(run(tmp_path, **TUNED, **LATER[1], test={"env": LARGE})).race.number == 2


def test_a_longer_test_trains_as_a_sweep_of_that_length_does(tmp_path):
    config = {"gamma": 0.9, "step_size": {"kind": "linear", "start": 0.9, "end": 0}}
    keys = {"config": config, "env": LARGE, "steps": 400}
    tested = stored.run(tmp_path, **keys, test={"env": GRID, "steps": 1_000})
    long = stored.run(
        tmp_path, **keys | {"env": GRID, "steps": 1_000}, name="l", seeds=[10**6, 10**6 + 1]
    )
    ours, theirs = tested.trials[-1], long.trials[0]
    assert ours.steps.tolist() == [250, 500, 750, 1_000] and tested.status == "finished"
    np.testing.assert_equal(ours.values, theirs.values)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"test": {}}, "an `env`, or `steps`"),
        ({"test": {"env": "FrozenLake8-v1"}}, "unknown env"),
        ({"test": {"env": "CartPole-v1"}}, "CartPole"),
        (
            {"test": {"env": LARGE}, "objective": {"normalise": {LAKE: [0, 1]}}},
            "no entry for FrozenLake8x8",
        ),
        (
            {"test": {"steps": 9}, "algorithm": None, "config": {}, "command": ["echo", "{seed}"]},
            'give it "{steps}"',
        ),
    ],
    ids=str,
)
def test_a_test_that_cannot_run_is_refused_before_tuning(tmp_path, keys, message):
    with pytest.raises(InputError, match=message):
        stored.start(tmp_path, **keys)
