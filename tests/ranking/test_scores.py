import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from qsweep.ranking.scores.seeds import search_score, seed_scores
from qsweep.spec.file.model import Objective

NAN, INF = math.nan, math.inf
FINAL = Objective(metric="m", mode="max")
AREA = Objective(metric="m", mode="max", summary="auc")
LOSS = Objective(metric="m", mode="min")


def rows(curves, diverged=0):
    curves = np.array(curves, dtype=float)
    return {"m": curves, "diverged": np.broadcast_to(diverged, curves.shape)}


def test_final_is_the_last_row():
    assert seed_scores(FINAL, [1, 2], rows([[9, 9], [1, 2]])).tolist() == [1, 2]


def test_area_weighs_by_steps_not_by_rows():
    # (10·1 + 90·2) / 100
    assert seed_scores(AREA, [0, 10, 100], rows([[0], [2], [2]])) == pytest.approx([1.9])
    assert seed_scores(AREA, [10], rows([[3]])).tolist() == [3]


def test_a_late_first_value_is_held_back_to_the_start():
    assert seed_scores(AREA, [0, 1, 2], rows([[NAN], [2], [4]])) == pytest.approx([2.5])


@pytest.mark.parametrize("objective", [FINAL, AREA])
def test_diverged_infinite_and_absent_values_have_no_score(objective):
    values = rows([[1, 1, NAN, 1], [1, INF, NAN, 1]], diverged=[[1, 0, 0, 0], [0, 0, 0, 0]])
    np.testing.assert_array_equal(seed_scores(objective, [1, 2], values), [NAN, NAN, NAN, 1])


def test_a_search_sees_the_mean_and_higher_is_better():
    assert search_score(FINAL, [1], rows([[10, 0, 0]])) < search_score(FINAL, [1], rows([[5] * 3]))
    assert search_score(LOSS, [1], rows([[1, 3]])) == -2


@pytest.mark.parametrize("objective", [FINAL, LOSS])
def test_divergence_ranks_below_no_value_and_both_below_any_score(objective):
    worst = -1e300 if objective.mode == "max" else 1e300
    ordered = [
        rows([[9, NAN, NAN]], diverged=[0, 1, 1]),
        rows([[9, 9, INF]]),
        rows([[NAN, NAN, NAN]]),
        rows([[worst] * 3]),
    ]
    scores = [search_score(objective, [1], values) for values in ordered]
    assert scores == sorted(set(scores))


@given(arrays(float, (3, 4)), st.sampled_from([FINAL, AREA, LOSS]))
def test_a_search_score_is_always_finite(curves, objective):
    assert math.isfinite(search_score(objective, [1, 5, 6], rows(curves)))


def test_a_trial_without_rows_has_a_finite_score():
    assert math.isfinite(search_score(FINAL, [], {}))
