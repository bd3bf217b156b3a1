"""The `config` keys that all deep agents share. `None` leaves a choice to the env."""

import re
from collections.abc import Iterator
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, field_validator, model_validator

from qsweep_algos.agent import Settings
from qsweep_algos.deep.parts.settings import HookSettings, LossSettings, PartSettings
from qsweep_algos.errors import suggestion
from qsweep_algos.fields import Count, Model, Number, Positive, Probability, Whole
from qsweep_algos.schedules import BaseSchedule, Constant, Linear, Schedule, UnitSchedule

ENCODERS = ("mlp", "nature", "small", "tiny", "grid", "impala")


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


def _hook_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]{0,49}", name):
        raise ValueError("a hook's name is a letter, then up to 49 letters, digits, '_' and '-'")
    return name


def _schedules(path: str, value: object) -> Iterator[tuple[str, BaseSchedule]]:
    if isinstance(value, BaseSchedule):
        yield path, value
    elif isinstance(value, dict | Model):
        arguments = value.scheduled_arguments() if isinstance(value, PartSettings) else {}
        for name, inner in (dict(value) | arguments).items():
            yield from _schedules(f"{path}.{name}", inner)


class NetworkSettings(Settings):
    """What every agent with a Q network takes."""

    gamma: Probability = 0.99
    step_size: Schedule = Constant(value=5e-4)
    adam_epsilon: Positive = 1e-8
    weight_decay: Annotated[Number, Field(ge=0)] = 0.0
    max_gradient_norm: Positive | None = 10.0
    epsilon: UnitSchedule = Linear(start=1.0, end=0.05, steps=10_000)
    clip_rewards: bool | None = None
    action_mask: bool = False

    target: PartSettings | None = None
    exploration: PartSettings | None = None
    hooks: dict[Annotated[str, AfterValidator(_hook_name)], HookSettings | None] = Field(
        default={}, max_length=32
    )
    losses: dict[Annotated[str, AfterValidator(_loss_name)], LossSettings] = Field(
        default={}, max_length=32
    )

    encoder: Annotated[str, AfterValidator(_encoder)] | None = None
    encoder_width: Annotated[Count, Field(le=64)] = 1
    padded: bool = False
    hidden: Widths | None = None
    initialisation: Literal["xavier", "variance_scaling"] | None = None
    latent_dim: Width | None = None
    renormalise: bool = False
    subtract_background: bool = False
    input_scale: Positive = 1.0
    shift_pixels: Annotated[Whole, Field(le=64)] = 0
    brightness_noise: Annotated[Number, Field(ge=0, le=0.5)] = 0.0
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

    @field_validator("target", "exploration", mode="before")
    @classmethod
    def _by_name_alone(cls, value: object) -> object:
        return {"class": value} if isinstance(value, str) else value

    @field_validator("losses", "hooks", mode="before")
    @classmethod
    def _in_order(cls, value: object) -> object:
        """They are summed, or called, by name: how a file orders them must change nothing."""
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
