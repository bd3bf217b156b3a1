"""Value heads: what the network says of each action's return, and how that meets its target."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor
from torch.nn import functional

from qsweep_algos.deep.settings import DeepQSettings


class ValueHead(ABC):
    """Its outputs are (M, B, A) if it has one number for each action, and else (M, B, A, width)."""

    width = 1

    def to(self, device: torch.device) -> None:  # noqa: B027
        """Moves any constants."""

    def outputs(self, raw: Tensor) -> Tensor:
        """From the last layer's numbers."""
        return raw

    def mixable(self, outputs: Tensor) -> Tensor:
        """The form in which a policy's weights average the outputs of several actions."""
        return outputs

    @abstractmethod
    def expectation(self, outputs: Tensor) -> Tensor:
        """Q: (M, B, A)."""

    @abstractmethod
    def loss(self, predicted: Tensor, reward: Tensor, discount: Tensor, ahead: Tensor) -> Tensor:
        """(M, B), from the taken actions' outputs to the target reward + discount·ahead."""


class ScalarHead(ValueHead):
    def __init__(self, settings: DeepQSettings) -> None:
        self._td_loss = settings.td_loss

    def expectation(self, outputs: Tensor) -> Tensor:
        return outputs

    def loss(self, predicted: Tensor, reward: Tensor, discount: Tensor, ahead: Tensor) -> Tensor:
        return td_loss(predicted, reward + discount * ahead, self._td_loss)


class CategoricalHead(ValueHead):
    """C51: log-probabilities of evenly spaced returns."""

    def __init__(self, settings: DeepQSettings) -> None:
        self.width = settings.atoms
        self._support = torch.linspace(settings.v_min, settings.v_max, settings.atoms)

    def to(self, device: torch.device) -> None:
        self._support = self._support.to(device)

    def outputs(self, raw: Tensor) -> Tensor:
        return raw.log_softmax(-1)

    def mixable(self, outputs: Tensor) -> Tensor:
        return outputs.exp()

    def expectation(self, outputs: Tensor) -> Tensor:
        return (outputs.exp() * self._support).sum(-1)

    def loss(self, predicted: Tensor, reward: Tensor, discount: Tensor, ahead: Tensor) -> Tensor:
        atoms = reward[..., None] + discount[..., None] * self._support
        return cross_entropy(predicted, project(atoms, ahead, self._support))


def value_head(settings: DeepQSettings) -> ValueHead:
    return (CategoricalHead if settings.atoms > 1 else ScalarHead)(settings)


def td_loss(q: Tensor, target: Tensor, kind: str) -> Tensor:
    """Half the squared error; under `huber`, linear beyond an error of 1."""
    if kind == "huber":
        return functional.huber_loss(q, target, reduction="none")
    return (q - target).square() / 2


def project(atoms: Tensor, probabilities: Tensor, support: Tensor) -> Tensor:
    """Shares each atom's mass between its two neighbours on the evenly spaced support.

    Equation 7 of Bellemare et al. 2017. It uses no indices, so a NaN cannot fault a device.
    """
    spacing = (support[-1] - support[0]) / (len(support) - 1)
    distance = atoms.clamp(support[0], support[-1]).unsqueeze(-2) - support.unsqueeze(-1)
    return ((1 - distance.abs() / spacing).clamp(min=0) * probabilities.unsqueeze(-2)).sum(-1)


def cross_entropy(log_probabilities: Tensor, target: Tensor) -> Tensor:
    return -(target * log_probabilities).sum(-1)
