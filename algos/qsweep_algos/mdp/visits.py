"""Where a policy spends its time."""

import numpy as np
from scipy import sparse

from qsweep_algos.mdp.finite import Floats


def occupancy(chain: sparse.csr_array, start: Floats, gamma: float) -> Floats:
    """(1 − γ)·Σ γᵗ·start·chainᵗ."""
    return (1 - gamma) * _visits(gamma * chain, start)


def stationary(chain: sparse.csr_array, start: Floats) -> Floats:
    """The long-run share of time in each state, from `start`. The chain may be reducible."""
    _, block = sparse.csgraph.connected_components(chain, connection="strong")
    tails, heads = chain.nonzero()
    transient = np.isin(block, block[tails[block[tails] != block[heads]]])
    # All that ever arrives in each recurrent state: the visits, if a walk stopped on arrival.
    arrivals = _visits(sparse.diags_array(transient * 1.0) @ chain, start)
    shares = np.zeros(start.size)
    for label in np.unique(block[~transient & (arrivals > 0)]):
        members = np.flatnonzero(block == label)
        inside = chain[members][:, members]
        # Time is shared as the visits are between two returns to one state.
        elsewhere = sparse.diags_array((np.arange(members.size) > 0) * 1.0)
        tour = _visits(inside @ elsewhere, np.eye(1, members.size)[0])
        shares[members] = arrivals[members].sum() * tour / tour.sum()
    return shares


def _visits(chain: sparse.csr_array, start: Floats) -> Floats:
    """Σ start·chainᵗ, for a chain that leaks. Exactly 0 in the states that it never enters."""
    size = start.size
    graph = sparse.vstack([chain, sparse.csr_array(start[None])], "csr")
    graph.resize(size + 1, size + 1)
    graph.eliminate_zeros()
    seen = sparse.csgraph.breadth_first_order(graph, size, return_predecessors=False)[1:]
    system = sparse.eye_array(seen.size) - graph[seen][:, seen].T
    visits = np.zeros(size)
    visits[seen] = np.maximum(sparse.linalg.spsolve(system.tocsc(), start[seen]), 0)
    return visits
