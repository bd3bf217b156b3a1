"""PQN's `config` keys."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from qsweep_algos.deep.settings import NetworkSettings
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
