"""Packs an env's observations into plain arrays for the replay, and those into network input."""

import math
from typing import Any, Literal

import numpy as np
import torch
from gymnasium import spaces
from numpy.typing import NDArray
from torch import Tensor

from qsweep_algos.compiling import compiled
from qsweep_algos.errors import InputError

SMALLEST_IMAGE_SIDE = 16


class Packer:
    """A packed observation is an image (H, W, C), the index of a state (1,), or a vector (D,).

    With `stack` above 1 the channels are that many successive frames, the newest last. With
    `grid`, any box of two or three axes is an image, however small.
    """

    kind: Literal["image", "index", "vector"]
    shape: tuple[int, ...]
    dtype: type[np.generic]
    input_shape: tuple[int, ...]
    field_size = 0  # of the vector that goes with an image

    def __init__(self, space: spaces.Space, stack: int = 1, *, grid: bool = False) -> None:
        self._space, self.stack = space, stack
        self._is_box = isinstance(space, spaces.Box)
        # Bytes that span their whole range are kept as they are, and read as 0 to 1.
        pixels = (
            isinstance(space, spaces.Box) and space.dtype == np.uint8 and space.high.max() == 255
        )
        self._flags = grid and self._is_box and space.dtype == np.bool_  # kept as 0 and 255
        self.dtype = np.uint8 if pixels or self._flags else np.float32
        sides = space.shape or ()
        self._channels_first = len(sides) == 3 and sides[0] < sides[2]
        if grid and len(sides) == 3 and (sides[0] == sides[1]) != (sides[1] == sides[2]):
            self._channels_first = sides[1] == sides[2]  # Its channels may outnumber its side.
        image = (*sides[1:], sides[0]) if self._channels_first else (*sides, 1)[:3]
        smallest = 1 if grid else SMALLEST_IMAGE_SIDE
        if self._is_box and len(sides) in (2, 3) and min(image[:2]) >= smallest:
            self.kind, self.shape = "image", image
        elif isinstance(space, spaces.Discrete):
            self.kind, self.shape, self.dtype = "index", (1,), np.int64
        elif space.is_np_flattenable:
            self.kind, self.shape = "vector", (spaces.flatdim(space),)
        else:
            raise InputError(f"a network needs observations of one size, not {space}", ("env",))
        self.input_shape = (int(space.n),) if isinstance(space, spaces.Discrete) else self.shape
        self.frame_size = math.prod(self.shape) // stack

    def pack(self, observations: Any) -> NDArray[Any]:
        """A batch or list of the env's observations as a new array (N, *shape)."""
        if isinstance(self._space, spaces.Discrete):
            return np.array(observations, np.int64).reshape(-1, 1) - int(self._space.start)
        if not self._is_box:
            observations = [spaces.flatten(self._space, each) for each in observations]
        if self.stack > 1:
            frames = np.asarray(observations, np.uint8).reshape(-1, self.frame_size)
            stacks = np.arange(len(frames)).reshape(-1, 4)
            return stack_of_four(frames, stacks).reshape(-1, *self.shape)
        packed = np.array(observations, self.dtype)
        if self._flags:
            packed *= 255
        if self.kind == "image" and self._channels_first:
            return np.stack(tuple(packed.swapaxes(0, 1)), -1)  # 5 times as fast as a strided copy
        return packed.reshape(-1, *self.shape)

    def newest_frames(self, packed: NDArray[Any]) -> NDArray[Any]:
        """(N, frame_size)"""
        flat = packed.reshape(len(packed), -1)
        # Twice as fast as a strided copy.
        return flat if self.stack == 1 else (flat.view(np.uint32) >> 24).astype(np.uint8)

    def unpack(self, packed: Tensor, dtype: torch.dtype) -> Tensor:
        """A new (..., *input_shape): pixels between 0 and 1, and states one-hot."""
        if self.kind == "index":
            zeros = packed.new_zeros((*packed.shape[:-1], *self.input_shape), dtype=dtype)
            return zeros.scatter_(-1, packed, 1.0)
        x = packed.to(dtype, copy=True)
        return x.mul_(1 / 255) if packed.dtype == torch.uint8 else x

    def fields(self, packed: Tensor) -> Tensor:
        """(..., field_size)"""
        raise NotImplementedError


@compiled
def stack_of_four(frames: Any, stacks: Any) -> Any:
    """Gathers Atari's frames straight into channels-last: torch is slow to permute bytes."""
    out = np.empty((len(stacks), frames.shape[1]), np.uint32)
    for i, rows in enumerate(stacks):
        a, b, c, d = frames[rows[0]], frames[rows[1]], frames[rows[2]], frames[rows[3]]
        for p in range(len(a)):
            out[i, p] = a[p] | b[p] << 8 | c[p] << 16 | d[p] << 24  # little-endian
    return out.view(np.uint8)
