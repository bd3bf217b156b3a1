"""The named finite MDPs, and the user's own table, as Gymnasium envs."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import Field, validate_call

from qsweep_algos.envs.builtin.listed import ListedEnv
from qsweep_algos.errors import InputError
from qsweep_algos.fields import Count, Number, Probability, Whole
from qsweep_algos.mdp.finite import FiniteMDP
from qsweep_algos.mdp.npz import load_mdp

MAX_OUTCOMES = 20_000_000
MOVES = np.array([(0, -1), (1, 0), (0, 1), (-1, 0)])  # left, down, right, up, as in FrozenLake
AtLeastTwo = Annotated[Count, Field(ge=2)]


def _as_env(build: Callable[..., FiniteMDP]) -> Callable[..., ListedEnv]:
    """A Gymnasium entry point, which checks its arguments against the annotations of `build`."""
    checked = validate_call(build)

    def make(*, render_mode: str | None = None, **args: Any) -> ListedEnv:
        if render_mode is not None:
            raise TypeError("a table of transitions has no picture to render")
        return ListedEnv(checked(**args))

    return make


@_as_env
def table(*, path: Path) -> FiniteMDP:
    return load_mdp(path)


@_as_env
def random_dense(*, states: Count = 100, actions: Count = 2, mdp_seed: Whole = 0) -> FiniteMDP:
    """Normalised uniform transition weights, and a fixed reward in [0, 10] for each pair."""
    check_outcomes(states * actions * states)
    rng = np.random.default_rng(mdp_seed)
    weights = rng.random((states, actions, states))
    weights /= weights.sum(axis=2, keepdims=True)
    return FiniteMDP.from_arrays(weights, rng.uniform(0, 10, (states, actions)))


@_as_env
def garnet(
    *, states: Count = 100, actions: Count = 4, branching: Count = 3, mdp_seed: Whole = 0
) -> FiniteMDP:
    """Each pair has `branching` distinct successors, and a fixed reward in [0, 1]."""
    if branching > states:
        raise InputError(f"branching is {branching:,}, but there are only {states:,} states")
    check_outcomes(states * actions * branching)
    rng, pairs = np.random.default_rng(mdp_seed), states * actions
    after = np.zeros((pairs, branching), np.int64)
    for taken, last in enumerate(range(states - branching, states)):  # Floyd's sampling
        drawn = rng.integers(last + 1, size=pairs)
        after[:, taken] = np.where((after[:, :taken] == drawn[:, None]).any(axis=1), last, drawn)
    probability = rng.dirichlet(np.ones(branching), pairs).ravel()
    s, a = np.divmod(np.arange(pairs).repeat(branching), actions)
    reward = rng.random(pairs).repeat(branching)
    return FiniteMDP.from_outcomes(s, a, after.ravel(), probability, reward)


@_as_env
def hard(*, gamma: Annotated[Number, Field(ge=0.25, lt=1)] = 0.9) -> FiniteMDP:
    """Five states on which Q-learning at this discount needs about (1 − γ)⁻⁴ samples."""
    stay = (4 * gamma - 1) / (3 * gamma)
    P, R = np.zeros((5, 2, 5)), np.zeros((5, 2))
    P[0, 0, 1] = P[0, 1, 2] = 1
    for s in (1, 2):
        P[s, :, s], P[s, :, s + 2], R[s] = stay, 1 - stay, 1
    return FiniteMDP.from_arrays(P, R, start=np.eye(5)[0], terminal=np.arange(5) >= 3)


@_as_env
def chain(*, states: AtLeastTwo = 10, slip: Probability = 0.1, lure: Number = 0.001) -> FiniteMDP:
    """The right end pays 1 and ends the episode. Pushing against the left end pays `lure`."""
    check_outcomes(states * 4)
    s, a, slipped = np.indices((states, 2, 2)).reshape(3, -1)
    last = states - 1
    after = np.where(s == last, last, np.maximum(s + 2 * (a ^ slipped) - 1, 0))
    reward = np.select([(after == last) & (s < last), (s == 0) & (after == 0)], [1.0, lure])
    probability = np.where(slipped, slip, 1 - slip)
    start = np.arange(states) == 0
    return FiniteMDP.from_outcomes(s, a, after, probability, reward, after == last, start)


@_as_env
def grid_world(
    *, size: AtLeastTwo | None = None, layout: list[str] | None = None, slip: Probability = 0.1
) -> FiniteMDP:
    """An open square from corner to corner, or rows of S(tart), G(oal), H(ole), `#` and `.`.

    A goal pays 1 and a hole −1, and both end the episode. A slip goes to either side of the move.
    """
    if layout is None:
        size = size or 8
        check_outcomes(size * size * 12)
        cells = np.full((size, size), ".")
        cells[0, 0], cells[-1, -1] = "S", "G"
    elif size is not None:
        raise InputError("give a size or a layout, not both")
    else:
        if len({len(row) for row in layout}) != 1:
            raise InputError("a layout is a list of rows of one length")
        if not {"S"} <= set("".join(layout)) <= set("SGH#."):
            raise InputError("a layout needs an S, and may only hold S, G, H, '#' and '.'")
        cells = np.array([list(row) for row in layout])
    kind = cells.ravel()
    s, a, turn = np.indices((cells.size, 4, 3)).reshape(3, -1)
    target = np.stack(np.unravel_index(s, cells.shape)) + MOVES[(a + turn - 1) % 4].T
    after = np.ravel_multi_index(tuple(target), cells.shape, mode="clip")
    ends = np.isin(kind, list("GH#"))  # A wall's state exists, but is never entered.
    after = np.where(ends[s] | (kind[after] == "#"), s, after)
    reward = np.where(ends[s], 0.0, ((kind == "G") * 1.0 - (kind == "H"))[after])
    probability = np.where(turn == 1, 1 - slip, slip / 2)
    start = (kind == "S") / (kind == "S").sum()
    return FiniteMDP.from_outcomes(s, a, after, probability, reward, ends[after], start)


def check_outcomes(outcomes: int) -> None:
    if outcomes > MAX_OUTCOMES:
        raise InputError(f"it would have {outcomes:,} outcomes, and the limit is {MAX_OUTCOMES:,}")
