"""Convolutions in which each member has weights of its own, and patches are read in place.

Maps are (M, B, H, W, C) and weights (M, O, k, k, C). Bytes are pixels, read as x/255.
"""

import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from qsweep_algos.nn.cuda.launching import aligned, blocks, hold, launch, trusted

# The rows of a tile, and how much of a sum it takes at once. fp32 has no tensor cores to feed.
_TILES = {torch.bfloat16: (128, 64), torch.float32: (64, 32)}
_MOST_COLUMNS = 64
# A weight's gradient is summed in parts. Their number follows from the batch, not the population.
_PART_ROWS, _MOST_PARTS = 1024, 8


def convolve_together(
    x: Tensor, weight: Tensor, bias: Tensor, stride: int, padding: int, relu: bool
) -> Tensor:
    """Every member at once, in a number of operations that they do not raise."""
    x = x if x.dtype == torch.uint8 else x.to(weight.dtype)
    shape = ConvShape.of(x, weight, stride, padding)
    largest = max(math.prod(x.shape[2:]), shape.pixels * shape.outputs)
    covered = weight.dtype in _TILES and 0 < x.shape[1] * largest < 2**30  # for 32-bit offsets
    if covered and trusted(x.device, shape.name(x, weight), lambda: _attempt(shape, x, weight)):
        return _Convolve.apply(x, weight, bias, shape, relu)
    return unfolded(x, weight, bias, stride, padding, relu)


def unfolded(
    x: Tensor, weight: Tensor, bias: Tensor, stride: int, padding: int, relu: bool
) -> Tensor:
    """The twin. It copies patches, as a grouped convolution may spread one member's NaN."""
    if x.dtype == torch.uint8:
        x = x.to(weight.dtype).mul_(1 / 255)
    if padding:
        x = functional.pad(x, (0, 0, *[padding] * 4))
    kernel = weight.shape[2]
    patches = x.unfold(2, kernel, stride).unfold(3, kernel, stride).movedim(4, 6)
    rows = patches.reshape(len(x), -1, math.prod(patches.shape[4:]))
    y = torch.baddbmm(bias.unsqueeze(1), rows, weight.flatten(2).mT)
    return (y.relu_() if relu else y).unflatten(1, patches.shape[1:4])


@dataclass(frozen=True)
class ConvShape:
    """What is compiled in. Triton's cache knows it by its repr, so kernels read only fields."""

    height: int
    width: int
    channels: int
    out_height: int
    out_width: int
    outputs: int
    kernel: int
    stride: int
    padding: int
    patch: int  # entries in one

    @classmethod
    def of(cls, x: Tensor, weight: Tensor, stride: int, padding: int) -> "ConvShape":
        (height, width, channels), (outputs, kernel) = x.shape[2:], weight.shape[1:3]
        high, wide = ((side + 2 * padding - kernel) // stride + 1 for side in (height, width))
        patch = kernel * kernel * channels
        return cls(height, width, channels, high, wide, outputs, kernel, stride, padding, patch)

    @property
    def pixels(self) -> int:
        return self.out_height * self.out_width

    def name(self, x: Tensor, weight: Tensor) -> str:
        return (
            f"convolution of {self.height}×{self.width}×{self.channels} {x.dtype} by "
            f"{self.outputs}×{self.kernel}×{self.kernel} {weight.dtype}, "
            f"stride {self.stride}, padding {self.padding}"
        ).replace("torch.", "")


class _Convolve(torch.autograd.Function):
    """With its two gradients it makes a closed set: each one's derivatives are the other two."""

    @staticmethod
    def forward(
        ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None, shape: ConvShape, relu: bool
    ) -> Tensor:
        (members, batch), (rows, depth) = x.shape[:2], _TILES[weight.dtype]
        bias = weight.new_zeros(weight.shape[:2]) if bias is None else bias
        y = weight.new_empty(members, batch, shape.out_height, shape.out_width, shape.outputs)
        columns = _tile(shape.outputs, _MOST_COLUMNS)
        grid = members * blocks(batch * shape.pixels, rows), blocks(shape.outputs, columns)
        numbers = batch, _scale(x), 0.0 if relu else -math.inf
        tile = rows, columns, _tile(shape.patch, depth)
        launch("convolve", grid, *map(aligned, (x, weight, bias)), y, *numbers, shape, *tile)
        ctx.shape = shape
        ctx.save_for_backward(x, weight, y if relu else None)
        return y

    @staticmethod
    def backward(ctx: Any, arriving: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight, y), wanted = ctx.saved_tensors, ctx.needs_input_grad
        if y is not None:
            arriving = torch.ops.aten.threshold_backward(arriving, y.detach(), 0)
        return (
            _InputGradient.apply(weight, arriving, ctx.shape) if wanted[0] else None,
            _WeightGradient.apply(x, arriving, ctx.shape) if wanted[1] else None,
            arriving.sum((1, 2, 3)) if wanted[2] else None,
            None,
            None,
        )


class _InputGradient(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, weight: Tensor, arriving: Tensor, shape: ConvShape) -> Tensor:
        (members, batch), (rows, depth) = arriving.shape[:2], _TILES[weight.dtype]
        into = weight.new_empty(members, batch, shape.height, shape.width, shape.channels)
        alike = batch * blocks(shape.height, shape.stride) * blocks(shape.width, shape.stride)
        columns = _tile(shape.channels, _MOST_COLUMNS)
        grid = members * blocks(alike, rows), blocks(shape.channels, columns), shape.stride**2
        tile = rows, columns, _tile(shape.outputs, depth)
        launch(
            "input_gradient", grid, aligned(weight), aligned(arriving), into, batch, shape, *tile
        )
        ctx.shape = shape
        ctx.save_for_backward(weight, arriving)
        return into

    @staticmethod
    def backward(ctx: Any, like_x: Tensor) -> tuple[Tensor | None, ...]:
        (weight, arriving), wanted = ctx.saved_tensors, ctx.needs_input_grad
        return (
            _WeightGradient.apply(like_x, arriving, ctx.shape) if wanted[0] else None,
            _Convolve.apply(like_x, weight, None, ctx.shape, False) if wanted[1] else None,
            None,
        )


class _WeightGradient(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, arriving: Tensor, shape: ConvShape) -> Tensor:
        (members, batch), (_, depth) = x.shape[:2], _TILES[arriving.dtype]
        parts = min(blocks(batch * shape.pixels, _PART_ROWS), _MOST_PARTS)
        sides = shape.outputs, shape.kernel, shape.kernel, shape.channels
        into = x.new_empty(members, parts, *sides, dtype=torch.float32)
        rows, columns = _tile(shape.patch, _MOST_COLUMNS), _tile(shape.outputs, _MOST_COLUMNS)
        grid = members * parts * blocks(shape.patch, rows), blocks(shape.outputs, columns)
        tensors, tile = (aligned(x), aligned(arriving), into), (rows, columns, depth)
        launch("weight_gradient", grid, *tensors, batch, parts, _scale(x), shape, *tile)
        ctx.shape = shape
        ctx.save_for_backward(x, arriving)
        return (into.sum(1) if parts > 1 else into.squeeze(1)).to(arriving.dtype)

    @staticmethod
    def backward(ctx: Any, like_weight: Tensor) -> tuple[Tensor | None, ...]:
        (x, arriving), wanted = ctx.saved_tensors, ctx.needs_input_grad
        return (
            _InputGradient.apply(like_weight, arriving, ctx.shape) if wanted[0] else None,
            _Convolve.apply(x, like_weight, None, ctx.shape, False) if wanted[1] else None,
            None,
        )


def _tile(size: int, most: int) -> int:
    """A power of two, and at least the 16 that a product needs."""
    return min(max(1 << (size - 1).bit_length(), 16), most)


def _scale(x: Tensor) -> float:
    return 1 / 255 if x.dtype == torch.uint8 else 1.0


@torch.enable_grad()
def _attempt(shape: ConvShape, like_x: Tensor, like_weight: Tensor) -> None:
    """On enough samples for a sum in parts, against the twin in float64 on the host."""
    random, batch = torch.Generator().manual_seed(0), _PART_ROWS // shape.pixels + 2
    out = batch, shape.out_height, shape.out_width, shape.outputs
    sizes = (batch, *like_x.shape[2:]), like_weight.shape[1:], (shape.outputs,), out
    drawn = [torch.randn(3, *size, generator=random).to(like_weight.dtype) for size in sizes]
    for each in drawn:
        each[1] = math.nan
    exact = [each.double().requires_grad_() for each in drawn]
    if is_bytes := like_x.dtype == torch.uint8:
        drawn[0] = exact[0] = torch.randint(256, (3, *sizes[0]), generator=random).byte()
    y = unfolded(exact[0], exact[1], exact[2], shape.stride, shape.padding, False)
    gradients = torch.autograd.grad(y, exact[is_bytes:2], exact[3])
    x, weight, bias, arriving = (each.to(like_x.device) for each in drawn)

    def kernels() -> list[Tensor]:
        into_x = [] if is_bytes else [_InputGradient.apply(weight, arriving, shape)]
        results = [_Convolve.apply(x, weight, bias, shape, relu) for relu in (False, True)]
        return [*results, *into_x, _WeightGradient.apply(x, arriving, shape)]

    hold(kernels, [y, y.relu(), *gradients])
