"""Vieillard et al. 2020: the soft target, plus α·clip(τ·log π(a|s), l₀, 0)."""

from torch import Tensor

from qsweep_algos.deep.losses.batch import LossBatch
from qsweep_algos.deep.networks.q_network import allowed, chosen
from qsweep_algos.deep.targets.soft import COLDEST, SoftTarget
from qsweep_algos.schedules import BaseSchedule


class MunchausenTarget(SoftTarget):
    def __init__(self, temperature: BaseSchedule, alpha: float, clip: float) -> None:
        super().__init__(temperature, "entropy")
        self._alpha, self._clip = alpha, clip

    def __call__(self, batch: LossBatch, values: Tensor, q: Tensor) -> tuple[Tensor, Tensor]:
        reward, ahead = super().__call__(batch, values, q)
        network, temperature = batch.network, batch.scheduled["temperature"].clamp(min=COLDEST)
        here = network.head.expectation(network.outputs(batch.target, batch.target_latent))
        log_policy = allowed(here / temperature[..., None], batch.sampled.mask).log_softmax(-1)
        bonus = (temperature * chosen(log_policy, batch.sampled.action)).clamp(self._clip, 0)
        return reward + self._alpha * bonus, ahead
