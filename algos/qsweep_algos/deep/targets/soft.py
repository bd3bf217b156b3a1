"""The soft target: the value of a Boltzmann policy, with a bonus for its entropy."""

import math

from torch import Tensor

from qsweep_algos.deep.losses.batch import LossBatch
from qsweep_algos.deep.networks.q_network import allowed
from qsweep_algos.deep.targets.batched import TargetRule
from qsweep_algos.schedules import BaseSchedule

COLDEST = 1e-6  # A temperature that reaches 0 is the hard maximum, to within this.


class SoftTarget(TargetRule):
    def __init__(self, temperature: BaseSchedule, form: str) -> None:
        super().__init__()
        self.schedules, self._form = {"temperature": temperature}, form

    def __call__(self, batch: LossBatch, values: Tensor, q: Tensor) -> tuple[Tensor, Tensor]:
        policy, bonus = soft_policy(
            q, batch.scheduled["temperature"], self._form, batch.sampled.bootstrap_mask
        )
        mixed = (values * (policy[..., None] if values.ndim == 4 else policy)).sum(2)
        return batch.sampled.n_step_return + batch.sampled.discount * bonus, mixed


def soft_policy(
    q: Tensor, temperature: Tensor, form: str, mask: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """π ∝ exp(q/τ), and the bonus b for which the soft value is v = Σ π·q + b.

    The bonus is τ times π's entropy, or minus τ times its KL divergence from the uniform prior.
    Keeping the two apart lets one network choose π and another value it, as in double Q.
    """
    log_policy = allowed(q / temperature.clamp(min=COLDEST)[..., None], mask).log_softmax(-1)
    policy = log_policy.exp()
    if mask is not None:
        log_policy = log_policy.where(mask, 0)
    entropy = -(policy * log_policy).sum(-1)
    if form == "kl":
        entropy = entropy - (math.log(q.shape[-1]) if mask is None else mask.sum(-1).log())
    return policy, temperature * entropy
