"""A learner for small dense networks whose whole update is one compiled call.

On such a network torch spends longer on each call than on its arithmetic. Whatever this does not
cover, a user's loss for one, runs on torch. So does any target rule but the hard maximum, before
the call.
"""

import math
from typing import Any, cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from qsweep_algos.deep.dqn.settings import DeepMDPSettings
from qsweep_algos.deep.fused import gradients
from qsweep_algos.deep.losses.batch import LossBatch
from qsweep_algos.deep.losses.deepmdp import DeepMDPLoss
from qsweep_algos.deep.losses.temporal_difference import ReturnRegression, TemporalDifference
from qsweep_algos.deep.members import Members
from qsweep_algos.deep.networks.heads import CategoricalHead, ScalarHead
from qsweep_algos.deep.networks.q_network import QNetwork
from qsweep_algos.deep.plan import LearnerPlan
from qsweep_algos.deep.replay.batch import Batch
from qsweep_algos.deep.targets.hard import HardTarget
from qsweep_algos.deep.update import Learner
from qsweep_algos.nn.kernels import chains
from qsweep_algos.nn.layers import Dense, Layer, Weights
from qsweep_algos.nn.normalisation import LayerNorm
from qsweep_algos.nn.parameters import part_of

_MOST_WEIGHTS = 2**17  # of the encoder and Q: two layers of 256
_TERMS = ("q", "reward", "transition", "penalty")
# Any other setting must be at its default. So a new one can be slow here, but never ignored.
_COVERED = frozenset(
    """
    preset gamma step_size adam_epsilon weight_decay max_gradient_norm epsilon batch_size
    replay_capacity warmup_steps steps_per_update updates_per_burst target_period_steps target_tau
    act_with_target n_step anneal double td_loss atoms v_min v_max form clip_rewards encoder hidden
    padded initialisation noisy_sigma clear_stack subtract_background input_scale priority
    exploration hooks losses q_loss_weight reward_loss_weight transition_loss_weight
    gradient_penalty_weight reconstruction_loss_weight transition_model head_hidden
    square_transition_loss detach_transition_target lipschitz_target penalty_form
    lanes rollout_steps td_lambda epochs minibatches layer_norm target temperature munchausen
    """.split()  # noqa: SIM905
)


def make_learner(members: Members, device: torch.device) -> Learner:
    plan = members.plans[0]
    if device.type != "cpu" or plan.unbatched or not _covers_network(plan):
        return Learner(members, device)
    return (FusedLearner if _covers_losses(plan) else CompiledActor)(members, device)


def _covers_network(plan: LearnerPlan) -> bool:
    """Only the exact types that it knows: a subclass of one may compute anything."""
    network = plan.network
    ours = next(k for k in type(plan.settings).__mro__ if k.__module__.startswith("qsweep_algos."))
    defaults = {name: field.default for name, field in ours.model_fields.items()}  # type: ignore[attr-defined]
    weights = sum(math.prod(shape) for layer in network.layers for shape in layer.shapes.values())
    return (
        all(name in _COVERED or value == defaults.get(name, ...) for name, value in plan.settings)
        and type(network) is QNetwork
        and type(network.head) in (ScalarHead, CategoricalHead)
        and all(type(layer) in (Dense, LayerNorm) for layer in network.layers)
        and bool(_part(plan, "encoder"))
        and weights <= _MOST_WEIGHTS
    )


def _covers_losses(plan: LearnerPlan) -> bool:
    return (
        type(plan.losses[0]) in (TemporalDifference, ReturnRegression)
        and (type(plan.network.head) is ScalarHead or not _own_target(plan))
        and {"q"} <= plan.terms.keys() <= set(_TERMS)
        and all(type(loss) is DeepMDPLoss for loss in plan.losses[1:] if loss.weights)
    )


def _own_target(plan: LearnerPlan) -> TemporalDifference | None:
    """The value loss, if the compiled call cannot make its targets."""
    loss = plan.losses[0]
    is_other = isinstance(loss, TemporalDifference) and type(loss.rule) is not HardTarget
    return cast(TemporalDifference, loss) if is_other else None


def _part(plan: LearnerPlan, name: str) -> list[Layer]:
    return [layer for layer in plan.layers if name in map(part_of, layer.shapes)]


def _chain(layers: list[Layer], weights: Weights) -> Any:
    return chains.table(layers, lambda n: (weights[n].data_ptr(), 4 * weights[n].stride(0)))


class CompiledActor(Learner):
    """It acts by one compiled call, and learns on torch."""

    def __init__(self, members: Members, device: torch.device) -> None:
        super().__init__(members, device)
        self._network, settings, packer = self._plan.network, self._plan.settings, self._plan.packer
        self._whole, head = _chain(self._network.layers, self.acting), self._network.head
        self._support = head.support.numpy() if isinstance(head, CategoricalHead) else None
        plain = settings.input_scale == 1 and not settings.subtract_background
        self._reads_packed = plain and packer.kind == "vector" and packer.dtype is np.float32

    def _inputs(self, packed: NDArray[Any]) -> Any:
        if self._reads_packed:
            return packed
        return self._network.inputs(torch.from_numpy(packed)).flatten(2).numpy()

    def q_values(self, packed: NDArray[Any], normals: Tensor | None = None) -> NDArray[np.float32]:
        outputs = chains.outputs(self._whole, self._inputs(packed))
        if self._support is None:
            return outputs
        logits = torch.from_numpy(outputs).unflatten(2, (-1, len(self._support)))
        return self._network.head.expectation(logits).numpy()


class FusedLearner(CompiledActor):
    """It changes the same tensors as its base does, so checkpoints and measurements are shared."""

    def __init__(self, members: Members, device: torch.device) -> None:
        super().__init__(members, device)
        plan, seeds = self._plan, members.seeds
        settings, current, target = plan.settings, self.parameters.current, self.parameters.target
        arrays = self.parameters.arrays()
        gradient = np.zeros_like(arrays[0][0])  # Laid out as one member's weights.
        self._optimiser = *arrays, gradient
        offset = gradient.ctypes.data - arrays[0].ctypes.data

        def tables(name: str) -> Any:
            layers = _part(plan, name) if name in ("encoder", *plan.terms) else []
            sums = chains.table(layers, lambda n: (current[n].data_ptr() + offset, 0))
            return np.stack((_chain(layers, current), _chain(layers, target), sums))

        self._parts = tuple(map(tables, ("encoder", "q", "reward", "transition")))
        model = settings if isinstance(settings, DeepMDPSettings) else DeepMDPSettings()
        one_sided = model.penalty_form == "one_sided"
        head, value_loss = self._network.head, plan.losses[0]
        kind = head.kind if isinstance(head, ScalarHead) else None
        names = [*plan.schedules]
        self._rows = tuple(names.index(n) if n in names else -1 for n in ("step_size", *_TERMS))
        self._options = (
            2.0 if kind == "mse" else 1.0,
            kind == "huber",
            isinstance(value_loss, TemporalDifference) and value_loss.double,
            model.square_transition_loss,
            model.detach_transition_target,
            one_sided,
            model.lipschitz_target if one_sided else 0.0,
            plan.actions,
        )
        self._own_target = _own_target(plan)
        self._ones = np.ones((len(seeds), plan.batch_size), np.float32)
        self._errors = self._ones.copy() if self.errors is None else self.errors.numpy()

    def update(
        self,
        scheduled: Tensor,
        noise: Tensor,
        *tensors: Tensor | None,
        frames: Tensor | None = None,
    ) -> None:
        settings, sampled = self._plan.settings, Batch._make(tensors)
        if self._own_target:
            given = LossBatch(sampled, self._network, self.parameters, self._named(scheduled), {})
            reward, discount, ahead = self._own_target.target(given)
            sampled = sampled._replace(
                n_step_return=reward + discount * ahead,
                bootstrap_observation=sampled.bootstrap_observation[:0],
            )
        seen = sampled.observation, sampled.next_observation, sampled.bootstrap_observation
        numbers = sampled.action, sampled.reward, sampled.n_step_return, sampled.discount
        batch = (
            *(self._inputs(tensor.numpy()) for tensor in seen),
            *(tensor.numpy() for tensor in numbers),
            self._ones if sampled.importance is None else sampled.importance.numpy(),
            noise.numpy()[..., 4].astype(np.float32) if self.noise else self._ones,
        )
        max_norm = settings.max_gradient_norm or math.inf
        adam = settings.adam_epsilon, max_norm
        gradients.update(
            self._parts,
            batch,
            (scheduled.numpy(), self._rows),
            (*self._options, sampled.next_observation is sampled.bootstrap_observation),
            (*self._optimiser, adam),
            self._errors,
            self._support,
        )
        self._follow()
