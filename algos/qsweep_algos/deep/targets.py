"""Target rules: what the state that a return bootstraps from is worth."""

import math
from abc import ABC, abstractmethod

from torch import Tensor

from qsweep_algos.deep.losses.batch import LossBatch
from qsweep_algos.deep.network import chosen
from qsweep_algos.deep.settings import DeepQSettings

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
        return batch.sampled.n_step_return, chosen(values, q.argmax(2))


class SoftTarget(TargetRule):
    def __init__(self, form: str) -> None:
        self._form = form

    def __call__(self, batch: LossBatch, values: Tensor, q: Tensor) -> tuple[Tensor, Tensor]:
        policy, bonus = soft_policy(q, batch.temperature, self._form)
        mixed = (values * (policy[..., None] if values.ndim == 4 else policy)).sum(2)
        return batch.sampled.n_step_return + batch.sampled.discount * bonus, mixed


def target_rule(settings: DeepQSettings) -> TargetRule:
    return HardTarget() if settings.temperature is None else SoftTarget(settings.form)


def soft_policy(q: Tensor, temperature: Tensor, form: str) -> tuple[Tensor, Tensor]:
    """π ∝ exp(q/τ), and the bonus b for which the soft value is v = Σ π·q + b.

    The bonus is τ times π's entropy, or minus τ times its KL divergence from the uniform prior.
    Keeping the two apart lets one network choose π and another value it, as in double Q.
    """
    log_policy = (q / temperature.clamp(min=_COLDEST)).log_softmax(-1)
    policy = log_policy.exp()
    entropy = -(policy * log_policy).sum(-1)
    return policy, temperature * (entropy - math.log(q.shape[-1]) if form == "kl" else entropy)
