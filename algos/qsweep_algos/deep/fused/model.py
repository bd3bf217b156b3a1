"""The gradients of DeepMDP's two heads and of their penalty, worked by hand.

A head's last layer has a block of outputs for each action. The samples come sorted by action,
between `bounds`, so each block meets its own samples alone.
"""

from typing import Any

import numpy as np

from qsweep_algos.compiling import compiled, inlined
from qsweep_algos.nn.kernels.chains import (
    ONE,
    TILE,
    ZERO,
    accumulate,
    add_rows,
    forward_through,
    pull_back,
    push_forward,
    weight_and_bias,
)
from qsweep_algos.nn.kernels.matmul import LEFT_ROWS, RIGHT_ROWS, multiply

ONLINE, TARGET, SUMS = range(3)
_SHORTEST = np.float32(1e-12)  # as in torch's `normalize`


@compiled
def by_action(actions: Any, bounds: Any) -> Any:
    """The order that sorts the samples. Fills in where each action's begin."""
    order, count = np.empty(len(actions), np.int64), 0
    for a in range(len(bounds) - 1):
        bounds[a] = count
        for b in range(len(actions)):
            if actions[b] == a:
                order[count] = b
                count += 1
    bounds[-1] = count
    return order


@compiled
def _by_blocks(weight: Any, x: Any, bounds: Any, backwards: bool, y: Any) -> None:
    """Each sample through its action's columns of `weight`, or back through them."""
    size, samples = weight.shape[1] // (len(bounds) - 1), x.shape[1]
    for a in range(len(bounds) - 1):
        first, count = bounds[a], bounds[a + 1] - bounds[a]
        width = -(-count // TILE) * TILE  # Whole tiles are faster, so it takes in neighbours.
        start, block = min(first, samples - width), weight[:, a * size : (a + 1) * size]
        left, out = block if backwards else block.T, y[:, start : start + width]
        earlier = np.empty((first - start, len(y)), np.float32)  # Later actions mend their own.
        for b in range(len(earlier)):
            for j in range(len(y)):
                earlier[b, j] = out[j, b]
        multiply(left, x[:, start : start + width], out[:0], out, False, RIGHT_ROWS)
        for b in range(len(earlier)):
            for j in range(len(y)):
                out[j, b] = earlier[b, j]
    for j in range(len(y)):
        for b in range(bounds[-1], samples):
            y[j, b] = ZERO


@inlined
def _hidden(part: Any, m: int, latents: Any) -> Any:
    """A tape as far as the last layer's input."""
    return forward_through(part[ONLINE], m, latents, part.shape[1] - 1)


@compiled
def _errors(part: Any, m: int, tape: Any, bounds: Any, real: Any) -> Any:
    """The predictions for the actions taken, less what came of them."""
    weight, bias = weight_and_bias(part[ONLINE][-1:], m)
    errors, size = np.empty((len(real), tape.shape[2]), np.float32), len(real)
    _by_blocks(weight, tape[-2][: len(weight)], bounds, np.bool_(False), errors)
    for a in range(len(bounds) - 1):
        for j in range(size):
            own, offset = errors[j][bounds[a] : bounds[a + 1]], bias[a * size + j]
            wanted = real[j][bounds[a] :]
            for b in range(len(own)):
                own[b] += offset - wanted[b]
    return errors


@compiled
def _pulled_back(part: Any, m: int, tape: Any, bounds: Any, arriving: Any) -> Any:
    """The tape's gradients, from those of the taken actions' outputs."""
    weight, gradients = weight_and_bias(part[ONLINE][-1:], m)[0], np.empty_like(tape)
    _by_blocks(weight, arriving, bounds, np.bool_(True), gradients[-2][: len(weight)])
    pull_back(part[ONLINE][:-1], m, tape, gradients, np.int64(0))
    return gradients


@compiled
def _accumulate(
    part: Any, tape: Any, gradients: Any, bounds: Any, arriving: Any, with_biases: bool
) -> None:
    accumulate(part[SUMS][:-1], tape, gradients, with_biases)
    (weight, bias), size = weight_and_bias(part[SUMS][-1:], 0), len(arriving)
    for a in range(len(bounds) - 1):
        first, last = bounds[a], bounds[a + 1]
        own, block = arriving[:, first:last], weight[:, a * size : (a + 1) * size]
        if with_biases:
            add_rows(own, bias[a * size : (a + 1) * size])
        multiply(tape[-2][: len(weight), first:last], own.T, block, block, False, LEFT_ROWS)


@compiled
def pull_distance(
    part: Any, m: int, latents: Any, bounds: Any, real: Any, scale: Any, square: bool, into: Any
) -> Any:
    """Of the distance from a head's predictions to `real`. Returns the predictions' gradients."""
    tape = _hidden(part, m, latents)
    errors = _errors(part, m, tape, bounds, real)
    factors = _lengths(errors)
    for b in range(len(scale)):
        factors[b] = scale[b] * (2 if square else 1 / max(factors[b], _SHORTEST))
    _scale(errors, factors)
    gradients = _pulled_back(part, m, tape, bounds, errors)
    _accumulate(part, tape, gradients, bounds, errors, np.bool_(True))
    add(gradients[0], ONE, into)
    return errors


@compiled
def pull_penalty(
    part: Any, m: int, points: Any, bounds: Any, along: Any, scale: Any, free: float
) -> None:
    """max(0, ‖∇‖ − free)², of the taken action's outputs in the directions `along`.

    Between its kinks a ReLU network is linear, so the slope's own gradient is one pass more.
    """
    tape = _hidden(part, m, points)
    gradients = _pulled_back(part, m, tape, bounds, along)
    slopes = gradients[0][: len(points)]
    factors, steep = _lengths(slopes), False
    for b in range(len(scale)):
        length = factors[b]
        factors[b] = 2 * (1 - free / length) * scale[b] if length > free else ZERO
        steep |= length > free
    if steep:
        _scale(slopes, factors)
        changes = push_forward(part[ONLINE], m, tape, slopes)
        _accumulate(part, changes, gradients, bounds, along, np.bool_(False))


@compiled
def between(latents: Any, order: Any, noise: Any, directions: Any) -> Any:
    """Points on the chord from each latent to the one drawn before it. Fills in its direction."""
    points, count = latents.copy(), len(order)
    places, before = np.empty(count, np.uint64), np.empty(count, np.uint64)
    for b in range(count):
        places[order[b]] = b
    for b in range(count):
        before[b] = places[order[b] - 1]
    for j in range(len(latents)):
        row, direction, point = latents[j], directions[j], points[j]
        for b in range(count):
            direction[b] = row[before[b]] - row[b]
        for b in range(count):
            point[b] += noise[b] * direction[b]
    lengths = _lengths(directions)
    for b in range(count):
        lengths[b] = ONE / max(lengths[b], _SHORTEST)
    _scale(directions, lengths[:count])
    return points


@compiled
def add(values: Any, sign: Any, sums: Any) -> None:
    for j in range(len(sums)):
        for b in range(sums.shape[1]):
            sums[j, b] += sign * values[j, b]


@compiled
def _scale(values: Any, factors: Any) -> None:
    for j in range(len(values)):
        for b in range(len(factors)):
            values[j, b] *= factors[b]


@compiled
def _lengths(vectors: Any) -> Any:
    squares = np.zeros(vectors.shape[1], np.float32)
    for j in range(len(vectors)):
        for b in range(len(squares)):
            squares[b] += vectors[j, b] * vectors[j, b]
    return np.sqrt(squares)
