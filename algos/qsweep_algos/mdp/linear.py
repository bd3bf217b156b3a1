"""Solves x = b + γ·P·x, where P is the transition matrix of one policy."""

import numpy as np
from numba import njit
from scipy import sparse
from scipy.sparse.csgraph import reverse_cuthill_mckee
from scipy.sparse.linalg import bicgstab, spsolve

from qsweep_algos.mdp.finite import Floats, Ints

MAX_BLOCK = 256  # the most mutually reachable states that are solved by dense elimination
PRECISION = 1e-11


def discounted_sum(matrix: sparse.csr_array, rows: Ints, b: Floats, gamma: float) -> Floats:
    """x, where P is `matrix[rows]`. The compiled path makes no copy of those rows."""
    x = np.zeros(b.size)
    indptr, indices = (np.asarray(part, np.int64) for part in (matrix.indptr, matrix.indices))
    if _by_blocks(indptr, indices, matrix.data, rows, np.array(b, np.float64), float(gamma), x):
        return x
    step = gamma * matrix[rows]
    system = sparse.eye_array(b.size, format="csr") - step
    # Krylov's method needs a few dozen products if the chain mixes fast, as on a random graph.
    with np.errstate(all="ignore"):  # On one that drifts, it may break down.
        x, status = bicgstab(system, b, rtol=PRECISION / 100, atol=0, maxiter=80)
    if status == 0 and np.abs(system @ x - b).max() <= PRECISION * np.abs(x).max():
        return x
    sweeps = int(-np.log(PRECISION) / (1 - gamma))
    if _bandwidth(system) ** 3 < sweeps * step.nnz:  # LU costs about a narrowest cut, cubed.
        return spsolve(system.tocsc(), b)
    x, term = b.copy(), b
    while np.abs(term).max() > PRECISION * (1 - gamma) * np.abs(b).max():
        term = step @ term
        x += term
    return x


def _bandwidth(system: sparse.csr_array) -> int:
    rank, entries = np.argsort(reverse_cuthill_mckee(system)), system.tocoo()
    return int(np.abs(rank[entries.row] - rank[entries.col]).max())


@njit(cache=True, nogil=True)
def _by_blocks(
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
