"""Estimates and tests against SciPy's, and against naive twins."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import stats

from qsweep.stats import estimates, significance
from qsweep.stats.slopes import fitted_slope

tables = arrays(
    float, st.tuples(st.integers(1, 9), st.integers(1, 4)), elements=st.floats(-1e3, 1e3)
)


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def test_mean_interval_is_students_and_skips_what_is_not_finite():
    x = normal(3, 7)
    expected = stats.ttest_1samp(x, 0, axis=1).confidence_interval()
    padded = np.hstack([x, np.full((3, 1), np.nan), np.full((3, 1), np.inf)])
    np.testing.assert_allclose(estimates.mean_interval(padded), [x.mean(axis=1), *expected])
    np.testing.assert_allclose(estimates.mean(x[:1].T).interval[1:], np.array(expected)[:, 0])


def test_one_seed_has_no_interval():
    np.testing.assert_array_equal(estimates.mean_interval([4.0]), [4, np.nan, np.nan])
    for statistic in (estimates.mean, estimates.iqm):
        np.testing.assert_array_equal(statistic(np.array([[3.0, 5]])).interval, [4, np.nan, np.nan])


def test_equal_scores_have_exactly_their_value():
    for statistic in (estimates.mean, estimates.iqm):
        assert statistic(np.full((7, 1), 0.1)).interval == (0.1, 0.1, 0.1)


@given(tables)
def test_iqm_is_scipys_trimmed_mean_and_lies_in_its_interval(scores):
    value, low, high = estimates.iqm(scores).interval
    assert value == pytest.approx(stats.trim_mean(scores, 0.25, axis=None), abs=1e-9)
    assert len(scores) == 1 or low <= value <= high


def test_iqm_ignores_a_huge_outlier():
    scores = np.array([[1.0], [2], [3], [4], [5], [6], [1e200]])
    assert estimates.iqm(scores).value == pytest.approx(4)


def test_tasks_count_equally_whatever_their_runs():
    scores = np.array([[0, 0, 0, 0, 0, 0], [1, 1, *[np.nan] * 4]]).T
    assert estimates.mean(scores).value == 0.5
    assert estimates.iqm(scores).value == pytest.approx(0.5)


def test_iqm_interval_is_the_stratified_bootstraps_when_runs_are_many():
    scores = np.exp(normal(60, 4) + np.arange(4))
    naive = stats.bootstrap(
        tuple(scores.T),
        lambda *tasks, axis: stats.trim_mean(np.concatenate(tasks, axis=axis), 0.25, axis=axis),
        method="percentile",
        rng=1,
    ).confidence_interval
    ours = estimates.iqm(scores, resamples=10_000).interval[1:]
    np.testing.assert_allclose(ours, naive, atol=0.04 * (naive.high - naive.low))


def test_differences_between_tasks_are_not_noise():
    scores = normal(5, 3)
    _, low, high = estimates.mean(scores).interval
    _, far_low, far_high = estimates.mean(scores + np.array([0, 100, 1000])).interval
    assert far_high - far_low == pytest.approx(high - low)


def test_copies_of_one_task_on_shared_streams_add_no_certainty():
    once = normal(5, 1)
    copied = estimates.mean(np.tile(once, 4), linked=True)
    assert copied.interval == pytest.approx(estimates.mean(once).interval)


def test_profile_is_the_share_of_runs_above_each_threshold():
    share, low, high = estimates.profile(np.array([[0.0, 2], [1, 3]]), np.array([-1, 0.5, 2, 9]))
    assert share.tolist() == [1, 0.75, 0.25, 0]
    assert (low <= share).all() and (share <= high).all() and low[1] < high[1]


def test_leads_are_the_paired_and_the_welch_t_tests():
    a, b, c = normal(6, 1) + 1, normal(6, 1, seed=1), 3 * normal(9, 1, seed=2)
    paired = significance.lead(estimates.mean(a), estimates.mean(b), paired=True)
    assert paired.p_value == pytest.approx(stats.ttest_rel(a, b, alternative="greater").pvalue[0])
    welch = stats.ttest_ind(a, c, equal_var=False, alternative="greater").pvalue[0]
    unpaired = significance.lead(estimates.mean(a), estimates.mean(c), paired=False)
    assert unpaired.p_value == pytest.approx(welch)


def test_iqms_on_one_task_are_compared_by_yuens_test():
    a, b = normal(12, 1) + 1, 3 * normal(12, 1, seed=2)
    ours, theirs = (estimates.iqm(x, resamples=0) for x in (a, b))
    yuen = stats.ttest_ind(a, b, equal_var=False, trim=0.25)
    lead = significance.lead(ours, theirs, paired=False)
    found = lead.gap / (lead.variance * 11 / 12) ** 0.5, lead.freedom
    assert found == pytest.approx((yuen.statistic[0], yuen.df[0]))


def test_runs_that_are_repeated_add_no_certainty():
    once = normal(6, 1)
    thrice = replace(estimates.mean(np.tile(once, (3, 1))), repeats=3)
    assert thrice.interval == pytest.approx(estimates.mean(once).interval)


def test_divergence_is_judged_by_fishers_test():
    expected = stats.fisher_exact([[3, 2], [0, 7]], alternative="greater").pvalue
    assert significance.divergence_p_value(7, 5, 3) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("p_values", "picked_from", "apart"),
    [
        ([0.024], 1, [True]),
        ([0.026], 1, [False]),
        ([0.024], 2, [False]),
        ([0.024, 0.016], 1, [True, True]),
        ([0.024, 0.017], 1, [False, False]),
        ([0.5, 0.001], 1, [False, True]),
    ],
)
def test_the_step_down_counts_the_leader(p_values, picked_from, apart):
    found = significance.told_apart(lambda i, level: p_values[i] <= level, len(apart), picked_from)
    assert [rival in found for rival in range(len(apart))] == apart


def test_the_probability_of_improvement_counts_pairs():
    rng = np.random.default_rng(0)
    ours, theirs = rng.integers(4, size=(7, 3)) + 0.0, rng.integers(3, size=(5, 3)) + 0.0
    pairs = np.sign(ours[:, None] - theirs[None]).mean() / 2 + 0.5
    assert significance.probability_of_improvement(ours, theirs) == pytest.approx(pairs)


def test_the_risk_over_all_looks_is_the_sum_of_their_levels():
    levels = [significance.level_after(earlier) for earlier in range(200)]
    assert np.cumsum(levels) == pytest.approx([significance.risk_after(n) for n in range(200)])
    assert levels[0] == 0.05 and sum(levels) < 0.075


def test_very_many_scores_get_the_bootstraps_interval_without_it(monkeypatch):
    scores = np.random.default_rng(0).lognormal(size=(400, 5))
    _, low, high = estimates.iqm(scores).interval
    monkeypatch.setattr(estimates, "_MOST_DRAWS", 0)
    assert estimates.iqm(scores).interval[1:] == pytest.approx((low, high), abs=(high - low) / 20)


def test_a_slope_is_fitted_to_the_last_tenfold_of_steps():
    steps = np.geomspace(1, 1e6, 25)
    curve = np.minimum(0.01, steps**-0.5)[:, None]
    assert fitted_slope(steps, curve * [1, 2, 3]) == pytest.approx((-0.5, -0.5, -0.5))
    assert np.isnan(fitted_slope(steps, 0 * curve)).all()


def test_a_slopes_interval_covers_the_true_rate():
    steps = np.geomspace(1e4, 1e5, 6)
    noise = np.exp(0.3 * normal(400, 6, 16).cumsum(axis=1) / 2)
    noise /= noise.mean(axis=(0, 2), keepdims=True)
    fits = [fitted_slope(steps, steps[:, None] ** -0.4 * one) for one in noise]
    assert 0.9 < np.mean([low < -0.4 < high for _, low, high in fits]) < 0.99
