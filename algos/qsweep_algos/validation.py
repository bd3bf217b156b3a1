"""Turns pydantic's findings into one `InputError` in the user's own terms."""

import typing
from collections.abc import Iterator
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from qsweep_algos.errors import InputError, KeyPath, suggestion

M = TypeVar("M", bound=BaseModel)


def validated(model: type[M], data: Any, key: KeyPath = ()) -> M:
    """`key` is where `data` stands in the sweep file."""
    try:
        return model.model_validate(data)
    except ValidationError as failure:
        # A misspelt key also leaves the right one missing: the misspelling is the cause.
        error = min(failure.errors(), key=lambda error: error["type"] != "extra_forbidden")
        path = _path_in(data, error["loc"])
        name = ".".join(str(part) for part in (*key, *path) if isinstance(part, str))
        cause = _cause(model, error)
        raise InputError(f"{name}: {cause}" if name else cause, (*key, *path)) from None


def _path_in(data: Any, location: KeyPath) -> KeyPath:
    """Drops from pydantic's location what the user did not write, such as a union's tag."""
    path = []
    for part in location:
        if isinstance(data, dict):
            present = part in data
        else:
            present = isinstance(data, list) and isinstance(part, int) and part < len(data)
        if present:
            path.append(part)
            data = data[part]
    return tuple(path)


def _cause(model: type[BaseModel], error: ErrorDetails) -> str:
    value, context = error["input"], error.get("ctx", {})
    match error["type"]:
        case "extra_forbidden":
            return "unknown key. " + suggestion(str(error["loc"][-1]), _keys(model, error["loc"]))
        case "missing":
            return f"`{error['loc'][-1]}` is missing"
        case "union_tag_not_found":
            return "`kind` is missing"
        case "union_tag_invalid":
            kinds = context["expected_tags"].replace("'", "").split(", ")
            return f"unknown kind {context['tag']!r}. {suggestion(context['tag'], kinds)}"
        case "literal_error":
            choices = context["expected"].replace(" or ", ", ").replace("'", "").split(", ")
            return f"unknown value {value!r}. {suggestion(str(value), choices)}"
        case "string_pattern_mismatch":
            return f"use up to 100 letters, digits, '.', '_' and '-', not {value!r:.120}"
        case "value_error":
            return str(context["error"])
        case "int_from_float":
            return f"must be a whole number, not {value!r}"
        case "int_parsing" | "float_parsing":
            return f"{value!r:.60} is not a number. Write it like 0.5, 1e6 or 100_000"
        case "int_type" | "float_type" if isinstance(value, list):
            return "takes one number. To try several, write {grid_search: [...]} under `config`"
        case "model_type" | "dict_type" | "model_attributes_type":
            return f"takes `key: value` pairs, not {value!r:.60}"
        case "tuple_type":
            return f"takes a list, not {value!r:.60}"
        case "too_short":
            return "is empty" if not value else error["msg"]
    wanted = error["msg"].replace("Input should", "must")
    return f"{wanted}, not {'empty' if value is None else repr(value)[:60]}"


def _keys(model: type[BaseModel], location: KeyPath) -> list[str]:
    """The keys that are valid beside the last part of `location`."""
    models = [model]
    for part in location[:-1]:
        fields = [m.model_fields[str(part)] for m in models if str(part) in m.model_fields]
        if fields:
            models = [inner for field in fields for inner in _models_in(field.annotation)]
        elif isinstance(part, str):
            models = [m for m in models if _kind(m) == part] or models
    return [name for m in models for name in m.model_fields]


def _kind(model: type[BaseModel]) -> str | None:
    field = model.model_fields.get("kind")
    return typing.get_args(field.annotation)[0] if field else None


def _models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in typing.get_args(annotation):
        yield from _models_in(argument)
