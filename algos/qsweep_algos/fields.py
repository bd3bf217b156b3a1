"""Building blocks of every validated model: unknown keys refused, and numbers that are numbers."""

from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

MAX_SEEDS = 10_000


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


def _seed_list(value: Any) -> Any:
    if isinstance(value, str) and value.isdecimal():  # in quotes, as any other number may be
        value = int(value)
    if isinstance(value, int | float) and not isinstance(value, bool):
        if not 1 <= value <= MAX_SEEDS or value != int(value):
            raise ValueError(f"a count of seeds is a whole number from 1 to {MAX_SEEDS:,}")
        return list(range(int(value)))
    return value


def distinct(values: tuple[Any, ...]) -> tuple[Any, ...]:
    if len(set(values)) < len(values):
        raise ValueError("an entry is listed twice")
    return values


Seeds = Annotated[
    tuple[Whole, ...],
    Field(min_length=1, max_length=MAX_SEEDS),
    BeforeValidator(_seed_list, json_schema_input_type=int | list[int]),
    AfterValidator(distinct),
]
