"""Exact optimal transport between many small distributions, compiled."""

import numpy as np
from numba import njit
from scipy import sparse

from qsweep_algos.mdp.finite import Floats, Ints

DUST = 1e-15  # mass that rounding leaves behind


def couplings(matrix: sparse.csr_array, left: Ints, right: Ints, cost: Floats) -> sparse.csr_array:
    """Row k says how much mass the cheapest plan from `matrix[left[k]]` to `matrix[right[k]]`
    moves from i to j, in column i·n + j.

    Mass that both have at one point stays there and is not listed. Under a metric `cost`, some
    optimal plan does that.
    """
    matrix.sum_duplicates()  # which also sorts each row
    indptr, indices = (np.asarray(part, np.int64) for part in (matrix.indptr, matrix.indices))
    sizes = np.diff(indptr)
    room = int(sizes[left] @ sizes[right])
    plan = (np.empty(room), np.empty(room, np.int64), np.zeros(left.size + 1, np.int64))
    used = _couple(indptr, indices, matrix.data, left, right, cost, int(sizes.max()), *plan)
    mass, columns, starts = plan
    return sparse.csr_array(
        (mass[:used].copy(), columns[:used].copy(), starts), shape=(left.size, cost.size)
    )


def wasserstein(matrix: sparse.csr_array, left: Ints, right: Ints, metric: Floats) -> Floats:
    """W₁ between the distributions `matrix[left[k]]` and `matrix[right[k]]`, for each k."""
    return couplings(matrix, left, right, metric) @ metric.ravel()


@njit(cache=True, nogil=True)
def _couple(
    indptr: Ints,
    indices: Ints,
    data: Floats,
    left: Ints,
    right: Ints,
    cost: Floats,
    widest: int,
    mass: Floats,
    columns: Ints,
    starts: Ints,
) -> int:
    points = np.empty((2, widest), np.int64)  # the sources, and the sinks
    amounts = np.empty((2, widest))
    prices, flow = np.empty((widest, widest)), np.empty((widest, widest))
    floats, ints = np.empty((4, widest)), np.empty((3, widest), np.int64)
    used = 0
    for k in range(left.size):
        p, p_end = indptr[left[k]], indptr[left[k] + 1]
        q, q_end = indptr[right[k]], indptr[right[k] + 1]
        m = n = 0
        while p < p_end or q < q_end:
            at_p = indices[p] if p < p_end else len(cost)
            at_q = indices[q] if q < q_end else len(cost)
            excess = 0.0
            if at_p <= at_q:
                excess += data[p]
                p += 1
            if at_q <= at_p:
                excess -= data[q]
                q += 1
            if excess > DUST:
                points[0, m], amounts[0, m] = at_p, excess
                m += 1
            elif excess < -DUST:
                points[1, n], amounts[1, n] = at_q, -excess
                n += 1
        forced = m <= 1 or n <= 1  # One source or one sink leaves no choice.
        for i in range(m):
            for j in range(n):
                prices[i, j] = cost[points[0, i], points[1, j]]
                flow[i, j] = min(amounts[0, i], amounts[1, j]) if forced else 0.0
        if not forced:
            _ship(m, n, amounts, prices, flow, floats, ints)
        for i in range(m):
            for j in range(n):
                if flow[i, j] > DUST:
                    mass[used], columns[used] = flow[i, j], points[0, i] * len(cost) + points[1, j]
                    used += 1
        starts[k + 1] = used
    return used


@njit(cache=True, nogil=True)
def _ship(
    m: int, n: int, amounts: Floats, prices: Floats, flow: Floats, floats: Floats, ints: Ints
) -> None:
    """Successive shortest paths: Dijkstra's search on reduced prices, which stay non-negative."""
    u, v, to_source, to_sink = floats[0], floats[1], floats[2], floats[3]  # duals and distances
    via_sink, via_source, settled = ints[0], ints[1], ints[2]
    for i in range(max(m, n)):
        u[i] = v[i] = 0.0
    for origin in range(m):
        while amounts[0, origin] > DUST:
            for i in range(m):
                to_source[i] = np.inf
            for j in range(n):
                to_sink[j] = prices[origin, j] - u[origin] - v[j]
                via_source[j], settled[j] = origin, 0
            to_source[origin] = 0.0
            while True:
                sink = -1
                for j in range(n):
                    if not settled[j] and (sink < 0 or to_sink[j] < to_sink[sink]):
                        sink = j
                if sink < 0:
                    return  # Every sink is full, so what is left is rounding.
                settled[sink] = 1
                if amounts[1, sink] > DUST:
                    break
                for i in range(m):  # A full sink may give back what a source has sent it.
                    if flow[i, sink] > 0.0 and to_source[i] == np.inf:
                        to_source[i], via_sink[i] = to_sink[sink], sink
                        for j in range(n):
                            length = to_source[i] + prices[i, j] - u[i] - v[j]
                            if not settled[j] and length < to_sink[j]:
                                to_sink[j], via_source[j] = length, i
            for i in range(m):
                u[i] += max(to_sink[sink] - to_source[i], 0.0)
            for j in range(n):
                v[j] -= max(to_sink[sink] - to_sink[j], 0.0)
            sent = min(amounts[0, origin], amounts[1, sink])
            i = via_source[sink]
            while i != origin:
                sent = min(sent, flow[i, via_sink[i]])
                i = via_source[via_sink[i]]
            amounts[0, origin] -= sent
            amounts[1, sink] -= sent
            i = via_source[sink]
            flow[i, sink] += sent
            while i != origin:
                j = via_sink[i]
                flow[i, j] -= sent
                i = via_source[j]
                flow[i, j] += sent
