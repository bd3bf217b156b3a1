"""The promises that only a simulation can check. `benchmarks.selection` runs longer ones."""

import numpy as np
import pytest
from benchmarks.selection import coverage, winners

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
    # The rate is 5% by design, and 2,000 draws measure it to within 1%.
    assert 0.04 <= 1 - winners([0, 0], 5, 2000).count(None) / 2000 <= 0.06


def test_one_of_twenty_raised_by_three_deviations_is_named():
    assert winners([0] * 19 + [3], 10, 200).count("19") >= 180
