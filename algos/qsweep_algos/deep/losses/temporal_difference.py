"""Q-learning's own loss, for any value head and any target rule."""

from torch import Tensor

from qsweep_algos.deep.losses.batch import LossBatch
from qsweep_algos.deep.losses.batched import BatchedLoss
from qsweep_algos.deep.networks.q_network import allowed, chosen
from qsweep_algos.deep.settings import DeepQSettings
from qsweep_algos.deep.targets.rules import target_rule
from qsweep_algos.metrics import Metric


class TemporalDifference(BatchedLoss):
    def __init__(self, settings: DeepQSettings) -> None:
        super().__init__(settings.loss_weights("q"))
        self._double, self._target = settings.double, target_rule(settings)
        # Unless it lags, the target network is the online one at every update.
        self._lags = settings.target_period_steps > 1 or settings.updates_per_burst > 1
        self.metrics = {
            "q_loss": Metric("Q loss"),
            "q_mean": Metric("Mean of the greedy action's Q"),
        }

    def terms(self, batch: LossBatch) -> dict[str, Tensor]:
        if not self.weights:
            return {}
        loss = self._loss(batch, lags=self._lags)
        if batch.errors is not None:
            batch.errors.copy_(batch.network.head.error(loss.detach()))
        return {"q": loss}

    def measure(self, batch: LossBatch) -> dict[str, Tensor]:
        q = allowed(batch.network.head.expectation(batch.outputs), batch.sampled.mask)
        return {"q_loss": self._loss(batch, lags=True).mean(1), "q_mean": q.amax(2).mean(1)}

    def _loss(self, batch: LossBatch, *, lags: bool) -> Tensor:
        network, head, sampled = batch.network, batch.network.head, batch.sampled
        predicted, latent = chosen(batch.outputs, sampled.action), batch.target_bootstrap_latent
        values = head.mixable(network.outputs(batch.target, latent))
        if self._double and lags:
            q = network.q_values(batch.current, sampled.bootstrap_observation)
        elif self._double and network.noise_size:
            q = head.expectation(network.outputs(batch.current, latent))
        else:
            q = head.mean(values)
        reward, ahead = self._target(batch, values, q)
        return head.loss(predicted, reward, sampled.discount, ahead)
