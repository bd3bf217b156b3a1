"""Solves x = b + γ·P·x, where P is the transition matrix of one policy."""

import numpy as np
from scipy import sparse

from qsweep_algos.mdp.finite import Floats, Ints

PRECISION = 1e-11


def discounted_sum(matrix: sparse.csr_array, rows: Ints, b: Floats, gamma: float) -> Floats:
    """x, where P is `matrix[rows]`. The compiled path makes no copy of those rows."""
    from qsweep_algos.mdp.kernels import solve_by_blocks

    x = np.zeros(b.size)
    indptr, indices = (np.asarray(part, np.int64) for part in (matrix.indptr, matrix.indices))
    if solve_by_blocks(indptr, indices, matrix.data, rows, b.astype(float), float(gamma), x):
        return x
    if not (scale := np.abs(b).max()):
        return np.zeros(b.size)
    # Scaled, because SciPy takes small numbers for a breakdown.
    return scale * _by_products(gamma * matrix[rows], b / scale, gamma)


def _by_products(step: sparse.csr_array, b: Floats, gamma: float) -> Floats:
    system = sparse.eye_array(b.size, format="csr") - step
    # Krylov's method needs a few dozen products if the chain mixes fast, as on a random graph.
    with np.errstate(all="ignore"):  # On one that drifts, it may break down.
        x, status = sparse.linalg.bicgstab(system, b, rtol=PRECISION / 100, atol=0, maxiter=80)
    if status == 0 and np.abs(system @ x - b).max() <= PRECISION * np.abs(x).max():
        return x
    sweeps = int(-np.log(PRECISION) / (1 - gamma))
    if _bandwidth(system) ** 3 < sweeps * step.nnz:  # LU costs about a narrowest cut, cubed.
        return sparse.linalg.spsolve(system.tocsc(), b)
    x, term = b.copy(), b
    while np.abs(term).max() > PRECISION * (1 - gamma):
        term = step @ term
        x += term
    return x


def _bandwidth(system: sparse.csr_array) -> int:
    rank, entries = np.argsort(sparse.csgraph.reverse_cuthill_mckee(system)), system.tocoo()
    return int(np.abs(rank[entries.row] - rank[entries.col]).max())
