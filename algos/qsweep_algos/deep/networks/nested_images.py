"""Packs observations whose images lie in a Dict, a Tuple or a stack of frames."""

import functools
import math
import operator
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from numpy.typing import NDArray
from torch import Tensor

from qsweep_algos.deep.networks.observations import Packer

Keys = tuple[Any, ...]  # that lead from an observation to a part of it


def nested_packer(space: spaces.Space, *, grid: bool, flat: bool) -> Packer | None:
    """None if it holds no image, or is one itself. `flat` is for a network that takes vectors."""
    parts = dict(_parts(space))
    frames = {keys: frame for keys, part in parts.items() if (frame := _frame(part, grid))}
    is_plain = isinstance(space, spaces.Box) and len(space.shape) < 4
    if is_plain or not frames or not space.is_np_flattenable:
        return None
    return NestedPacker(parts, frames, flat=flat)


class NestedPacker(Packer):
    """Frames, and images of one size, become the channels of one image.

    All else is a vector of fields. Its bytes lie in further rows of that image, so that a replay
    holds one array, and pixels stay bytes.
    """

    def __init__(
        self, parts: dict[Keys, spaces.Space], frames: dict[Keys, Packer], *, flat: bool
    ) -> None:
        height, width = max((frame.shape[:2] for frame in frames.values()), key=math.prod)
        self._frames, self._flat, self.stack = frames, flat, 1
        self._images = [keys for keys, each in frames.items() if each.shape[:2] == (height, width)]
        self._others = {keys: part for keys, part in parts.items() if keys not in self._images}
        channels = sum(spaces.flatdim(parts[keys]) for keys in self._images) // (height * width)
        fields = sum(map(spaces.flatdim, self._others.values()))
        is_bytes = all(frames[keys].dtype is np.uint8 for keys in self._images)
        self.dtype = np.uint8 if is_bytes and not flat else np.float32
        if flat:
            self.kind, self.shape = "vector", (height * width * channels + fields,)
            self.input_shape = self.shape
        else:
            self.kind, self.input_shape, self.field_size = (
                "image",
                (height, width, channels),
                fields,
            )
            self._field_entries = fields * 4 // np.dtype(self.dtype).itemsize
            self.shape = (height + -(-self._field_entries // (width * channels)), width, channels)
        self.frame_size = math.prod(self.shape)

    def pack(self, observations: Any) -> NDArray[Any]:
        count = len(observations)
        images = [self._image(observations, keys, self.dtype) for keys in self._images]
        rows = [np.concatenate(images, -1).reshape(count, -1)]
        if self._others:
            fields = [self._field(observations, keys).reshape(count, -1) for keys in self._others]
            rows.append(np.ascontiguousarray(np.concatenate(fields, 1)).view(self.dtype))
            spare = self.frame_size - sum(each.shape[1] for each in rows)
            rows.append(np.zeros((count, spare), self.dtype))
        return np.concatenate(rows, 1).reshape(count, *self.shape)

    def _image(self, observations: Any, keys: Keys, dtype: type[np.generic]) -> NDArray[Any]:
        frame, given = self._frames[keys], np.array([_part(each, keys) for each in observations])
        packed = frame.pack(given.reshape(-1, *given.shape[-3:]) if given.ndim == 5 else given)
        by_frame = packed.reshape(len(given), -1, *frame.shape)
        image = np.moveaxis(by_frame, 1, 3).reshape(len(given), *frame.shape[:2], -1)
        return image if image.dtype == dtype else image / np.float32(255)

    def _field(self, observations: Any, keys: Keys) -> NDArray[Any]:
        if keys in self._frames:
            return self._image(observations, keys, np.float32)
        flat = [spaces.flatten(self._others[keys], _part(each, keys)) for each in observations]
        return np.array(flat, np.float32)

    def unpack(self, packed: Tensor, dtype: torch.dtype) -> Tensor:
        return super().unpack(
            packed if self._flat else packed[..., : self.input_shape[0], :, :], dtype
        )

    def fields(self, packed: Tensor) -> Tensor:
        entries = packed[..., self.input_shape[0] :, :, :].flatten(-3)[..., : self._field_entries]
        return entries.flatten().clone().view(torch.float32).view(*entries.shape[:-1], -1)


def _parts(space: spaces.Space, keys: Keys = ()) -> Iterator[tuple[Keys, spaces.Space]]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        inner: Any = space.items() if isinstance(space, spaces.Dict) else enumerate(space)
        for key, part in inner:
            yield from _parts(part, (*keys, key))
    else:
        yield keys, space


def _part(observation: Any, keys: Keys) -> Any:
    return functools.reduce(operator.getitem, keys, observation)


def _frame(space: spaces.Space, grid: bool) -> Packer | None:
    """Packs it if it is an image, or each of its frames if it is a stack of them."""
    if not isinstance(space, spaces.Box):
        return None
    dtype: Any = space.dtype
    one = spaces.Box(space.low[0], space.high[0], dtype=dtype) if len(space.shape) == 4 else space
    return packer if (packer := Packer(one, grid=grid)).kind == "image" else None
