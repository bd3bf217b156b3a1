"""What follows from the settings and the env before any weight is made. Needs no device."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from qsweep_algos import seeding
from qsweep_algos.agent import Task
from qsweep_algos.deep.debugging import is_unbatched
from qsweep_algos.deep.exploration.explorers import exploration_part
from qsweep_algos.deep.hooks.runner import timed_hook
from qsweep_algos.deep.losses.adapter import AdaptedLoss
from qsweep_algos.deep.losses.batched import BatchedLoss
from qsweep_algos.deep.networks.nested_images import nested_packer
from qsweep_algos.deep.networks.observations import Packer
from qsweep_algos.deep.networks.q_network import QNetwork
from qsweep_algos.deep.parts.modules import StackedModule
from qsweep_algos.deep.settings import NetworkSettings
from qsweep_algos.envs.atari.game import STACK, AtariGame
from qsweep_algos.envs.spec import EnvSpec
from qsweep_algos.envs.vector.device_twins import has_device_twin
from qsweep_algos.errors import InputError
from qsweep_algos.importing import cached_until_unload
from qsweep_algos.nn.parameters import Optimiser, Parameters
from qsweep_algos.schedules import BaseSchedule

MEASURED_BATCH_SIZE = 256
_BACKGROUND_RESETS = 65
_GRIDS = ("MinAtar/", "MiniGrid-", "BabyAI-")  # the ids whose default encoder is `grid`
EMULATOR_BYTES = 8 * 2**20
_ACTIVATIONS_PER_INPUT = 8  # floats alive in an update, roughly, for each number of a sample
# Up to MinAtar's sizes, a step on a GPU is mostly the host's work, which one core then does.
_SMALL_WEIGHTS, _SMALL_INPUTS = 2**18, 2**10


@dataclass(frozen=True)
class EnvFacts:
    observation_space: spaces.Space
    action_space: spaces.Discrete
    atari_protocol: str | None


@cached_until_unload(256)
def inspect_env(spec: EnvSpec) -> EnvFacts:
    with spec.make() as env:
        if not isinstance(env.action_space, spaces.Discrete):
            raise InputError(
                f"Q-learning needs discrete actions, but {spec.label} has {env.action_space}. "
                "RLlib's PPO takes any",
                ("env",),
            )
        protocol = env.protocol_name if isinstance(env, AtariGame) else None
        return EnvFacts(env.observation_space, env.action_space, protocol)


class LearnerPlan(ABC):
    """The network and the learner's parts. Raises `InputError` where they do not suit the env."""

    has_target = False  # a target network
    target_tau: float | None = None
    acts_with_target = False
    prioritised = False
    clears_stack = False
    predicts_rewards = False
    learns_q_star = True

    def __init__(self, settings: NetworkSettings, task: Task, batch_size: int) -> None:
        self.settings, self.task, self.batch_size = settings, task, batch_size
        self.unbatched = is_unbatched()
        self.env = inspect_env(task.env)
        self.is_atari = self.env.atari_protocol is not None
        self.packer = self._make_packer()
        self.actions = int(self.env.action_space.n)
        self.first_action = int(self.env.action_space.start)
        self.clip_rewards = (
            self.is_atari if settings.clip_rewards is None else settings.clip_rewards
        )
        self._check_settings()

        self.network = self._make_network()
        self.losses = self._make_losses() + [
            AdaptedLoss(name, loss, self.network, batch_size, self.value)
            for name, loss in settings.losses.items()
        ]
        self.layers = [*self.network.layers, *(x for loss in self.losses for x in loss.layers)]
        self.terms = {name: weight for loss in self.losses for name, weight in loss.weights.items()}
        if not self.terms:
            message = "every loss has weight 0, so nothing would be learnt"
            raise InputError(message, ("config", "q_loss_weight"))
        self.schedules = {"step_size": settings.step_size, **self.terms}  # that an update reads
        self.schedules |= {n: each for loss in self.losses for n, each in loss.schedules.items()}

        self.exploration = settings.exploration and exploration_part(
            settings.exploration, self.value, self.actions, settings.action_mask
        )
        self.hooks = [timed_hook(n, hook, self.value) for n, hook in settings.hooks.items() if hook]

    def _make_packer(self) -> Packer:
        encoder, env, space = self.settings.encoder, self.task.env, self.env.observation_space
        # Impala pads, so no image is too small.
        grid = encoder in ("grid", "impala") if encoder else env.id.startswith(_GRIDS)
        nests = env.conventions.nested_images and ":" not in (encoder or "")
        nested = nested_packer(space, grid=grid, flat=encoder == "mlp") if nests else None
        return nested or Packer(space, STACK if self.is_atari else 1, grid=grid)

    @abstractmethod
    def _make_network(self) -> QNetwork: ...

    @abstractmethod
    def _make_losses(self) -> list[BatchedLoss]:
        """The algorithm's own, the value loss first."""

    @property
    @abstractmethod
    def update_rule(self) -> str: ...

    @abstractmethod
    def _experience_bytes(self) -> int:
        """For one seed. A replay on the GPU counts too: a checkpoint brings it to the host."""

    def resolved(self) -> dict[str, object]:
        """The settings that the env decides, as they came out."""
        encoder, hidden = self.network.encoder_name, list(self.network.hidden)
        return {"encoder": encoder, "hidden": hidden, "clip_rewards": self.clip_rewards}

    def notes(self) -> list[str]:
        """What the user should be told before it runs."""
        notes = []
        if self.exploration and self._is_given("epsilon"):
            notes.append("`exploration` replaces ε-greedy, so `epsilon` has no effect beside it")
        if self.task.gpu and not self.steps_on_device and self._is_small():
            why = "`exploration` runs" if self.exploration else f"{self.task.env.label} steps"
            notes.append(
                f"{why} on the host, and the network is small, so a GPU will probably be slower "
                "than the machine's cores. Try `resources: {gpu: 0}`"
            )
        return notes

    @property
    def steps_on_device(self) -> bool:
        """Whether the env itself steps on the GPU."""
        on_host = self.exploration or self.settings.action_mask
        return bool(self.task.gpu) and not on_host and has_device_twin(self.task.env)

    def _is_small(self) -> bool:
        weights = sum(math.prod(shape) for layer in self.layers for shape in layer.shapes.values())
        return weights <= _SMALL_WEIGHTS and math.prod(self.packer.shape) <= _SMALL_INPUTS

    def _is_given(self, name: str) -> bool:
        return name in self.settings.model_fields_set

    def _check_settings(self) -> None:
        settings = self.settings
        for key in "shift_pixels", "brightness_noise":
            if getattr(settings, key) and (self.packer.kind != "image" or self.packer.field_size):
                has = "has other fields too" if self.packer.field_size else "has none"
                message = f"only images can be augmented, and {self.task.env.label} {has}"
                raise InputError(f"{message}. Write `{key}: 0`", ("config", key))
        for name, schedule in settings.schedules().items():
            if schedule.needs_total_steps and self.task.total_steps is None:
                message = f"the {name} schedule needs `steps`, as this run has no set length"
                raise InputError(message, ("config", *name.split(".")))

    @property
    def modules(self) -> list[StackedModule]:
        """The layers that are a user's own code, or written as such."""
        return [layer for layer in self.layers if isinstance(layer, StackedModule)]

    def place(self, device: torch.device) -> None:
        """Moves the constants to the device."""
        self.network.place(device, self._background())
        for module in self.modules:
            module.to(device)

    def parameters(
        self, seeds: tuple[int, ...], device: torch.device, trial_sizes: Sequence[int] = ()
    ) -> Parameters:
        settings, parts = self.settings, {"encoder", *self.terms}
        optimiser = Optimiser(
            settings.adam_epsilon,
            settings.max_gradient_norm,
            settings.weight_decay,
            bool(self.hooks),
            tuple(trial_sizes),
        )
        dtype = self.network.dtype
        return Parameters(self.layers, parts, seeds, dtype, device, optimiser, self.has_target)

    def value(self, schedule: BaseSchedule, step: int) -> float:
        return float(schedule.at(step, self.settings.gamma, self.task.total_steps))

    def _background(self) -> Tensor | None:
        """Each input's median over many first observations: whatever stays put."""
        if not self.settings.subtract_background:
            return None
        with self.task.env.make() as env:
            env.reset(seed=seeding.integer(0, "background"))
            firsts = [self.packer.pack([env.reset()[0]]) for _ in range(_BACKGROUND_RESETS)]
        packed = torch.from_numpy(np.concatenate(firsts))
        median = self.packer.unpack(packed, self.network.dtype).median(0).values
        if self.is_atari:  # A game's first stack is black but for its newest frame.
            return median[..., -1:].expand_as(median).contiguous()  # Broadcasting is slow.
        return median

    def learner_bytes(self) -> int:
        """For one seed: eight copies of the weights (moments, target, ...), and activations."""
        shapes = (shape for layer in self.layers for shape in layer.shapes.values())
        sample = math.prod(self.packer.input_shape) + self.network.latent_size
        sample *= 1 + max(loss.horizon for loss in self.losses)
        work = _ACTIVATIONS_PER_INPUT * sample * max(self.batch_size, MEASURED_BATCH_SIZE)
        return 4 * (8 * sum(map(math.prod, shapes)) + work)

    def device_bytes(self) -> int:
        """For one seed, on a GPU."""
        return self.learner_bytes()

    def host_bytes(self) -> int:
        """For all seeds."""
        task = self.task
        emulators = EMULATOR_BYTES * (1 + task.evaluation.episodes) * self.is_atari
        return len(task.seeds) * (self._experience_bytes() + self.learner_bytes()) + emulators
