"""The race's promises, in small. `benchmarks.racing` runs longer simulations."""

import numpy as np
import pytest
from benchmarks import racing as simulated
from benchmarks.racing import races, share
from scipy import stats

from qsweep.stats import racing


def test_a_round_gives_scipys_paired_intervals():
    scores = np.random.default_rng(0).normal([[0], [9], [8.8]], 1, (3, 10))
    look = racing.judge(scores, 0.01)
    for rival in {0, 1, 2} - {look.leader}:
        ends = stats.ttest_rel(scores[look.leader], scores[rival]).confidence_interval(0.99)
        gap, half = look.gaps[rival], look.half_widths[rival]
        assert (gap - half, gap + half) == pytest.approx(tuple(ends))
    assert look.dropped.tolist() == [True, False, False]
    assert look.bound == pytest.approx(-ends.low)


def test_whoever_is_surely_behind_anyone_is_dropped():
    steady = np.array([5, 5.1, 4.9, 5, 5])
    look = racing.judge(np.array([[0, 20, 1, 9, 0], steady, steady[::-1] - 2]), 0.01)
    assert (look.leader, look.dropped.tolist()) == (0, [False, False, True])


def test_the_levels_of_all_looks_and_rivals_sum_to_five_percent():
    assert 19 * sum(racing.level_of(k, 20) for k in range(1, 10_000)) == pytest.approx(0.05, 1e-3)


@pytest.mark.parametrize(("seeds", "outcome"), [(5, None), (19, None), (20, "within")])
def test_scores_without_spread_are_close_only_from_twenty_seeds(seeds, outcome):
    for other in (500, 500 + 1e-13):
        scores = np.array([[500.0] * seeds, [other] * seeds])
        assert racing.judge(scores, 0.01).outcome(10, 100) == outcome


@pytest.mark.parametrize("limits", [(640,), (5, 6, 7, 8, 10, 15, 30, 50, 99, 200)])
def test_equals_rarely_have_a_winner_however_often_the_limit_is_raised(limits):
    # The rate is at most 5%, and 1,000 draws measure it to within 1.4%.
    assert share(races([0, 0], 1000, limits=limits), simulated.has_winner) <= 0.06
    assert share(races([0] * 20, 40, limits=limits), simulated.has_winner) <= 0.05


def test_the_best_is_seldom_dropped_and_the_worse_seldom_close_enough():
    # The rate is at most 2.5%, and 1,000 draws measure it to within 1%.
    assert share(races([0.01, 0, 0, 0], 1000, limits=[80]), simulated.first_is_dropped) <= 0.035
    assert share(races([0.51, 0], 500, within=0.5), simulated.worse_is_within) <= 0.05


def test_one_of_twenty_raised_by_one_deviation_is_found_cheaply():
    found = races([1] + [0] * 19, 200)
    assert share(found, simulated.first_wins) >= 0.95
    assert np.mean([result.runs for result in found]) <= 1300


def test_twelve_that_lie_apart_cost_a_third_of_equal_seeds():
    found = races(-np.arange(12) / 2, 200)
    assert sum(result.runs for result in found) <= sum(12 * result.seeds for result in found) / 3
