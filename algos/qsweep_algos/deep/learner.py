"""Puts the losses together: one update of a population's weights, and measurements of them."""

import torch
from torch import Tensor
from torch.nn import functional

from qsweep_algos.deep import losses
from qsweep_algos.deep.blueprint import Blueprint
from qsweep_algos.deep.network import LatentModel, chosen
from qsweep_algos.deep.observations import shift
from qsweep_algos.deep.replay import Batch
from qsweep_algos.deep.settings import DeepMDPSettings
from qsweep_algos.nn.parameters import Parameters
from qsweep_algos.schedules import Constant

NOISE_SIZE = 5  # uniforms a sample: two shifts of two offsets, and a point for the penalty
COLLAPSED_SPREAD = 0.01


class Learner:
    """DQN's loss alone."""

    def __init__(self, blueprint: Blueprint, seeds: tuple[int, ...], device: torch.device) -> None:
        self._settings, self._network = settings, network = blueprint.settings, blueprint.network
        weights = settings.loss_weights()
        self._trained = tuple(weights)
        self.needs_next = "transition" in weights
        self.needs_noise = "penalty" in weights or settings.shift_pixels > 0
        # The values of these, at the current step, are the `dials` of an update.
        temperature = settings.temperature or Constant(value=0.0)
        self.schedules = [settings.step_size, temperature, *weights.values()]
        parts = {"encoder", *weights}
        self.parameters = Parameters(blueprint.layers, parts, seeds, network.dtype, device)

    def update(self, dials: Tensor, noise: Tensor, *tensors: Tensor) -> None:
        """Tensors in, weights changed in place, no host sync: CUDA can capture it as a graph."""
        settings = self._settings
        step_size, temperature, *weights = dials.unbind()
        batch = self._augment(Batch(*tensors), noise) if settings.shift_pixels else Batch(*tensors)
        latents = self._network.encode(self.parameters.online, batch.observation)
        terms = self._losses(self._trained, latents, batch, temperature, noise)
        weighted = [
            terms[name] * weight for name, weight in zip(self._trained, weights, strict=True)
        ]
        total = sum(weighted[1:], weighted[0]).sum() / settings.batch_size
        self.parameters.descend(total, step_size, settings.adam_epsilon, settings.max_gradient_norm)

    def measure(self, dials: Tensor, noise: Tensor, batch: Batch) -> dict[str, Tensor]:
        """Diagnostics on one batch, a value for each member."""
        weights = self.parameters.current
        latents = self._network.encode(weights, batch.observation)
        q = self._network.expectation(self._network.head(weights, latents))
        loss = self._q_loss(latents, batch, dials[1])
        return {"q_loss": loss.mean(1), "q_mean": q.amax(2).mean(1)}

    def _augment(self, batch: Batch, noise: Tensor) -> Batch:
        pixels, following = self._settings.shift_pixels, batch.next_observation
        if len(following):  # A pair moves together, or f would have to predict the noise.
            following = shift(following, noise[..., :2], pixels)
        return batch._replace(
            observation=shift(batch.observation, noise[..., :2], pixels),
            next_observation=following,
            bootstrap_observation=shift(batch.bootstrap_observation, noise[..., 2:4], pixels),
        )

    def _losses(
        self,
        names: tuple[str, ...],
        latents: Tensor,
        batch: Batch,
        temperature: Tensor,
        noise: Tensor,
    ) -> dict[str, Tensor]:
        """Each is (members, batch)."""
        return {"q": self._q_loss(latents, batch, temperature)} if "q" in names else {}

    def _q_loss(self, latents: Tensor, batch: Batch, temperature: Tensor) -> Tensor:
        settings, network = self._settings, self._network
        predicted = chosen(network.head(self.parameters.online, latents), batch.action)
        ahead, n_step_return = self._ahead(batch, temperature)
        if settings.atoms == 1:
            return losses.td_loss(
                predicted, n_step_return + batch.discount * ahead, settings.td_loss
            )
        atoms = n_step_return[..., None] + batch.discount[..., None] * network.support
        return losses.cross_entropy(predicted, losses.project(atoms, ahead, network.support))

    def _ahead(self, batch: Batch, temperature: Tensor) -> tuple[Tensor, Tensor]:
        """The target's value, or its distribution, at the bootstrap state; and the return to it."""
        settings, network, target = self._settings, self._network, self.parameters.target
        observation = batch.bootstrap_observation
        head = network.head(target, network.encode(target, observation))
        if settings.double:
            q = network.q_values(self.parameters.current, observation)
        else:
            q = network.expectation(head)
        values = head.exp() if settings.atoms > 1 else head
        if settings.temperature is None:
            return chosen(values, q.argmax(2)), batch.n_step_return
        policy, bonus = losses.soft_policy(q, temperature, settings.form)
        mixed = (values * (policy[..., None] if settings.atoms > 1 else policy)).sum(2)
        return mixed, batch.n_step_return + batch.discount * bonus


class DeepMDPLearner(Learner):
    """DQN's loss, and those of the latent model."""

    _settings: DeepMDPSettings

    def __init__(self, blueprint: Blueprint, seeds: tuple[int, ...], device: torch.device) -> None:
        super().__init__(blueprint, seeds, device)
        assert blueprint.model is not None
        self._model: LatentModel = blueprint.model

    def measure(self, dials: Tensor, noise: Tensor, batch: Batch) -> dict[str, Tensor]:
        latents = self._network.encode(self.parameters.current, batch.observation)
        heads = ("reward", "transition")
        names = (*heads, *(name for name in self._trained if name == "reconstruction"))
        terms = self._losses(names, latents, batch, dials[1], noise)
        slopes = self._slopes(heads, latents, batch.action, noise)
        spread = losses.spread(latents.float())
        varied = (batch.observation != batch.observation[:, :1]).flatten(1).any(1)
        return {
            **super().measure(dials, noise, batch),
            **{f"{name}_loss": loss.mean(1) for name, loss in terms.items()},
            **{f"{name}_lipschitz": slope.amax(1) for name, slope in slopes.items()},
            "gradient_penalty": self._penalty(slopes).mean(1),
            "latent_spread": spread,
            "collapsed": varied & (spread < COLLAPSED_SPREAD),
        }

    def _losses(
        self,
        names: tuple[str, ...],
        latents: Tensor,
        batch: Batch,
        temperature: Tensor,
        noise: Tensor,
    ) -> dict[str, Tensor]:
        settings, model, weights = self._settings, self._model, self.parameters.online
        terms = super()._losses(names, latents, batch, temperature, noise)
        if "reward" in names:
            predicted = chosen(model.rewards(weights, latents), batch.action)
            terms["reward"] = losses.reward_loss(predicted, batch.reward)
        if "transition" in names:
            encoder = self.parameters.current if settings.detach_transition_target else weights
            terms["transition"] = losses.transition_loss(
                model.next_latents(weights, latents, batch.action),
                self._network.encode(encoder, batch.next_observation).float(),
                squared=settings.square_transition_loss,
            )
        if "reconstruction" in names:
            inputs = self._network.inputs(batch.observation).flatten(2)
            terms["reconstruction"] = (model.decode(weights, latents) - inputs).square().mean(2)
        if "penalty" in names:
            terms["penalty"] = self._penalty(self._slopes(names, latents, batch.action, noise))
        return terms

    def _slopes(
        self, names: tuple[str, ...], latents: Tensor, actions: Tensor, noise: Tensor
    ) -> dict[str, Tensor]:
        """Of the named heads, at random points between pairs of latents, as in WGAN-GP."""
        model, weights = self._model, self.parameters.online
        ends = latents.detach().float()
        chords = ends.roll(1, 1) - ends
        points = ends + noise[..., 4:].float() * chords
        # f's outputs are latents too, so a chord is a direction in which they really vary. A
        # random direction in thousands of dimensions would see almost none of its steepest slope.
        directions = functional.normalize(chords, dim=2)
        heads = {
            "reward": lambda z: chosen(model.rewards(weights, z), actions),
            "transition": lambda z: model.next_latents(weights, z, actions) * directions,
        }
        return {name: losses.slope(head, points) for name, head in heads.items() if name in names}

    def _penalty(self, slopes: dict[str, Tensor]) -> Tensor:
        stacked = torch.stack(tuple(slopes.values()))
        return losses.gradient_penalty(stacked, self._settings.lipschitz_target).sum(0)
