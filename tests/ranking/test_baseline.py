"""`baseline`, through the real plan, stages and store."""

import json
import math
import os
import shlex
from pathlib import Path

import numpy as np
import pytest
from benchmarks import baseline as pure
from harness import qsweep
from scipy import stats
from simulated import grid, noisy, run

from qsweep.ranking.compare.comparison import compare
from qsweep.ranking.leaderboard import leaderboard
from qsweep.report.best import best_sweep_file
from qsweep.report.terminal import print_board
from qsweep.spec.file.document import parsed, read_document
from qsweep.spec.planning.plan import plan_sweep
from qsweep.store.results import results_frame
from qsweep_algos.errors import InputError


def ablation(**means):
    methods = {name: {"config": {"initial_q": mean}} for name, mean in means.items()}
    return {"methods": methods, "baseline": "Base"}


FOUR = ablation(Up=9, Base=5, Same=5.001, Down=3)
RACE = {"until": {"max_seeds": 320, "within": 0.6}}


def outcomes(board):
    return {name: x["outcome"] for name, x in board.status_json()["against_baseline"].items()}


def scores(record, phase):
    rows = results_frame(record.trials, final=True)
    rows = rows[rows.phase == phase] if "phase" in rows else rows
    return {
        name: own.sort_values("seed")["return"].to_numpy() for name, own in rows.groupby("method")
    }


def test_a_race_settles_each_method_and_never_drops_the_baseline(tmp_path, capsys):
    record = run(tmp_path, **FOUR, **RACE)
    board, ran = leaderboard(record), scores(record, "race")
    assert outcomes(board) == {"Up": "better", "Same": "within", "Down": "worse"}
    assert (board.status_json()["winner"], board.status_json()["reasons"]) == ("Up", [])
    assert len(ran["Base"]) == len(ran["Same"]) > max(len(ran["Up"]), len(ran["Down"]))
    for name, found in board.status_json()["against_baseline"].items():
        gaps = ran[name] - ran["Base"][: len(ran[name])]
        look = 1 + math.log2(len(gaps) / 5)
        low, high = stats.ttest_1samp(gaps, 0).confidence_interval(1 - 0.05 / 3 / look / (look + 1))
        assert found["gap"] == pytest.approx(gaps.mean())
        assert found["gap_low"] <= low + 1e-9 and found["gap_high"] >= high - 1e-9
    print_board(board)
    lines = capsys.readouterr().out.splitlines()
    assert "Base" in next(line for line in lines if " fresh" in line and "c00" in line)
    assert "Up is better; Down is worse; Same is within the margin of 0.6" in lines[-1]

    trials = {c.first.method: c.first for c in board.configurations.values()}
    seeds, names = range(2_000_000, 2_000_320), ["Base", "Up", "Same", "Down"]
    twin = pure.race(np.array([[noisy(trials[n], s) for s in seeds] for n in names]), 0.6)
    assert [outcome for outcome, _ in twin] == [outcomes(board)[name] for name in names[1:]]
    assert twin[1][1] == len(ran["Same"])


@pytest.mark.parametrize("trials", [5, 9, 13])
def test_a_killed_race_gives_no_verdict_and_goes_on_to_the_same_one(tmp_path, trials):
    stopped = leaderboard(run(tmp_path / "a", most_trials=trials, **FOUR, **RACE))
    assert set(outcomes(stopped).values()) == {"undecided"}
    assert stopped.sentence.startswith("No verdict against the baseline Base")
    ends = (leaderboard(run(tmp_path / name, **FOUR, **RACE)).status_json() for name in "ab")
    assert next(ends) == next(ends)


def test_without_a_race_the_intervals_are_bonferronis(tmp_path):
    record = run(tmp_path, **ablation(Base=0, A=0.001, B=1.5), seeds=200)
    board, ran = leaderboard(record), scores(record, "search")
    low, high = stats.ttest_rel(ran["A"], ran["Base"]).confidence_interval(1 - 0.05 / 2)
    found = board.status_json()["against_baseline"]["A"]
    assert (found["gap_low"], found["gap_high"]) == pytest.approx((low, high))
    assert outcomes(board) == {"A": "undecided", "B": "better"}
    flags = shlex.split(board.sentence.partition("run again with ")[2].partition(" (")[0])[1::2]
    until = read_document({"name": "s"}, flags).data["until"]
    raced = leaderboard(run(tmp_path, **ablation(Base=0, A=0.001, B=1.5), seeds=200, until=until))
    assert outcomes(raced) == {"A": "within", "B": "better"}


def test_where_less_is_better_a_negative_gap_is_better(tmp_path):
    objective = {"metric": "return", "mode": "min"}
    board = leaderboard(run(tmp_path, **FOUR, objective=objective, seeds=40))
    found = board.status_json()["against_baseline"]["Down"]
    assert found["outcome"] == "better" and found["gap_low"] < found["gap"] < found["gap_high"] < 0
    assert outcomes(board)["Up"] == "worse"


def test_tuned_methods_meet_the_baseline_on_fresh_seeds_alone(tmp_path):
    keys = {"methods": {"Base": {"config": grid(1, 5)}, "B": {"config": grid(0, 20)}}}
    keys |= {"baseline": "Base", "confirm": {"seeds": 20}}
    early = leaderboard(run(tmp_path, most_trials=4, **keys)).status_json()["against_baseline"]
    assert early == {"B": {"outcome": "undecided", "gap": None, "gap_low": None, "gap_high": None}}
    record = run(tmp_path, **keys)
    ran, found = scores(record, "confirm"), leaderboard(record).status_json()["against_baseline"]
    assert found["B"]["gap"] == pytest.approx((ran["B"] - ran["Base"]).mean())
    best = plan_sweep(parsed(best_sweep_file(record), ""))
    assert {t.method: t.config["initial_q"] for t in best.trials} == {"Base": 5, "B": 20}
    assert best.spec.baseline == "Base" and ": B is better" in leaderboard(record).sentence


@pytest.mark.parametrize(
    ("broken", "expected"),
    [
        ("Up", {"Up": "undecided", "Down": "worse"}),
        ("Down", {"Up": "better", "Down": "worse"}),
        ("Base", {"Up": "better", "Down": "undecided"}),
    ],
)
def test_one_that_diverged_is_never_the_better_of_two(tmp_path, broken, expected):
    def score(trial, seed):
        return math.nan if trial.method == broken and seed % 20 == 1 else noisy(trial, seed)

    board = leaderboard(run(tmp_path, score, **ablation(Base=10, Up=20, Down=3), **RACE))
    assert outcomes(board) == expected and board.race.rounds[-1].seeds < 320


LATER = pytest.mark.parametrize("later", [{"confirm": {"seeds": 40}}, RACE], ids=str)


def tuned(**means):
    return {"methods": {k: {"config": grid(*v)} for k, v in means.items()}, "baseline": "Base"}


def both_ways(storage, record):
    """The sweep's own results, which those of a comparison with another source must equal."""
    board = leaderboard(record)
    run(storage, name="other", seeds=40, config={"initial_q": -9})
    beside = compare("s", "other", storage=storage, baseline="Base")
    found = {k.removeprefix("s/"): v for k, v in outcomes(beside).items() if k != "other"}
    assert found == outcomes(board)
    return board


@LATER
@pytest.mark.parametrize(
    ("broken", "expected"),
    [("M", {"M": "undecided", "Top": "better"}), ("Base", {"M": "undecided", "Top": "undecided"})],
)
def test_a_pick_that_diverges_on_fresh_seeds_says_nothing_of_its_method(
    tmp_path, later, broken, expected
):
    """Its second best, which never diverges, is as good."""

    def score(trial, seed):
        is_pick = trial.method == broken and trial.config["initial_q"] % 10 == 5
        return math.nan if is_pick and seed > 100 and seed % 8 else noisy(trial, seed)

    keys = tuned(Base=(20, 25), M=(40, 45) if broken == "M" else (15,), Top=(90,))
    board = both_ways(tmp_path, run(tmp_path, score, **keys, **later))
    assert outcomes(board) == expected
    assert [reason.kind for reason in board.verdict.reasons] == ["selection"]
    assert "run again with" not in board.sentence


@LATER
@pytest.mark.parametrize(("other", "expected"), [(40, "undecided"), (4, "worse")])
def test_a_method_is_not_worse_if_one_that_diverged_may_be_better(tmp_path, later, other, expected):
    def score(trial, seed):
        is_lost = trial.config["initial_q"] == other and seed % 20 == 1
        return math.nan if is_lost else noisy(trial, seed)

    keys = tuned(Base=(20,), M=(5, other), Top=(90,))
    board = both_ways(tmp_path, run(tmp_path, score, **keys, **later))
    assert outcomes(board) == {"M": expected, "Top": "better"}


def test_nothing_is_close_enough_while_one_that_diverged_is_better(tmp_path):
    def score(trial, seed):
        return math.nan if trial.method == "Up" and seed % 20 == 1 else noisy(trial, seed)

    board = leaderboard(run(tmp_path, score, **ablation(Base=10, Same=10.001, Up=20), **RACE))
    assert outcomes(board) == {"Same": "within", "Up": "undecided"}
    assert board.outcome == "undecided" and board.verdict.reasons[0].kind == "diverged"


def test_a_race_is_advised_only_against_the_files_own_baseline(tmp_path):
    record = run(tmp_path, **ablation(Base=5, A=5.001, B=5.002))
    assert "run again with" in leaderboard(record).sentence
    assert "run again with" not in leaderboard(record, baseline="A").sentence


def test_the_json_has_every_method_before_any_has_run(tmp_path):
    board = leaderboard(run(tmp_path, most_trials=0, **FOUR))
    assert outcomes(board) == dict.fromkeys(["Up", "Same", "Down"], "undecided")


@pytest.mark.parametrize("broken", ["Base", "Down"])
def test_a_failure_bars_every_comparison(tmp_path, broken):
    def score(trial, seed):
        return None if trial.method == broken and seed > 100 else noisy(trial, seed)

    board = leaderboard(run(tmp_path, score, **FOUR, **RACE))
    assert set(outcomes(board).values()) == {"undecided"} and "failed" in board.sentence


def test_with_no_scale_a_method_must_differ_on_every_env(tmp_path):
    def score(trial, seed):
        return noisy(trial, seed) - 20 * (trial.method == "Mixed" and "8x8" in trial.env.id)

    keys = ablation(Base=10, Mixed=20, Up=30) | {"env": ["FrozenLake-v1", "FrozenLake8x8-v1"]}
    board = leaderboard(run(tmp_path, score, **keys, **RACE))
    assert outcomes(board) == {"Up": "better", "Mixed": "undecided"}
    assert board.race.rounds[-1].seeds < 320


def test_a_baseline_can_be_named_afterwards(tmp_path):
    record = run(tmp_path, methods=FOUR["methods"], **RACE)
    assert "against_baseline" not in leaderboard(record).status_json()
    after = compare("s", storage=tmp_path, baseline="Up")
    assert outcomes(leaderboard(record, baseline="Up")) == dict.fromkeys(
        ["Base", "Same", "Down"], "worse"
    )
    assert set(outcomes(after).values()) == {"worse"}
    with pytest.raises(InputError, match="Did you mean 'Base'"):
        leaderboard(record, baseline="base")
    whole = leaderboard(run(tmp_path, **FOUR, **RACE))  # It makes up the seeds that it lacks.
    assert outcomes(whole) == {"Up": "better", "Same": "within", "Down": "worse"}


@pytest.mark.parametrize(
    ("keys", "message"),
    [({"baseline": "Base"}, "one of several `methods`"), (FOUR | {"baseline": "Bass"}, "'Base'")],
)
def test_a_baseline_that_is_no_method_is_refused(tmp_path, keys, message):
    with pytest.raises(InputError, match=message):
        run(tmp_path, **keys)


def test_six_methods_that_equal_the_baseline_are_seldom_called_different():
    assert pure.false_differences(pure.normal(0), pure.normal(0), 200, seeds=40) <= 0.05


@pytest.mark.skipif(not os.getenv("QSWEEP_SHARED"), reason="BBF's scores are not at hand")
def test_both_of_bbfs_ablations_are_worse():
    files = sorted(Path(os.environ["QSWEEP_SHARED"], "bbf").glob("*.csv"))
    done = qsweep(
        "compare", *files, "--baseline=RR2_BBF", "--columns=score=GameScoreAverage", "--json"
    )
    found = json.loads(done.stdout)["against_baseline"]
    assert [each["outcome"] for each in found.values()] == ["worse", "worse"]
    assert all(each["gap_high"] < 0 for each in found.values())
