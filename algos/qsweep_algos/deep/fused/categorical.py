"""The gradient of C51's loss, for the compiled update. The tests hold it to torch's autograd.

Values are (features, samples), as in `nn/kernels/chains.py`. The value head is one linear layer.
"""

import math
from typing import Any

import numpy as np

from qsweep_algos.compiling import compiled, inlined
from qsweep_algos.nn.kernels.chains import ONE, ZERO, add_rows, weight_and_bias
from qsweep_algos.nn.kernels.matmul import multiply

_LEAST_EXPONENT = np.float32(-87)  # e to this is still a normal float32
_ROUNDER = np.float32(1.5 * 2**23)  # Added to a float32, it leaves the nearest integer in the bits.
_LOG2_E, _LN_2 = np.float32(1 / math.log(2)), np.float32(math.log(2))
_TAYLOR = tuple(np.float32(1 / math.factorial(n)) for n in range(6, -1, -1))


@inlined
def _exp(x: Any) -> Any:
    """For x <= 0. A loop over the C library's would not be vectorised."""
    x = _LEAST_EXPONENT if x < _LEAST_EXPONENT else x
    rounded = np.float32(x * _LOG2_E + _ROUNDER)
    r = x - (rounded - _ROUNDER) * _LN_2
    a, b, c, d, e, f, g = _TAYLOR
    power_of_two = np.int32((np.float32(rounded).view(np.int32) + 127) << 23).view(np.float32)
    return ((((((a * r + b) * r + c) * r + d) * r + e) * r + f) * r + g) * power_of_two


@compiled
def _softmax(logits: Any) -> Any:
    """In place. Returns the logarithm of what it divided by."""
    atoms, samples = logits.shape
    most, total = logits[0].copy(), np.zeros(samples, np.float32)
    for k in range(atoms):
        for b in range(samples):
            most[b] = logits[k, b] if logits[k, b] > most[b] else most[b]
    for k in range(atoms):
        for b in range(samples):
            logits[k, b] = value = _exp(logits[k, b] - most[b])
            total[b] += value
    for b in range(samples):
        most[b], total[b] = most[b] + np.log(total[b]), ONE / total[b]
    for k in range(atoms):
        for b in range(samples):
            logits[k, b] *= total[b]
    return most


@compiled
def expectations(outputs: Any, support: Any) -> Any:
    """Q for each action. Turns the head's outputs into probabilities."""
    atoms, samples = len(support), outputs.shape[1]
    q = np.zeros((len(outputs) // atoms, samples), np.float32)
    for a in range(len(q)):
        masses = outputs[a * atoms : (a + 1) * atoms]
        _softmax(masses)
        for k in range(atoms):
            value = support[k]
            for b in range(samples):
                q[a, b] += masses[k, b] * value
    return q


@compiled
def _projected(
    masses: Any, best: Any, returns: Any, discounts: Any, support: Any, order: Any
) -> Any:
    """As `heads.project`, for the samples in `order`."""
    atoms, last = len(support), np.float32(len(support) - 1)
    spacing, target = (support[-1] - support[0]) / last, np.zeros((atoms, len(order)), np.float32)
    firsts, slopes = (returns[order] - support[0]) / spacing, discounts[order] / spacing
    for k in range(atoms):
        for i, b in enumerate(order):
            place, mass = firsts[i] + slopes[i] * support[k], masses[best[b] * atoms + k, b]
            place = ZERO if place < 0 else last if place > last else place
            below = int(place) if place < last else atoms - 2  # A NaN is never an index.
            upward = (place - np.float32(below)) * mass
            target[below, i] += mass - upward
            target[below + 1, i] += upward
    return target


@compiled
def _by_action(taken: Any, actions: int) -> Any:
    """The samples in order of their action, and where each action's begin."""
    order, starts, count = np.empty_like(taken), np.zeros(actions + 1, np.int64), 0
    for a in range(actions):
        for b, action in enumerate(taken):
            if action == a:
                order[count] = b
                count += 1
        starts[a + 1] = count
    return order, starts


@compiled
def pull_cross_entropy(
    head: Any, sums: Any, m: int, latents: Any, batch: Any, support: Any, into: Any, losses: Any
) -> None:
    """Adds the weights' gradients to `sums` and the latents' to `into`, and fills in `losses`.

    Only the taken action's logits are computed, so the samples go through in groups.
    """
    taken, returns, discounts, masses, best, scale = batch
    (weight, bias), (into_weight, into_bias) = weight_and_bias(head, m), weight_and_bias(sums, 0)
    atoms, size, samples = len(support), len(latents), len(taken)
    order, starts = _by_action(taken, len(bias) // atoms)
    x, y = np.empty((size, samples), np.float32), np.empty((atoms, samples), np.float32)
    for j in range(size):
        for i, b in enumerate(order):
            x[j, i] = latents[j, b]
    groups = [a for a in range(len(starts) - 1) if starts[a] < starts[a + 1]]
    for a in groups:
        own, group = slice(a * atoms, (a + 1) * atoms), slice(starts[a], starts[a + 1])
        for k in range(atoms):
            y[k, group] = bias[a * atoms + k]
        multiply(weight[:, own].T, x[:, group], y[:, group], y[:, group], False)

    target = _projected(masses, best, returns, discounts, support, order)
    weighted, scales = np.zeros(samples, np.float32), scale[order].astype(np.float32)
    for k in range(atoms):
        for i in range(samples):
            weighted[i] += target[k, i] * y[k, i]
    log_totals = _softmax(y)
    for i, b in enumerate(order):
        losses[b] = abs(log_totals[i] - weighted[i])  # Rounding can leave it just below 0.
    for k in range(atoms):
        for i in range(samples):
            y[k, i] = (y[k, i] - target[k, i]) * scales[i]

    zeros = np.zeros((1, samples), np.float32)
    for a in groups:
        own, group = slice(a * atoms, (a + 1) * atoms), slice(starts[a], starts[a + 1])
        add_rows(y[:, group].copy(), into_bias[own])
        multiply(x[:, group], y[:, group].T, into_weight[:, own], into_weight[:, own], False)
        multiply(weight[:, own], y[:, group], zeros[:, group], x[:, group], False)
    for j in range(size):
        for i, b in enumerate(order):
            into[j, b] += x[j, i]
