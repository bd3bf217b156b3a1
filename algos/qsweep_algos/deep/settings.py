"""The `config` keys of DeepQ and DeepMDP. `None` leaves a choice to the observation or the env."""

import math
import re
from collections.abc import Iterator
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    ConfigDict,
    Field,
    ModelWrapValidatorHandler,
    field_validator,
    model_validator,
)

from qsweep_algos.agent import Settings
from qsweep_algos.deep.dqn.presets import PRESETS
from qsweep_algos.errors import suggestion
from qsweep_algos.fields import Count, Model, Number, Positive, Probability, Whole
from qsweep_algos.schedules import BaseSchedule, Constant, Linear, Schedule, UnitSchedule

ENCODERS = ("mlp", "nature", "small", "tiny", "grid")


def _encoder(name: str) -> str:
    if name not in ENCODERS and ":" not in name:
        hint = suggestion(name, (*ENCODERS, "module:Class"))
        raise ValueError(f"unknown encoder {name!r}. {hint}")
    return name


Width = Annotated[Count, Field(le=2**16)]
Widths = Annotated[tuple[Width, ...], Field(max_length=32)]


def _loss_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]{0,49}", name):
        raise ValueError("a loss's name is a letter, then up to 49 letters, digits, '_' and '-'")
    if name in ("q", "reward", "transition"):
        raise ValueError(f"the metric {name}_loss is built in. Give this loss another name")
    return name


class LossSettings(Model):
    """Any other key is an argument of the class."""

    model_config = ConfigDict(extra="allow", serialize_by_alias=True)

    reference: str = Field(alias="class")
    weight: Schedule = Constant(value=1.0)


class Priority(Model):
    alpha: Probability = 0.5
    beta: UnitSchedule = Constant(value=0.5)


class Munchausen(Model):
    alpha: Probability = 0.9
    temperature: Schedule = Constant(value=0.03)
    clip: Annotated[Number, Field(le=0)] = -1.0


def _schedules(path: str, value: object) -> Iterator[tuple[str, BaseSchedule]]:
    if isinstance(value, BaseSchedule):
        yield path, value
    elif isinstance(value, dict | Model):
        for name, inner in dict(value).items():
            yield from _schedules(f"{path}.{name}", inner)


class NetworkSettings(Settings):
    """What every agent with a Q network takes."""

    gamma: Probability = 0.99
    step_size: Schedule = Constant(value=5e-4)
    adam_epsilon: Positive = 1e-8
    max_gradient_norm: Positive | None = 10.0
    epsilon: UnitSchedule = Linear(start=1.0, end=0.05, steps=10_000)
    clip_rewards: bool | None = None
    action_mask: bool = False
    losses: dict[Annotated[str, AfterValidator(_loss_name)], LossSettings] = Field(
        default={}, max_length=32
    )

    encoder: Annotated[str, AfterValidator(_encoder)] | None = None
    hidden: Widths | None = None
    latent_dim: Width | None = None
    subtract_background: bool = False
    input_scale: Positive = 1.0
    shift_pixels: Annotated[Whole, Field(le=64)] = 0
    precision: Literal["fp32", "bf16"] = "fp32"

    def schedules(self) -> dict[str, BaseSchedule]:
        """Those inside another key have dotted names."""
        return {path: found for name, value in self for path, found in _schedules(name, value)}

    @field_validator("*")
    @classmethod
    def _counted_in_steps(cls, value: object) -> object:
        if any(schedule.count == "visits" for _, schedule in _schedules("", value)):
            raise ValueError("a network has no visit counts: its schedules count env steps")
        return value

    @field_validator("losses", mode="before")
    @classmethod
    def _in_order(cls, value: object) -> object:
        """Losses are summed by name: how a file orders them must not change the rounding."""
        if isinstance(value, dict):
            return dict(sorted(value.items(), key=lambda item: str(item[0])))
        return {} if value is None else value

    @model_validator(mode="after")
    def _network_consistent(self) -> Self:
        if self.shift_pixels and self.subtract_background:
            raise ValueError("shift_pixels moves the background, so it cannot also be subtracted")
        if (named := self.losses.get("reconstruction")) and named.reference != "reconstruction":
            raise ValueError("the metric reconstruction_loss is built in. Rename your loss")
        return self


class DeepQSettings(NetworkSettings):
    preset: Literal["dqn", "c51", "rainbow", "der", "drq"] | None = None

    batch_size: Width = 64
    replay_capacity: Count = 100_000
    warmup_steps: Whole = 1_000
    steps_per_update: Positive = 4.0  # on average: a burst comes every `burst_period_steps`
    updates_per_burst: Count = 1
    target_period_steps: Count = 500
    priority: Priority | None = None

    n_step: Annotated[Count, Field(le=1_000)] = 1
    double: bool = True
    dueling: bool = False
    noisy: bool = False
    td_loss: Literal["huber", "squared"] = "huber"
    atoms: Annotated[Count, Field(le=1_001)] = 1  # more than one: C51
    v_min: Number = -10.0
    v_max: Number = 10.0
    quantiles: Annotated[Count, Field(ge=2, le=1_001)] | None = None
    temperature: Schedule | None = None
    form: Literal["entropy", "kl"] = "entropy"
    munchausen: Munchausen | None = None

    @property
    def burst_period_steps(self) -> int:
        return round(self.steps_per_update * self.updates_per_burst)

    @property
    def target_temperature(self) -> BaseSchedule | None:
        return self.munchausen.temperature if self.munchausen else self.temperature

    def loss_weights(self, *terms: str) -> dict[str, BaseSchedule]:
        """Of those among these terms that are ever trained. The others cost nothing."""
        return {name: weight for name, weight in self._trained().items() if name in terms}

    def _trained(self) -> dict[str, BaseSchedule]:
        return {"q": Constant(value=1.0)}

    @field_validator("priority", "munchausen", mode="before")
    @classmethod
    def _switch(cls, value: object) -> object:
        return ({} if value else None) if isinstance(value, bool) else value

    @model_validator(mode="wrap")
    @classmethod
    def _with_preset(cls, data: Any, handler: ModelWrapValidatorHandler[Self]) -> Self:
        """A preset's values are defaults: they give way to other keys, and do not count as set."""
        if not isinstance(data, dict) or str(data.get("preset")) not in PRESETS:
            return handler(data)
        preset = PRESETS[data["preset"]] | ({"atoms": 1} if data.get("quantiles") else {})
        settings = handler(preset | data)
        settings.model_fields_set.intersection_update(data)
        return settings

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
        if self.quantiles and self.atoms > 1:
            raise ValueError("`atoms` and `quantiles` are two kinds of value head: give one")
        if self.munchausen and (self.temperature is not None or self.form != "entropy"):
            raise ValueError("munchausen has its own temperature. Leave out temperature and form")
        if self.priority and not self.loss_weights("q"):
            raise ValueError("priorities are the errors in Q, so q_loss_weight cannot be 0")
        if "reconstruction" in self.losses and self.loss_weights("reconstruction"):
            raise ValueError(
                "reconstruction_loss_weight logs reconstruction_loss. Rename your loss"
            )
        return self


class DeepMDPSettings(DeepQSettings):
    q_loss_weight: Schedule = Constant(value=1.0)
    reward_loss_weight: Schedule = Constant(value=1.0)
    transition_loss_weight: Schedule = Constant(value=0.01)
    gradient_penalty_weight: Schedule = Constant(value=0.01)
    reconstruction_loss_weight: Schedule = Constant(value=0.0)

    # `None` was the default of format 1, and keeps its meaning: as `auto`, but with conv1.
    transition_model: Literal["auto", "dense", "conv_per_action", "conv1", "conv2"] | None = "auto"
    head_hidden: Widths = (64,)
    square_transition_loss: bool = False
    detach_transition_target: bool = False
    penalty_form: Literal["one_sided", "squared"] = "one_sided"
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
