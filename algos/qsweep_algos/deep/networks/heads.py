"""Value heads: what the network says of each action's return, and how that meets its target."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor
from torch.nn import functional


class ValueHead(ABC):
    """Its outputs are (M, B, A) if it has one number for each action, and else (M, B, A, width)."""

    width = 1

    def to(self, device: torch.device) -> None:  # noqa: B027
        """Moves any constants."""

    def mixable(self, outputs: Tensor) -> Tensor:
        """The form in which a policy's weights average the outputs of several actions."""
        return outputs

    @abstractmethod
    def mean(self, mixable: Tensor) -> Tensor:
        """Q: (M, B, A)."""

    def expectation(self, outputs: Tensor) -> Tensor:
        return self.mean(self.mixable(outputs))

    @abstractmethod
    def loss(self, predicted: Tensor, reward: Tensor, discount: Tensor, ahead: Tensor) -> Tensor:
        """(M, B), from the taken actions' outputs to the target reward + discount·ahead."""

    def error(self, loss: Tensor) -> Tensor:
        """How wrong each sample was, for prioritised replay."""
        return loss


class ScalarHead(ValueHead):
    def __init__(self, kind: str) -> None:
        self.kind = kind  # of `td_loss`

    def mean(self, mixable: Tensor) -> Tensor:
        return mixable

    def loss(self, predicted: Tensor, reward: Tensor, discount: Tensor, ahead: Tensor) -> Tensor:
        return td_loss(predicted, reward + discount * ahead, self.kind)

    def error(self, loss: Tensor) -> Tensor:
        """|δ|, by inverting `td_loss`."""
        root = (loss if self.kind == "mse" else 2 * loss).sqrt()
        return torch.where(root > 1, loss + 0.5, root) if self.kind == "huber" else root


class CategoricalHead(ValueHead):
    """C51: the logits of evenly spaced returns."""

    def __init__(self, atoms: int, least: float, most: float) -> None:
        self.width, self.support = atoms, torch.linspace(least, most, atoms)

    def to(self, device: torch.device) -> None:
        self.support = self.support.to(device)

    def mixable(self, outputs: Tensor) -> Tensor:
        return outputs.softmax(-1)

    def mean(self, mixable: Tensor) -> Tensor:
        return (mixable * self.support).sum(-1)

    def loss(self, predicted: Tensor, reward: Tensor, discount: Tensor, ahead: Tensor) -> Tensor:
        atoms = (discount[..., None] * self.support).add_(reward[..., None])
        return cross_entropy(predicted.log_softmax(-1), project(atoms, ahead, self.support))

    def beyond(self, reward: Tensor, discount: Tensor, ahead: Tensor) -> Tensor:
        """The share of each target's mass that lies outside the support, and so is clipped."""
        atoms, support = discount[..., None] * self.support + reward[..., None], self.support
        slack = (support[1] - support[0]) / 100
        return (ahead * ((atoms < support[0] - slack) | (atoms > support[-1] + slack))).sum(-1)


class QuantileHead(ValueHead):
    """QR-DQN (Dabney et al. 2018): the return's quantiles at τ_i = (i − ½)/N."""

    def __init__(self, quantiles: int) -> None:
        self.width = quantiles
        self._levels = (torch.arange(quantiles) + 0.5) / quantiles

    def to(self, device: torch.device) -> None:
        self._levels = self._levels.to(device)

    def mean(self, mixable: Tensor) -> Tensor:
        return mixable.mean(-1)

    def loss(self, predicted: Tensor, reward: Tensor, discount: Tensor, ahead: Tensor) -> Tensor:
        target = reward[..., None] + discount[..., None] * ahead
        return quantile_loss(predicted, target, self._levels)


def td_loss(q: Tensor, target: Tensor, kind: str) -> Tensor:
    """Half the squared error, but for `mse`. Under `huber`, linear beyond an error of 1."""
    if kind == "huber":
        return functional.huber_loss(q, target, reduction="none")
    return (q - target).square() / (1 if kind == "mse" else 2)


def quantile_loss(quantiles: Tensor, target: Tensor, levels: Tensor) -> Tensor:
    """Σ_i mean_j |τ_i − 1{u_ij < 0}|·huber(u_ij), where u_ij = target_j − θ_i."""
    each, targets = torch.broadcast_tensors(quantiles.unsqueeze(-1), target.unsqueeze(-2))
    weights = torch.where(targets < each, 1 - levels[:, None], levels[:, None])
    return (weights * td_loss(each, targets, "huber")).mean(-1).sum(-1)


def project(atoms: Tensor, probabilities: Tensor, support: Tensor) -> Tensor:
    """Shares each atom's mass between its two neighbours on the evenly spaced support.

    Equation 7 of Bellemare et al. 2017. A NaN goes into the masses, and never into an index.
    """
    last = len(support) - 1
    place = (atoms - support[0]).div_((support[-1] - support[0]) / last).clamp_(0, last)
    if not atoms.is_cpu:  # A GPU scatters in no fixed order, and has room for every pair.
        distance = place.unsqueeze(-2) - torch.arange(last + 1, device=atoms.device).unsqueeze(-1)
        return ((1 - distance.abs()).clamp(min=0) * probabilities.unsqueeze(-2)).sum(-1)
    below = place.nan_to_num().floor_().clamp_(max=last - 1)
    upward, index = place.sub_(below).mul_(probabilities), below.long()
    projected = torch.zeros_like(upward).scatter_add_(-1, index, probabilities - upward)
    projected[..., 1:].scatter_add_(-1, index, upward)
    return projected


def cross_entropy(log_probabilities: Tensor, target: Tensor) -> Tensor:
    return -(target * log_probabilities).sum(-1)
