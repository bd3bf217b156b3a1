"""The `config` keys of DeepQ and DeepMDP."""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import Field, ModelWrapValidatorHandler, field_validator, model_validator

from qsweep_algos.deep.dqn.presets import PRESETS
from qsweep_algos.deep.settings import NetworkSettings, Width, Widths
from qsweep_algos.fields import Count, Model, Number, Positive, Probability, Whole
from qsweep_algos.schedules import BaseSchedule, Constant, Schedule, UnitSchedule

Steps = Annotated[Count, Field(le=1_000)]


class Priority(Model):
    alpha: Probability = 0.5
    beta: UnitSchedule = Constant(value=0.5)


class Munchausen(Model):
    alpha: Probability = 0.9
    temperature: Schedule = Constant(value=0.03)
    clip: Annotated[Number, Field(le=0)] = -1.0


class Anneal(Model):
    """Where `n_step` and `gamma` start. One that is left out stays at the setting's own value."""

    updates: Count
    n_step: Steps | None = None
    gamma: Annotated[Number, Field(ge=0, lt=1)] | None = None

    @model_validator(mode="after")
    def _moves(self) -> Self:
        if self.n_step is None and self.gamma is None:
            raise ValueError("give the `n_step` or the `gamma` to start from, or both")
        return self


def _merged(preset: Any, given: Any) -> Any:
    """Parts join a preset's, or change those of the same name and class. None at all drop them."""
    if not (preset and given and isinstance(given, dict)):
        return given
    merged = preset | given
    for name in preset.keys() & given.keys():
        if isinstance(own := given[name], dict) and own.get("class") in (
            None,
            preset[name]["class"],
        ):
            merged[name] = preset[name] | own
    return merged


class DeepQSettings(NetworkSettings):
    preset: Literal["dqn", "c51", "rainbow", "der", "drq", "spr", "bbf"] | None = None

    batch_size: Width = 64
    replay_capacity: Count = 100_000
    warmup_steps: Whole = 1_000
    steps_per_update: Positive = 4.0  # on average: a burst comes every `burst_period_steps`
    updates_per_burst: Count = 1
    target_period_steps: Count = 500
    target_tau: Annotated[Positive, Field(le=1)] | None = None
    act_with_target: bool = False
    priority: Priority | None = None
    clear_stack: bool = False

    n_step: Steps = 1
    anneal: Anneal | None = None
    double: bool = True
    dueling: Literal[False, True, "separate"] = False
    noisy: bool = False
    noisy_sigma: Positive = 0.5
    td_loss: Literal["huber", "squared", "mse"] = "huber"
    atoms: Annotated[Count, Field(le=1_001)] = 1  # more than one: C51
    v_min: Number | None = None
    v_max: Number | None = None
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
    def _with_implied(cls, data: Any, handler: ModelWrapValidatorHandler[Self]) -> Self:
        """What other keys imply is a default: it gives way to a key, and does not count as set."""
        if not isinstance(data, dict):
            return handler(data)
        preset = PRESETS.get(str(data.get("preset")), {})
        implied = preset | ({"atoms": 1} if data.get("quantiles") else {})
        if data.get("munchausen") not in (None, False):
            implied["double"] = False  # In the paper, the next policy is the target network's.
        parts = {key: _merged(preset.get(key), data[key]) for key in {"losses", "hooks"} & {*data}}
        settings = handler(implied | data | parts)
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
        if self.v_min is not None and self.v_max is not None and self.v_min >= self.v_max:
            raise ValueError("v_min must be below v_max")
        if self.target and self.target_temperature is not None:
            raise ValueError("`target` replaces temperature and munchausen: give one of them")
        if self.anneal and self.anneal.gamma is not None and self.gamma == 1:
            raise ValueError("anneal moves 1 − gamma geometrically, so gamma must be below 1")
        first_n_step = (self.anneal and self.anneal.n_step) or 1
        if self.temperature is not None and max(self.n_step, first_n_step) > 1:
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
    # Light, since the gradients of these two do not shrink as they fall, and the Q loss's do.
    reward_loss_weight: Schedule = Constant(value=0.01)
    transition_loss_weight: Schedule = Constant(value=0.001)
    gradient_penalty_weight: Schedule = Constant(value=0.01)
    reconstruction_loss_weight: Schedule = Constant(value=0.0)

    # `None` is as `auto`, but with conv1 on a feature map.
    transition_model: Literal["auto", "dense", "conv_per_action", "conv1", "conv2"] | None = "auto"
    head_hidden: Widths = (64,)
    square_transition_loss: bool = False
    detach_transition_target: bool = True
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
