"""PQN's `config` keys, and the network and losses that follow from them."""

from typing import Annotated, Self

from pydantic import Field, model_validator
from torch import Tensor

from qsweep_algos.agent import Task
from qsweep_algos.deep.losses.batch import LossBatch
from qsweep_algos.deep.losses.batched import BatchedLoss
from qsweep_algos.deep.losses.temporal_difference import TemporalDifference
from qsweep_algos.deep.networks.heads import td_loss
from qsweep_algos.deep.networks.q_network import QNetwork, chosen
from qsweep_algos.deep.plan import EMULATOR_BYTES, LearnerPlan
from qsweep_algos.deep.replay.rollouts import rollout_bytes
from qsweep_algos.deep.settings import DeepQSettings, NetworkSettings
from qsweep_algos.fields import Count, Probability
from qsweep_algos.schedules import Constant, Linear, Schedule, UnitSchedule

_LARGEST_MINIBATCH = 2**16


class PQNSettings(NetworkSettings):
    step_size: Schedule = Constant(value=1e-3)
    epsilon: UnitSchedule = Linear(start=1.0, end=0.05, steps=50_000)

    lanes: Annotated[Count, Field(le=4_096)] = 16
    rollout_steps: Annotated[Count, Field(le=4_096)] = 32  # of each lane
    td_lambda: Probability = 0.65
    epochs: Annotated[Count, Field(le=1_000)] = 4
    minibatches: Count = 4
    layer_norm: bool = True

    @property
    def rollout_size(self) -> int:
        return self.lanes * self.rollout_steps

    @model_validator(mode="after")
    def _splits(self) -> Self:
        size = f"lanes × rollout_steps is {self.rollout_size:,}"
        if self.rollout_size % self.minibatches:
            raise ValueError(f"{size}, which does not split into {self.minibatches} minibatches")
        if self.rollout_size > self.minibatches * _LARGEST_MINIBATCH:
            raise ValueError(
                f"{size}: raise minibatches, so each is at most {_LARGEST_MINIBATCH:,}"
            )
        return self


class _ToReturns(TemporalDifference):
    """Half the squared error from the λ-return, which the batch brings with it."""

    def _loss(self, batch: LossBatch, *, lags: bool) -> Tensor:
        sampled = batch.sampled
        return td_loss(chosen(batch.outputs, sampled.action), sampled.n_step_return, "squared")


class PQNPlan(LearnerPlan):
    has_target = False

    def __init__(self, pqn: PQNSettings, task: Task) -> None:
        self.pqn = pqn
        shared = {name: getattr(pqn, name) for name in NetworkSettings.model_fields}
        batch_size = pqn.rollout_size // pqn.minibatches
        super().__init__(DeepQSettings(**shared, batch_size=batch_size, td_loss="squared"), task)

    def _make_network(self) -> QNetwork:
        return QNetwork(self.settings, self.packer, self.actions, layer_norm=self.pqn.layer_norm)

    def _value_loss(self) -> BatchedLoss:
        return _ToReturns(self.settings)

    @property
    def update_rule(self) -> str:
        pqn = self.pqn
        return f"{pqn.epochs * pqn.minibatches} every {pqn.rollout_size} steps"

    def _experience_bytes(self) -> int:
        emulators = EMULATOR_BYTES * (self.pqn.lanes - 1) * self.is_atari
        return rollout_bytes(self.pqn.rollout_size, self.packer) + emulators
