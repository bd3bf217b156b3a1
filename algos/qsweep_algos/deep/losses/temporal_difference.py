"""Q-learning's own loss, for any value head and any target rule."""

from torch import Tensor

from qsweep_algos.deep.losses.batch import LossBatch
from qsweep_algos.deep.losses.batched import BatchedLoss
from qsweep_algos.deep.networks.heads import CategoricalHead, td_loss
from qsweep_algos.deep.networks.q_network import allowed, chosen
from qsweep_algos.deep.targets.batched import TargetRule
from qsweep_algos.metrics import Metric
from qsweep_algos.schedules import BaseSchedule

_METRICS = {"q_loss": Metric("Q loss"), "q_mean": Metric("Mean of the greedy action's Q")}
_PILED_UP = 0.2  # of the targets' mass
_CLIPPED = (
    "returns beyond the support",
    f"over {_PILED_UP:.0%} of the targets' mass lies outside v_min to v_max, so Q is clipped. "
    "Widen them",
)


class TemporalDifference(BatchedLoss):
    """With `double`, the rule chooses by the online network's Q.

    Unless it `lags`, the target network is the online one at every update.
    """

    def __init__(
        self, weights: dict[str, BaseSchedule], rule: TargetRule, *, double: bool, lags: bool
    ) -> None:
        super().__init__(weights)
        self.rule, self.double, self._lags = rule, double, lags
        self.metrics, self.warnings = _METRICS, {"q_clipped": _CLIPPED}
        self.layers, self.schedules = rule.layers, rule.schedules

    def terms(self, batch: LossBatch) -> dict[str, Tensor]:
        if not self.weights:
            return {}
        head, predicted = batch.network.head, chosen(batch.outputs, batch.sampled.action)
        loss = head.loss(predicted, *self.target(batch))
        if batch.errors is not None:
            batch.errors.copy_(head.error(loss.detach()))
        return {"q": loss}

    def target(self, batch: LossBatch) -> tuple[Tensor, Tensor, Tensor]:
        """The three of reward + discount·ahead."""
        return self._target(batch, lags=self._lags)

    def _target(self, batch: LossBatch, *, lags: bool) -> tuple[Tensor, Tensor, Tensor]:
        network, head, latent = batch.network, batch.network.head, batch.target_bootstrap_latent
        values = head.mixable(network.outputs(batch.target, latent))
        if self.double and lags:
            q = head.expectation(network.outputs(batch.current, batch.bootstrap_latent))
        elif self.double and network.noise_size:
            q = head.expectation(network.outputs(batch.current, latent))
        else:
            q = head.mean(values)
        reward, ahead = self.rule(batch, values, q)
        return reward, batch.sampled.discount, ahead

    def measure(self, batch: LossBatch) -> dict[str, Tensor]:
        head, target = batch.network.head, self._target(batch, lags=True)
        loss = head.loss(chosen(batch.outputs, batch.sampled.action), *target)
        measured = {"q_loss": loss.mean(1), "q_mean": _greedy_q(batch)}
        if isinstance(head, CategoricalHead) and self.weights:
            measured["q_clipped"] = head.beyond(*target).mean(1) > _PILED_UP
        return measured


class ReturnRegression(BatchedLoss):
    """PQN's: the error from the λ-return, which the batch brings with it."""

    def __init__(self, weight: BaseSchedule) -> None:
        super().__init__({"q": weight})
        self.metrics = _METRICS

    def terms(self, batch: LossBatch) -> dict[str, Tensor]:
        predicted = chosen(batch.outputs, batch.sampled.action)
        return {"q": td_loss(predicted, batch.sampled.n_step_return, "squared")}

    def measure(self, batch: LossBatch) -> dict[str, Tensor]:
        return super().measure(batch) | {"q_mean": _greedy_q(batch)}


def _greedy_q(batch: LossBatch) -> Tensor:
    q = batch.network.head.expectation(batch.outputs)
    return allowed(q, batch.sampled.mask).amax(2).mean(1)
