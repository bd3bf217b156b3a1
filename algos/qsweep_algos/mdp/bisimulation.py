"""The coarsest bisimulation of a finite MDP, its quotient, and the exact bisimulation metric.

The metric is the fixed point of F(d)(s, t) = max_a (1−γ)·|R(s,a) − R(t,a)| + γ·W_d(P(s,a), P(t,a)),
after Ferns, Panangaden and Precup (2004). An ending is a move to an added absorbing, unpaid state.
"""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np
import scipy
from scipy import sparse

from qsweep_algos.errors import InputError
from qsweep_algos.mdp.finite import FiniteMDP, Floats, Ints
from qsweep_algos.mdp.planning import backup, check_gamma, fixed_point
from qsweep_algos.mdp.transport import couplings

MAX_STATES = 5_000  # the metric is a dense matrix
MAX_SIZE = 20_000_000  # classes × outcomes of the quotient, which bounds the couplings' memory
TOLERANCE = 1e-12  # rewards (as a share of the largest) or probabilities this close are equal
BATCH_CELLS = 500_000  # of transport problems between two reports of progress

Progress = Callable[[str, float], None]
"""Is told what is being done, and the share of it that is finished."""


@dataclass(frozen=True, eq=False)
class Bisimulation:
    metric: Floats  # (states, states)
    classes: Ints  # the class of each state, numbered in order of first appearance
    quotient: FiniteMDP  # whose states are the classes


def bisimulate(mdp: FiniteMDP, gamma: float, progress: Progress | None = None) -> Bisimulation:
    """Raises `InputError` past 5,000 states, or 20 million classes × outcomes of the quotient."""
    check_gamma(gamma)
    if mdp.states > MAX_STATES:
        raise InputError(
            f"the bisimulation metric is limited to {MAX_STATES:,} states, "
            f"and this MDP has {mdp.states:,}"
        )
    classes, transitions, rewards = _reduce(mdp)
    if (size := len(rewards) * transitions.nnz) > MAX_SIZE:
        raise InputError(
            f"the bisimulation metric is limited to {MAX_SIZE:,} classes × outcomes, and this MDP "
            f"has {len(rewards):,} × {transitions.nnz:,} = {size:,}"
        )
    between = _metric(transitions, rewards, gamma, progress or (lambda *_: None))
    classes = classes[: mdp.states]
    quotient = mdp.merged(np.unique(classes, return_index=True)[1], classes)
    return Bisimulation(between[np.ix_(classes, classes)], classes, quotient)


def takes_seconds(mdp: FiniteMDP) -> bool:
    """Whether `bisimulate` is quick enough to run unasked."""
    if mdp.states > MAX_STATES:
        return False
    _, transitions, rewards = _reduce(mdp)
    return transitions.nnz**2 / rewards.shape[1] <= MAX_SIZE  # about twice the transport cells


@lru_cache(maxsize=4)
def _reduce(mdp: FiniteMDP) -> tuple[Ints, sparse.csr_array, Floats]:
    """The classes, the ending's included, and the transitions and rewards among them."""
    transitions, rewards = mdp.with_ending()
    classes = _partition(transitions, rewards)
    chosen = np.unique(classes, return_index=True)[1]
    membership = sparse.csr_array((np.ones(classes.size), (np.arange(classes.size), classes)))
    rows = (chosen[:, None] * mdp.actions + np.arange(mdp.actions)).ravel()
    return classes, transitions[rows] @ membership, rewards[chosen]


def _partition(transitions: sparse.csr_array, rewards: Floats) -> Ints:
    """Groups by rewards, then splits by the probability of each group until nothing splits."""
    classes = np.zeros(len(rewards), np.int64)
    for column in rewards.T:
        classes = _split(classes, column, TOLERANCE * np.abs(rewards).max())
    # Rows are compared through a random projection, which makes a round one sort. It never splits
    # equal rows, and it misses a difference δ with a chance near TOLERANCE / δ; hence three tries.
    rng, quiet_rounds = np.random.default_rng(0), 0
    while quiet_rounds < 3:
        count = classes.max() + 1
        expected = (transitions @ rng.random(count)[classes]).reshape(rewards.shape)
        classes = _split(classes, expected @ rng.random(rewards.shape[1]), TOLERANCE)
        quiet_rounds = quiet_rounds + 1 if classes.max() + 1 == count else 0
    first = np.unique(classes, return_index=True)[1]
    return np.argsort(np.argsort(first))[classes]


def _split(classes: Ints, values: Floats, tolerance: float) -> Ints:
    """Cuts at gaps between sorted values. Rounding them could part two that differ by one bit."""
    order = np.lexsort((values, classes))
    cuts = (np.diff(classes[order]) != 0) | (np.diff(values[order]) > tolerance)
    finer = np.zeros_like(classes)
    finer[order[1:]] = np.cumsum(cuts)
    return finer


def _metric(
    transitions: sparse.csr_array, rewards: Floats, gamma: float, progress: Progress
) -> Floats:
    """Couples, freezes the couplings, solves the MDP on pairs of states that remains, and repeats.

    Each solution lies above the metric and below the one before, and there are finitely many.
    """
    states, actions = rewards.shape
    if states == 1:
        return np.zeros((1, 1))
    s, t = np.triu_indices(states, 1)
    paid = (1 - gamma) * np.abs(rewards[s] - rewards[t])
    left, right = ((side[:, None] * actions + np.arange(actions)).ravel() for side in (s, t))
    squareform = scipy.spatial.distance.squareform
    pair_of = squareform(np.arange(s.size)).ravel()
    deterministic = transitions.nnz == transitions.shape[0]
    d, gap = paid.max(axis=1), ""
    for round_ in itertools.count(1):
        coupling = partial(progress, f"Round {round_}{gap}: coupling")
        plans = _all_couplings(transitions, left, right, squareform(d), coupling)
        moves = sparse.csr_array(
            (plans.data, pair_of[plans.indices], plans.indptr), shape=(left.size, s.size)
        )
        del plans
        residual = np.abs(backup(moves, paid, gamma, d).max(axis=1) - d).max()
        if residual <= TOLERANCE * d.max():
            break
        gap = f" (error below {residual / (1 - gamma):.2g})"
        progress(f"Round {round_}{gap}: solving on {s.size:,} pairs", 1.0)
        d = fixed_point(moves, paid, gamma, d)[1]
        if deterministic:  # There is only one way to couple two points.
            break
    # Different classes are apart, even where the distance is too small for the solver to see.
    return squareform(np.maximum(d, np.finfo(float).tiny if gamma else 0.0))


def _all_couplings(
    transitions: sparse.csr_array,
    left: Ints,
    right: Ints,
    cost: Floats,
    progress: Callable[[float], None],
) -> sparse.csr_array:
    batch = max(1, int(BATCH_CELLS / (transitions.nnz / transitions.shape[0]) ** 2))
    parts = []
    for first in range(0, left.size, batch):
        progress(first / left.size)
        span = slice(first, first + batch)
        parts.append(couplings(transitions, left[span], right[span], cost))
    return sparse.vstack(parts, format="csr")
