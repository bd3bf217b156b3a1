"""What follows from the settings and the env before any weight is made. Needs no device."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from qsweep_algos import seeding
from qsweep_algos.agent import Task
from qsweep_algos.deep.losses.adapter import AdaptedLoss
from qsweep_algos.deep.losses.autoencoder import Autoencoder
from qsweep_algos.deep.losses.batched import BatchedLoss
from qsweep_algos.deep.losses.deepmdp import DeepMDPLoss
from qsweep_algos.deep.losses.temporal_difference import TemporalDifference
from qsweep_algos.deep.networks.latent_model import DeepMDPModel
from qsweep_algos.deep.networks.observations import Packer
from qsweep_algos.deep.networks.q_network import QNetwork
from qsweep_algos.deep.replay.frames import replay_bytes
from qsweep_algos.deep.replay.priorities import priority_bytes
from qsweep_algos.deep.settings import DeepMDPSettings, DeepQSettings
from qsweep_algos.envs.atari import game as atari
from qsweep_algos.envs.spec import EnvSpec
from qsweep_algos.errors import InputError
from qsweep_algos.importing import cached_until_unload
from qsweep_algos.schedules import BaseSchedule

MEASURED_BATCH_SIZE = 256
_BACKGROUND_RESETS = 65
_GRIDS = ("MinAtar/", "MiniGrid-", "BabyAI-")  # the ids whose default encoder is `grid`
EMULATOR_BYTES = 8 * 2**20
_ACTIVATIONS_PER_INPUT = 8  # floats alive in an update, roughly, for each number of a sample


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
        protocol = env.protocol_name if isinstance(env, atari.AtariGame) else None
        return EnvFacts(env.observation_space, env.action_space, protocol)


class LearnerPlan:
    """Raises `InputError` where the settings do not suit the env."""

    has_target = True  # a target network

    def __init__(self, settings: DeepQSettings, task: Task) -> None:
        self.settings, self.task = settings, task
        self.env = inspect_env(task.env)
        self.is_atari = self.env.atari_protocol is not None
        grid = settings.encoder == "grid" if settings.encoder else task.env.id.startswith(_GRIDS)
        stack = atari.STACK if self.is_atari else 1
        self.packer = Packer(self.env.observation_space, stack, grid=grid)
        self.actions = int(self.env.action_space.n)
        self.first_action = int(self.env.action_space.start)
        self.network = self._make_network()
        self.losses: list[BatchedLoss] = [self._value_loss()]
        self.model: DeepMDPModel | None = None
        if isinstance(settings, DeepMDPSettings):
            self.model = DeepMDPModel(settings, self.network)
            self.losses.append(DeepMDPLoss(settings, self.model))
            if settings.loss_weights("reconstruction"):
                self.losses.append(Autoencoder(settings, self.network))
        for name, loss in settings.losses.items():
            self.losses.append(AdaptedLoss(name, loss, self.network, settings.batch_size))
        self.layers = [*self.network.layers, *(x for loss in self.losses for x in loss.layers)]
        self.clip_rewards = (
            self.is_atari if settings.clip_rewards is None else settings.clip_rewards
        )
        self._check()

    def _make_network(self) -> QNetwork:
        return QNetwork(self.settings, self.packer, self.actions)

    def _value_loss(self) -> BatchedLoss:
        return TemporalDifference(self.settings)

    def _check(self) -> None:
        settings = self.settings
        if settings.shift_pixels and self.packer.kind != "image":
            message = f"only images can be shifted, and {self.task.env.label} has none"
            raise InputError(message, ("config", "shift_pixels"))
        if not any(loss.weights for loss in self.losses):
            message = "every loss has weight 0, so nothing would be learnt"
            raise InputError(message, ("config", "q_loss_weight"))
        for name, schedule in settings.schedules().items():
            if schedule.needs_total_steps and self.task.total_steps is None:
                message = f"the {name} schedule needs `steps`, as this run has no set length"
                raise InputError(message, ("config", *name.split(".")))

    def value(self, schedule: BaseSchedule, step: int) -> float:
        return float(schedule.at(step, self.settings.gamma, self.task.total_steps))

    def background(self) -> Tensor | None:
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
        work = _ACTIVATIONS_PER_INPUT * sample * max(self.settings.batch_size, MEASURED_BATCH_SIZE)
        return 4 * (8 * sum(map(math.prod, shapes)) + work)

    @property
    def update_rule(self) -> str:
        return f"{self.settings.updates_per_burst} every {self.settings.burst_period_steps} steps"

    def _experience_bytes(self) -> int:
        """For one seed. A replay on the GPU counts too: a checkpoint brings it to the host."""
        capacity = self.settings.replay_capacity
        priorities = priority_bytes(capacity) if self.settings.priority else 0
        return replay_bytes(capacity, self.packer, self.task.total_steps) + priorities

    def host_bytes(self) -> int:
        """For all seeds."""
        task = self.task
        emulators = EMULATOR_BYTES * (1 + task.evaluation.episodes) * self.is_atari
        return len(task.seeds) * (self._experience_bytes() + self.learner_bytes()) + emulators
