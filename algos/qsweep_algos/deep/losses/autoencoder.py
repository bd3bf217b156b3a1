"""DeepMDP's `reconstruction_loss_weight`: a dense decoder must give back the observation."""

import math

from torch import Tensor

from qsweep_algos.deep.losses.batch import LossBatch
from qsweep_algos.deep.losses.batched import BatchedLoss
from qsweep_algos.deep.networks.q_network import QNetwork
from qsweep_algos.deep.settings import DeepMDPSettings
from qsweep_algos.metrics import Metric
from qsweep_algos.nn.layers import dense_layers, run


class Autoencoder(BatchedLoss):
    def __init__(self, settings: DeepMDPSettings, network: QNetwork) -> None:
        super().__init__(settings.loss_weights("reconstruction"))
        sizes = network.latent_size, *settings.head_hidden, math.prod(network.input_shape)
        self.layers = self._decoder = dense_layers("reconstruction", *sizes)
        self.metrics = {"reconstruction_loss": Metric("Reconstruction loss", "min", log_scale=True)}

    def terms(self, batch: LossBatch) -> dict[str, Tensor]:
        inputs = batch.network.inputs(batch.sampled.observation).flatten(2)
        decoded = run(self._decoder, batch.parameters.online, batch.latent)
        return {"reconstruction": (decoded - inputs).square().mean(2)}
