"""The race's promises, in small. `benchmarks.racing` runs longer simulations."""

import numpy as np
import pytest
from benchmarks import racing as simulated
from benchmarks.racing import Unguarded, races, share
from scipy import stats

from qsweep.stats import guard, racing
from qsweep.stats.samples import Sample


def field(scores, kind=Unguarded, floor=0):
    ends = np.array([[floor], [np.max(scores)]])
    return [kind(np.array(own, float)[:, None], *ends) for own in scores]


def test_a_round_gives_scipys_paired_intervals():
    scores = np.random.default_rng(0).normal([[0], [9], [8.8]], 1, (3, 10))
    look = racing.judge(field(scores), 0.01)
    for rival in {0, 1, 2} - {look.leader}:
        ends = stats.ttest_rel(scores[look.leader], scores[rival]).confidence_interval(0.99)
        gap, half = look.gaps[rival], look.half_widths[rival]
        assert (gap - half, gap + half) == pytest.approx(tuple(ends))
    assert look.dropped.tolist() == [True, False, False]
    assert look.bound == pytest.approx(-ends.low)


def test_whoever_is_surely_behind_anyone_is_dropped():
    steady = np.array([5, 5.1, 4.9, 5, 5])
    look = racing.judge(field([[0, 20, 1, 9, 0], steady, steady[::-1] - 2]), 0.01)
    assert (look.leader, look.dropped.tolist()) == (0, [False, False, True])


@pytest.mark.parametrize(("seeds", "share"), [(5, 0.52), (10, 0.31), (20, 0.17), (40, 0.09)])
def test_a_gap_is_widened_to_what_an_unseen_failure_would_undo(seeds, share):
    look = racing.judge(field([[500] * seeds, [450] * seeds], Sample), 0.01)
    assert look.half_widths[1] / 500 == pytest.approx(share, abs=0.005)
    assert look.dropped[1] == (seeds == 40)


@pytest.mark.parametrize(("seen", "runs"), [(2, 10), (7, 30)])
def test_failures_that_the_iqm_trims_may_be_as_common_as_the_binomial_interval_allows(seen, runs):
    rate = stats.binomtest(seen, runs).proportion_ci().high
    scores = np.array([0.0] * seen + [500] * (runs - seen))
    assert guard.shortfall(scores, 500, 0, 0.025, 0.025, trimmed=True) == pytest.approx(
        500 * (rate - 0.25) / 0.5
    )


def test_the_iqms_guard_is_gone_from_thirteen_runs():
    shares = [guard.unseen_share(runs, 0.025, trimmed=True) for runs in (12, 13)]
    assert shares[0] > 0 == shares[1]


def test_a_rare_outcome_on_one_of_four_tasks_moves_a_quarter_as_much():
    one, four = (Sample(np.full((5, n), 500.0), np.zeros(n), np.full(n, 500)) for n in (1, 4))
    assert four.fall(0.025, 0.025) == pytest.approx(one.fall(0.025, 0.025) / 4)


def test_the_levels_of_all_looks_and_rivals_sum_to_five_percent():
    assert 19 * sum(racing.level_of(k, 20) for k in range(1, 10_000)) == pytest.approx(0.05, 1e-3)


@pytest.mark.parametrize(("seeds", "outcome"), [(5, None), (19, None), (20, "within")])
def test_scores_without_spread_are_close_only_from_twenty_seeds(seeds, outcome):
    for other in (500, 500 + 1e-13):
        look = racing.judge(field([[500.0] * seeds, [other] * seeds]), 0.01)
        assert racing.outcome(2, look.bound, 10, is_spent=False) == outcome


@pytest.mark.parametrize("limits", [(640,), (5, 6, 7, 8, 10, 15, 30, 50, 99, 200)])
def test_equals_rarely_have_a_winner_however_often_the_limit_is_raised(limits):
    assert share(races([0, 0], 120, limits=limits), simulated.has_winner) <= 0.05
    assert share(races([0] * 20, 20, limits=limits), simulated.has_winner) <= 0.05


def test_the_best_is_seldom_dropped_and_the_worse_seldom_close_enough():
    assert share(races([0.01, 0, 0, 0], 300, limits=[80]), simulated.first_is_dropped) <= 0.025
    assert share(races([0.51, 0], 300, within=0.5), simulated.worse_is_within) <= 0.05


def test_one_of_twenty_raised_by_one_deviation_is_found_cheaply():
    found = races([1] + [0] * 19, 60)
    assert share(found, simulated.first_wins) >= 0.95
    assert np.mean([result.runs for result in found]) <= 1300


def test_twelve_that_lie_apart_cost_a_third_of_equal_seeds():
    found = races(2.75 - np.arange(12) / 2, 60)
    assert sum(result.runs for result in found) <= sum(12 * result.seeds for result in found) / 3


@pytest.mark.parametrize(("means", "within"), [([0.5, 0], None), ([0, 0], 0.5)])
def test_on_normal_scores_the_guard_costs_little(means, within):
    guarded, plain = (races(means, 100, within, kind=kind) for kind in (Sample, Unguarded))
    assert sum(each.runs for each in guarded) <= 1.3 * sum(each.runs for each in plain)
