"""DeepMDP's losses (Gelada et al. 2019): the latent must predict the reward and the next latent."""

from collections.abc import Callable, Collection

import torch
from torch import Tensor
from torch.nn import functional

from qsweep_algos.deep.dqn.settings import DeepMDPSettings
from qsweep_algos.deep.losses.batch import LossBatch
from qsweep_algos.deep.losses.batched import BatchedLoss
from qsweep_algos.deep.networks.latent_model import DeepMDPModel
from qsweep_algos.deep.networks.q_network import chosen
from qsweep_algos.metrics import Metric
from qsweep_algos.nn.layers import Weights

COLLAPSED_SPREAD = 0.01
_COLLAPSE = (
    "latent collapse",
    f"different observations have latents within {COLLAPSED_SPREAD} of each other, so a small "
    "transition loss means nothing. If transition_loss_weight is above 0, lower it or ramp it in",
)
_HEADS = ("reward", "transition")
_METRICS = {
    "reward_loss": Metric("Reward loss", "min", log_scale=True),
    "transition_loss": Metric("Transition loss", "min", log_scale=True),
    "gradient_penalty": Metric("Gradient penalty"),
    "reward_lipschitz": Metric("Steepest sampled slope of the reward model"),
    "transition_lipschitz": Metric("Steepest sampled slope of the transition model"),
    "latent_spread": Metric("Spread of the latents", log_scale=True),
    "collapsed": Metric("Latent collapsed"),
}


class DeepMDPLoss(BatchedLoss):
    """The reward and transition losses, and the gradient penalty that restrains their heads."""

    def __init__(self, settings: DeepMDPSettings, model: DeepMDPModel) -> None:
        super().__init__(settings.loss_weights(*_HEADS, "penalty"))
        self._settings, self._model = settings, model
        self.layers, self.metrics = model.layers, _METRICS
        self.facts = {"transition_model": model.transition_name}
        self._one_sided = settings.penalty_form == "one_sided"
        self.needs_next = "transition" in self.weights
        self.needs_noise = "penalty" in self.weights and self._one_sided
        self.warnings = {"collapsed": _COLLAPSE}

    def terms(self, batch: LossBatch) -> dict[str, Tensor]:
        terms = self._errors(self.weights, batch)
        if "penalty" in self.weights:
            online = batch.parameters.online
            slopes = self._slopes(self.weights, batch, online, on_chords=self._one_sided)
            terms["penalty"] = self._penalty(slopes)
        return terms

    def measure(self, batch: LossBatch) -> dict[str, Tensor]:
        errors, weights = self._errors(_HEADS, batch), batch.parameters.current
        slopes = penalised = self._slopes(_HEADS, batch, weights, on_chords=True)
        if not self._one_sided:
            penalised = self._slopes(_HEADS, batch, weights, on_chords=False)
        latent_spread, observations = spread(batch.latent.float()), batch.sampled.observation
        varied = (observations != observations[:, :1]).flatten(1).any(1)
        return {
            **{f"{name}_loss": error.mean(1) for name, error in errors.items()},
            **{f"{name}_lipschitz": each.amax(1) for name, each in slopes.items()},
            "gradient_penalty": self._penalty(penalised).mean(1),
            "latent_spread": latent_spread,
            "collapsed": varied & (latent_spread < COLLAPSED_SPREAD),
        }

    def _errors(self, names: Collection[str], batch: LossBatch) -> dict[str, Tensor]:
        settings, model, weights = self._settings, self._model, batch.parameters.online
        action, errors = batch.sampled.action, {}
        if "reward" in names:
            predicted = chosen(model.rewards(weights, batch.latent), action)
            errors["reward"] = reward_loss(predicted, batch.sampled.reward)
        if "transition" in names:
            predicted = model.next_latents(weights, batch.latent, action)
            detach = settings.detach_transition_target
            following = batch.detached_next_latent if detach else batch.next_latent
            errors["transition"] = transition_loss(
                predicted, following.float(), squared=settings.square_transition_loss
            )
        return errors

    def _slopes(
        self, names: Collection[str], batch: LossBatch, weights: Weights, *, on_chords: bool
    ) -> dict[str, Tensor]:
        """Of the named heads. `on_chords` is at random points between pairs of latents, as in
        WGAN-GP. The authors' DonutWorld code takes the latents themselves, and f's outputs' sum.
        """
        model, actions = self._model, batch.sampled.action
        points = batch.latent.detach().float()
        directions: Tensor | float = 1.0
        if on_chords:
            chords = points.roll(1, 1) - points
            points = points + batch.noise["noise"][..., 4:].float() * chords
            # f's outputs are latents too, so a chord is a direction in which they really vary. A
            # random one in thousands of dimensions would see almost none of its steepest slope.
            directions = functional.normalize(chords, dim=2)
        heads = {
            "reward": lambda z: chosen(model.rewards(weights, z), actions),
            "transition": lambda z: model.next_latents(weights, z, actions) * directions,
        }
        return {name: slope(head, points) for name, head in heads.items() if name in names}

    def _penalty(self, slopes: dict[str, Tensor]) -> Tensor:
        each, target = torch.stack(tuple(slopes.values())), self._settings.lipschitz_target
        return (gradient_penalty(each, target) if self._one_sided else each.square()).sum(0)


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
