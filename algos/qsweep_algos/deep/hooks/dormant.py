"""Dormant units (Sokar et al. 2023): those that hardly fire, beside the others in their layer."""

import torch

from qsweep_algos.deep.hooks.base import Hook, SeedLearner


class Dormant(Hook):
    """Logs the share of units whose mean ∣activation∣ is at most `threshold` of their layer's."""

    def __init__(self, threshold: float = 0.1) -> None:
        self.threshold = threshold

    def __call__(self, learner: SeedLearner) -> dict[str, float]:
        layers = (x.abs().flatten(0, -2).mean(0) for x in learner.activations().values())
        dormant = [units <= self.threshold * units.mean() for units in layers]
        return {"dormant": float(torch.cat(dormant).float().mean()) if dormant else 0.0}
