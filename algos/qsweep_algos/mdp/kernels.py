"""The compiled loops of `linear` and `transport`, which load them, and Numba, on first use."""

import numpy as np

from qsweep_algos.compiling import compiled
from qsweep_algos.mdp.finite import Floats, Ints

MAX_BLOCK = 256  # the most mutually reachable states that are solved by dense elimination
DUST = 1e-15  # mass that rounding leaves behind


@compiled
def solve_by_blocks(
    indptr: Ints, indices: Ints, data: Floats, rows: Ints, b: Floats, gamma: float, x: Floats
) -> bool:
    """Fills x one strongly connected block at a time. False if a block is too large.

    Tarjan's search closes each block after all those that it leads to. Most greedy policies have
    only blocks of one or two states, so the work is about one pass over the outcomes.
    """
    n = b.size
    order, low, cursor = np.zeros(n, np.int64), np.zeros(n, np.int64), np.zeros(n, np.int64)
    path, stack = np.zeros(n, np.int64), np.zeros(n, np.int64)
    place = np.zeros(n, np.int64)  # on the stack, or -1 once solved
    scratch = np.empty((min(n, MAX_BLOCK), min(n, MAX_BLOCK)))
    found = top = 0
    for root in range(n):
        depth = -1 if order[root] else 0
        path[0] = root
        while depth >= 0:
            s = path[depth]
            if not order[s]:
                found += 1
                order[s] = low[s] = found
                cursor[s], place[s], stack[top] = indptr[rows[s]], top, s
                top += 1
            if cursor[s] < indptr[rows[s] + 1]:
                t = indices[cursor[s]]
                if not order[t]:  # The edge is looked at again on the way back.
                    depth += 1
                    path[depth] = t
                else:
                    cursor[s] += 1
                    if place[t] >= 0 and low[t] < low[s]:
                        low[s] = low[t]
                continue
            depth -= 1
            if low[s] < order[s]:
                continue
            base, size = place[s], top - place[s]
            if size > MAX_BLOCK:
                return False
            for i in range(size):
                u = stack[base + i]
                for j in range(size):
                    scratch[i, j] = 1.0 if i == j else 0.0
                for k in range(indptr[rows[u]], indptr[rows[u] + 1]):
                    if place[indices[k]] < 0:
                        b[u] += gamma * data[k] * x[indices[k]]
                    else:
                        scratch[i, place[indices[k]] - base] -= gamma * data[k]
            for i in range(size):  # I − γP is diagonally dominant, so it needs no pivoting.
                for below in range(i + 1, size):
                    if scratch[below, i] != 0.0:
                        factor = scratch[below, i] / scratch[i, i]
                        b[stack[base + below]] -= factor * b[stack[base + i]]
                        for j in range(i + 1, size):
                            scratch[below, j] -= factor * scratch[i, j]
            for i in range(size - 1, -1, -1):
                u = stack[base + i]
                for j in range(i + 1, size):
                    b[u] -= scratch[i, j] * x[stack[base + j]]
                x[u], place[u] = b[u] / scratch[i, i], -1
            top = base
    return True


@compiled
def couple(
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
    """Fills the CSR arrays `mass`, `columns` and `starts`, and returns how many entries it used."""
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


@compiled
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
