"""Exact values: hard and soft Q*, the value of a policy, and a learner's distance from them."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from qsweep_algos.errors import InputError, suggestion
from qsweep_algos.mdp.finite import SUM_TOLERANCE, FiniteMDP, Floats, Mask
from qsweep_algos.mdp.linear import discounted_sum

Form = Literal["entropy", "kl"]

RESIDUAL = 1e-13  # the Bellman residual at which values count as exact, as a share of the largest
MAX_ROUNDS = 200
NO_PRIOR = np.ones(1)


@dataclass(frozen=True, eq=False)
class Solution:
    q: Floats  # (states, actions); −inf for an illegal action
    v: Floats  # (states,); soft values if there is a temperature
    value: float  # of the start distribution


def check_gamma(gamma: float) -> None:
    if not 0 <= gamma < 1:
        raise InputError(
            f"gamma must be at least 0 and below 1, not {gamma:g}: exact values need discounting",
            ("config", "gamma"),
        )


def solve(
    mdp: FiniteMDP,
    gamma: float,
    temperature: float | None = None,
    form: Form = "entropy",
    prior: ArrayLike | None = None,
) -> Solution:
    """Q*, or with a temperature τ the fixed point of the soft operator. Results are cached.

    `entropy` has v = τ·log Σ exp(q/τ), and `kl` has v = τ·log Σ prior·exp(q/τ). The prior is
    (actions,) or (states, actions), and uniform by default. Where some actions are illegal, the
    sums and the prior are over the legal ones.
    """
    check_gamma(gamma)
    if form not in ("entropy", "kl"):
        raise InputError(f"unknown form {form!r}. {suggestion(form, ('entropy', 'kl'))}")
    if temperature is not None and not 0 <= temperature < np.inf:
        raise InputError(f"the temperature must be finite and not negative, not {temperature:g}")
    weights = np.ones(mdp.actions)
    if form == "kl":
        weights = weights / mdp.actions if prior is None else _policy("prior", mdp, prior)
    elif prior is not None:
        raise InputError("a prior needs the form kl", ("config", "prior"))
    if mdp.legal is not None:
        weights = weights * mdp.legal
        if not (mass := weights.sum(axis=1, keepdims=True)).all():
            message = f"the prior gives no weight to any legal action of state {mass.argmin()}"
            raise InputError(message, ("config", "prior"))
        weights = weights / mass if form == "kl" else weights
    return _solve(mdp, gamma, temperature or 0.0, weights.tobytes())


def backup(continuing: sparse.csr_array, rewards: Floats, gamma: float, v: Floats) -> Floats:
    """Q = R + γ·E[v(s')], with nothing after an ending."""
    return rewards + gamma * (continuing @ v).reshape(rewards.shape)


def improve(q: Floats, temperature: float, weights: Floats) -> tuple[Floats, Floats]:
    """The best policy against `q`, and its values τ·log Σ weights·exp(q/τ). τ = 0 is the limit."""
    q = np.where(weights > 0, q, -np.inf)
    states, best = np.arange(len(q)), q.argmax(axis=1)
    top = q[states, best]
    if not temperature:
        return np.eye(q.shape[1])[best], top
    with np.errstate(over="ignore"):  # A tiny temperature gives −inf, whose exp is rightly 0.
        mass = weights * np.exp((q - top[:, None]) / temperature)
    total = mass.sum(axis=1)
    return mass / total[:, None], top + temperature * np.log(total)


def transitions_under(continuing: sparse.csr_array, policy: Floats) -> sparse.csr_array:
    """(states, states): where a policy of probabilities leads."""
    pairs, (states, actions) = np.flatnonzero(policy), policy.shape
    weights = (policy.ravel()[pairs], (pairs // actions, pairs))
    return sparse.csr_array(weights, shape=(states, policy.size)) @ continuing


def fixed_point(
    continuing: sparse.csr_array,
    rewards: Floats,
    gamma: float,
    v: Floats,
    temperature: float = 0.0,
    weights: Floats = NO_PRIOR,
) -> tuple[Floats, Floats]:
    """The optimal (q, v), from a first guess at v.

    This is policy iteration, written as Newton's method so that it serves hard and soft values.
    """
    for round_ in range(MAX_ROUNDS):
        q = backup(continuing, rewards, gamma, v)
        policy, better = improve(q, temperature, weights)
        # The log of a sum near 1 is rounded by about 1e-16, and τ multiplies that.
        scale = max(np.abs(q).max(), np.abs(v).max(), temperature / 100)
        if np.abs(better - v).max() <= RESIDUAL * scale:
            return q, better
        v = v + _accumulate(continuing, gamma, policy, better - v)
        # In a long corridor a round corrects one more state. So does a sweep, for far less.
        for _ in range(round_**2):
            v = improve(backup(continuing, rewards, gamma, v), temperature, weights)[1]
    raise InputError(f"the values do not settle at gamma = {gamma!r}; try one further from 1")


def as_probabilities(mdp: FiniteMDP, policy: ArrayLike) -> Floats:
    """(states, actions), from that or from one action for each state."""
    array = np.asarray(policy)
    if array.ndim == 2:
        return _policy("policy", mdp, array)
    if array.shape != (mdp.states,) or not np.isin(array, np.arange(mdp.actions)).all():
        raise InputError(
            f"a policy gives each of the {mdp.states:,} states an action "
            f"from 0 to {mdp.actions - 1}, or a row of probabilities"
        )
    return np.eye(mdp.actions)[array.astype(np.int64)]


def evaluate_policy(mdp: FiniteMDP, gamma: float, policy: ArrayLike) -> Floats:
    """V^π, for an action in each state or for probabilities (states, actions)."""
    check_gamma(gamma)
    mix = as_probabilities(mdp, policy)
    _check_legal(mdp, mix > 0)
    return _value(mdp, gamma, mix)


def q_error(mdp: FiniteMDP, q: ArrayLike, q_star: Floats) -> Floats:
    """The largest |q − q_star| over live, legal pairs, for each of `q` (..., states, actions)."""
    counted = mdp.live[:, None] & (np.ones(mdp.actions, bool) if mdp.legal is None else mdp.legal)
    return np.abs(np.asarray(q)[..., counted] - q_star[counted]).max(axis=-1, initial=0.0)


def regret(mdp: FiniteMDP, gamma: float, actions: ArrayLike) -> Floats:
    """V* − V^π from the start distribution, for each policy of `actions` (..., states).

    It is summed from the gaps V* − Q* along the policy's way, so it is never negative, and is
    exactly 0 for an optimal policy.
    """
    chosen = np.asarray(actions, np.int64)
    if chosen.shape[-1:] != (mdp.states,) or chosen.min() < 0 or chosen.max() >= mdp.actions:
        raise InputError(f"expected actions below {mdp.actions} for {mdp.states:,} states")
    if mdp.legal is not None:
        _check_legal(mdp, chosen[..., None] == np.arange(mdp.actions))
    gaps = _gaps(mdp, gamma)
    pairs = chosen.reshape(-1, mdp.states) + np.arange(mdp.states) * mdp.actions
    # Summed by NumPy, since the last bit of a BLAS product depends on the processor.
    losses = (discounted_sum(mdp.continuing, rows, gaps[rows], gamma) for rows in pairs)
    totals = [(mdp.start * loss).sum() for loss in losses]
    return np.maximum(totals, 0.0).reshape(chosen.shape[:-1])


@lru_cache(maxsize=8)
def _gaps(mdp: FiniteMDP, gamma: float) -> Floats:
    best = solve(mdp, gamma)
    gaps = best.v[:, None] - best.q
    tied = gaps <= 10 * RESIDUAL * np.abs(best.v).max()
    return np.where(tied | ~mdp.live[:, None], 0.0, gaps).ravel()


@lru_cache(maxsize=8)
def _solve(mdp: FiniteMDP, gamma: float, temperature: float, packed_weights: bytes) -> Solution:
    weights = np.frombuffer(packed_weights).reshape(-1, mdp.actions)
    # Under the uniform policy every state feels every reward, which points the first policy well.
    guess = _value(mdp, gamma, np.full((mdp.states, mdp.actions), 1 / mdp.actions))
    q, v = fixed_point(mdp.continuing, mdp.expected_reward, gamma, guess, temperature, weights)
    if mdp.legal is not None:
        q[~mdp.legal] = -np.inf
    q.flags.writeable = v.flags.writeable = False
    return Solution(q, v, float((mdp.start * v).sum()))


def _check_legal(mdp: FiniteMDP, taken: Mask) -> None:
    if mdp.legal is not None and (wrong := taken & ~mdp.legal & mdp.live[:, None]).any():
        state, action = np.argwhere(wrong)[0, -2:]
        raise InputError(f"the policy takes action {action} in state {state}, where it is illegal")


def _value(mdp: FiniteMDP, gamma: float, policy: Floats) -> Floats:
    return _accumulate(mdp.continuing, gamma, policy, (policy * mdp.expected_reward).sum(axis=1))


def _accumulate(continuing: sparse.csr_array, gamma: float, policy: Floats, paid: Floats) -> Floats:
    return discounted_sum(transitions_under(continuing, policy), np.arange(paid.size), paid, gamma)


def _policy(name: str, mdp: FiniteMDP, values: ArrayLike) -> Floats:
    array = np.asarray(values, np.float64)
    if array.shape not in ((mdp.actions,), (mdp.states, mdp.actions)):
        raise InputError(
            f"the {name} has shape {array.shape}, but there are {mdp.states:,} states "
            f"and {mdp.actions} actions",
            ("config", name),
        )
    sums = array.sum(axis=-1, keepdims=True)
    if not ((array >= 0).all() and (np.abs(sums - 1) <= SUM_TOLERANCE).all()):
        raise InputError(f"the {name} must be probabilities that sum to 1", ("config", name))
    return array / sums
