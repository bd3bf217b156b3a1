"""What a part keeps in its attributes: whether that has changed, and how it is saved."""

import json
import random
from collections import deque
from collections.abc import Collection
from typing import Any

import numpy as np
import torch
from torch import Tensor

from qsweep_algos.agent import State
from qsweep_algos.errors import InputError

_DEEPEST = 32
_SEQUENCES: dict[str, Any] = {"list": list, "tuple": tuple, "set": set}


def fingerprint(value: Any, shape_only: Collection[int] = (), within: tuple[int, ...] = ()) -> Any:
    """Equal for equal contents. Tensors whose `id` is in `shape_only` count by their shape."""
    if isinstance(value, Tensor):
        if id(value) in shape_only or value.grad_fn is not None:
            return value.shape
        value = value.double().numpy(force=True)
    if isinstance(value, np.ndarray | np.generic):
        return value.shape, value.tobytes()
    if value is None or isinstance(value, int | float | str | bytes):
        return repr(value)
    if id(value) in within or len(within) > _DEEPEST:
        return None
    inner: Any = ()
    if isinstance(value, np.random.Generator):
        inner = [value.bit_generator.state]
    elif isinstance(value, np.random.RandomState | torch.Generator):
        inner = [value.get_state()]
    elif isinstance(value, random.Random):
        inner = value.getstate()
    elif isinstance(value, dict):  # A module's hooks are kept under numbers that are never reused.
        inner = [v if callable(v) and isinstance(k, int) else [k, v] for k, v in value.items()]
    elif isinstance(value, set | frozenset):
        inner = sorted(value, key=repr)
    elif isinstance(value, list | tuple | deque):
        inner = value
    elif hasattr(value, "__dict__") and not isinstance(value, type | type(json)):
        inner = [vars(value)]
    return [type(value), *(fingerprint(each, shape_only, (*within, id(value))) for each in inner)]


def prints_of(instance: object, leaving: Collection[str] = ()) -> dict[str, Any]:
    return {name: fingerprint(x) for name, x in vars(instance).items() if name not in leaving}


def saved(instance: object, fresh: dict[str, Any], leaving: Collection[str]) -> State:
    """The attributes whose prints are no longer `fresh`. Settings are thus no part of a state."""
    state: State = {}

    def encoded(name: str, value: Any) -> Any:
        if isinstance(value, Tensor | np.ndarray | np.generic):
            array = value.numpy(force=True) if isinstance(value, Tensor) else np.asarray(value)
            if not array.dtype.hasobject:
                state[key := f"array{len(state)}"] = array
                kind = "tensor" if isinstance(value, Tensor) else "array"
                return ["scalar" if isinstance(value, np.generic) else kind, key]
        elif value is None or type(value) in (bool, int, float, str):
            return value
        elif type(value) is dict:
            return ["dict", [encoded(name, item) for item in value.items()]]
        elif type(value) is deque:
            return ["deque", [encoded(name, list(value)), value.maxlen]]
        elif type(value) in _SEQUENCES.values():
            return [type(value).__name__, [encoded(name, each) for each in value]]
        raise InputError(
            f"{type(instance).__name__} changes self.{name}, whose {type(value).__name__} cannot "
            "go into a checkpoint, so the run could not resume. Keep numbers, arrays and tensors, "
            "or lists and dicts of them, and draw from the `random` that you are given"
        )

    now = prints_of(instance, leaving)
    changed = {n: encoded(n, vars(instance)[n]) for n in sorted(now) if now[n] != fresh.get(n)}
    return state | {"attributes": json.dumps(changed)}


def restore(instance: object, state: State, device: torch.device) -> None:
    """Into a fresh instance."""

    def decoded(value: Any) -> Any:
        if not isinstance(value, list):
            return value
        kind, inner = value
        if kind == "tensor":
            return torch.tensor(state[inner]).to(device)
        if kind in ("array", "scalar"):
            return np.array(state[inner])[() if kind == "scalar" else ...]
        if kind == "deque":
            return deque(decoded(inner[0]), inner[1])
        return _SEQUENCES.get(kind, dict)(map(decoded, inner))

    for name, value in json.loads(state["attributes"]).items():
        setattr(instance, name, decoded(value))
