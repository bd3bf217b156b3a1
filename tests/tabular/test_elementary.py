import numba
import numpy as np

from qsweep_algos.tabular import elementary


@numba.njit
def both(xs):
    return np.array([elementary.exp(-x) for x in xs]), np.array([elementary.log(x) for x in xs])


def test_exp_and_log_agree_with_numpys_to_the_last_places():
    near_one = 1 + np.random.default_rng(0).normal(size=10_000) * 1e-3
    x = np.concatenate(
        [np.geomspace(1e-300, 599, 100_000), np.linspace(0.1, 40, 100_000), near_one]
    )
    exps, logs = both(x)
    np.testing.assert_array_max_ulp(exps, np.exp(-x), 3)
    np.testing.assert_array_max_ulp(logs, np.log(x), 4)
    exps, logs = both(np.array([0, 601, 1e300, np.inf, np.nan, 1]))
    np.testing.assert_equal([*exps[:5], logs[5]], [1, 0, 0, 0, np.nan, 0])
