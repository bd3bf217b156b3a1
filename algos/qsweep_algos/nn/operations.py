"""Dense and convolutional layers for a population. In fp32 on one CPU thread they run compiled.

There, each member or handful of patches goes through a layer's steps while it is in cache, and
patches that repeat from image to image are multiplied once.
Everywhere else they are torch's own operations, which the tests hold the compiled ones to.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from qsweep_algos.compiling import compiled
from qsweep_algos.nn.kernels.matmul import LEFT_COLUMNS, LEFT_ROWS, multiply
from qsweep_algos.nn.kernels.patches import Geometry, distinct, output_sides, unfold

_PATCH_FLOATS = 2**16  # unfolded at a time


def dense(x: Tensor, weight: Tensor, bias: Tensor, relu: bool) -> Tensor:
    """(M, B, I) times (M, I, O) plus (M, O), in the weight's precision."""
    if x.dtype != weight.dtype:
        x = x.to(weight.dtype)
    if not compiles(weight):
        y = torch.baddbmm(bias.unsqueeze(1), x, weight)
        return y.relu_() if relu else y
    if x.requires_grad or weight.requires_grad:
        return _Dense.apply(x, weight, bias, relu)
    return torch.from_numpy(_dense_forward(x.numpy(), weight.numpy(), bias.numpy(), relu))


def convolve(
    x: Tensor, weight: Tensor, bias: Tensor, stride: int, padding: int, relu: bool
) -> Tensor:
    """One member's (B, H, W, C) by (O, k, k, C), channels-last. Bytes are pixels, read as x/255."""
    if compiles(weight):
        geometry = weight.shape[1], stride, padding
        return _Convolution.apply(x.contiguous(), weight, bias, geometry, relu)
    x = x.to(weight.dtype).mul_(1 / 255) if x.dtype == torch.uint8 else x.to(weight.dtype)
    y = functional.conv2d(x.permute(0, 3, 1, 2), weight.permute(0, 3, 1, 2), bias, stride, padding)
    return (y.relu_() if relu else y).permute(0, 2, 3, 1)


def compiles(weight: Tensor) -> bool:
    fp32 = weight.is_cpu and weight.dtype == torch.float32
    return fp32 and torch.get_num_threads() == 1


def _arrays(*tensors: Tensor) -> list[Any]:
    """Inside a function's own pass, where autograd is off."""
    return [tensor.numpy() for tensor in tensors]


class _Dense(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor, relu: bool) -> Tensor:
        y = torch.from_numpy(_dense_forward(*_arrays(x, weight, bias), relu))
        ctx.relu = relu
        ctx.save_for_backward(x, weight, y if relu else None)  # A user's module may write to it.
        return y

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        x, weight, y = ctx.saved_tensors
        if torch.is_grad_enabled():  # The gradient penalty differentiates this pass in its turn.
            gradient = gradient * (y > 0) if ctx.relu else gradient
            into_x = dense(gradient, weight.mT, x.new_zeros(len(x), x.shape[2]), relu=False)
            if not any(ctx.needs_input_grad[1:]):
                return into_x, None, None, None
            return into_x, x.mT @ gradient, gradient.sum(1), None
        gradient = gradient.contiguous()
        arrays = _arrays(x, weight, y if ctx.relu else gradient, gradient)
        by_output = weight.stride(1) < weight.stride(2)  # as a user's `Linear` keeps it
        into_x, into_weight, into_bias = map(
            torch.from_numpy, _dense_backward(*arrays, ctx.relu, ctx.needs_input_grad[0], by_output)
        )
        into_weight = into_weight.mT if by_output else into_weight
        return into_x if len(into_x) else None, into_weight, into_bias, None


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, weight: Tensor, bias: Tensor, geometry: Geometry, relu: bool
    ) -> Tensor:
        ctx.layout = *distinct(x.numpy(), geometry), geometry, relu
        y = torch.from_numpy(_convolution_forward(*_arrays(x, weight, bias), *ctx.layout))
        ctx.save_for_backward(x, weight, y)
        return y

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        x, weight, y = ctx.saved_tensors
        if torch.is_grad_enabled():
            (_, stride, padding), relu = ctx.layout[2:]
            gradient = gradient * (y > 0) if relu else gradient
            first = (each.permute(0, 3, 1, 2) for each in (gradient, x, weight))
            geometry = [stride] * 2, [padding] * 2, [1, 1], False, [0, 0], 1, [True] * 3
            into = torch.ops.aten.convolution_backward(*first, [len(weight)], *geometry)
            return into[0].permute(0, 2, 3, 1), into[1].permute(0, 2, 3, 1), into[2], None, None
        arrays = _arrays(x, weight, y, gradient.contiguous())
        gradients = _convolution_backward(*arrays, *ctx.layout, ctx.needs_input_grad[0])
        return *(torch.from_numpy(each) if each.size else None for each in gradients), None, None


@compiled
def _dense_forward(x: Any, weight: Any, bias: Any, relu: bool) -> Any:
    y = np.empty((len(x), x.shape[1], weight.shape[2]), np.float32)
    for m in range(len(x)):
        multiply(x[m], weight[m], bias[m : m + 1], y[m], relu, LEFT_COLUMNS)
    return y


@compiled
def _dense_backward(
    x: Any, weight: Any, y: Any, gradient: Any, relu: bool, to_x: bool, by_output: bool
) -> Any:
    """With `by_output` the weight's gradient comes transposed, and is the same to the bit."""
    (members, rows, inputs), outputs = x.shape, y.shape[2]
    sides = (outputs, inputs) if by_output else (inputs, outputs)
    into_x = np.empty((members * to_x, rows, inputs), np.float32)
    into_weight = np.empty((members, *sides), np.float32)
    into_bias = np.zeros((members, outputs), np.float32)
    passed = np.empty((rows, outputs), np.float32)
    for m in range(members):
        _pass_back(gradient[m], y[m], relu, passed, into_bias[m])
        sums = into_weight[m]
        sums[:] = 0
        if by_output:
            multiply(passed.T, x[m], sums, sums, False, LEFT_ROWS)
        else:
            multiply(x[m].T, passed, sums, sums, False, LEFT_ROWS)
        if to_x and 4 * rows <= min(inputs, outputs):  # Transposing the weight would cost more.
            flipped = np.empty((inputs, rows), np.float32)
            multiply(weight[m], passed.T, flipped[:0], flipped, False)
            for i in range(inputs):
                for row in range(rows):
                    into_x[m, row, i] = flipped[i, row]
        elif to_x:
            multiply(passed, weight[m].T, into_x[m][:0], into_x[m], False, LEFT_COLUMNS)
    return into_x, into_weight, into_bias


@compiled
def _pass_back(gradient: Any, y: Any, relu: bool, passed: Any, into_bias: Any) -> None:
    """What the ReLU lets through, which is also added up for the bias."""
    for i in range(len(y)):
        for j in range(y.shape[1]):
            arriving = gradient[i, j]
            passed[i, j] = np.float32(0) if relu & (y[i, j] <= 0) else arriving
            into_bias[j] += passed[i, j]


@compiled
def _convolution_forward(
    x: Any, weight: Any, bias: Any, kept: Any, index: Any, geometry: Geometry, relu: bool
) -> Any:
    outputs = len(weight)
    matrix, patches = weight.reshape(outputs, -1).T[:, ::1], _room(len(kept), weight)
    if len(kept) > len(patches):  # Transpose once, not for each handful.
        matrix = matrix.copy()
    y = np.empty((len(index), outputs), np.float32)
    for first in range(0, len(kept), len(patches)):
        numbers = kept[first : first + len(patches)]
        unfolded = patches[: len(numbers)]
        unfold(x, geometry, numbers, unfolded, False)
        multiply(unfolded, matrix, bias.reshape(1, -1), y[first : first + len(numbers)], relu)
    if len(kept) < len(index):
        for number in range(len(index) - 1, -1, -1):  # In place: no index is above its number.
            source, target = y[index[number]], y[number]
            for k in range(outputs):
                target[k] = source[k]
    return y.reshape(len(x), *output_sides(x, geometry), outputs)


@compiled
def _convolution_backward(
    x: Any,
    weight: Any,
    y: Any,
    gradient: Any,
    kept: Any,
    index: Any,
    geometry: Geometry,
    relu: bool,
    to_x: bool,
) -> Any:
    outputs = len(weight)
    matrix, patches = weight.reshape(outputs, -1), _room(len(index), weight)
    into_x = np.zeros((len(x) * to_x, *x.shape[1:]), np.float32)
    into_matrix, into_bias = np.zeros_like(matrix), np.zeros(outputs, np.float32)
    summed = np.zeros((len(kept), outputs), np.float32)  # over the patches equal to each kept one
    for first in range(0, len(index), len(patches)):
        last = min(first + len(patches), len(index))
        own_y = y.reshape(-1, outputs)[first:last]
        passed = np.empty_like(own_y)
        _pass_back(gradient.reshape(-1, outputs)[first:last], own_y, relu, passed, into_bias)
        for row in range(last - first):
            total = summed[index[first + row]]
            for k in range(outputs):
                total[k] += passed[row, k]
        if to_x:
            multiply(passed, matrix, patches[:0], patches[: last - first], False)
            unfold(into_x, geometry, np.arange(first, last), patches, True)
    for first in range(0, len(kept), len(patches)):
        last = min(first + len(patches), len(kept))
        unfold(x, geometry, kept[first:last], patches, False)
        multiply(summed[first:last].T, patches[: last - first], into_matrix, into_matrix, False)
    return into_x, into_matrix.reshape(weight.shape), into_bias


@compiled
def _room(count: int, weight: Any) -> Any:
    """For as many of `count` patches as stay in cache."""
    size = weight[0].size
    return np.empty((min(max(_PATCH_FLOATS // size, 1), count), size), np.float32)
