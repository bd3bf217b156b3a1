"""The gradients of the Q loss and of DeepMDP's, worked by hand, and the update that sums them.

Values are (features, samples), as in `nn/kernels/chains.py`. A `part` is the encoder or a head: its
chain under the online weights, the target's, and the gradient's sums. A `scale` is each sample's
weight in the total loss. The tests hold all of this to torch's autograd.
"""

from typing import Any

import numpy as np

from qsweep_algos.compiling import compiled, inlined
from qsweep_algos.deep.fused.categorical import expectations, pull_cross_entropy
from qsweep_algos.nn.kernels.chains import (
    ONE,
    ZERO,
    accumulate,
    adam,
    as_columns,
    blank,
    forward,
    forward_through,
    output,
    pull_back,
    push_forward,
)

_ONLINE, _TARGET, _SUMS = range(3)
_SHORTEST = np.float32(1e-12)  # as in torch's `normalize`


@compiled
def update(
    parts: Any, batch: Any, now: Any, options: Any, optimiser: Any, errors: Any, support: Any
) -> None:
    """Takes each member through its whole update in turn, while its weights are in cache.

    `support` is C51's, and None for a scalar head.
    """
    encoder, q_head, reward_head, transition_head = parts
    seen, following, bootstrap, actions, rewards, returns, discounts, importance, noise = batch
    q_scale, huber, double, square, detach, one_sided, lipschitz, one_step = options
    flat, first, second, counts, decay, gradient, numbers = optimiser
    for m in range(len(seen)):
        step_size, q_weight = _scheduled(now, 0, m), q_scale * _scheduled(now, 1, m)
        reward_weight, transition_weight = _scheduled(now, 2, m), _scheduled(now, 3, m)
        penalty_weight = _scheduled(now, 4, m)
        taken, scale = actions[m], importance[m] / np.float32(actions.shape[1])
        tape = forward(encoder[_ONLINE], m, as_columns(seen[m]))
        latents, back = output(encoder[_ONLINE], tape), blank(encoder[_ONLINE], tape)
        into_latents = output(encoder[_ONLINE], back)
        ahead, ahead_tape = latents, tape
        if len(bootstrap):
            ahead = as_columns(bootstrap[m])
            if double:
                ahead_tape = forward(encoder[_ONLINE], m, ahead)
        ahead_latents = output(encoder[_ONLINE], ahead_tape)

        if support is not None:
            masses = _q(encoder[_TARGET], q_head[_TARGET], m, ahead)
            choosing = expectations(masses, support)
            if double:
                choosing = expectations(_outputs(q_head[_ONLINE], m, ahead_latents), support)
            samples = taken, returns[m], discounts[m], masses, _best(choosing), scale * q_weight
            pull_cross_entropy(
                q_head[_ONLINE],
                q_head[_SUMS],
                m,
                latents,
                samples,
                support,
                into_latents,
                errors[m],
            )
        else:
            targets = returns[m].copy()
            if len(bootstrap):
                values = choosing = _q(encoder[_TARGET], q_head[_TARGET], m, ahead)
                if double:
                    choosing = _outputs(q_head[_ONLINE], m, ahead_latents)
                best = _best(choosing)
                for b in range(len(targets)):
                    targets[b] += discounts[m, b] * values[best[b], b]
            head, leaving, predicted, arriving = _begin(q_head, m, latents)
            for b, action in enumerate(taken):
                error = predicted[action, b] - targets[b]
                errors[m, b] = abs(error)
                pull = np.sign(error) if huber and abs(error) > 1 else error
                arriving[action, b] = pull * scale[b] * q_weight
            _finish(q_head, m, head, leaving, into_latents)

        if reward_head.shape[1]:
            head, leaving, predicted, arriving = _begin(reward_head, m, latents)
            for b, action in enumerate(taken):
                error = predicted[action, b] - rewards[m, b]
                arriving[action, b] = np.sign(error) * scale[b] * reward_weight
            _finish(reward_head, m, head, leaving, into_latents)

        if transition_head.shape[1]:
            next_tape = ahead_tape
            if not (double and one_step):
                next_tape = forward(encoder[_ONLINE], m, as_columns(following[m]))
            next_back = blank(encoder[_ONLINE], next_tape)
            head, leaving, predicted, arriving = _begin(transition_head, m, latents)
            next_latents = output(encoder[_ONLINE], next_tape), output(encoder[_ONLINE], next_back)
            _transition(predicted, arriving, *next_latents, taken, scale, transition_weight, square)
            _finish(transition_head, m, head, leaving, into_latents)
            if not detach:
                _descend(encoder, m, next_tape, next_back, 1)

        if penalty_weight:
            points, directions = latents, np.ones_like(latents)
            if one_sided:
                points = _between(latents, noise[m], directions)
            upward = np.ones_like(latents[:1])
            for part, along in ((reward_head, upward), (transition_head, directions)):
                if part.shape[1]:
                    _penalty(part, m, points, along, taken, scale, penalty_weight, lipschitz)

        _descend(encoder, m, tape, back, 1)
        counts[m] += 1
        own = np.float64(counts[m]), step_size, *numbers
        adam(flat[m], first[m], second[m], gradient, decay, own)


@inlined
def _scheduled(now: Any, which: int, m: int) -> float:
    """`now` is the (schedules, members) values, and the row of each that we read, or else −1."""
    values, rows = now
    return np.float64(values[rows[which], m]) if rows[which] >= 0 else 0.0


@inlined
def _q(encoder: Any, head: Any, m: int, x: Any) -> Any:
    return _outputs(head, m, _outputs(encoder, m, x))


@inlined
def _outputs(chain: Any, m: int, x: Any) -> Any:
    return output(chain, forward(chain, m, x))


@compiled
def _best(q: Any) -> Any:
    best = np.zeros(q.shape[1], np.int64)
    for a in range(1, len(q)):
        for b in range(len(best)):
            best[b] = a if q[a, b] > q[best[b], b] else best[b]
    return best


@inlined
def _begin(part: Any, m: int, latents: Any) -> Any:
    """A head's tape and gradients, then the outputs of both. The caller fills in the last."""
    tape = forward(part[_ONLINE], m, latents)
    gradients = blank(part[_ONLINE], tape)
    return tape, gradients, output(part[_ONLINE], tape), output(part[_ONLINE], gradients)


@inlined
def _descend(part: Any, m: int, tape: Any, gradients: Any, first: int) -> None:
    pull_back(part[_ONLINE], m, tape, gradients, np.int64(first))
    accumulate(part[_SUMS], tape, gradients, np.bool_(True))


@inlined
def _finish(part: Any, m: int, tape: Any, gradients: Any, into_latents: Any) -> None:
    _descend(part, m, tape, gradients, 0)
    _add(gradients[0], into_latents)


@compiled
def _add(values: Any, sums: Any) -> None:
    for j in range(len(sums)):
        for b in range(sums.shape[1]):
            sums[j, b] += values[j, b]


@compiled
def _scale(values: Any, factors: Any) -> None:
    for j in range(len(values)):
        for b in range(len(factors)):
            values[j, b] *= factors[b]


@compiled
def _to_taken(values: Any, sign: Any, actions: Any, outputs: Any) -> None:
    """Into the rows of each sample's own action, and 0 into the others'. It vectorises so."""
    size = len(values)
    for a in range(len(outputs) // size):
        for j in range(size):
            source, target = values[j], outputs[a * size + j]
            for b in range(len(actions)):
                value = sign * source[b]
                target[b] = value if actions[b] == a else ZERO


@compiled
def _lengths(vectors: Any) -> Any:
    squares = np.zeros(vectors.shape[1], np.float32)
    for j in range(len(vectors)):
        for b in range(len(squares)):
            squares[b] += vectors[j, b] * vectors[j, b]
    return np.sqrt(squares)


@compiled
def _transition(
    predicted: Any,
    into_predicted: Any,
    following: Any,
    into_following: Any,
    actions: Any,
    scale: Any,
    weight: float,
    square: bool,
) -> None:
    size = len(following)
    for a in range(len(predicted) // size):
        for j in range(size):
            real, guess, errors = following[j], predicted[a * size + j], into_following[j]
            for b in range(len(actions)):
                error, other = real[b] - guess[b], errors[b]
                errors[b] = error if actions[b] == a else other
    factors = _lengths(into_following)
    for b in range(len(actions)):
        factors[b] = scale[b] * weight * (2 if square else 1 / max(factors[b], _SHORTEST))
    _scale(into_following, factors)
    _to_taken(into_following, -ONE, actions, into_predicted)


@compiled
def _between(latents: Any, noise: Any, directions: Any) -> Any:
    """Points on the chord from each latent to the one before it. Fills in its direction."""
    points, count = latents.copy(), len(noise)
    for j in range(len(latents)):
        directions[j, 0] = latents[j, count - 1] - latents[j, 0]
        for b in range(count - 1):
            directions[j, b + 1] = latents[j, b] - latents[j, b + 1]
        for b in range(count):
            points[j, b] += noise[b] * directions[j, b]
    lengths = _lengths(directions)
    for b in range(count):
        lengths[b] = ONE / max(lengths[b], _SHORTEST)
    _scale(directions, lengths[:count])
    return points


@inlined
def _penalty(
    part: Any, m: int, points: Any, along: Any, actions: Any, scale: Any, weight: float, free: float
) -> None:
    """max(0, ‖∇‖ − free)², of the taken action's outputs in the directions `along`.

    Between its kinks a ReLU network is linear, so the slope's own gradient is one pass more.
    """
    tape = forward_through(part[_ONLINE], m, points, part.shape[1] - 1)  # The last has no kink.
    gradients = blank(part[_ONLINE], tape)
    _to_taken(along, ONE, actions, output(part[_ONLINE], gradients))
    pull_back(part[_ONLINE], m, tape, gradients, np.int64(0))
    slopes = gradients[0][: len(points)]
    factors, steep = _lengths(slopes), False
    for b in range(len(actions)):
        length = factors[b]
        factors[b] = 2 * (1 - free / length) * scale[b] * weight if length > free else ZERO
        steep |= length > free
    if steep:
        _scale(slopes, factors)
        changes = push_forward(part[_ONLINE], m, tape, slopes)
        accumulate(part[_SUMS], changes, gradients, np.bool_(False))
