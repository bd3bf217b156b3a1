"""Calls each seed's hooks when they are due, and keeps their metrics."""

import json
import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple

import torch
from torch import Tensor

from qsweep_algos import seeding
from qsweep_algos.agent import State
from qsweep_algos.deep.hooks.base import Hook
from qsweep_algos.deep.hooks.dormant import Dormant
from qsweep_algos.deep.hooks.reset import Reset
from qsweep_algos.deep.networks.q_network import QNetwork
from qsweep_algos.deep.parts.instances import Instance
from qsweep_algos.deep.parts.part import Part, Value
from qsweep_algos.deep.parts.randomness import seeded
from qsweep_algos.deep.parts.settings import HookSettings
from qsweep_algos.errors import InputError
from qsweep_algos.nn.layers import Weights
from qsweep_algos.nn.parameters import Parameters

SHIPPED: dict[str, type[Hook]] = {"reset": Reset, "dormant": Dormant}


@dataclass(frozen=True)
class Reach:
    """All that hooks can see and change."""

    network: QNetwork
    parameters: Parameters
    total_steps: int | None
    replayed: Callable[[], Tensor]  # packed observations, (members, batch, ...)
    restart_annealing: Callable[[int], None]  # of a member
    asked_for_length: set[str] = field(default_factory=set)  # the hooks that read `total_steps`


class Timed(NamedTuple):
    part: Part
    period: int
    delay: int

    def next_due(self, step: int) -> int:
        """The first step after this one at which it is called."""
        return (max(step - self.delay, 0) // self.period + 1) * self.period + self.delay


def timed_hook(name: str, settings: HookSettings, value: Value) -> Timed:
    part = Part(f"hooks.{name}", settings, Hook, SHIPPED, value)
    with part.blamed():
        hook = part.make(0)
        period, delay = settings.period_steps or hook.period_steps, hook.delay_steps
        if not (isinstance(period, int) and isinstance(delay, int) and period > 0 and delay >= 0):
            raise InputError("period_steps must be a whole number from 1, and delay_steps from 0")
    return Timed(part, period, delay)


class _View:
    """The `SeedLearner` of one call."""

    # So that setting what it lacks, such as a step size, is an error.
    __slots__ = (
        "_member",
        "_name",
        "_reach",
        "_replayed",
        "random",
        "step",
        "target_weights",
        "weights",
    )

    def __init__(
        self, reach: Reach, name: str, member: int, seed: int, step: int, replayed: Any
    ) -> None:
        self._reach, self._name, self._member, self._replayed = reach, name, member, replayed
        self.step, self.random = step, seeding.generator(seed, f"{name} calls", step)
        self.weights, self.target_weights = self._own()

    def _own(self) -> tuple[Weights, Weights]:
        parameters, member = self._reach.parameters, self._member
        online = {name: parameters.master[name][member] for name in parameters.trained}
        return online, {name: w[member] for name, w in parameters.target_master.items()}

    def commit(self) -> None:
        """So that a weight which was assigned counts as one that was changed in place."""
        for own, given in zip(self._own(), (self.weights, self.target_weights), strict=True):
            for name, tensor in given.items():
                if name not in own or own[name].shape != tensor.shape:
                    shape = tuple(tensor.shape)
                    raise InputError(f"the learner has no weight {name!r} of shape {shape}")
                own[name].copy_(tensor.detach())
        self._reach.parameters.changed()

    @property
    def total_steps(self) -> int | None:
        self._reach.asked_for_length.add(self._name)
        return self._reach.total_steps

    def fresh_weights(self) -> Weights:
        with torch.device("cpu"):  # where first weights are drawn
            return self._reach.parameters.fresh(int(self.random.integers(2**62)))

    def activations(self) -> Weights:
        self.commit()
        own = slice(self._member, self._member + 1)
        weights = {name: w[own] for name, w in self._reach.parameters.current.items()}
        found = self._reach.network.activations(weights, self._replayed()[own])
        return {name: x[0].float() for name, x in found.items()}

    def reset_optimizer(self) -> None:
        self._reach.parameters.reset_optimiser(self._member)

    def restart_annealing(self) -> None:
        self._reach.restart_annealing(self._member)


class HookRunner:
    """`metrics` has, for each member, each hook's latest."""

    def __init__(
        self,
        hooks: Sequence[Timed],
        seeds: tuple[int, ...],
        reach: Reach,
        device: torch.device,
    ) -> None:
        self._hooks, self._seeds, self._reach, self._device = hooks, seeds, reach, device
        self._instances = [[Instance(hook.part, s, 0, device) for hook in hooks] for s in seeds]
        self.metrics: list[dict[str, dict[str, float]]] = [{} for _ in seeds]

    def next_due(self, step: int) -> float:
        """The first step after this one at which a hook is called."""
        return min((hook.next_due(step) for hook in self._hooks), default=math.inf)

    def call(self, step: int) -> None:
        """Those that are due."""
        replayed = cache(self._reach.replayed)
        for i, timed in enumerate(self._hooks):
            part, period, _ = timed
            for member, seed in enumerate(self._seeds if timed.next_due(step - 1) == step else ()):
                hook = self._instances[member][i].object
                view = _View(self._reach, part.name, member, seed, step, replayed)
                vars(hook).update(part.values_at(step), period_steps=period)
                # `torch.randn_like` and its kin are then the seed's own, and repeat.
                own = seeded(seeding.integer(seed, f"{part.name} draws", step), self._device)
                with part.blamed(), own, self._device:
                    found = _numbers(part.reference, hook(view))
                    view.commit()
                self.metrics[member].setdefault(part.name, {}).update(found)

    def get_state(self, member: int) -> dict[str, State]:
        folders = {}
        for (part, *_), instance in zip(self._hooks, self._instances[member], strict=True):
            metrics = json.dumps(self.metrics[member].get(part.name, {}))
            folders[part.name] = instance.get_state() | {"metrics": metrics}
        return folders

    def set_state(self, member: int, folders: dict[str, State]) -> None:
        for (part, *_), instance in zip(self._hooks, self._instances[member], strict=True):
            instance.set_state(state := folders.get(part.name, {}))
            self.metrics[member][part.name] = json.loads(state.get("metrics", "{}"))


def _numbers(who: str, returned: Any) -> dict[str, float]:
    advice = f"{who} must return None, or metrics: a dict of single numbers"
    if not isinstance(returned, Mapping | None):
        raise InputError(f"{advice}, not {type(returned).__name__}")
    found = {}
    for name, value in (returned or {}).items():
        if not (isinstance(name, str) and re.fullmatch(r"[A-Za-z][\w./-]{0,99}", name)):
            raise InputError(f"{advice}, named by letters, digits and '_./-', not {name!r}")
        try:
            found[name] = float(value)
        except (TypeError, ValueError, RuntimeError):
            raise InputError(f"{advice}, but {name} is {value!r:.60}") from None
    return found
