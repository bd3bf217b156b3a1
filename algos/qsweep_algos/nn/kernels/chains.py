"""Compiled passes through one member's chain of dense layers, for updates that bypass torch.

Values are (features, samples), so every inner loop runs along the batch, however narrow a layer
is. A chain is a table with a row for each layer. A tape holds, at i, the input of layer i.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray

from qsweep_algos.compiling import compiled, inlined, vectorised
from qsweep_algos.nn.kernels.matmul import LEFT_ROWS, RIGHT_ROWS, floats, multiply
from qsweep_algos.nn.layers import Dense, Layer
from qsweep_algos.nn.normalisation import EPSILON, LayerNorm

_LINEAR, _RECTIFIED, _NORM = range(3)
_KIND, _INPUTS, _OUTPUTS, _WEIGHT, _BIAS = 0, 1, 2, 3, 5
TILE = 16  # Samples are padded to a multiple of this, with zeros.
ZERO, ONE = np.float32(0), np.float32(1)


def table(layers: Sequence[Layer], locate: Callable[[str], tuple[int, int]]) -> NDArray[np.int64]:
    """`locate` gives a weight's address for the first member, and the bytes to the next one's."""
    rows = []
    for layer in layers:
        weight, bias = layer.shapes
        if isinstance(layer, LayerNorm):
            form = _NORM, layer.size, layer.size
        else:
            assert isinstance(layer, Dense)
            form = _RECTIFIED if layer.relu else _LINEAR, layer.inputs, layer.outputs
        rows.append((*form, *locate(weight), *locate(bias)))
    return np.array(rows, np.int64).reshape(-1, 7)


@inlined
def _numbers(chain: Any, i: int, which: int, member: int, shape: Any) -> Any:
    return numba.carray(floats(chain[i, which] + member * chain[i, which + 1]), shape)


@inlined
def weight_and_bias(chain: Any, member: int) -> Any:
    """Of a chain that is one dense layer."""
    shape = chain[0, _INPUTS], chain[0, _OUTPUTS]
    return _numbers(chain, 0, _WEIGHT, member, shape), _numbers(chain, 0, _BIAS, member, shape[1])


@compiled
def as_columns(rows: Any, order: Any) -> Any:
    columns = np.zeros((rows.shape[1], -(-len(rows) // TILE) * TILE), np.float32)
    for b in range(len(rows)):
        row = rows[order[b]]
        for j in range(len(row)):
            columns[j, b] = row[j]
    return columns


@inlined
def output(chain: Any, tape: Any) -> Any:
    return tape[len(chain)][: chain[len(chain) - 1, _OUTPUTS]]


@compiled
def _new_tape(chain: Any, x: Any) -> Any:
    widest = len(x)
    for i in range(len(chain)):
        widest = max(widest, chain[i, _OUTPUTS])
    tape = np.empty((len(chain) + 1, widest + 1, x.shape[1]), np.float32)
    for j in range(len(x)):
        for b in range(x.shape[1]):
            tape[0, j, b] = x[j, b]
    return tape


@inlined
def forward(chain: Any, member: int, x: Any) -> Any:
    """The tape. A norm's input is left standardised, with 1/deviation in the row below it."""
    return forward_through(chain, member, x, len(chain))


@compiled
def forward_through(chain: Any, member: int, x: Any, layers: int) -> Any:
    """A tape that is filled in for the first so many layers."""
    tape = _new_tape(chain, x)
    for i in range(layers):
        inputs, outputs = chain[i, _INPUTS], chain[i, _OUTPUTS]
        bias, y = _numbers(chain, i, _BIAS, member, outputs), tape[i + 1][:outputs]
        if chain[i, _KIND] == _NORM:
            _normalise(tape[i], _numbers(chain, i, _WEIGHT, member, outputs), bias, y)
            continue
        weight = _numbers(chain, i, _WEIGHT, member, (inputs, outputs))
        column = _numbers(chain, i, _BIAS, member, (outputs, 1))
        multiply(weight.T, tape[i][:inputs], column, y, chain[i, _KIND] == _RECTIFIED, RIGHT_ROWS)
    return tape


@vectorised
def _normalise(x: Any, gain: Any, bias: Any, y: Any) -> None:
    size, samples = y.shape
    mean, scale = np.zeros(samples, np.float32), np.zeros(samples, np.float32)
    share = np.float32(1 / size)
    for j in range(size):
        for b in range(samples):
            mean[b] += x[j, b] * share
    for j in range(size):
        for b in range(samples):
            scale[b] += (x[j, b] - mean[b]) * (x[j, b] - mean[b])
    for b in range(samples):
        x[size, b] = scale[b] = ONE / np.sqrt(scale[b] * share + np.float32(EPSILON))
    for j in range(size):
        times, plus = gain[j], bias[j]
        for b in range(samples):
            x[j, b] = standard = (x[j, b] - mean[b]) * scale[b]
            value = standard * times + plus
            y[j, b] = ZERO if value < 0 else value


@compiled
def blank(chain: Any, tape: Any) -> Any:
    """Room for the gradients of a tape. Put that of the chain's output into its `output`."""
    gradients = np.empty_like(tape)
    last = output(chain, gradients)
    for j in range(len(last)):
        for b in range(last.shape[1]):
            last[j, b] = ZERO
    return gradients


@compiled
def _rectify(values: Any, y: Any) -> None:
    for j in range(len(values)):
        for b in range(values.shape[1]):
            value = values[j, b]
            values[j, b] = ZERO if y[j, b] <= 0 else value


@compiled
def pull_back(chain: Any, member: int, tape: Any, gradients: Any, first: int) -> None:
    """Fills in the gradients, each as it is before its ReLU, down to the input of layer `first`."""
    for i in range(len(chain) - 1, -1, -1):
        inputs, outputs = chain[i, _INPUTS], chain[i, _OUTPUTS]
        arriving, leaving = gradients[i + 1][:outputs], gradients[i][:inputs]
        if chain[i, _KIND] != _LINEAR:
            _rectify(arriving, tape[i + 1])
        if chain[i, _KIND] == _NORM:
            _pull_norm(tape[i], _numbers(chain, i, _WEIGHT, member, outputs), arriving, leaving)
        elif i >= first:
            weight = _numbers(chain, i, _WEIGHT, member, (inputs, outputs))
            multiply(weight, arriving, leaving[:0], leaving, False, RIGHT_ROWS)


@vectorised
def _pull_norm(x: Any, gain: Any, arriving: Any, leaving: Any) -> None:
    size, samples = arriving.shape
    mean, along = np.zeros(samples, np.float32), np.zeros(samples, np.float32)
    for j in range(size):
        share = gain[j] / np.float32(size)
        for b in range(samples):
            passed = arriving[j, b] * share
            mean[b] += passed
            along[b] += passed * x[j, b]
    for j in range(size):
        times = gain[j]
        for b in range(samples):
            leaving[j, b] = (arriving[j, b] * times - mean[b] - along[b] * x[j, b]) * x[size, b]


@compiled
def push_forward(chain: Any, member: int, tape: Any, x: Any) -> Any:
    """A tape of how each layer's input changes along x. For chains with no norm."""
    changes = _new_tape(chain, x)
    for i in range(len(chain) - 1):
        inputs, outputs = chain[i, _INPUTS], chain[i, _OUTPUTS]
        weight, y = _numbers(chain, i, _WEIGHT, member, (inputs, outputs)), changes[i + 1][:outputs]
        multiply(weight.T, changes[i][:inputs], y[:0], y, False, RIGHT_ROWS)
        if chain[i, _KIND] == _RECTIFIED:
            _rectify(y, tape[i + 1])
    return changes


@compiled
def accumulate(sums: Any, tape: Any, gradients: Any, with_biases: bool) -> None:
    """Adds the weights' gradients to `sums`, a chain that locates them."""
    for i in range(len(sums)):
        inputs, outputs = sums[i, _INPUTS], sums[i, _OUTPUTS]
        x, arriving = tape[i][:inputs], gradients[i + 1][:outputs]
        if with_biases:
            add_rows(arriving, _numbers(sums, i, _BIAS, 0, outputs))
        if sums[i, _KIND] == _NORM:
            _add_products(arriving, x, _numbers(sums, i, _WEIGHT, 0, outputs))
        else:
            weight = _numbers(sums, i, _WEIGHT, 0, (inputs, outputs))
            multiply(x, arriving.T, weight, weight, False, LEFT_ROWS)


@vectorised
def add_rows(values: Any, sums: Any) -> None:
    for j in range(len(sums)):
        total = ZERO
        for b in range(values.shape[1]):
            total += values[j, b]
        sums[j] += total


@vectorised
def _add_products(values: Any, factors: Any, sums: Any) -> None:
    for j in range(len(sums)):
        total = ZERO
        for b in range(values.shape[1]):
            total += values[j, b] * factors[j, b]
        sums[j] += total


@vectorised
def adam(weights: Any, first: Any, second: Any, gradient: Any, decay: Any, numbers: Any) -> None:
    """As `Parameters.descend`, for one member. Leaves `gradient` at 0."""
    steps, step_size, epsilon, max_norm = numbers
    squares = ZERO
    for k in range(len(gradient)):
        squares += gradient[k] * gradient[k]
    clip = np.float32(min(1.0, max_norm / np.sqrt(squares)))
    size = np.float32(step_size / (1 - 0.9**steps))
    unbias = np.float32(1 / np.sqrt(1 - 0.999**steps))
    for k in range(len(decay)):
        weights[k] *= ONE - np.float32(step_size) * decay[k]
    for k in range(len(gradient)):
        g, gradient[k] = gradient[k] * clip, ZERO
        first[k] = mean = np.float32(0.9) * first[k] + np.float32(0.1) * g
        second[k] = square = np.float32(0.999) * second[k] + np.float32(0.001) * g * g
        weights[k] -= size * mean / (np.sqrt(square) * unbias + np.float32(epsilon))


@compiled
def _one_output(chain: Any, member: int, x: Any, result: Any) -> None:
    """For acting: one sample would be padded to a whole tile. For chains with no norm."""
    for i in range(len(chain)):
        inputs, outputs = chain[i, _INPUTS], chain[i, _OUTPUTS]
        weight = _numbers(chain, i, _WEIGHT, member, (inputs, outputs))
        y = _numbers(chain, i, _BIAS, member, outputs).copy()
        for j in range(inputs):
            value = x[j]
            if value != 0:
                for k in range(outputs):
                    y[k] += value * weight[j, k]
        if chain[i, _KIND] == _RECTIFIED:
            for k in range(outputs):
                y[k] = ZERO if y[k] < 0 else y[k]
        x = y
    for k in range(len(result)):
        result[k] = x[k]


@compiled
def outputs(chain: Any, inputs: Any) -> Any:
    """(members, batch, inputs) to (members, batch, outputs)."""
    result = np.empty((len(inputs), inputs.shape[1], chain[-1, _OUTPUTS]), np.float32)
    order = np.arange(inputs.shape[1])
    alone = inputs.shape[1] == 1 and (chain[:, _KIND] != _NORM).all()
    for m in range(len(inputs)):
        if alone:
            _one_output(chain, m, inputs[m, 0].copy(), result[m, 0])
            continue
        y = output(chain, forward(chain, m, as_columns(inputs[m], order)))
        for b in range(inputs.shape[1]):
            for j in range(len(y)):
                result[m, b, j] = y[j, b]
    return result
