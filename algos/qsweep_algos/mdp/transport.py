"""Exact optimal transport between many small distributions."""

import numpy as np
from scipy import sparse

from qsweep_algos.mdp.finite import Floats, Ints


def couplings(matrix: sparse.csr_array, left: Ints, right: Ints, cost: Floats) -> sparse.csr_array:
    """Row k says how much mass the cheapest plan from `matrix[left[k]]` to `matrix[right[k]]`
    moves from i to j, in column i·n + j.

    Mass that both have at one point stays there and is not listed. Under a metric `cost`, some
    optimal plan does that.
    """
    from qsweep_algos.mdp.kernels import couple

    matrix.sum_duplicates()  # which also sorts each row
    indptr, indices = (np.asarray(part, np.int64) for part in (matrix.indptr, matrix.indices))
    sizes = np.diff(indptr)
    room = int(sizes[left] @ sizes[right])
    plan = (np.empty(room), np.empty(room, np.int64), np.zeros(left.size + 1, np.int64))
    used = couple(indptr, indices, matrix.data, left, right, cost, int(sizes.max()), *plan)
    mass, columns, starts = plan
    return sparse.csr_array(
        (mass[:used].copy(), columns[:used].copy(), starts), shape=(left.size, cost.size)
    )


def wasserstein(matrix: sparse.csr_array, left: Ints, right: Ints, metric: Floats) -> Floats:
    """W₁ between the distributions `matrix[left[k]]` and `matrix[right[k]]`, for each k."""
    return couplings(matrix, left, right, metric) @ metric.ravel()
