"""Building blocks of every validated model: unknown keys refused, and numbers that are numbers."""

from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field


class Model(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


def _not_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError(f"expected a number, not {str(value).lower()}")
    return value


Number = Annotated[float, BeforeValidator(_not_boolean)]
Whole = Annotated[int, Field(ge=0, le=10**15), BeforeValidator(_not_boolean)]
Count = Annotated[int, Field(ge=1, le=10**15), BeforeValidator(_not_boolean)]
Probability = Annotated[Number, Field(ge=0, le=1)]
Positive = Annotated[Number, Field(gt=0)]
