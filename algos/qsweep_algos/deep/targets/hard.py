"""Q-learning's own target: the value of the best action."""

from torch import Tensor

from qsweep_algos.deep.losses.batch import LossBatch
from qsweep_algos.deep.networks.q_network import allowed, chosen
from qsweep_algos.deep.targets.batched import TargetRule


class HardTarget(TargetRule):
    def __call__(self, batch: LossBatch, values: Tensor, q: Tensor) -> tuple[Tensor, Tensor]:
        best = allowed(q, batch.sampled.bootstrap_mask).argmax(2)
        return batch.sampled.n_step_return, chosen(values, best)
