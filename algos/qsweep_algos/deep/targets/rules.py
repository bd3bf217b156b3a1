"""Target rules: what the state that a return bootstraps from is worth."""

import math
from abc import ABC, abstractmethod

from torch import Tensor

from qsweep_algos.deep.losses.batch import LossBatch
from qsweep_algos.deep.networks.q_network import allowed, chosen
from qsweep_algos.deep.settings import DeepQSettings, Munchausen

_COLDEST = 1e-6  # A temperature that reaches 0 is the hard maximum, to within this.


class TargetRule(ABC):
    @abstractmethod
    def __call__(self, batch: LossBatch, values: Tensor, q: Tensor) -> tuple[Tensor, Tensor]:
        """The reward, and what lies ahead, in the target reward + discount·ahead.

        At the bootstrap state, `values` are the target network's for each action, and `q`
        chooses among them.
        """


class HardTarget(TargetRule):
    def __call__(self, batch: LossBatch, values: Tensor, q: Tensor) -> tuple[Tensor, Tensor]:
        best = allowed(q, batch.sampled.bootstrap_mask).argmax(2)
        return batch.sampled.n_step_return, chosen(values, best)


class SoftTarget(TargetRule):
    def __init__(self, form: str) -> None:
        self._form = form

    def __call__(self, batch: LossBatch, values: Tensor, q: Tensor) -> tuple[Tensor, Tensor]:
        policy, bonus = soft_policy(q, batch.temperature, self._form, batch.sampled.bootstrap_mask)
        mixed = (values * (policy[..., None] if values.ndim == 4 else policy)).sum(2)
        return batch.sampled.n_step_return + batch.sampled.discount * bonus, mixed


class MunchausenTarget(SoftTarget):
    """Vieillard et al. 2020: the soft target, plus α·clip(τ·log π(a|s), l₀, 0)."""

    def __init__(self, settings: Munchausen) -> None:
        super().__init__("entropy")
        self._alpha, self._clip = settings.alpha, settings.clip

    def __call__(self, batch: LossBatch, values: Tensor, q: Tensor) -> tuple[Tensor, Tensor]:
        reward, ahead = super().__call__(batch, values, q)
        network, temperature = batch.network, batch.temperature.clamp(min=_COLDEST)
        here = network.head.expectation(network.outputs(batch.target, batch.target_latent))
        log_policy = allowed(here / temperature, batch.sampled.mask).log_softmax(-1)
        bonus = (temperature * chosen(log_policy, batch.sampled.action)).clamp(self._clip, 0)
        return reward + self._alpha * bonus, ahead


def target_rule(settings: DeepQSettings) -> TargetRule:
    if settings.munchausen:
        return MunchausenTarget(settings.munchausen)
    return HardTarget() if settings.temperature is None else SoftTarget(settings.form)


def soft_policy(
    q: Tensor, temperature: Tensor, form: str, mask: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """π ∝ exp(q/τ), and the bonus b for which the soft value is v = Σ π·q + b.

    The bonus is τ times π's entropy, or minus τ times its KL divergence from the uniform prior.
    Keeping the two apart lets one network choose π and another value it, as in double Q.
    """
    log_policy = allowed(q / temperature.clamp(min=_COLDEST), mask).log_softmax(-1)
    policy = log_policy.exp()
    if mask is not None:
        log_policy = log_policy.where(mask, 0)
    entropy = -(policy * log_policy).sum(-1)
    if form == "kl":
        entropy = entropy - (math.log(q.shape[-1]) if mask is None else mask.sum(-1).log())
    return policy, temperature * entropy
