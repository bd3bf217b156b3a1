"""Random MDPs, and slow, plain solvers on full tables to check the real ones against."""

import numpy as np
import ot

from qsweep_algos import EnvSpec
from qsweep_algos.envs.exact.model import model_of
from qsweep_algos.mdp import FiniteMDP


def model(env_id, **args):
    return model_of(EnvSpec(id=env_id, args=args))


def random_rows(rng, shape, successors):
    """Distributions over the last axis, each on at most `successors` points."""
    weights = rng.dirichlet(np.ones(shape[-1]), shape[:-1])
    cut = np.sort(weights)[..., -min(successors, shape[-1]), None]
    weights = np.where(weights >= cut, weights, 0)
    return weights / weights.sum(axis=-1, keepdims=True)


def from_tables(P, R, start=None):
    """`P` has a last column for the ending."""
    states = len(R)
    s, a, t = np.nonzero(P)
    ends = t == states
    return FiniteMDP.from_outcomes(s, a, np.where(ends, s, t), P[s, a, t], R[s, a], ends, start)


def random_mdp(rng, states=6, actions=2, successors=3, ends=True):
    P = np.zeros((states, actions, states + 1))
    P[..., : states + ends] = random_rows(rng, (states, actions, states + ends), successors)
    return from_tables(P, rng.normal(size=(states, actions)))


def tables(mdp):
    """Full P and R, in which an ending is a move to a last state that absorbs, unpaid."""
    end = mdp.states
    P, R = np.zeros((end + 1, mdp.actions, end + 1)), np.zeros((end + 1, mdp.actions))
    P[end, :, end] = 1
    for s in range(mdp.states):
        for a in range(mdp.actions):
            for k in range(*mdp.indptr[s * mdp.actions + a :][:2]):
                P[s, a, end if mdp.terminated[k] else mdp.next_state[k]] += mdp.probability[k]
                R[s, a] += mdp.probability[k] * mdp.reward[k]
    return P, R


def iterated_q(mdp, gamma, value_of=lambda q: q.max(axis=1)):
    P, R = tables(mdp)
    P, R = P[:-1, :, :-1], R[:-1]
    q = np.zeros_like(R)
    for _ in range(int(30 / (1 - gamma))):
        q = R + gamma * P @ value_of(q)
    return q


def iterated_metric(mdp, gamma, sweeps):
    """The operator F, applied to 0 with POT's solver."""
    P, R = tables(mdp)
    d = np.zeros((len(R), len(R)))
    for _ in range(sweeps):
        after = np.zeros_like(d)
        for s, t in zip(*np.triu_indices(len(R), 1), strict=True):
            after[s, t] = after[t, s] = max(
                (1 - gamma) * abs(R[s, a] - R[t, a]) + gamma * ot.emd2(P[s, a], P[t, a], d)
                for a in range(mdp.actions)
            )
        d = after
    return d[:-1, :-1]
