"""The `config` keys of DeepQ and DeepMDP. `None` leaves a choice to the observation or the env."""

import math
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, field_validator, model_validator

from qsweep_algos.agent import Settings
from qsweep_algos.errors import suggestion
from qsweep_algos.fields import Count, Number, Positive, Probability, Whole
from qsweep_algos.schedules import BaseSchedule, Constant, Linear, Schedule, UnitSchedule

ENCODERS = ("mlp", "nature", "small", "tiny")


def _encoder(name: str) -> str:
    if name not in ENCODERS and ":" not in name:
        hint = suggestion(name, (*ENCODERS, "module:Class"))
        raise ValueError(f"unknown encoder {name!r}. {hint}")
    return name


Width = Annotated[Count, Field(le=2**16)]
Widths = Annotated[tuple[Width, ...], Field(max_length=32)]


class DeepQSettings(Settings):
    gamma: Probability = 0.99
    step_size: Schedule = Constant(value=5e-4)
    adam_epsilon: Positive = 1e-8
    max_gradient_norm: Positive | None = 10.0
    epsilon: UnitSchedule = Linear(start=1.0, end=0.05, steps=10_000)

    batch_size: Width = 64
    replay_capacity: Count = 100_000
    warmup_steps: Whole = 1_000
    steps_per_update: Positive = 4.0  # on average: a burst comes every `burst_period_steps`
    updates_per_burst: Count = 1
    target_period_steps: Count = 500

    n_step: Annotated[Count, Field(le=1_000)] = 1
    double: bool = True
    dueling: bool = False
    td_loss: Literal["huber", "squared"] = "huber"
    atoms: Annotated[Count, Field(le=1_001)] = 1  # more than one: C51
    quantiles: Annotated[Count, Field(ge=2, le=1_001)] | None = None
    v_min: Number = -10.0
    v_max: Number = 10.0
    temperature: Schedule | None = None
    form: Literal["entropy", "kl"] = "entropy"
    clip_rewards: bool | None = None

    encoder: Annotated[str, AfterValidator(_encoder)] | None = None
    hidden: Widths | None = None
    latent_dim: Width | None = None
    subtract_background: bool = False
    input_scale: Positive = 1.0
    shift_pixels: Annotated[Whole, Field(le=64)] = 0
    precision: Literal["fp32", "bf16"] = "fp32"

    @property
    def burst_period_steps(self) -> int:
        return round(self.steps_per_update * self.updates_per_burst)

    def loss_weights(self, *terms: str) -> dict[str, BaseSchedule]:
        """Of those among these terms that are ever trained. The others cost nothing."""
        return {name: weight for name, weight in self._trained().items() if name in terms}

    def _trained(self) -> dict[str, BaseSchedule]:
        return {"q": Constant(value=1.0)}

    @field_validator("*")
    @classmethod
    def _counted_in_steps(cls, value: object) -> object:
        if isinstance(value, BaseSchedule) and value.count == "visits":
            raise ValueError("a network has no visit counts: its schedules count env steps")
        return value

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        period = self.steps_per_update * self.updates_per_burst
        if not math.isclose(period, self.burst_period_steps):
            raise ValueError(
                f"steps_per_update × updates_per_burst is {period:g}, but a burst must come every "
                "whole number of steps. For 2 updates each step, write 0.5 and 2"
            )
        if self.v_min >= self.v_max:
            raise ValueError("v_min must be below v_max")
        if self.temperature is not None and self.n_step > 1:
            raise ValueError(
                "a temperature needs n_step: 1, as longer returns leave out the entropy on the way"
            )
        if self.shift_pixels and self.subtract_background:
            raise ValueError("shift_pixels moves the background, so it cannot also be subtracted")
        return self


class DeepMDPSettings(DeepQSettings):
    q_loss_weight: Schedule = Constant(value=1.0)
    reward_loss_weight: Schedule = Constant(value=1.0)
    transition_loss_weight: Schedule = Constant(value=0.01)
    gradient_penalty_weight: Schedule = Constant(value=0.01)
    reconstruction_loss_weight: Schedule = Constant(value=0.0)

    transition_model: Literal["dense", "conv1", "conv2"] | None = None
    head_hidden: Widths = (64,)
    square_transition_loss: bool = False
    detach_transition_target: bool = False
    lipschitz_target: Annotated[Number, Field(ge=0)] = 1.0

    def _trained(self) -> dict[str, BaseSchedule]:
        weights: dict[str, BaseSchedule] = {
            "q": self.q_loss_weight,
            "reward": self.reward_loss_weight,
            "transition": self.transition_loss_weight,
            "reconstruction": self.reconstruction_loss_weight,
            "penalty": self.gradient_penalty_weight,
        }
        used = {name: weight for name, weight in weights.items() if weight.extremes()[1] > 0}
        if not used.keys() & {"reward", "transition"}:
            used.pop("penalty", None)  # It restrains these two heads, and only while they learn.
        return used
