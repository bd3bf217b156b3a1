"""The promises that only a simulation can check. `benchmarks/` runs longer ones."""

import itertools
import os
from pathlib import Path

import numpy as np
import pytest
from benchmarks.racing import Unguarded
from benchmarks.selection import coverage, rankings, winners
from benchmarks.verdicts import FIELDS, contradictions, wrong_looks, wrong_races

from qsweep.stats import estimates


@pytest.mark.parametrize("statistic", [estimates.mean, estimates.iqm])
@pytest.mark.parametrize("seeds", [5, 10])
def test_intervals_cover_on_few_seeds(statistic, seeds):
    assert 0.93 <= coverage(statistic, lambda rng: rng.normal(size=(seeds, 1)), 1500) <= 0.985


def test_intervals_cover_on_a_list_of_envs():
    means = np.linspace(-2, 2, 8)
    assert 0.93 <= coverage(estimates.iqm, lambda rng: rng.normal(means, 1, (5, 8)), 600) <= 0.985


@pytest.mark.parametrize("seeds", [5, 10])
def test_twenty_equal_configurations_rarely_have_a_winner(seeds):
    assert winners([0] * 20, seeds, 200).count(None) >= 190


def test_two_equal_configurations_are_the_hardest_case():
    assert winners([0, 0], 30, 1000).count(None) >= 950


def test_one_of_twenty_equal_configurations_is_seldom_marked_behind():
    # Holm's correction holds this under 5%. Without it, it is about 25%.
    behind = [len(ranking.marked("behind")) / 20 for ranking in rankings([0] * 20, 100, 40)]
    assert np.mean(behind) <= 0.05


@pytest.mark.parametrize("aggregate", ["mean", "iqm"])
@pytest.mark.parametrize("name", list(FIELDS)[:-1])
def test_equal_and_misleading_fields_seldom_get_a_wrong_outcome(name, aggregate):
    """Over looks and races together, since each alone has few draws."""
    field = FIELDS[name]
    looks = [wrong_looks(field, 2, aggregate, seeds, 60) for seeds in (5, 10, 30)]
    races = wrong_races(field, 2, aggregate, 40, most=80)
    among_twenty = wrong_looks(field, 20, aggregate, 10, 10) + wrong_races(
        field, 20, aggregate, 5, 20
    )
    wrong = [*itertools.chain(*looks), *races, *among_twenty]
    if "in a quarter" in name:  # No rule can allow for a success that no run has shown.
        wrong = [had_shown for had_shown in wrong if had_shown]
    assert len(wrong) <= 0.05 * 235


def test_the_t_test_alone_is_fooled_by_a_rare_failure():
    field = FIELDS["Equal means; one fails in 10%"]
    assert len(wrong_races(field, 2, "mean", 40, most=80, kind=Unguarded)) > 15


@pytest.mark.skipif("QSWEEP_SHARED" not in os.environ, reason="needs the Atari 100k scores")
def test_five_real_seeds_seldom_contradict_a_hundred():
    found = contradictions(Path(os.environ["QSWEEP_SHARED"], "atari100k", "scores.csv"), "mean", 60)
    assert found.wrong.max() <= 0.05 < found.named.max()


def test_one_of_twenty_raised_by_three_deviations_is_named():
    assert winners([0] * 19 + [3], 10, 200).count("19") >= 180
