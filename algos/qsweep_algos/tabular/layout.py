"""The arrays and flags that the kernels are given."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Records = NDArray[Any]

RECENT_EPISODES = 100

# One seed's steps form a chain, each waiting for the last. So this many seeds take each stage of
# a step together: their chains overlap in the CPU, and the stages without branches become SIMD.
LANES = 32

ACTOR = np.dtype(
    [
        ("key", np.uint64),  # of this seed's random stream
        ("state", np.int64),
        ("length", np.int64),  # of the episode so far
        ("score", np.float64),  # its return so far
        ("episodes", np.int64),  # how many have ended
        # A ring of their returns. It also keeps two threads' actors off one cache line.
        ("recent", np.float64, (RECENT_EPISODES,)),
    ],
    align=True,
)

# One outcome of a pair, which is also one column of the pair's alias table (Walker's method).
OUTCOME = np.dtype(
    [
        ("reward", np.float64),
        ("next_state", np.int32),
        ("terminated", np.int32),
        ("keep", np.uint32),  # the column yields this outcome with probability (keep + 1) / 2³²,
        ("alias", np.int32),  # and otherwise the one this many places on
    ],
    align=True,
)


class Sampler(NamedTuple):
    """Row s·A + a holds a pair's outcomes, and the last row the start states."""

    indptr: Ints
    outcomes: Records
    time_limit: int  # 0 for none


class Population(NamedTuple):
    """All that training changes. Tables are (seeds, S, A), and empty where a variant has no use."""

    actors: Records
    q: Floats
    visits: Ints
    other_q: Floats  # Double Q's second table, Speedy Q's previous one, or the average
    other_visits: Ints  # of Double Q's second table

    def part(self, members: slice) -> "Population":
        return Population._make(array[members] for array in self)


class Rule(NamedTuple):
    """The settings for a run of steps. Schedules are tables, by step of the run or by `slot`."""

    gamma: float
    weights: Floats  # (S, A): w in the policy ∝ w·exp(q/τ), and in v = τ·log Σ w·exp(q/τ)
    masked: bool  # whether a weight may be 0, which makes its action illegal
    slot_bits: int
    double: bool
    speedy: bool
    averaged: bool
    soft: bool
    boltzmann: bool
    step_size_by_visits: bool
    exploration_by_visits: bool
    weights_by_member: bool = False  # (seeds, A), for the state in which each seed's env stands
    step_size: Floats = np.zeros(0)
    exploration: Floats = np.zeros(0)  # ε, or Boltzmann's temperature
    temperature: Floats = np.zeros(0)
    first_step: int = 0  # how many steps came before
    steps: int = 0


def greedy(q: Floats, legal: Any = None) -> Ints:
    """The first of the best legal actions, for each row of `q`."""
    return (q if legal is None else np.where(legal, q, -np.inf)).argmax(axis=-1)


# A schedule that counts visits needs α(n) for any n at any time. Its table has a slot for every n
# below 2^SLOT_BITS, and above that one for each value of n's leading SLOT_BITS bits. So it stays
# under 4 MB however long the run, and n is off by less than one part in 2^SLOT_BITS.
SLOT_BITS = 14
EXACT_SLOT_BITS = 62  # a slot for every n, as a user's function needs: it may have any shape


def slot_counts(largest: int) -> Floats:
    """The count in the middle of each slot, for all counts up to `largest`."""
    half = 1 << (SLOT_BITS - 1)
    widths = 2.0 ** np.arange(1, largest.bit_length() - SLOT_BITS + 1)[:, None]
    middles = np.arange(half, 2 * half) * widths + (widths - 1) / 2
    return np.concatenate([[1], np.arange(1, 2 * half), middles.ravel()])
