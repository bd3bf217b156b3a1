import math
import re
from dataclasses import replace

import numpy as np
import pytest
from records import STEPS, record, scored, trial
from ruamel.yaml import YAML
from scipy import stats

from qsweep.ranking.compare.comparison import comparison_of
from qsweep.ranking.leaderboard import leaderboard
from qsweep.report.best import best_sweep_file
from qsweep.report.terminal import print_leaderboard
from qsweep_algos.schedules import Piecewise, Polynomial

NAN = math.nan
LOW, HIGH = np.array([1.0, 1.2, 0.9, 1.1, 0.8]), np.array([5.1, 4.8, 5.0, 5.3, 4.9])
TRACEBACK = "Traceback (most recent call last):\n  File \"a.py\", line 1\nKeyError: 'x'\nmore\n"
FRESH = {"phase": "confirm", "seeds": range(5, 10)}


def marks(board):
    return list(zip(board.frame.config_id, board.frame.standing, strict=True))


def printed(capsys, sweep):
    print_leaderboard(sweep)
    return capsys.readouterr().out


def test_a_lucky_seed_does_not_lead():
    board = leaderboard(scored(X=[10, 0, 0], Y=[5, 5, 5]))
    assert marks(board) == [("Y", "leader"), ("X", "tied")]
    assert (board.best, board.winner) == ("Y", None)
    assert "--set until.max_seeds=" in board.sentence


@pytest.mark.parametrize("broken", [NAN, math.inf, -math.inf])
def test_diverged_seeds_are_shown_and_cannot_win(broken, capsys):
    sweep = scored(X=[9, broken, broken], Y=[5, 5, 5])
    assert marks(leaderboard(sweep)) == [("Y", "leader"), ("X", "diverged")]
    assert leaderboard(sweep).leaders(2) == ["Y"]
    assert "2 of 3 diverged" in printed(capsys, sweep)


def test_the_last_one_standing_wins_only_by_more_than_luck():
    assert leaderboard(scored(X=[NAN] * 5, Y=LOW)).winner == "Y"
    assert leaderboard(scored(X=[*LOW[:4], NAN], Y=LOW)).winner is None
    assert leaderboard(scored(X=[NAN] * 5, Y=[NAN] * 5)).best is None


def test_no_finished_episode_is_not_divergence(capsys):
    sweep = record([trial("X", [9, NAN, NAN], nan_is_diverged=False), trial("Y", [5, 5, 5])])
    assert marks(leaderboard(sweep)) == [("Y", "leader"), ("X", "no value")]
    text = printed(capsys, sweep)
    assert "2 of 3 without a value" in text and "diverged" not in text


def test_noise_has_no_winner():
    noise = np.random.default_rng(0).normal(size=(8, 5))
    board = leaderboard(scored(**{f"c{i}": scores for i, scores in enumerate(noise)}))
    assert board.winner is None and board.sentence.startswith("No winner")


def test_a_single_seed_has_no_winner_and_no_interval(capsys):
    sweep = scored(X=[100], Y=[1])
    board = leaderboard(sweep)
    assert board.winner is None and "single seed" in board.sentence
    assert board.frame[["low", "high", "iqm_low", "iqm_high"]].isna().all().all()
    assert " to " not in printed(capsys, sweep).partition("No winner")[0]


def test_a_clear_lead_wins_in_the_objectives_direction():
    trials = [trial("low", LOW), trial("high", HIGH)]
    assert leaderboard(record(trials)).winner == "high"
    assert (
        leaderboard(record(trials, objective={"metric": "return", "mode": "min"})).winner == "low"
    )


def test_pairing_sees_through_what_seeds_share():
    luck, noise = np.random.default_rng(0).uniform(0, [[100], [1]], (2, 200))
    assert leaderboard(scored(X=luck + noise, Y=luck + 4)).winner == "Y"
    apart = record([trial("X", luck + noise), trial("Y", luck + 4, seeds=range(200, 400))])
    assert leaderboard(apart).winner is None


def test_scores_without_spread():
    def ending_at(x, y, seeds):
        """By different curves."""
        start = np.c_[[1, 1, 1, 0]] * np.arange(1, seeds + 1) / 100
        return leaderboard(scored(X=x - start, Y=y - start))

    assert ending_at(0.5, 5, 3).winner == "Y"
    assert ending_at(0.5, 5, 2).winner is None
    assert ending_at(0.3, 0.1 + 0.2, 9).winner is None
    assert "are equal" in ending_at(500, 500, 5).sentence


def test_errors_at_the_level_of_rounding_tie():
    trials = [trial(name, [x] * 5, metric="q_error") for name, x in (("X", 1e-16), ("Y", 4e-16))]
    board = leaderboard(record(trials, objective={"metric": "q_error", "mode": "min"}))
    assert board.winner is None and board.frame["mean"].tolist() == [0, 0]


def test_the_area_rewards_learning_early():
    early, late = np.array([[40], [40], [40], [9]]) + LOW, np.array([[0], [0], [0], [40]]) + LOW
    trials = [trial("early", early), trial("late", late)]
    assert leaderboard(record(trials)).winner == "late"
    area = {"metric": "return", "mode": "max", "summary": "auc"}
    assert leaderboard(record(trials, objective=area)).winner == "early"


def test_several_trials_of_one_configuration_are_pooled_by_seed():
    parts = [trial("X", LOW[3:], seeds=[3, 4]), trial("X", LOW[:3]), trial("Y", LOW + 0.01)]
    board = leaderboard(record(parts))
    assert board.deciding.pairs("tied")[0].lead.variance == 0
    assert board.frame.seeds.tolist() == [5, 5]


def test_an_unfinished_sweep_is_compared_at_equal_steps_and_has_no_winner():
    rising = np.arange(4)[:, None] * 10
    trials = [
        trial("done", rising + LOW),
        trial("halfway", rising[:2] + 9 * HIGH, steps=STEPS[:2], status="running"),
        trial("waiting", LOW, steps=[], status="pending"),
    ]
    board = leaderboard(record(trials, status="running"))
    assert marks(board) == [("halfway", "leader"), ("done", "behind"), ("waiting", "unfinished")]
    assert board.frame["mean"][1] == pytest.approx(11)
    assert "so far, at step 200" in board.sentence


def test_a_search_with_samples_still_to_draw_has_no_winner():
    trials, search = [trial("X", LOW), trial("Y", HIGH)], {"method": "optuna", "samples": 9}
    assert leaderboard(record(trials, search=search, status="interrupted")).winner is None


def test_pruned_and_failed_trials_cannot_win(capsys):
    sweep = record(
        [
            trial("failed", HIGH * 9, status="failed", error=TRACEBACK),
            trial("pruned", HIGH * 9, steps=STEPS[:1], status="pruned"),
            trial("X", LOW),
            trial("Y", HIGH),
        ]
    )
    board = leaderboard(sweep)
    assert [name for name, _ in marks(board)] == ["Y", "X", "pruned", "failed"]
    assert board.winner is None and "failed, and may be the best" in board.sentence
    assert leaderboard(replace(sweep, trials=sweep.trials[1:])).winner == "Y"
    assert board.leaders(9) == ["Y", "X", "pruned"]
    text = printed(capsys, sweep)
    assert "pruned at step 100" in text and "Failed: KeyError: 'x'\n" in text


def test_a_sweep_without_rows():
    for trials in ([], [trial("X", LOW, steps=[], status="pending")]):
        board = leaderboard(record(trials, status="running"))
        assert (board.best, board.leaders(3), len(board.frame)) == (None, [], len(trials))
        assert best_sweep_file(record(trials)) is None


def test_each_env_counts_equally_whatever_its_units():
    means = {"X": (1000, 0, 0), "Y": (0, 1, 1)}
    trials = [
        trial(name, mean + LOW / 100, env=f"E{task}-v0")
        for name, row in means.items()
        for task, mean in enumerate(row)
    ]
    objective = {"metric": "return", "mode": "max", "normalise": "range"}
    board = leaderboard(record(trials, objective=objective))
    assert board.winner == "Y"
    assert board.frame["mean"].tolist() == pytest.approx([2 / 3, 1 / 3], abs=0.01)
    assert board.frame["mean[E0-v0]"].tolist() == pytest.approx([0.01, 1000.01])
    assert board.warnings == ["The envs disagree on these seeds: the leader trails X on E0-v0."]
    raw = {"metric": "return", "mode": "max", "normalise": "none"}
    assert leaderboard(record(trials, objective=raw)).winner == "X"


def test_atari_games_are_human_normalised():
    human = {"ALE/Pong-v5": 14.6, "ALE/Breakout-v5": 30.5}
    board = leaderboard(record([trial("X", [x] * 3, env=env) for env, x in human.items()]))
    assert board.frame.iqm[0] == pytest.approx(1)


def test_a_configuration_that_lacks_an_env_is_not_ranked():
    trials = [
        trial("X", LOW, env="A-v0"),
        trial("X", LOW, env="B-v0"),
        trial("Y", HIGH, env="A-v0"),
    ]
    assert marks(leaderboard(record(trials))) == [("X", "leader"), ("Y", "unfinished")]


def test_fresh_seeds_have_the_last_word_and_are_never_pooled(capsys):
    search = [trial("X", HIGH + LOW), trial("Y", HIGH + LOW[::-1] - 0.01), trial("Z", LOW)]
    sweep = record([*search, trial("X", LOW, **FRESH), trial("Y", HIGH, **FRESH)])
    board = leaderboard(sweep)
    assert marks(board) == [("Y", "winner"), ("X", "behind"), ("Z", "behind")]
    assert board.leaders(2) == ["X", "Y"]
    assert board.frame["mean"][1] == pytest.approx((HIGH + LOW).mean())
    assert board.frame.confirm_mean[1] == pytest.approx(LOW.mean())
    assert "fresh seeds" in board.sentence and "Rerun on fresh seeds" in printed(capsys, sweep)


def test_fresh_seeds_can_take_a_win_away():
    search = [trial("X", HIGH), trial("Y", LOW)]
    tie = [trial("X", LOW, **FRESH), trial("Y", LOW[::-1], **FRESH)]
    assert leaderboard(record(search + tie)).winner is None
    broken = leaderboard(record([*search, trial("X", [*HIGH[:4], NAN], **FRESH)]))
    assert (broken.best, broken.winner) == ("Y", None) and "1 of 5 diverged" in broken.sentence
    unfinished = trial("Y", HIGH * 9, steps=STEPS[:1], status="running", **FRESH)
    assert leaderboard(record([*search, tie[0], unfinished])).winner is None


@pytest.mark.parametrize(("peak", "edge"), [(0, "lower"), (1, None), (2, "upper")])
def test_a_best_value_at_the_edge_of_its_range_is_pointed_out(peak, edge):
    values = [0.001, 0.002, 1]
    trials = [trial(f"c{i}", LOW + (i == peak), swept={"a": a}) for i, a in enumerate(values)]
    warnings = leaderboard(record(trials)).warnings
    assert [f"{edge} edge" in warning for warning in warnings] == ([True] if edge else [])


def test_the_frame_has_the_settings_and_the_step_sizes_verdict():
    verdict = Polynomial(power=2).convergence(0.9)
    frame = leaderboard(record([trial("X", LOW, swept={"a": 1, "mean": 7}, verdict=verdict)])).frame
    assert (frame.verdict[0], frame.a[0], frame["config.mean"][0]) == ("stalls", 1, 7)
    assert frame["mean"][0] == pytest.approx(1)


def test_the_best_file_fixes_the_configuration_and_drops_the_search():
    trials = [trial("X", LOW, swept={"a": 1e-5}), trial("Y", HIGH, swept={"a": 0.1 + 0.2})]
    sweep = record(trials, seeds=5, search={"method": "random", "samples": 2}, confirm={"top": 2})
    best = YAML(typ="safe").load(best_sweep_file(sweep))
    assert (best["config"], best["seeds"]) == ({"a": 0.1 + 0.2}, 5)
    assert best["name"] == "by-hand-best" and not {"search", "confirm"} & set(best)


def test_pbt_names_no_winner_and_writes_the_schedule_it_found():
    lineage = [(0, {"a": 0.5, "b": 2.0}), (100, {"a": 0.4, "b": 2.0}), (300, {"a": 0.2, "b": 2.0})]
    trials = [trial("X", LOW), trial("Y", HIGH, swept={"a": 0.9, "b": 7.0}, lineage=lineage)]
    sweep = record(trials, scheduler="pbt")
    assert (leaderboard(sweep).best, leaderboard(sweep).winner) == ("Y", None)
    assert leaderboard(sweep).frame.label[0] == "ends at a=0.2, b=2"
    config = YAML(typ="safe").load(best_sweep_file(sweep))["config"]
    replay = Piecewise.model_validate(config["a"])
    assert replay.at([1, 100, 101, 300, 301], 0.9).tolist() == [0.5, 0.5, 0.4, 0.4, 0.2]
    assert (replay.count, config["b"]) == ("steps", 2)


def test_the_terminal_keeps_to_its_width_and_takes_labels_as_text(capsys, monkeypatch):
    trials = [
        trial(f"c{i}", HIGH * i, env=env, label=f"[red]\x1b[2J{'long ' * 12}{i}")
        for i in range(30)
        for env in ("A-v0", "B-v0")
    ]
    piped = printed(capsys, record(trials))
    assert f"[red] [2J{'long ' * 12}29" in piped and "\x1b" not in piped
    assert "and 10 more" in piped
    for name, value in {"TTY_COMPATIBLE": "1", "COLUMNS": "80", "TERM": "dumb"}.items():
        monkeypatch.setenv(name, value)
    assert max(map(len, printed(capsys, record(trials)).splitlines())) <= 80


def test_reruns_from_before_a_sweep_was_extended_do_not_overrule_its_new_leader():
    old = [
        trial("X", LOW),
        trial("Y", LOW + 1),
        trial("X", LOW, **FRESH),
        trial("Y", HIGH, **FRESH),
    ]
    assert leaderboard(record([*old, trial("new", HIGH)])).winner == "new"


def test_the_gap_is_scipys_paired_one_on_the_scores_as_they_are(capsys):
    losses = np.array([*LOW[:3], -90, -90])
    sweep = scored(X=losses, Y=HIGH)
    row = leaderboard(sweep).frame.iloc[1]
    ends = stats.ttest_rel(HIGH, losses).confidence_interval()
    assert (row.gap_low, row.gap_high) == pytest.approx(tuple(ends))
    assert (row.gap, row.probability_of_improvement) == pytest.approx(((HIGH - losses).mean(), 1))
    text = printed(capsys, sweep)
    assert f"40.4 ({ends.low:.1f} to {ends.high:.1f})" in text and ends.low < 0


def test_the_quoted_score_is_the_one_that_the_verdict_has(capsys):
    search = [trial("X", HIGH + LOW), trial("Y", HIGH + LOW[::-1] - 0.01)]
    sweep = record([*search, trial("X", LOW, **FRESH), trial("Y", HIGH, **FRESH)])
    board, quoted = leaderboard(sweep), "5.02 (4.78 to 5.26)"
    assert board.frame.score.tolist() == pytest.approx([HIGH.mean(), LOW.mean()])
    first_row = next(line for line in printed(capsys, sweep).splitlines() if line.startswith("*"))
    assert quoted in board.sentence and quoted in first_row


def steady(seeds, *levels, **keys):
    noise = np.random.default_rng(0).normal(0, 0.1, (len(levels), seeds))
    trials = [trial(name, x + own) for name, x, own in zip("XYZ", levels, noise, strict=False)]
    return record(trials, **keys)


def test_a_lead_that_an_unseen_failure_would_undo_is_no_win_and_says_what_settles_it():
    board = leaderboard(steady(10, 500, 450))
    assert marks(board) == [("X", "leader"), ("Y", "tied")] and board.verdict.reasons == []
    needed = math.ceil(math.log(0.025) / math.log(1 - 50 / 500))
    assert "is ahead of Y in a typical run" in board.sentence
    said = int(re.search(r"about (\d+) seeds each", board.sentence)[1])
    assert said == pytest.approx(needed, abs=1)
    assert leaderboard(steady(needed - 2, 500, 450)).winner is None
    assert leaderboard(steady(needed + 1, 500, 450)).winner == "X"


def test_the_iqm_asks_about_the_typical_run():
    objective = {"metric": "return", "mode": "max", "aggregate": "iqm"}
    assert leaderboard(steady(13, 500, 450, objective=objective)).winner == "X"
    brittle = steady(40, 500, 450, objective=objective)
    brittle.trials[0].values["return"][:, :2] = -1000
    assert leaderboard(brittle).winner == "X"
    assert leaderboard(record(brittle.trials)).best == "Y"


def test_a_failure_scores_as_a_random_policy_or_else_as_a_seed_that_never_learns():
    def margin(sweep):
        row = leaderboard(sweep).frame.iloc[1]
        return (row.gap_high - row.gap) / (1 - 0.025 ** (1 / 5))

    learning = np.array([[-500], [-200], [-90], [-80]])
    sweep = steady(5, learning, learning - 42)
    assert margin(sweep) == pytest.approx(542 - 80, abs=1)
    assert margin(replace(sweep, random_returns={"E-v0": -300})) == pytest.approx(220, abs=1)


def test_no_winner_is_named_over_rivals_that_were_not_rerun():
    search = [trial(name, np.roll(LOW, shift)) for shift, name in enumerate("XYZ")]
    fresh = [trial("X", HIGH, **FRESH), trial("Y", LOW, **FRESH), trial("Z", LOW, **FRESH)]
    assert leaderboard(record(search + fresh)).verdict.bound == 0
    search[2] = trial("Z", np.roll(LOW, 2) - 0.01)
    board = leaderboard(record(search + fresh[:2]))
    assert (board.best, board.winner, board.verdict.bound) == ("X", None, None)
    assert "Z, which the search could not rule out, got no fresh seeds" in board.sentence
    assert "--set confirm.top=3" in board.sentence


@pytest.mark.parametrize(
    ("metric", "other", "cause"),
    [
        ("q_error", {"gamma": 0.5}, "at γ = 0.5 for Y"),
        ("regret", {"gamma": 0.5}, "at γ = 0.5 for Y"),
        ("q_error", {"temperature": 0.1, "form": "entropy"}, "τ = 0.1 for Y"),
        ("q_error", {"temperature": 0, "form": "entropy"}, None),
        ("regret", {"temperature": 0.1, "form": "entropy"}, None),
        ("return", {"gamma": 0.5}, None),
    ],
)
def test_scores_against_different_truths_have_no_winner(metric, other, cause):
    trials = [
        trial("X", LOW, metric=metric, resolved={"gamma": 0.95}),
        trial("Y", HIGH, metric=metric, resolved={"gamma": 0.95} | other),
    ]
    objective = {"metric": metric, "mode": "min"}
    apart = [record([each], name=each.trial.config_id, objective=objective) for each in trials]
    compared = comparison_of(apart, [], apart[0].spec.objective, everyone=False)
    for board in (leaderboard(record(trials, objective=objective)), compared):
        assert board.winner == (None if cause else "X")
        if cause:
            assert cause in board.sentence and "γ = 0.95 for X" in board.sentence


def test_no_winner_is_named_across_versions_of_the_users_code():
    sweep = replace(scored(X=LOW, Y=HIGH), edited_files=["reward.py"], code_note="It changed.")
    board = leaderboard(sweep)
    assert board.winner is None and "different versions of reward.py" in board.sentence
    assert board.warnings == ["It changed."]
    other = record([trial("c0", LOW)], name="other")
    assert comparison_of([sweep, other], [], sweep.spec.objective, everyone=False).winner is None


@pytest.mark.parametrize(
    ("env", "edited", "winner"),
    [
        ("envs:E-v0", "envs.py", None),
        ("envs:E-v0", "pay.py", None),
        ("envs:E-v0", "mine.py", "new"),
        ("E-v0", "pay.py", "new"),
    ],
)
def test_two_sweeps_may_differ_in_a_methods_code_but_not_in_an_envs(env, edited, winner):
    old, new = (
        record([trial("c0", x, env=env, code={edited: [name]})], name=name, algorithm="mine:Agent")
        for name, x in (("old", LOW), ("new", HIGH))
    )
    board = comparison_of([old, new], [], old.spec.objective, everyone=False)
    assert board.winner == winner
    assert f"different versions of {edited}" in (board.warnings[0] if winner else board.sentence)
    accepted = replace(old, same_code={edited: {"old": "new"}})
    board = comparison_of([accepted, new], [], old.spec.objective, everyone=False)
    assert (board.winner, board.warnings) == ("new", [])


def test_the_first_lines_say_what_is_measured_and_each_envs_best_is_in_raw_units(capsys):
    errors = {("X", "A-v0"): 0.01, ("X", "B-v0"): 3, ("Y", "A-v0"): 9, ("Y", "B-v0"): 2}
    stalls = Polynomial(power=2).convergence(0.9)
    trials = [
        trial(name, error * LOW, env=env, metric="q_error", verdict=stalls)
        for (name, env), error in errors.items()
    ]
    text = printed(capsys, record(trials, objective={"metric": "q_error", "mode": "min"}))
    assert "true value, after 400 steps. Lower is better." in text.splitlines()[1]
    assert "a higher score is better" in text.splitlines()[2]
    assert "Best mean on A-v0: the leader, with q_error 0.0100" in text
    assert "Best mean on B-v0: Y, with q_error 2.00 (1.61 to 2.39). The leader has 3." in text
    assert "stalls: the step size shrinks" in text


@pytest.mark.parametrize(("ends", "score"), [([0, 10], 0.1), ([10, 0], 0.9)])
def test_a_table_of_the_users_may_point_either_way(ends, score):
    objective = {"metric": "return", "mode": "min", "normalise": {"E-v0": ends}}
    board = leaderboard(record([trial("X", LOW), trial("Y", HIGH)], objective=objective))
    assert board.winner == "X" and board.frame.score[0] == pytest.approx(score)


def test_a_notebook_gets_a_table_in_which_labels_stay_text():
    page = leaderboard(record([trial("X", HIGH, label="<i>"), trial("Y", LOW)]))._repr_html_()
    assert "<table" in page and "&lt;i&gt; wins" in page and "<i>" not in page
