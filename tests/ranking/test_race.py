"""`until`, through the real plan, stages and store."""

import math
import re
import shlex

import numpy as np
import pytest
from benchmarks import racing as pure
from simulated import grid, noisy, run

from qsweep.ranking.compare.comparison import compare
from qsweep.ranking.leaderboard import leaderboard
from qsweep.report.terminal import print_board
from qsweep.spec.file.document import read_document
from qsweep.store.results import results_frame

FIELD = {"config": grid(0, 5, 9, 9.7), "until": {"max_seeds": 320}}
TWINS = {"config": grid(0, 1e-9)}


def raced(record):
    frame = results_frame(record.trials, final=True).query("phase == 'race'")
    return frame.sort_values(["config_id", "env", "seed"], ignore_index=True)


def test_a_race_finds_the_best_as_the_simulated_one_does(tmp_path, capsys):
    record = run(tmp_path, **FIELD)
    board, rows = leaderboard(record), raced(record)
    assert board.status_json() == {
        "outcome": "winner",
        "winner": "c003",
        "leader": "c003",
        "bound": 0,
        "reasons": [],
        "notes": board.warnings,
    }
    trials = [c.first for _, c in sorted(board.configurations.items())]
    seeds = range(rows.seed.min(), rows.seed.min() + 320)
    fresh, searched = ([[noisy(t, s) for s in some] for t in trials] for some in (seeds, range(5)))
    twin = pure.race(np.array(fresh), None, [320], searched=searched)
    assert (twin.survivors, twin.runs) == ([3], len(rows))
    assert [past.seeds for past in board.race.rounds] == [
        5 * 2**k for k in range(len(board.race.rounds))
    ]

    assert board.frame.config_id.tolist() == ["c003", "c002", "c001", "c000"]
    means = rows.groupby("config_id")["return"].mean()
    assert board.frame.score.tolist() == pytest.approx(means[::-1].tolist())
    assert board.frame.gap[1] == pytest.approx(means["c003"] - means["c002"])
    assert (board.frame.gap_low[1:] > 0).all()
    assert f"wins the race on {twin.seeds} fresh seeds" in board.sentence
    print_board(board)
    assert "The race on fresh seeds" in capsys.readouterr().out
    assert compare("s", storage=tmp_path).winner == "s/c003"


def test_a_race_stopped_anywhere_ends_as_one_left_alone(tmp_path):
    keys = FIELD | {"config": grid(0, 8, 9.5)}
    alone = run(tmp_path / "alone", **keys)
    cuts = np.random.default_rng(0)
    while (cut := run(tmp_path, most_trials=cuts.integers(1, 4), **keys)).status != "finished":
        done = all(each.is_settled for each in cut.trials)
        assert done or leaderboard(cut).winner is None
    assert [each.trial for each in cut.trials] == [each.trial for each in alone.trials]
    assert raced(cut).equals(raced(alone))
    assert leaderboard(cut).sentence == leaderboard(alone).sentence


def test_the_advice_after_a_tie_can_be_run_as_it_stands(tmp_path):
    def tied(trial, seed):
        return noisy(trial, seed) if trial.race else (seed + int(trial.config_id[1:])) % 5 / 2

    board = leaderboard(run(tmp_path, tied, **TWINS))
    flags, few, many = re.search(
        r"with (--set .*) \(likely (\d+) to (\d+) more", board.sentence
    ).groups()
    until = read_document({"name": "s"}, shlex.split(flags)[1::2]).data["until"]
    record = run(tmp_path, **TWINS, until=until)
    board = leaderboard(record)
    assert board.outcome == "within" and 0 <= board.verdict.bound <= until["within"]
    assert board.winner is None and board.sentence.startswith("Close enough")
    assert int(few) < int(many) and record.looks == 0
    # Running the file as it was, without `until`, loses nothing.
    assert leaderboard(run(tmp_path, **TWINS)).sentence == board.sentence


def test_more_seeds_go_on_with_the_same_race_and_every_look_takes_the_next_level(tmp_path):
    first = run(tmp_path, **TWINS, until={"max_seeds": 8})
    board = leaderboard(first)
    assert (board.outcome, board.verdict.bound) == ("undecided", board.race.rounds[-1].bound)
    assert (
        f"up to {board.verdict.bound:.3g} better" in board.sentence
        and "--set until" in board.sentence
    )
    later = run(tmp_path, **TWINS, until={"max_seeds": 20})
    rounds = leaderboard(later).race.rounds
    assert [past.seeds for past in rounds] == [5, 8, 16, 20]
    assert [past.level for past in rounds] == pytest.approx([0.05 / n for n in (2, 6, 12, 20)])
    assert len(raced(later)) == 40 and len(raced(later).merge(raced(first))) == 16


@pytest.mark.parametrize(
    "change",
    [{"config": grid(0, 1e-9, 2e-9)}, {"steps": 80}, {"env": ["FrozenLake-v1", "Taxi-v3"]}],
)
def test_other_entrants_steps_or_envs_begin_a_new_race_that_pays_for_the_old(tmp_path, change):
    keys = TWINS | {"until": {"max_seeds": 10}}
    old = raced(run(tmp_path, **keys))
    record = run(tmp_path, **keys | change)
    board = leaderboard(record)
    assert (record.status, board.race.number) == ("finished", 2)
    assert board.race.rounds[0].level == pytest.approx(0.05 / 12 / (len(board.rows) - 1))
    new = [t.trial for c in board.fresh.values() for t in c.trials]
    assert not {seed for trial in new for seed in trial.seeds} & set(old.seed)
    assert any("race 2" in warning for warning in board.warnings)


def test_an_entrant_that_diverges_late_drops_nobody_and_stays_in_the_way(tmp_path):
    def score(trial, seed):
        level = trial.config["initial_q"]
        if level == 30:  # Far ahead, until its eighth fresh seed.
            return (
                math.nan if trial.race and seed - trial.race.first_seed == 7 else noisy(trial, seed)
            )
        return noisy(trial, seed)

    board = leaderboard(run(tmp_path, score, config=grid(0, 25, 30), until={"max_seeds": 20}))
    assert board.race.survivors == ["c001", "c002"] and board.race.rounds[0].leader == "c001"
    assert (board.rows[-1].name, board.rows[-1].mark) == ("c002", "diverged")
    assert board.winner is None and "is not shown to be worse" in board.sentence


def test_a_failed_trial_blocks_a_winner_and_its_retry_gives_the_same_race(tmp_path):
    def broken(trial, seed):
        return None if trial.race and trial.config_id == "c003" else noisy(trial, seed)

    record = run(tmp_path, broken, **FIELD)
    assert record.status == "failed" and "c003 failed" in leaderboard(record).sentence
    answer = leaderboard(record).status_json()
    assert (answer["winner"], answer["bound"], answer["leader"]) == (None, None, "c002")
    assert [reason["kind"] for reason in answer["reasons"]] == ["failed"]
    mended, alone = (leaderboard(run(at, **FIELD)) for at in (tmp_path, tmp_path / "alone"))
    assert mended.race.rounds == alone.race.rounds and mended.winner == "c003"


@pytest.mark.parametrize("normalise", ["range", {"FrozenLake-v1": [0, 2], "Taxi-v3": [0, 2000]}])
def test_on_several_envs_each_seeds_mean_is_raced_on_a_frozen_scale(tmp_path, normalise):
    def score(trial, seed):
        return noisy(trial, seed) * (1000 if trial.env.id == "Taxi-v3" else 1)

    objective = {"metric": "return", "normalise": normalise}
    keys = {"env": ["FrozenLake-v1", "Taxi-v3"], "objective": objective, "config": grid(0, 1)}
    keys["until"] = {"max_seeds": 80}
    record = run(tmp_path, score, **keys)
    search = results_frame(record.trials).query("phase == 'search'").groupby("env")["return"]
    ends = normalise if normalise != "range" else {env: (x.min(), x.max()) for env, x in search}
    rows = raced(record).query("config_id == 'c001'")
    zero, one = np.array([ends[env] for env in rows.env]).T
    board = leaderboard(record)
    assert board.winner == "c001"
    assert board.frame.score[0] == pytest.approx(((rows["return"] - zero) / (one - zero)).mean())
    assert leaderboard(run(tmp_path, score, **keys, seeds=9)).sentence == board.sentence


def test_close_enough_waits_until_no_unseen_failure_could_undo_it(tmp_path):
    def score(trial, seed):
        return 500 + noisy(trial, seed) / 100

    board = leaderboard(run(tmp_path, score, **TWINS, until={"max_seeds": 320, "within": 25}))
    # A random policy scores about 0, and a failure in 5% of the runs is ruled out by 72 seeds.
    assert (board.outcome, board.race.rounds[-1].seeds) == ("within", 80)
    assert board.verdict.bound == pytest.approx(500 * (1 - 0.025 ** (1 / 80)), abs=0.1)


def test_lower_can_be_better(tmp_path):
    keys = FIELD | {"objective": {"metric": "return", "mode": "min"}}
    board = leaderboard(run(tmp_path, **keys))
    assert board.winner == "c000" and (board.frame.gap[1:] > 0).all()


def test_a_round_is_spread_over_trials_but_not_over_very_many(tmp_path):
    record = run(tmp_path, lambda _, seed: seed % 7, **TWINS, seeds=1, until={"max_seeds": 160})
    rounds = np.bincount([each.trial.race.round for each in record.trials if each.trial.race])
    assert rounds[1:4].tolist() == [10, 10, 20] and 32 < rounds[-1] <= 66
    assert len(raced(record).drop_duplicates(["config_id", "seed"])) == len(raced(record)) == 320


def test_a_verdict_after_more_seeds_says_that_it_is_another_look(tmp_path):
    keys = {"config": grid(0, 9)}
    assert "at 95% confidence" in leaderboard(run(tmp_path, **keys)).sentence
    board = leaderboard(run(tmp_path, **keys, seeds=8))
    assert "at 94% confidence over 2 looks" in board.sentence
    assert any("tested at 0.83%" in note and "no longer holds" in note for note in board.warnings)
    board = leaderboard(run(tmp_path, **keys, seeds=8, until={"max_seeds": 40}))
    assert "at 95% confidence" in board.sentence and "changed 1 time" in board.warnings[0]
