"""Puts a `Target`, which is written for one seed, to work in a population."""

import math
from typing import Any

import torch
from torch import Tensor

from qsweep_algos.deep.losses.batch import LossBatch
from qsweep_algos.deep.networks.q_network import allowed, chosen
from qsweep_algos.deep.parts.batching import BatchedModule
from qsweep_algos.deep.parts.part import Part, Value
from qsweep_algos.deep.parts.rehearsal import described, rehearse_alone, rehearse_batched
from qsweep_algos.deep.parts.settings import PartSettings
from qsweep_algos.deep.targets.base import Target
from qsweep_algos.deep.targets.batched import TargetRule
from qsweep_algos.errors import InputError
from qsweep_algos.nn.layers import Weights


class StackedTarget(BatchedModule):
    """Raises `InputError` for a target that cannot be made, or that fails its rehearsal."""

    def __init__(
        self, settings: PartSettings, value: Value, batch_size: int, actions: int, masked: bool
    ) -> None:
        part = Part("target", settings, Target, {}, value)
        self._actions, self._masked = actions, masked
        with part.blamed():
            super().__init__(part, batch_size)
            if any(name.startswith("target/") for name in self.shapes):
                raise InputError(
                    f"{part.reference} has parameters, but no gradient flows through a target, so "
                    "they would never learn. Keep a constant in a buffer, or write a `Loss`"
                )
            if not part.unbatched:
                self._rehearse()

    def arguments(self, inputs: Weights) -> tuple[Any, ...]:
        return inputs["q"].clone(), inputs["target_q"].clone()

    def made_up_inputs(self, members: int, more: int = 0) -> Weights:
        shape = (2, members, self.batch_size + more, self._actions)
        both = torch.randn(shape, generator=torch.Generator().manual_seed(0))
        if self._masked and self._actions > 1:
            both[:, :, ::2, 0] = -math.inf
        return {"q": both[0], "target_q": both[1]}

    def _rehearse(self) -> None:
        who = self.part.reference
        for more in 0, 1:  # It is also measured, on batches of another size.
            inputs = {name: x[0] for name, x in self.made_up_inputs(1, more).items()}

            def call(inputs: Weights = inputs) -> Any:
                try:
                    return self.template(*self.arguments(inputs))
                except Exception as error:  # The user's code may raise anything.
                    raise InputError(f"{who} raised {type(error).__name__}: {error}") from error

            found = rehearse_alone(who, self.template, call, "A target must follow from Q alone")
            if not isinstance(found, Tensor) or found.shape != (len(inputs["q"]),):
                raise InputError(
                    f"{who} must return one value for each state, a tensor of shape "
                    f"({len(inputs['q'])},), but returned {described(found)}"
                )
            if self._masked and not found.isfinite().all():
                raise InputError(
                    f"{who} is not finite where an action is illegal, and so has a Q of −inf. "
                    "Before multiplying or summing, write `q.where(q.isfinite(), 0)`"
                )
        rehearse_batched(who, lambda: self.batched(self.made_up_own(2), self.made_up_inputs(2)))


class AdaptedTarget(TargetRule):
    def __init__(self, module: StackedTarget) -> None:
        self._module, self.layers, self.schedules = module, [module], module.schedules

    def __call__(self, batch: LossBatch, values: Tensor, q: Tensor) -> tuple[Tensor, Tensor]:
        sampled, mask = batch.sampled, batch.sampled.bootstrap_mask
        target_q = allowed(batch.network.head.mean(values), mask)
        inputs = {"q": allowed(q, mask), "target_q": target_q}
        worth = self._module.run(batch.parameters.current, batch.scheduled, inputs).float()
        if values.ndim == 3:
            return sampled.n_step_return, worth
        # A distribution: that of the action whose Q is nearest, moved so that its mean is `worth`.
        gaps = worth[..., None] - target_q
        nearest = gaps.abs().argmin(2)
        reward = sampled.n_step_return + sampled.discount * chosen(gaps, nearest)
        return reward, chosen(values, nearest)
