"""A finite latent model: an MDP on points of a Euclidean space, and the encoder into it."""

from dataclasses import dataclass

import numpy as np
import scipy
from numpy.typing import ArrayLike

from qsweep_algos.errors import InputError
from qsweep_algos.mdp.finite import FiniteMDP, Floats, Ints


@dataclass(frozen=True, eq=False)
class LatentModel:
    mdp: FiniteMDP  # R̄ and P̄, over latent states; its start distribution is not used
    points: Floats  # (latent states, dimensions), all different
    encoding: Ints  # φ: the latent state of each true state. Only those of live states are used.

    def __post_init__(self) -> None:
        points, encoding = np.asarray(self.points, np.float64), np.asarray(self.encoding)
        if points.ndim not in (1, 2) or len(points) != self.mdp.states:
            raise InputError(f"points needs a row for each of the {self.mdp.states} latent states")
        points = points.reshape(len(points), -1)
        if not np.isfinite(points).all() or len(np.unique(points, axis=0)) < len(points):
            raise InputError("the latent points must be finite and all different")
        if encoding.ndim != 1 or not np.isin(encoding, np.arange(len(points))).all():
            raise InputError(f"the encoding must list latent states from 0 to {len(points) - 1}")
        object.__setattr__(self, "points", points)
        object.__setattr__(self, "encoding", encoding.astype(np.int64))

    @classmethod
    def snapped(
        cls, mdp: FiniteMDP, latents: ArrayLike, rewards: ArrayLike, next_latents: ArrayLike
    ) -> "LatentModel":
        """From a network's φ(s) (S, D), R̄ (S, A) and predicted next latents (S, A, D).

        Each prediction moves to the nearest encoded state. If that state is terminal, the model
        predicts the ending.
        """
        z, paid, predicted = (np.asarray(x, np.float64) for x in (latents, rewards, next_latents))
        shape = (mdp.states, mdp.actions)
        if z.ndim != 2 or (len(z), paid.shape, predicted.shape) != (
            mdp.states,
            shape,
            (*shape, z.shape[1]),
        ):
            raise InputError(
                f"for {mdp!r}, the latents, rewards and next latents must be (S, D), (S, A) and "
                f"(S, A, D), not {z.shape}, {paid.shape} and {predicted.shape}"
            )
        if not all(np.isfinite(x[mdp.reachable]).all() for x in (z, paid, predicted)):
            raise InputError("the model's outputs are not finite: its training diverged")
        live = np.flatnonzero(mdp.live)
        points, first, inverse = np.unique(z[live], axis=0, return_index=True, return_inverse=True)
        encoding = np.zeros(mdp.states, np.int64)
        encoding[live] = inverse.ravel()
        targets = np.vstack([points, z[mdp.reachable & mdp.terminal]])
        by_action = predicted[live[first]].transpose(1, 0, 2)
        distances = (scipy.spatial.distance.cdist(each, targets) for each in by_action)
        nearest = np.stack([each.argmin(axis=1) for each in distances], 1).ravel()
        s, a = np.indices((len(points), mdp.actions)).reshape(2, -1)
        ends = nearest >= len(points)
        model = FiniteMDP.from_outcomes(
            s, a, np.where(ends, s, nearest), np.ones(s.size), paid[live[first]].ravel(), ends
        )
        return cls(model, points, encoding)
