"""The losses as pure functions. Leading axes (members, batch) pass through: one loss a sample."""

import math
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

_COLDEST = 1e-6  # A temperature that reaches 0 is the hard maximum, to within this.


def soft_policy(q: Tensor, temperature: Tensor, form: str) -> tuple[Tensor, Tensor]:
    """π ∝ exp(q/τ), and the bonus b for which the soft value is v = Σ π·q + b.

    The bonus is τ times π's entropy, or minus τ times its KL divergence from the uniform prior.
    Keeping the two apart lets one network choose π and another value it, as in double Q.
    """
    log_policy = (q / temperature.clamp(min=_COLDEST)).log_softmax(-1)
    policy = log_policy.exp()
    entropy = -(policy * log_policy).sum(-1)
    return policy, temperature * (entropy - math.log(q.shape[-1]) if form == "kl" else entropy)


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


def reward_loss(predicted: Tensor, reward: Tensor) -> Tensor:
    return (predicted - reward).abs()


def transition_loss(predicted: Tensor, next_latent: Tensor, *, squared: bool) -> Tensor:
    """‖φ(s′) − f(φ(s), a)‖₂, whose mean is the Wasserstein distance to a deterministic model."""
    error = next_latent - predicted
    return error.square().sum(-1) if squared else torch.linalg.vector_norm(error, dim=-1)


def slope(function: Callable[[Tensor], Tensor], latents: Tensor) -> Tensor:
    """‖∇ function(z)‖₂ at each latent: a lower bound on its Lipschitz constant.

    It can be differentiated in the function's weights, but not in the latents.
    """
    points = latents.detach().requires_grad_()
    (gradient,) = torch.autograd.grad(function(points).sum(), points, create_graph=True)
    return torch.linalg.vector_norm(gradient.float(), dim=-1)


def gradient_penalty(slopes: Tensor, target: float) -> Tensor:
    """One-sided: a Lipschitz constant is an upper limit, so gentler slopes are free."""
    return (slopes - target).relu().square()


def spread(latents: Tensor) -> Tensor:
    """The root mean square distance of (..., B, D) latents from their mean."""
    return latents.var(-2, correction=0).sum(-1).sqrt()
