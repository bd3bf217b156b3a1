"""Stands between the user's env and a learner: mends harmless habits, and names the others."""

import math
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from qsweep_algos.errors import InputError

Reader = Callable[[Any], Any]
"""Gives an observation in the plain form of its space, or raises `_Misfit`."""

_RESET = (
    "Write `def reset(self, *, seed=None, options=None)`, call `super().reset(seed=seed)` in it, "
    "and return `observation, info`"
)
_STEP = (
    "Return `observation, reward, terminated, truncated, info`, where `terminated` is a true "
    "ending and `truncated` a time limit"
)


class _Misfit(Exception):
    """Its text says how the value departs from its space."""


class Guard(gym.Wrapper):
    """Arrays of one value become scalars. What would spoil a result raises `InputError`."""

    def __init__(self, env: gym.Env, label: str) -> None:
        super().__init__(env)
        self._label = label
        self.notes: dict[str, str] = {}  # the first of each kind
        space = env.observation_space
        fields = space.spaces if isinstance(space, spaces.Dict) else {}
        if opaque := [key for key, part in fields.items() if _is_opaque(part)]:
            kept = [(key, part) for key, part in fields.items() if key not in opaque]
            self.observation_space = space = spaces.Dict(kept)
            self.notes["opaque"] = (
                f"the field {', '.join(map(repr, opaque))} of {label}'s observations is not "
                "numeric, and is left out"
            )
        self._read = _reader(space)
        self._before: Any = None

    @property
    def spec(self) -> Any:  # type: ignore[override]
        return self.env.spec

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        try:
            result: Any = self.env.reset(seed=seed, **({"options": options} if options else {}))
        except TypeError as error:
            for name in ("seed", "options"):
                if f"reset() got an unexpected keyword argument '{name}'" in str(error):
                    raise self._old_api(f"its reset takes no `{name}`", _RESET) from error
            raise
        if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)):
            raise self._old_api("its reset returns no `info`", _RESET)
        self._before = self._observation(result[0])
        return self._before, result[1]

    def step(self, action: Any) -> Any:
        try:
            observation, reward, terminated, truncated, info = self.env.step(action)
        except ValueError as error:
            if "(expected 5, got 4)" in str(error):
                raise self._old_api("its step returns four values", _STEP) from error
            raise
        if type(reward) is not float:
            reward = float(self._scalar("reward", reward))
        if not math.isfinite(reward):
            raise self._error(
                f"gave the reward {'NaN' if math.isnan(reward) else reward} for action {action} "
                f"after the observation {shown(self._before)}. Rewards must be finite: the fault "
                "is in the env, not the learner"
            )
        if type(terminated) is not bool or type(truncated) is not bool:
            terminated = bool(self._scalar("terminated", terminated))
            truncated = bool(self._scalar("truncated", truncated))
        if not isinstance(info, dict):
            raise self._error(f"gave {shown(info)} as the `info` of a step, and not a dict")
        try:
            self._before = self._observation(observation)
        except InputError as error:
            if not terminated:
                raise
            # No value is read at a terminal state, so some envs take no care over it.
            self._before = self._observation(self._before)
            note = f"{error}. That was at an episode's end, so the one before stands in for it"
            self.notes.setdefault("terminal", note)
        return self._before, reward, terminated, truncated, info

    def _observation(self, given: Any) -> Any:
        try:
            return self._read(given)
        except _Misfit as misfit:
            raise self._error(
                f"gave the observation {shown(given)}, which is not in its observation_space "
                f"{shown(self.observation_space, 200)}: {misfit}. Mend one or the other"
            ) from None

    def _scalar(self, name: str, given: Any) -> Any:
        try:
            return _numbers(given).item()
        except (_Misfit, ValueError):
            message = f"gave {shown(given)} as a step's `{name}`, which must be one number"
            raise self._error(message) from None

    def _old_api(self, habit: str, cure: str) -> InputError:
        return self._error(f"follows the old Gym API: {habit}. {cure}")

    def _error(self, text: str) -> InputError:
        return InputError(f"the env {self._label} {text}", ("env",))


def _reader(space: Any) -> Reader:
    """A Box's bounds are not held: learners ignore them, and many sound envs overstep them."""
    match space:
        case spaces.Discrete():
            values = range(int(space.start), int(space.start) + int(space.n))
            return lambda given: _state(given, values)
        case spaces.Box():
            return lambda given: _array(given, space)
        case spaces.MultiDiscrete() | spaces.MultiBinary():
            return lambda given: _member(_array(given, space).astype(space.dtype), space)
        case spaces.Tuple():
            parts = [_reader(part) for part in space]
            return lambda given: _parts(given, parts)
        case spaces.Dict():
            fields = {key: _reader(part) for key, part in space.items()}
            return lambda given: {key: _field(given, key, read) for key, read in fields.items()}
        case spaces.Text():
            return lambda given: _member(given, space)
    return lambda given: given


def _state(given: Any, values: range) -> int:
    if type(given) is not int:
        array = _numbers(given)
        if array.size != 1 or array.item() % 1 != 0:
            raise _Misfit("it is not one whole number")
        given = int(array.item())
    if given not in values:
        raise _Misfit(f"the states are {values[0]} to {values[-1]}")
    return given


def _array(given: Any, space: Any) -> Any:
    array = _numbers(given)
    if array.shape != space.shape:
        if array.squeeze().shape != tuple(side for side in space.shape if side != 1):
            raise _Misfit(f"its shape is {array.shape}, not {space.shape}")
        array = array.reshape(space.shape)
    if array.dtype.kind == "f" and not np.isfinite(array).all():
        raise _Misfit("it holds NaN or an infinity")
    whole = space.dtype.kind != "f" and array.dtype != space.dtype
    if whole and (array.astype(space.dtype) != array).any():
        raise _Misfit(f"{space.dtype} cannot hold its values")
    return array


def _member(given: Any, space: Any) -> Any:
    if given not in space:
        raise _Misfit("it holds a value that the space does not")
    return given


def _parts(given: Any, parts: list[Reader]) -> tuple[Any, ...]:
    if not hasattr(given, "__len__") or len(given) != len(parts):
        raise _Misfit(f"it does not have {len(parts)} parts")
    return tuple(read(part) for read, part in zip(parts, given, strict=True))


def _field(given: Any, key: str, read: Reader) -> Any:
    try:
        value = given[key]
    except (LookupError, TypeError):
        raise _Misfit(f"it has no field {key!r}") from None
    try:
        return read(value)
    except _Misfit as misfit:
        raise _Misfit(f"in the field {key!r}, {misfit}") from None


def _numbers(given: Any) -> Any:
    try:
        array = np.asarray(given)
    except ValueError:
        raise _Misfit("its rows differ in length") from None
    if array.dtype.kind not in "biuf":
        raise _Misfit("it is not made of numbers")
    return array


def _is_opaque(space: gym.Space) -> bool:
    """Whether it is of a kind that Gymnasium cannot turn into numbers, as MiniGrid's mission is."""
    try:
        _ = space.is_np_flattenable
    except NotImplementedError:
        return True
    return False


def shown(value: Any, most: int = 120) -> str:
    with np.printoptions(threshold=12, edgeitems=2, legacy="1.25"):
        text = " ".join(repr(value).split())
    return text if len(text) <= most else f"{text[:most]}…"
