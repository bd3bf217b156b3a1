"""Files with the headings and names that papers use give the result of one with ours."""

import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from harness import qsweep
from records import record, trial
from scipy.stats import trim_mean

from qsweep.ranking.compare.comparison import compare, comparison_of
from qsweep_algos.errors import InputError

ENDS = {"Alien": (227.8, 7127.7), "BankHeist": (14.2, 753.1), "MsPacman": (307.3, 6951.6)}
NORMALISED = pd.DataFrame(
    [
        (method, f"ALE/{game}-v5", seed, level + seed / 100 + task / 10)
        for method, level in (("A", 0.6), ("B", 0.3))
        for task, game in enumerate(ENDS)
        for seed in range(8)
    ],
    columns=["method", "env", "seed", "score"],
)
RANDOM, HUMAN = np.array([ENDS[env[4:-3]] for env in NORMALISED.env]).T
RAW = NORMALISED.assign(score=RANDOM + NORMALISED.score * (HUMAN - RANDOM))
A, B = RAW[RAW.method == "A"], RAW[RAW.method == "B"]
RIGHT = {"A": 0.735, "B": 0.435}


@pytest.fixture
def saved(tmp_path):
    def saved(frame, name="s.csv", **headings):
        (path := tmp_path / name).parent.mkdir(exist_ok=True)
        frame.rename(columns=headings).to_csv(path)
        return path

    return saved


def scores(*files, **options):
    return pytest.approx(compare(*files, **options).frame.set_index("method").score.to_dict())


def long(**metrics):
    parts = [RAW.assign(metric=name, score=values) for name, values in metrics.items()]
    curves = [p.assign(env_step=x * 5e6 / 3, score=p.score * x / 2) for p in parts for x in (2, 1)]
    return pd.concat(curves).rename(
        columns={"method": "exp_name", "env": "env_name", "score": "value"}
    )


@pytest.mark.parametrize(
    "headings",
    [
        ("Algorithm", "Game", "Run", "Final score"),
        ("agent_name", "environment_name", "seed", "eval_episode_return"),
        ("algo", "EnvId", "run_id", "eval/mean_reward"),
        ("exp_name", "task", "trial", "Returns"),
    ],
)
def test_the_usual_headings(saved, headings):
    assert scores(saved(RAW.set_axis(headings, axis=1).assign(return_std=1))) == RIGHT


def test_our_own_headings_leave_nothing_to_ask(saved):
    others = {"algo": "x", "game": "y", "run": 1, "return": 2, "value": 3, "metric": RAW.env}
    others["timesteps"] = np.where(RAW.env == "ALE/Alien-v5", "1M", "10M")
    assert scores(saved(RAW.assign(**others, normalized_score=NORMALISED.score))) == RIGHT


@pytest.mark.parametrize(
    ("headings", "more", "asked", "answer"),
    [
        ({"score": "return"}, "eval_return", "'return', 'eval_return' could be the sc", "score"),
        ({"env": "game"}, "return", "'score', 'return' could be the score", "score"),
        ({"score": "train_return"}, "x", "'train_return' could be the score", "score"),
        ({"score": "points"}, "x", "no column named score. It has .*'points'", "score"),
        ({"env": "game"}, "task", "'game', 'task' could be the env", "env"),
        ({"method": "algo"}, "exp_name", "'algo', 'exp_name' could be the method", "method"),
        ({"method": "arm"}, "x", "'arm' could be the method", "method"),
    ],
)
def test_what_is_unclear_is_asked_by_name(saved, headings, more, asked, answer):
    path = saved(RAW.assign(seed=RAW.index, **{more: 1}), **headings)
    with pytest.raises(InputError, match=f"{asked}.*--columns {answer}="):
        compare(path)
    assert scores(path, columns={answer: headings.get(answer, answer).upper()}) == RIGHT


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"scores": "score"}, "Did you mean 'score'"),
        ({"score": "scroe"}, "no score file has a column 'scroe'. Did you mean 'score'"),
        ({"seed": ""}, "needs a heading after seed="),
    ],
)
def test_a_slip_in_columns_is_refused(saved, columns, message):
    with pytest.raises(InputError, match=message):
        compare(saved(RAW), columns=columns)


def test_a_file_without_a_method_is_named_after_itself(saved):
    a, b = (part.drop(columns="method") for part in (A, B.assign(seed=B.seed + 8)))
    assert scores(saved(a, "A.csv"), saved(b, "B.csv")) == RIGHT
    assert compare(saved(a, "x/s.csv"), saved(b, "y/s.csv")).winner == "x/s.csv"
    hosts = saved(a.assign(host=np.where(a.seed < 4, "left", "right")), "A.csv")
    assert scores(hosts, saved(b, "B.csv"), columns={"method": ""}) == RIGHT


def test_columns_hold_for_the_files_that_have_them(saved):
    assert scores(saved(A, "a.csv", score="y"), saved(B), columns={"score": "y"}) == RIGHT


def test_rows_of_a_curve_are_never_taken_for_seeds(saved):
    path = saved(pd.concat([RAW.assign(frame=8), RAW.assign(frame=4, score=RANDOM)]))
    with pytest.raises(InputError, match=r"is also at .* differ in 'frame'.*--columns step=NAME"):
        compare(path)
    assert scores(path, columns={"step": "frame"}) == RIGHT


def test_unequal_budgets_show_under_any_usual_heading(saved):
    path = saved(RAW.assign(global_step=np.where(RAW.method == "A", 10**6, 1000)))
    assert (compare(path).winner, compare(path, columns={"step": ""}).winner) == (None, "A")


def test_the_metric_picks_rows(saved):
    path = saved(long(avg_return=RAW.score, avg_success=1 - NORMALISED.score))
    with pytest.raises(InputError, match=r"'avg_return', 'avg_success'. Choose one with --metric"):
        compare(path)
    with pytest.raises(InputError, match="has no metric 'return'"):
        compare(path, metric="return")
    assert scores(path, metric="avg_return") == RIGHT
    assert scores(path, columns={"score": "avg_return"}) == RIGHT
    assert scores(path, metric="avg_success", normalise="none") == {"A": 0.265, "B": 0.565}
    assert scores(saved(long(avg_return=RAW.score), value="score", exp_name="method")) == RIGHT
    with pytest.raises(InputError, match="holds 'td_error'"):
        compare(saved(long(td_error=RAW.score)))


def test_a_return_does_not_stand_for_another_metric(saved):
    with pytest.raises(InputError, match="no column named score"):
        compare(saved(RAW, score="return"), metric="regret")
    wide = saved(RAW.assign(regret=NORMALISED.score), score="return")
    assert scores(wide, metric="regret", normalise="none") == RIGHT


def named(frame, *names):
    return frame.assign(env=frame.env.map(dict(zip(RAW.env.unique(), names, strict=True))))


def test_bare_names_of_games(saved):
    a, b = (
        named(A, "alien", "bank_heist", "mspacman"),
        named(B, "Alien", "Bank Heist", "Ms. Pac-Man"),
    )
    assert scores(saved(a, "a.csv"), saved(b)) == RIGHT
    older = B.assign(env=B.env.str[4:-3] + "NoFrameskip-v4")
    assert scores(saved(a, "a.csv"), saved(older)) == RIGHT
    table = dict(zip(a.env.unique(), ENDS.values(), strict=True))
    assert scores(saved(named(RAW, *table)), normalise=table) == RIGHT
    with pytest.raises(InputError, match=r"'alein'. Did you mean 'ALE/Alien-v5'"):
        compare(saved(named(RAW, "alein", "bankheist", "mspacman")))


@pytest.mark.parametrize("game", ["ALE/AirRaid-v5", "air_raid", "ALE/Pitfall2-v5", "pacman"])
def test_a_game_without_a_human_score_is_no_misspelling(saved, game):
    warnings = compare(saved(named(RAW, "alien", "bankheist", game))).warnings
    assert warnings[0].startswith("There is no human score for ALE/")


def test_names_that_need_not_be_ales_are_not_human_normalised(saved):
    for names in (("tennis", "reacher", "crawler"), ("asterix", "breakout", "seaquest")):
        scale = compare(path := saved(named(RAW, *names))).ranking.scale
        assert (scale.kind, set(scale.envs)) == ("range", set(names))
    assert compare(path, normalise="human").ranking.scale.kind == "human"


def test_a_bare_name_meets_a_sweeps_id_and_a_normalised_score_does_not(saved):
    ours = record([trial("c0", np.arange(300.0, 308), env="AlienNoFrameskip-v4")])

    def beside(frame):
        files = [saved(named(frame, "alien", "bankheist", "mspacman"))]
        return comparison_of([ours], files, ours.spec.objective, everyone=False)

    assert beside(A).ranking.scale.envs == ("AlienNoFrameskip-v4",)
    with pytest.raises(InputError, match="look normalised already, and those of a sweep do not"):
        beside(NORMALISED)


@pytest.mark.parametrize("heading", ["score", "GameScoreNormalized", "hns"])
def test_scores_are_not_normalised_twice_nor_set_against_raw_ones(saved, heading):
    path, columns = saved(NORMALISED, score=heading), {"score": heading}
    with pytest.raises(InputError, match=r"A, B look normalised already.*--normalise none"):
        compare(path, columns=columns)
    assert scores(path, columns=columns, normalise="none") == RIGHT
    path = saved(NORMALISED[NORMALISED.method == "A"], score=heading)
    with pytest.raises(InputError, match="A look normalised already, and those of B do not"):
        compare(path, saved(B, "b.csv"), columns=columns, normalise="none")


def test_runs_that_score_nothing_or_are_said_to_be_raw_are_raw(saved):
    assert compare(saved(pd.concat([A, B.assign(score=0)]))).winner == "A"
    assert compare(saved(pd.concat([A, B.assign(score=2)])), normalise="human").winner == "A"


def test_columns_on_the_command_line(saved):
    path = saved(RAW, score="R, last", env="level")
    done = qsweep("compare", path, "--columns", "score=R, last, env=level", "--json")
    assert json.loads(done.stdout)["methods"]["A"]["iqm"] == pytest.approx(RIGHT["A"])


@pytest.mark.skipif("QSWEEP_SHARED" not in os.environ, reason="needs the scores of BBF")
def test_the_published_files_of_bbf():
    shared = Path(os.environ["QSWEEP_SHARED"])
    files = sorted(shared.glob("bbf/*.csv"))
    with pytest.raises(InputError, match="'GameScoreAverage', 'GameScoreNormalized' could be"):
        compare(*files)
    with pytest.raises(InputError, match="look normalised already"):
        compare(*files, columns={"score": "GameScoreNormalized"})
    raw = compare(*files, columns={"score": "GameScoreAverage"})
    given = compare(*files, columns={"score": "GameScoreNormalized"}, normalise="none")
    assert raw.winner == given.winner == "RR2_BBF" and len(raw.ranking.scale.envs) == 55

    ends = pd.read_csv(shared / "atari100k" / "random_human.csv")
    ends.index = ends.env.str[4:-3].str.lower()
    pooled = {"RR2_BBF": 0.591, "RR2_BBF-SPR": 0.507, "RR2_BBF-Resets": 0.359}
    for path in files:
        runs = pd.read_csv(path).join(ends, on="game")
        human = (runs.GameScoreAverage - runs.random) / (runs.human - runs.random)
        assert round(trim_mean(human, 0.25), 3) == pooled[path.stem]
        # Games have 12, 13 or 14 runs, and weigh the same.
        copies = 12 * 13 * 14 // runs.groupby("game").seed.transform("size")
        cut = len(runs) // 4 / len(runs)  # as SciPy drops whole runs
        for result, values in ((raw, human), (given, runs.GameScoreNormalized)):
            found = result.as_json()["methods"][path.stem]
            assert found["score"] == pytest.approx(trim_mean(values.repeat(copies), cut), abs=2e-5)
            assert found["mean"] == pytest.approx(values.groupby(runs.game).mean().mean())
