"""Distances between distributions on a finite metric space, each with its matching seminorm.

Each pair obeys |E_p f − E_q f| <= seminorm(f) · distance(p, q), which is all that DeepMDP's
value-difference bound asks of them.
"""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np
import scipy
from scipy import sparse

from qsweep_algos.mdp.finite import Floats
from qsweep_algos.mdp.transport import wasserstein


class Distance(ABC):
    label: ClassVar[str]
    seminorm_label: ClassVar[str]

    def __init__(self, metric: Floats) -> None:
        self.metric = metric

    @classmethod
    def ending_distance(cls, metric: Floats) -> float:
        """How far from every latent point an ending lies. Half the diameter would keep a metric."""
        return float(metric.max()) or 1.0

    @abstractmethod
    def between(self, p: sparse.csr_array, q: sparse.csr_array) -> Floats:
        """Row by row."""

    @abstractmethod
    def seminorm(self, f: Floats) -> float:
        """The largest over the columns of f (points, functions)."""


class Wasserstein(Distance):
    label = "Wasserstein distance"
    seminorm_label = "Lipschitz constant"

    def between(self, p: sparse.csr_array, q: sparse.csr_array) -> Floats:
        rows = np.arange(p.shape[0])
        return wasserstein(sparse.vstack([p, q], "csr"), rows, rows + rows.size, self.metric)

    def seminorm(self, f: Floats) -> float:
        slopes = (
            (np.abs(f[:i] - f[i]).max(axis=1) / self.metric[i, :i]).max() for i in range(1, len(f))
        )
        return float(max(slopes, default=0.0))

    def transition_constant(self, transitions: sparse.csr_array) -> float:
        """K_P, for transitions whose row z·A + a is P̄(·|z, a)."""
        actions, steepest = transitions.shape[0] // len(self.metric), 0.0
        for i in range(1, len(self.metric)):
            earlier = np.arange(i * actions)
            gaps = wasserstein(transitions, earlier, i * actions + earlier % actions, self.metric)
            steepest = max(steepest, (gaps.reshape(i, -1).max(axis=1) / self.metric[i, :i]).max())
        return float(steepest)


class TotalVariation(Distance):
    label = "total variation"
    seminorm_label = "range"

    def between(self, p: sparse.csr_array, q: sparse.csr_array) -> Floats:
        return abs(p - q).sum(axis=1) / 2

    def seminorm(self, f: Floats) -> float:
        return float(np.ptp(f, axis=0).max())


class Energy(Distance):
    label = "square root of the energy distance"
    seminorm_label = "RKHS norm"

    @classmethod
    def ending_distance(cls, metric: Floats) -> float:
        """The kernel stays positive definite only beyond half of max νᵀ·metric·ν, where Σν = 1."""
        if len(metric) == 1:
            return 1.0
        largest = 1 / np.linalg.solve(metric, np.ones(len(metric))).sum()
        return float(max(metric.max(), largest))

    def between(self, p: sparse.csr_array, q: sparse.csr_array) -> Floats:
        energies, difference = [], p - q
        for first in range(0, p.shape[0], 1024):  # The product is dense.
            rows = difference[first : first + 1024]
            energies.append(-rows.multiply(rows @ self.metric).sum(axis=1))
        return np.sqrt(np.maximum(np.concatenate(energies), 0))

    def seminorm(self, f: Floats) -> float:
        """Of f − f(z₀), under the kernel d(x, z₀) + d(y, z₀) − d(x, y). Any z₀ gives the same."""
        if len(f) == 1:
            return 0.0
        d, centred = self.metric, f[1:] - f[0]
        kernel = d[1:, :1] + d[:1, 1:] - d[1:, 1:]
        solved = scipy.linalg.cho_solve(scipy.linalg.cho_factor(kernel), centred)
        return float(np.sqrt((centred * solved).sum(axis=0).max()))


DISTANCES: dict[str, type[Distance]] = {
    "wasserstein": Wasserstein,
    "total_variation": TotalVariation,
    "energy": Energy,
}
