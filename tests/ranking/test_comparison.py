import json
import os
import re
from pathlib import Path

import numpy as np
import pytest
import stored
from harness import qsweep
from records import record, trial

from qsweep.ranking.compare.comparison import compare, comparison_of
from qsweep.ranking.compare.objective import shared_objective
from qsweep.ranking.leaderboard import leaderboard
from qsweep.report.sections import comparison_page
from qsweep_algos.errors import InputError

LOW, HIGH = np.array([1.0, 1.2, 0.9, 1.1, 0.8]), np.array([5.1, 4.8, 5.0, 5.3, 4.9])


@pytest.fixture
def csv(tmp_path):
    def csv(*groups, name="scores.csv"):
        """Each group is (method, env, scores), with a first seed if that is not 0."""
        lines = ["method,env,seed,score"]
        for method, env, scores, *first in groups:
            lines += [f"{method},{env},{seed},{x}" for seed, x in enumerate(scores, *first)]
        (path := tmp_path / name).write_text("\n".join(lines))
        return path

    return csv


def of_sweeps(*records, files=(), everyone=False):
    return comparison_of(records, files, shared_objective(records, None, None), everyone=everyone)


@pytest.mark.skipif("QSWEEP_SHARED" not in os.environ, reason="needs the Atari 100k scores")
def test_the_published_atari_100k_figures():
    scores = Path(os.environ["QSWEEP_SHARED"], "atari100k", "scores.csv")
    result = json.loads(qsweep("compare", scores, "--json").stdout)
    assert result["winner"] == "SPR"
    for method, (iqm, low, high) in {
        "DER": (0.183, 0.178, 0.188),
        "SPR": (0.337, 0.326, 0.348),
    }.items():
        assert round(result["methods"][method]["iqm"], 3) == iqm
        # Any bootstrap's ends move in the third digit with its draws.
        found = result["methods"][method]
        assert (found["low"], found["high"]) == pytest.approx((low, high), abs=1e-3)
    der = result["methods"]["DER"]
    assert round(der["probability_of_improvement"], 3) == 0.694
    assert 0.14 < der["gap_low"] < der["gap"] < der["gap_high"] < 0.17


def test_json_has_null_where_there_is_no_number(csv):
    done = qsweep("compare", csv(("A", "E", [2]), ("B", "E", ["nan"])), "--json")
    result = json.loads(done.stdout)
    assert (result["winner"], result["leader"], result["ranked_by"]) == (None, "A", "mean")
    known = {key: value for key, value in result["methods"]["A"].items() if value is not None}
    assert known == {"iqm": 2, "mean": 2, "score": 2}
    assert result["methods"]["B"] == dict.fromkeys(result["methods"]["A"])
    assert {"low", "high", "mean_low", "gap"} <= result["methods"]["B"].keys()


def test_a_missing_file_is_one_message(tmp_path):
    done = qsweep("compare", "nowhere.csv", cwd=tmp_path)
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr == "error: cannot read nowhere.csv: No such file or directory\n"


def test_the_order_of_rows_and_their_split_over_files_do_not_matter(csv):
    groups = [(m, e, s) for m, s in (("A", LOW), ("B", HIGH)) for e in ("E", "F")]
    whole = csv(*groups)
    header, *rows = whole.read_text().splitlines()
    expected = compare(whole).as_json()
    whole.write_text("\n".join([header, *reversed(rows)]))
    assert compare(whole).as_json() == expected
    assert compare(csv(*groups[::2]), csv(*groups[1::2], name="more.csv")).as_json() == expected


def test_lower_can_be_better(csv):
    path = csv(("A", "E", np.tile(LOW, 2)), ("B", "E", np.tile(HIGH, 2)))
    assert (compare(path).winner, compare(path, mode="min").winner) == ("B", "A")


def test_methods_need_not_share_seeds_or_their_number(csv):
    result = compare(csv(("A", "E", LOW), ("B", "E", HIGH[:3], 100)))
    assert result.winner == "B" and result.frame.seeds.tolist() == [3, 5]


def test_only_envs_that_all_methods_have_count(csv):
    result = compare(csv(("A", "E", LOW), ("A", "Easy", HIGH * 99), ("B", "E", HIGH)))
    assert result.winner == "B"
    assert result.warnings[0] == "Left out for want of scores from B: Easy."
    with pytest.raises(InputError, match="no env has scores from every method"):
        compare(csv(("A", "E", LOW), ("B", "F", HIGH)))


def test_a_run_listed_twice_is_refused(csv):
    with pytest.raises(InputError, match=r"csv:7: seed 0 of A on E is also at .*csv:2"):
        compare(csv(("A", "E", LOW), ("A", "E", HIGH)))


def test_human_normalisation_needs_atari(csv):
    pong = csv(("A", "ALE/Pong-v5", [-20.7, 14.6]))
    assert compare(pong).frame.iqm[0] == pytest.approx(0.5)
    assert compare(pong, normalise="none").frame.iqm[0] == pytest.approx(-3.05)
    with pytest.raises(InputError, match="Atari"):
        compare(csv(("A", "E", LOW)), normalise="human")


def test_a_sweep_enters_its_best_configuration_beside_a_file(csv):
    sweep = record([trial("c0", LOW), trial("c1", HIGH)], name="ours")
    result = of_sweeps(sweep, files=[csv(("theirs", "E-v0", HIGH - 3))])
    assert result.winner == "ours" and result.frame["mean"][0] == pytest.approx(HIGH.mean())
    assert "ours (c1)" in comparison_page(result).html()
    assert of_sweeps(sweep, everyone=True).frame.method.tolist() == ["ours/c1", "ours/c0"]


def test_the_best_of_many_equal_configurations_does_not_beat_their_equal():
    def sweep(name, scores):
        return record([trial(f"c{i}", row) for i, row in enumerate(scores)], name=name)

    rng = np.random.default_rng(0)
    named = [
        of_sweeps(sweep("many", rng.normal(size=(20, 10))), sweep("one", rng.normal(size=(1, 10))))
        for _ in range(60)
    ]
    assert sum(result.best == "many" for result in named) > 50
    assert sum(result.winner == "many" for result in named) <= 3


def test_a_confirmed_sweep_enters_with_its_fresh_seeds():
    fresh = trial("c0", LOW, phase="confirm", seeds=range(5, 10))
    result = of_sweeps(record([trial("c0", HIGH), fresh], name="a"), record([trial("c0", HIGH)]))
    assert result.frame.set_index("method")["mean"]["a"] == pytest.approx(LOW.mean())


def test_sweeps_that_differ_in_budget_or_objective():
    short = record([trial("c0", LOW, steps=[50])], steps=[50], name="short")
    result = of_sweeps(short, record([trial("c0", HIGH)]))
    assert result.winner is None and "end before step 400 (short at 50)" in result.sentence
    other = record([], name="other", objective={"metric": "regret", "mode": "min"})
    with pytest.raises(InputError, match="Choose one with --metric"):
        shared_objective([short, other], None, None)
    assert shared_objective([short, other], "regret", None).mode == "min"
    with pytest.raises(InputError, match="Did you mean 'regret'"):
        shared_objective([short], "regert", None)


def test_compare_obeys_the_storage_variable(tmp_path, monkeypatch):
    folder, number = stored.start(tmp_path)
    stored.advance(stored.resume(folder, number)[0], 40)
    monkeypatch.setenv("QSWEEP_STORAGE", str(tmp_path))
    assert compare("s").best == "s/c000"


@pytest.mark.parametrize("pbt", [True, False])
def test_one_sweep_is_compared_under_its_leaderboards_rules(pbt):
    high, low = [10, 10.1, 10.2], [1, 1.2, 1.1]
    trials = [trial("X", high), trial("Y", low)]
    if not pbt:  # The fresh seeds overturn the search.
        trials += [
            trial(n, s, phase="confirm", seeds=(7, 8, 9)) for n, s in [("X", low), ("Y", high)]
        ]
    sweep = record(trials, **({"scheduler": "pbt"} if pbt else {"confirm": {}}))
    compared = comparison_of([sweep], [], sweep.spec.objective, everyone=True)
    assert compared.winner == (None if pbt else "by-hand/Y")
    assert [row.mark for row in compared.rows] == [row.mark for row in leaderboard(sweep).rows]


def test_a_misspelt_game_is_refused_and_any_other_env_without_a_human_score_is_named(csv):
    def file(env):
        return csv(*((m, e, LOW) for m in "AB" for e in ("ALE/Breakout-v5", env)))

    for env in ("ALE/Pnog-v5", "ale/pong-v5", "pnog"):
        with pytest.raises(InputError, match=r"csv:7: .*Did you mean 'ALE/Pong-v5'"):
            compare(file(env))
    assert compare(file("ALE/Pnog-v5"), normalise="range").warnings == []
    assert "no human score for CartPole-v1" in compare(file("CartPole-v1")).warnings[0]


def test_a_tie_says_how_many_seeds_are_likely_to_settle_it(csv):
    sentence = compare(csv(("A", "E", LOW), ("B", "E", LOW[::-1] + 0.001))).sentence
    assert re.search(r"about \d+ to \d+ seeds each are likely to settle it", sentence)


@pytest.fixture
def curves(tmp_path):
    def curves(*rows):
        (path := tmp_path / "curves.csv").write_text(
            "\n".join(["method;env;seed;step;score", *rows])
        )
        return path

    return curves


def test_a_step_column_gives_curves_whose_last_points_are_ranked(curves):
    steps = {"2.000": 2, "1000": 1, "4e3": 4}
    rows = [f"A;E-v0;{seed};{step};{x + seed}" for seed in (0, 1) for step, x in steps.items()]
    rows += ["B;E-v0;0;1000;9", "B;E-v0;0;3000;1", "B;E-v0;1;2000;9", "B;E-v0;1;3000;2"]
    result = compare(curves(*rows))
    assert result.frame["mean"].tolist() == [4.5, 1.5]
    assert "end before step 4,000 (B at 3,000)" in result.sentence
    at, values = result.curves_of(result.rows[1]).curves("E-v0", "score")
    assert at.tolist() == [1000, 2000, 3000]
    np.testing.assert_equal(values, [[9, np.nan], [5, 9], [1, 2]])
    area = record(
        [trial("c0", LOW)], objective={"metric": "return", "mode": "max", "summary": "auc"}
    )
    means = of_sweeps(area, files=[curves(*rows)]).frame.set_index("method")["mean"]
    assert means["A"] == pytest.approx(3)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (["A;E;0;10;1", "A;E;0;10,0;2"], r"csv:3: seed 0 of A on E is also at .*csv:2"),
        (["A;E;7;10000;1", "A;E;7,0;10.000,0;2"], r"csv:3: seed 7 of A on E is also at .*csv:2"),
        (["A;E;0;10;1", "a;E;0;20;2"], "csv:3: the method 'a' looks like 'A'"),
        (["A;E;0;10;1", "A;E;0;1,5;2"], "csv:3: the step '1,5' is not a whole number"),
        (["A;E;0;10;1", "A;E;0;last;2"], "csv:3: the step 'last' is not a whole number"),
    ],
)
def test_a_run_has_one_row_at_each_step(curves, rows, message):
    with pytest.raises(InputError, match=message):
        compare(curves(*rows))


def test_with_one_row_a_run_the_step_column_may_hold_anything(curves):
    assert compare(curves("A;E;0;100k;1", "A;E;first;100k;3")).frame["mean"][0] == 2
