import dataclasses

import numpy as np
import pytest
from benchmarks.made_up import equal_methods
from records import record, trial
from simulated import grid, noisy, run

from qsweep.ranking.choice import choose_member
from qsweep.ranking.compare.comparison import comparison_of
from qsweep.ranking.leaderboard import leaderboard
from qsweep.report.terminal import print_board
from qsweep.store.results import results_frame
from qsweep_algos.errors import InputError

LOW, HIGH = np.array([1.0, 1.2, 0.9, 1.1, 0.8]), np.array([5.1, 4.8, 5.0, 5.3, 4.9])
METHODS = {"Theirs": {"config": {"initial_q": 8}}, "Mine": {"config": grid(0, 20, 10)}}
TWO = {"methods": {"A": {}, "B": {}}}


@pytest.fixture(scope="module")
def tuned(tmp_path_factory):
    return run(tmp_path_factory.mktemp("tuned"), methods=METHODS)


def test_each_methods_best_is_compared_on_fresh_seeds_alone(tuned, capsys):
    board, rows = leaderboard(tuned), results_frame(tuned.trials)
    assert board.status_json() == {
        "outcome": "winner",
        "winner": "Mine",
        "leader": "Mine",
        "bound": 0,
        "reasons": [],
        "notes": board.warnings,
    }
    assert board.frame.method.tolist() == ["Mine", "Theirs", "Mine", "Mine"]
    assert board.frame.standing.tolist() == ["winner", "behind", "not chosen", "not chosen"]
    fresh = rows.query("phase == 'confirm'").groupby("method")["return"].mean()
    assert board.frame.score[:2].tolist() == pytest.approx(fresh.tolist())
    assert board.sentence.startswith("Mine (initial_q=20) wins on fresh seeds")
    budgets = [(m.name, m.configurations, m.runs, m.env_steps) for m in board.methods]
    assert budgets == [("Mine", 3, 15, 600), ("Theirs", 1, 5, 200)]
    print_board(board)
    assert (
        "tuning budgets differ. Configurations tried: Mine 3, Theirs 1" in capsys.readouterr().out
    )


def test_a_member_is_chosen_by_its_method(tuned):
    assert choose_member(tuned, None, None, None)[0].trial.config["initial_q"] == 20
    for chosen in (
        choose_member(tuned, "Theirs", None, None),
        choose_member(tuned, None, None, None, "Theirs"),
    ):
        assert chosen[0].trial.method == "Theirs"
    with pytest.raises(InputError, match="Did you mean 'Mine'"):
        choose_member(tuned, None, None, None, "Mien")


def test_beside_other_sources_each_method_enters(tuned):
    other = record([trial("c0", LOW, env="FrozenLake-v1")], name="other")
    result = comparison_of([tuned, other], [], tuned.spec.objective, everyone=False)
    assert result.frame.method.tolist() == ["s/Mine", "s/Theirs", "other"]
    assert result.frame["mean"][:2].tolist() == leaderboard(tuned).frame.score[:2].tolist()


def test_the_searchs_seeds_name_no_winner_where_they_tuned_a_method(tuned):
    search = [each for each in tuned.trials if each.trial.phase == "search"]
    board = leaderboard(dataclasses.replace(tuned, trials=search, status="interrupted"))
    assert (board.winner, board.verdict.bound) == (None, None)
    assert "fresh seeds have yet to decide" in board.sentence


def test_the_first_seeds_will_do_where_no_method_has_a_choice(tmp_path):
    sweep = run(tmp_path, methods={"A": {}, "B": {"config": {"initial_q": 9}}})
    assert len(sweep.trials) == 2 and leaderboard(sweep).status_json()["winner"] == "B"


def test_methods_are_raced_by_their_best_and_a_new_one_runs_only_new_work(tmp_path):
    sweep = run(tmp_path, methods=METHODS, until={"max_seeds": 40})
    assert {each.trial.phase for each in sweep.trials} == {"search", "race"}
    assert len(leaderboard(sweep).race.entrants) == 2
    before = run(tmp_path / "plain", methods=METHODS)
    after = run(tmp_path / "plain", methods=METHODS | {"New": {"config": {"initial_q": 400}}})
    assert [each.trial.method for each in after.trials[len(before.trials) :]] == ["New", "New"]
    assert leaderboard(after).status_json()["winner"] == "New"


@pytest.mark.parametrize("keys", [{}, {"until": {"max_seeds": 20}}])
def test_a_method_that_always_diverges_is_named_and_loses_on_fresh_seeds(tmp_path, keys):
    def score(trial, seed):
        return np.nan if trial.method == "Theirs" else noisy(trial, seed)

    assert leaderboard(run(tmp_path, score, most_trials=4, methods=METHODS, **keys)).winner is None
    board = leaderboard(run(tmp_path, score, methods=METHODS, **keys))
    assert board.rows[0].is_fresh
    assert [(m.name, m.row.mark) for m in board.methods] == [
        ("Mine", "winner"),
        ("Theirs", "diverged"),
    ]


def test_tuning_one_of_two_equal_methods_more_does_not_make_it_win():
    named, flattered = equal_methods(200)
    assert flattered > 0.9 and named <= 0.05


def test_sensitivity_is_what_one_setting_for_all_envs_loses():
    means = {("A", "c0"): (9, 1), ("A", "c1"): (2, 6), ("B", "c2"): (3, 3), ("B", "c3"): (1, 1)}
    trials = [
        trial(name, LOW - 1 + mean, env=env, method=method)
        for (method, name), row in means.items()
        for env, mean in zip(("E-v0", "F-v0"), row, strict=True)
    ]
    objective = {"metric": "return", "mode": "max", "normalise": "none"}
    board = leaderboard(record(trials, objective=objective, **TWO))
    assert [method.sensitivity for method in board.methods] == pytest.approx([7.5 - 5, 0])
    assert board.findings[-1].endswith("2.5 for A and 0 for B.")
