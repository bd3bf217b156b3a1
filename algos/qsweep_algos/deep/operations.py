"""Dense and convolutional layers for a population. In fp32 on one CPU thread they run compiled.

There, each member or handful of images goes through all of a layer's steps while it is in cache.
Everywhere else they are torch's own operations, which the tests hold the compiled ones to.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from qsweep_algos.compiling import compiled
from qsweep_algos.deep.matmul import multiply

_PATCH_FLOATS = 2**16  # unfolded at a time


def dense(x: Tensor, weight: Tensor, bias: Tensor, relu: bool) -> Tensor:
    """(M, B, I) times (M, I, O) plus (M, O), in the weight's precision."""
    if x.dtype != weight.dtype:
        x = x.to(weight.dtype)
    if not _compiles(weight):
        y = torch.baddbmm(bias.unsqueeze(1), x, weight)
        return y.relu_() if relu else y
    if x.requires_grad or weight.requires_grad:
        return _Dense.apply(x, weight, bias, relu)
    return torch.from_numpy(_dense_forward(x.numpy(), weight.numpy(), bias.numpy(), relu))


def convolve(
    x: Tensor, weight: Tensor, bias: Tensor, stride: int, padding: int, relu: bool
) -> Tensor:
    """One member's (B, H, W, C) by (O, k, k, C), channels-last. Bytes are pixels, read as x/255."""
    if _compiles(weight):
        return _Convolution.apply(x.contiguous(), weight, bias, stride, padding, relu)
    x = x.to(weight.dtype).mul_(1 / 255) if x.dtype == torch.uint8 else x.to(weight.dtype)
    y = functional.conv2d(x.permute(0, 3, 1, 2), weight.permute(0, 3, 1, 2), bias, stride, padding)
    return (y.relu_() if relu else y).permute(0, 2, 3, 1)


def _compiles(weight: Tensor) -> bool:
    return weight.is_cpu and weight.dtype == torch.float32 and torch.get_num_threads() == 1


def _arrays(*tensors: Tensor) -> list[Any]:
    """Inside a function's own pass, where autograd is off."""
    return [tensor.numpy() for tensor in tensors]


class _Dense(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor, relu: bool) -> Tensor:
        y = torch.from_numpy(_dense_forward(*_arrays(x, weight, bias), relu))
        ctx.relu = relu
        ctx.save_for_backward(x, weight, y)
        return y

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        x, weight, y = ctx.saved_tensors
        if torch.is_grad_enabled():  # The gradient penalty differentiates this pass in its turn.
            gradient = gradient * (y > 0) if ctx.relu else gradient
            into_x = dense(gradient, weight.mT, x.new_zeros(len(x), x.shape[2]), relu=False)
            return into_x, x.mT @ gradient, gradient.sum(1), None
        arrays = _arrays(x, weight, y, gradient.contiguous())
        gradients = _dense_backward(*arrays, ctx.relu, ctx.needs_input_grad[0])
        return *(torch.from_numpy(each) if each.size else None for each in gradients), None


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor, *geometry: Any) -> Tensor:
        y = torch.from_numpy(_convolution_forward(*_arrays(x, weight, bias), *geometry))
        ctx.geometry = geometry
        ctx.save_for_backward(x, weight, y)
        return y

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        x, weight, y = ctx.saved_tensors
        if torch.is_grad_enabled():
            stride, padding, relu = ctx.geometry
            gradient = gradient * (y > 0) if relu else gradient
            first = (each.permute(0, 3, 1, 2) for each in (gradient, x, weight))
            geometry = [stride] * 2, [padding] * 2, [1, 1], False, [0, 0], 1, [True] * 3
            into = torch.ops.aten.convolution_backward(*first, [len(weight)], *geometry)
            return into[0].permute(0, 2, 3, 1), into[1].permute(0, 2, 3, 1), into[2], *[None] * 3
        arrays = _arrays(x, weight, y, gradient.contiguous())
        gradients = _convolution_backward(*arrays, *ctx.geometry, ctx.needs_input_grad[0])
        return *(torch.from_numpy(each) if each.size else None for each in gradients), *[None] * 3


@compiled
def _dense_forward(x: Any, weight: Any, bias: Any, relu: bool) -> Any:
    y = np.empty((len(x), x.shape[1], weight.shape[2]), np.float32)
    for m in range(len(x)):
        multiply(x[m], weight[m], bias[m : m + 1], y[m], relu)
    return y


@compiled
def _dense_backward(x: Any, weight: Any, y: Any, gradient: Any, relu: bool, to_x: bool) -> Any:
    (members, rows, inputs), outputs = x.shape, y.shape[2]
    into_x = np.empty((members * to_x, rows, inputs), np.float32)
    into_weight = np.empty((members, inputs, outputs), np.float32)
    into_bias = np.zeros((members, outputs), np.float32)
    passed = np.empty((rows, outputs), np.float32)
    zeros = np.zeros((1, max(rows, inputs, outputs)), np.float32)
    for m in range(members):
        _pass_back(gradient[m], y[m], relu, passed, into_bias[m])
        multiply(x[m].T, passed, zeros[:, :outputs], into_weight[m], False)
        if to_x and 4 * rows <= min(inputs, outputs):  # Transposing the weight would cost more.
            flipped = np.empty((inputs, rows), np.float32)
            multiply(weight[m], passed.T, zeros[:, :rows], flipped, False)
            for i in range(inputs):
                for row in range(rows):
                    into_x[m, row, i] = flipped[i, row]
        elif to_x:
            multiply(passed, weight[m].T, zeros[:, :inputs], into_x[m], False)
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
    x: Any, weight: Any, bias: Any, stride: int, padding: int, relu: bool
) -> Any:
    outputs, kernel = weight.shape[:2]
    height = (x.shape[1] + 2 * padding - kernel) // stride + 1
    width = (x.shape[2] + 2 * padding - kernel) // stride + 1
    y = np.empty((len(x), height, width, outputs), np.float32)
    matrix, patches = weight.reshape(outputs, -1).T[:, ::1], _patches_for(y, weight)
    if len(x) > len(patches):  # Transpose once, not for each handful.
        matrix = matrix.copy()
    for first in range(0, len(x), len(patches)):
        last = min(first + len(patches), len(x))
        unfolded = _unfold(x[first:last], patches, stride, padding, False)
        multiply(unfolded, matrix, bias.reshape(1, -1), y[first:last].reshape(-1, outputs), relu)
    return y


@compiled
def _convolution_backward(
    x: Any, weight: Any, y: Any, gradient: Any, stride: int, padding: int, relu: bool, to_x: bool
) -> Any:
    outputs = len(weight)
    matrix, patches = weight.reshape(outputs, -1), _patches_for(y, weight)
    into_x = np.zeros((len(x) * to_x, *x.shape[1:]), np.float32)
    into_matrix, into_bias = np.zeros_like(matrix), np.zeros(outputs, np.float32)
    zeros = np.zeros((1, matrix.shape[1]), np.float32)
    for first in range(0, len(x), len(patches)):
        last = min(first + len(patches), len(x))
        own_y = y[first:last].reshape(-1, outputs)
        passed = np.empty_like(own_y)
        _pass_back(gradient[first:last].reshape(-1, outputs), own_y, relu, passed, into_bias)
        unfolded = _unfold(x[first:last], patches, stride, padding, False)
        multiply(passed.T, unfolded, into_matrix, into_matrix, False)
        if to_x:
            multiply(passed, matrix, zeros, unfolded, False)
            _unfold(into_x[first:last], patches, stride, padding, True)
    return into_x, into_matrix.reshape(weight.shape), into_bias


@compiled
def _patches_for(y: Any, weight: Any) -> Any:
    """Room for some images' patches: (images, H', W', k, k·C)."""
    shape = (*y.shape[1:3], weight.shape[1], weight.shape[2] * weight.shape[3])
    images = _PATCH_FLOATS // (shape[0] * shape[1] * shape[2] * shape[3])
    return np.empty((min(max(images, 1), len(y)), *shape), np.float32)


@compiled
def _unfold(x: Any, patches: Any, stride: int, padding: int, fold: bool) -> Any:
    """Copies each output pixel's patch of x to a row. With `fold`, adds the rows back into x."""
    images, height, width, channels = x.shape
    rows, columns, kernel, run = patches.shape[1:]
    scale = np.float32(1 / 255 if x.itemsize == 1 else 1)
    source, target = x.reshape(-1), patches.reshape(-1)
    if padding and not fold:
        target[:] = 0
    for n in range(images):
        for i in range(rows):
            top = i * stride - padding
            for j in range(columns):
                left = (j * stride - padding) * channels
                skipped = max(0, -left)
                count = np.uint64(max(0, min(run, width * channels - left) - skipped))
                for line in range(max(0, -top), min(kernel, height - top)):
                    # Unsigned, so that Numba adds no test for negative indices.
                    s = np.uint64((n * height + top + line) * width * channels + left + skipped)
                    t = np.uint64((((n * rows + i) * columns + j) * kernel + line) * run + skipped)
                    if fold:
                        for k in range(count):
                            source[s + k] += target[t + k]
                    else:
                        for k in range(count):
                            target[t + k] = np.float32(source[s + k]) * scale
    return target[: images * rows * columns * kernel * run].reshape(-1, kernel * run)
