"""The bounds of DeepMDP (Gelada et al. 2019), each beside the true quantity that it bounds.

They cover the live states. An ending is a move to an added unpaid state, in both MDPs.
"""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import scipy
from numpy.typing import ArrayLike
from scipy import sparse

from qsweep_algos.errors import InputError, suggestion
from qsweep_algos.mdp import visits
from qsweep_algos.mdp.bisimulation import bisimulate, takes_seconds
from qsweep_algos.mdp.distances import DISTANCES, Wasserstein
from qsweep_algos.mdp.finite import FiniteMDP, Floats, Ints
from qsweep_algos.mdp.latent_model import LatentModel
from qsweep_algos.mdp.planning import (
    as_probabilities,
    backup,
    check_gamma,
    evaluate_policy,
    solve,
    transitions_under,
)

MAX_STATES = 3_000  # live or latent; every pair of them is compared

Status = Literal["holds", "vacuous", "assumption fails", "not computed", "violated"]


@dataclass(frozen=True)
class Bound:
    """A bound on many pairs of states shows the pair on which it is tightest."""

    statement: str
    status: Status
    true: float | None = None
    bound: float | None = None
    trivial: float | None = None  # what is known without the model; a bound no lower is vacuous
    informative: float = 0.0  # the share of the cases in which the bound is below `trivial`
    reason: str = ""  # why there is no bound


@dataclass(frozen=True, eq=False)
class Certificate:
    gamma: float
    distance: str
    reward_loss: float  # L_R
    transition_loss: float  # L_P
    local_reward_loss: float
    local_transition_loss: float
    reward_constant: float  # K_R
    transition_constant: float  # K_P, always by Wasserstein's distance
    value_constant: float  # K_V of the policy, in the seminorm that matches `distance`
    ending_distance: float | None  # from every latent point; None if nothing ends
    episodic: bool  # if so, ξ is the discounted occupancy, and else the stationary distribution
    reward_losses: Floats  # (live states, actions)
    transition_losses: Floats
    bounds: dict[str, Bound]

    @property
    def contracts(self) -> bool:
        """γ·K_P < 1, which the bounds that use K* assume."""
        return self.gamma * self.transition_constant < 1


def check_size(states: int) -> None:
    if states > MAX_STATES:
        raise InputError(f"a certificate is limited to {MAX_STATES:,} states, not {states:,}")


def certify(
    mdp: FiniteMDP,
    model: LatentModel,
    gamma: float,
    distance: str = "wasserstein",
    policy: ArrayLike | None = None,
) -> Certificate:
    """`distance` is `wasserstein`, `total_variation` or `energy`.

    `policy` is a latent policy, as actions or probabilities; by default the model's optimal one.
    """
    check_gamma(gamma)
    if distance not in DISTANCES:
        raise InputError(f"unknown distance {distance!r}. {suggestion(distance, DISTANCES)}")
    if (model.encoding.size, model.mdp.actions) != (mdp.states, mdp.actions):
        raise InputError(
            f"the model encodes {model.encoding.size:,} states and has {model.mdp.actions} "
            f"actions, which does not fit {mdp!r}"
        )
    if not mdp.live.any():
        raise InputError("every episode of this MDP ends before its first choice")
    check_size(max(int(mdp.live.sum()), model.mdp.states))
    return _Audit(mdp, model, gamma, distance, policy).certificate()


@dataclass(frozen=True)
class _Values:
    """Of one latent policy: true ones at the live states, and latent ones at every point."""

    policy: Floats  # (all true states, actions)
    q: Floats
    v: Floats
    latent_q: Floats
    latent_v: Floats

    @property
    def latent(self) -> Floats:
        return np.column_stack([self.latent_v, self.latent_q])


class _Audit:
    def __init__(
        self,
        mdp: FiniteMDP,
        model: LatentModel,
        gamma: float,
        distance: str,
        policy: ArrayLike | None,
    ) -> None:
        self.mdp, self.model, self.gamma, self.name = mdp, model, gamma, distance
        self.live = live = np.flatnonzero(mdp.live)
        self.phi = model.encoding[live]
        leaves = mdp.terminated | ~mdp.live[mdp.next_state]
        self.episodic = bool(leaves[mdp.live[mdp.pair // mdp.actions]].any())
        self.ends = self.episodic or bool(model.mdp.terminated.any())

        metric = scipy.spatial.distance.squareform(scipy.spatial.distance.pdist(model.points))
        self.ending_distance = DISTANCES[distance].ending_distance(metric) if self.ends else None
        self.points = size = len(metric) + self.ends
        metric = np.pad(metric, (0, int(self.ends)), constant_values=self.ending_distance or 0)
        metric[-1, -1] = 0
        self.distance, self.lipschitz = DISTANCES[distance](metric), Wasserstein(metric)
        self.apart = metric[np.ix_(self.phi, self.phi)]  # d(φs₁, φs₂)

        latent_moves, latent_rewards = model.mdp.with_ending()
        self.latent_moves = latent_moves[: size * mdp.actions, :size]
        self.latent_rewards = latent_rewards[:size]
        image = np.append(np.where(mdp.live, model.encoding, size - 1), size - 1)
        encode = sparse.csr_array((np.ones(image.size), (np.arange(image.size), image)))
        true_moves = mdp.with_ending()[0][self._pairs(live)] @ encode
        losses = self.distance.between(true_moves, self.latent_moves[self._pairs(self.phi)])
        self.transition_losses = losses.reshape(live.size, -1)
        self.reward_losses = np.abs(mdp.expected_reward[live] - self.latent_rewards[self.phi])

        self.optimal = self._values(solve(model.mdp, gamma).q.argmax(axis=1))
        self.given = self.optimal if policy is None else self._values(policy)
        # The best and the worst policy set the scale on which a bound says something. Every value
        # lies in their span, so a constant guess is never wrong by more than half of it.
        self.best, negated = solve(mdp, gamma), solve(replace(mdp, reward=-mdp.reward), gamma)
        self.span = float(self.best.q[live].max() + negated.q[live].max())
        self.worst_loss = float((self.best.v + negated.v)[live].max())

    def certificate(self) -> Certificate:
        gamma, given = self.gamma, self.given
        k_r = self.lipschitz.seminorm(self.latent_rewards)
        k_p = self.lipschitz.transition_constant(self.latent_moves)
        k_v = self.distance.seminorm(given.latent)
        l_r, l_p = float(self.reward_losses.max()), float(self.transition_losses.max())
        xi = self._xi()
        weights = xi[:, None] * given.policy[self.live]
        local_r = float((weights * self.reward_losses).sum())
        local_p = float((weights * self.transition_losses).sum())
        b = (l_r + gamma * k_v * l_p) / (1 - gamma)
        local_b = (local_r + gamma * k_v * local_p) / (1 - gamma)

        errors = np.abs(given.q - given.latent_q[self.phi])
        where = self.mdp.start[self.live] if self.episodic else xi
        mean_error = where @ (given.policy[self.live] * errors).sum(axis=1)
        # Whatever the distance, it is a Lipschitz constant that turns d(φs₁, φs₂) into value.
        slope = self.lipschitz.seminorm(given.latent) * self.apart
        seen = np.flatnonzero(xi > 1e-300)
        rarity = 1 / xi[seen]
        loss = float((self.best.v[self.live] - self.optimal.v).max())
        k_optimal = self.distance.seminorm(self.optimal.latent)
        bounds = {
            "value_difference": _judge("|Q − Q̄| ≤ B", errors.max(), b, self.span / 2),
            "suboptimality": _judge(
                "V* − V ≤ 2(L_R + γ·K_V·L_P)/(1−γ)",
                loss,
                2 * (l_r + gamma * k_optimal * l_p) / (1 - gamma),
                self.worst_loss,
            ),
            "representation": _judge(
                "|Q(s₁) − Q(s₂)| ≤ K_V·d + 2B",
                scipy.spatial.distance.pdist(given.q, "chebyshev"),
                _condensed(slope) + 2 * b,
                self.span,
            ),
            "local_value_difference": _judge(
                f"E_{'start' if self.episodic else 'ξ'} |Q − Q̄| ≤ B_ξ",
                mean_error,
                local_b,
                self.span / 2,
            ),
            "local_representation": _judge(
                "|V(s₁) − V(s₂)| ≤ K_V·d + B_ξ·(1/ξ₁ + 1/ξ₂)",
                scipy.spatial.distance.pdist(given.v[seen, None], "chebyshev"),
                _condensed(slope[np.ix_(seen, seen)] + local_b * (rarity[:, None] + rarity)),
                self.span,
            ),
            **self._by_contraction(k_r, k_p, l_r, l_p, loss),
        }
        return Certificate(
            gamma=gamma,
            distance=self.name,
            reward_loss=l_r,
            transition_loss=l_p,
            local_reward_loss=local_r,
            local_transition_loss=local_p,
            reward_constant=k_r,
            transition_constant=k_p,
            value_constant=k_v,
            ending_distance=self.ending_distance,
            episodic=self.episodic,
            reward_losses=self.reward_losses,
            transition_losses=self.transition_losses,
            bounds=bounds,
        )

    def _by_contraction(
        self, k_r: float, k_p: float, l_r: float, l_p: float, loss: float
    ) -> dict[str, Bound]:
        """The bounds that use K* = K_R/(1 − γK_P) in place of a measured K_V."""
        gamma, latent = self.gamma, self.optimal.latent
        statements = {
            "lipschitz_values": "K_V ≤ K*",
            "suboptimality_by_k_star": "V* − V ≤ 2ε/(1−γ)",
            "bisimulation": "d̃ ≤ (1−γ)·K*·d + 2ε",
        }
        if not isinstance(self.distance, Wasserstein):
            reason = "it is stated for the Wasserstein loss alone"
            return {k: Bound(text, "not computed", reason=reason) for k, text in statements.items()}
        k_star = k_r / (1 - gamma * k_p) if gamma * k_p < 1 else np.nan
        epsilon = l_r + gamma * k_star * l_p
        closest = _condensed(self.distance.metric).min(initial=np.inf)
        cases: dict[str, tuple[ArrayLike, ArrayLike, float]] = {
            "lipschitz_values": (self.distance.seminorm(latent), k_star, self.span / closest),
            "suboptimality_by_k_star": (loss, 2 * epsilon / (1 - gamma), self.worst_loss),
        }
        if takes_seconds(self.mdp):
            truth = _condensed(bisimulate(self.mdp, gamma).metric[np.ix_(self.live, self.live)])
            limit = (1 - gamma) * k_star * _condensed(self.apart) + 2 * epsilon
            cases["bisimulation"] = (truth, limit, truth.max(initial=0))
        too_large = "this MDP's metric takes too long; qsweep bisim computes it"
        return {
            key: _judge(text, *cases[key])
            if key in cases
            else Bound(text, "not computed", reason=too_large)
            for key, text in statements.items()
        }

    def _pairs(self, states: Ints) -> Ints:
        return (states[:, None] * self.mdp.actions + np.arange(self.mdp.actions)).ravel()

    def _values(self, latent_policy: ArrayLike) -> _Values:
        def q_and_v(mdp: FiniteMDP, policy: Floats) -> tuple[Floats, Floats]:
            v = evaluate_policy(mdp, self.gamma, policy)
            return backup(mdp.continuing, mdp.expected_reward, self.gamma, v), v

        policy = as_probabilities(self.model.mdp, latent_policy)
        lifted = policy[self.model.encoding]
        q, v = q_and_v(self.mdp, lifted)
        latent_q, latent_v = q_and_v(self.model.mdp, policy)
        if self.ends:
            latent_q, latent_v = np.pad(latent_q, ((0, 1), (0, 0))), np.append(latent_v, 0)
        return _Values(lifted, q[self.live], v[self.live], latent_q, latent_v)

    def _xi(self) -> Floats:
        """Over the live states. What is missing from 1 has ended, and there the losses are 0."""
        chain = transitions_under(self.mdp.continuing, self.given.policy)
        if self.episodic:
            return visits.occupancy(chain, self.mdp.start, self.gamma)[self.live]
        return visits.stationary(chain, self.mdp.start)[self.live]


def _condensed(matrix: Floats) -> Floats:
    """An entry for each pair, in the order of `pdist`."""
    return scipy.spatial.distance.squareform(matrix, force="tovector", checks=False)


def _judge(statement: str, true: ArrayLike, bound: ArrayLike, trivial: float) -> Bound:
    true, bound = np.atleast_1d(true), np.atleast_1d(bound)
    true = np.where(true > 1e-13 * trivial, true, 0.0)  # The rest is rounding.
    if not true.size:
        return Bound(statement, "not computed", reason="there is no pair of states to compare")
    if np.isnan(bound).any():
        reason = "it needs γ·K_P < 1"
        return Bound(statement, "assumption fails", float(true.max()), None, trivial, 0.0, reason)
    informative = float((bound < trivial).mean())
    status: Status = "holds" if informative else "vacuous"
    slack = bound - true
    if (slack < -1e-9 * np.maximum(bound, trivial) - 1e-12).any():  # beyond rounding
        status = "violated"
    at = slack.argmin()
    return Bound(statement, status, float(true[at]), float(bound[at]), trivial, informative)
