"""Q-learning's own loss, for any value head and any target rule."""

from torch import Tensor

from qsweep_algos.deep.losses.base import BatchedLoss
from qsweep_algos.deep.losses.batch import LossBatch
from qsweep_algos.deep.network import chosen
from qsweep_algos.deep.settings import DeepQSettings
from qsweep_algos.deep.targets import target_rule
from qsweep_algos.metrics import Metric


class TemporalDifference(BatchedLoss):
    def __init__(self, settings: DeepQSettings) -> None:
        super().__init__(settings.loss_weights("q"))
        self._double, self._target = settings.double, target_rule(settings)
        self.metrics = {
            "q_loss": Metric("Q loss"),
            "q_mean": Metric("Mean of the greedy action's Q"),
        }

    def terms(self, batch: LossBatch) -> dict[str, Tensor]:
        return {"q": self._loss(batch)} if self.weights else {}

    def measure(self, batch: LossBatch) -> dict[str, Tensor]:
        q = batch.network.head.expectation(batch.outputs)
        return {"q_loss": self._loss(batch).mean(1), "q_mean": q.amax(2).mean(1)}

    def _loss(self, batch: LossBatch) -> Tensor:
        network, parameters, sampled = batch.network, batch.parameters, batch.sampled
        predicted, observation = (
            chosen(batch.outputs, sampled.action),
            sampled.bootstrap_observation,
        )
        outputs = network.outputs(parameters.target, network.encode(parameters.target, observation))
        outputs = network.head.mixable(outputs)
        if self._double:
            q = network.q_values(parameters.current, observation)
        else:
            q = network.head.mean(outputs)
        reward, ahead = self._target(batch, outputs, q)
        return network.head.loss(predicted, reward, sampled.discount, ahead)
