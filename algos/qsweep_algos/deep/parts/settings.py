"""How a sweep file names a part of the learner."""

import typing
from typing import Any

from pydantic import ConfigDict, Field, model_validator

from qsweep_algos.fields import Count, Model
from qsweep_algos.schedules import BaseSchedule, Constant, Schedule
from qsweep_algos.validation import validated

_KINDS = [
    kind.model_fields["kind"].default for kind in typing.get_args(typing.get_args(Schedule)[0])
]


class _Scheduled(Model):
    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, Schedule]


class PartSettings(Model):
    """Any other key is an argument of the class."""

    model_config = ConfigDict(extra="allow", serialize_by_alias=True)

    reference: str = Field(alias="class")

    def scheduled_arguments(self) -> dict[str, BaseSchedule]:
        given = {
            name: value
            for name, value in (self.model_extra or {}).items()
            if isinstance(value, BaseSchedule)
            or (isinstance(value, dict) and value.get("kind") in _KINDS)
        }
        return validated(_Scheduled, given).model_extra or {}

    @model_validator(mode="after")
    def _schedules_are_valid(self) -> Any:
        self.scheduled_arguments()
        return self


class LossSettings(PartSettings):
    weight: Schedule = Constant(value=1.0)


class HookSettings(PartSettings):
    period_steps: Count | None = None  # by default the class's own
