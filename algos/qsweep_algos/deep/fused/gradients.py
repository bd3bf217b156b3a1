"""The gradients of the Q loss, worked by hand, and the update that adds DeepMDP's to them.

Values are (features, samples), as in `nn/kernels/chains.py`. A `part` is the encoder or a head: its
chain under the online weights, the target's, and the gradient's sums. A `scale` is each sample's
weight in the total loss. The tests hold all of this to torch's autograd.
"""

from typing import Any

import numpy as np

from qsweep_algos.compiling import compiled, inlined
from qsweep_algos.deep.fused.categorical import expectations, pull_cross_entropy
from qsweep_algos.deep.fused.model import (
    ONLINE,
    SUMS,
    TARGET,
    add,
    between,
    by_action,
    pull_distance,
    pull_penalty,
)
from qsweep_algos.nn.kernels.chains import (
    ONE,
    accumulate,
    adam,
    as_columns,
    blank,
    forward,
    output,
    pull_back,
)


@compiled
def update(
    parts: Any, batch: Any, now: Any, options: Any, optimiser: Any, errors: Any, support: Any
) -> None:
    """Takes each member through its whole update in turn, while its weights are in cache.

    `support` is C51's, and None for a scalar head.
    """
    encoder, q_head, reward_head, transition_head = parts
    seen, following, bootstrap, actions, rewards, returns, discounts, importance, noise = batch
    q_scale, huber, double, square, detach, one_sided, lipschitz, action_count, one_step = options
    flat, first, second, counts, decay, gradient, numbers = optimiser
    order, missed = np.arange(actions.shape[1]), np.empty_like(errors[0])
    bounds = np.zeros(action_count + 1, np.int64)
    for m in range(len(seen)):
        step_size, q_weight = _scheduled(now, 0, m), q_scale * _scheduled(now, 1, m)
        reward_weight, transition_weight = _scheduled(now, 2, m), _scheduled(now, 3, m)
        penalty_weight = _scheduled(now, 4, m)
        if reward_head.shape[1] or transition_head.shape[1]:
            order = by_action(actions[m], bounds)
        taken, scale = actions[m][order], importance[m][order] / np.float32(len(order))
        targets, discount = returns[m][order], discounts[m][order]
        tape = forward(encoder[ONLINE], m, as_columns(seen[m], order))
        latents, back = output(encoder[ONLINE], tape), blank(encoder[ONLINE], tape)
        into_latents = output(encoder[ONLINE], back)
        ahead, ahead_tape = latents, tape
        if len(bootstrap):
            ahead = as_columns(bootstrap[m], order)
            if double:
                ahead_tape = forward(encoder[ONLINE], m, ahead)
        ahead_latents = output(encoder[ONLINE], ahead_tape)

        if support is not None:
            masses = _q(encoder[TARGET], q_head[TARGET], m, ahead)
            choosing = expectations(masses, support)
            if double:
                choosing = expectations(_outputs(q_head[ONLINE], m, ahead_latents), support)
            samples = taken, targets, discount, masses, _best(choosing), scale * q_weight
            pull_cross_entropy(
                q_head[ONLINE], q_head[SUMS], m, latents, samples, support, into_latents, missed
            )
        else:
            if len(bootstrap):
                values = choosing = _q(encoder[TARGET], q_head[TARGET], m, ahead)
                if double:
                    choosing = _outputs(q_head[ONLINE], m, ahead_latents)
                best = _best(choosing)
                for b in range(len(targets)):
                    targets[b] += discount[b] * values[best[b], b]
            head = forward(q_head[ONLINE], m, latents)
            leaving = blank(q_head[ONLINE], head)
            predicted, arriving = output(q_head[ONLINE], head), output(q_head[ONLINE], leaving)
            for b, action in enumerate(taken):
                error = predicted[action, b] - targets[b]
                missed[b] = abs(error)
                pull = np.sign(error) if huber and abs(error) > 1 else error
                arriving[action, b] = pull * scale[b] * q_weight
            _descend(q_head, m, head, leaving, 0)
            add(leaving[0], ONE, into_latents)

        if reward_head.shape[1]:
            paid, weights = rewards[m][order].reshape(1, -1), scale * reward_weight
            pull_distance(
                reward_head, m, latents, bounds, paid, weights, np.bool_(False), into_latents
            )

        if transition_head.shape[1]:
            next_tape = ahead_tape
            if not (double and one_step):
                next_tape = forward(encoder[ONLINE], m, as_columns(following[m], order))
            real, weights = output(encoder[ONLINE], next_tape), scale * transition_weight
            pulled = pull_distance(
                transition_head, m, latents, bounds, real, weights, square, into_latents
            )
            if not detach:
                next_back = blank(encoder[ONLINE], next_tape)
                add(pulled, -ONE, output(encoder[ONLINE], next_back))
                _descend(encoder, m, next_tape, next_back, 1)

        if penalty_weight:
            points, directions = latents, np.ones_like(latents)
            if one_sided:
                points = between(latents, order, noise[m][order], directions)
            upward, weights = np.ones_like(latents[:1]), scale * penalty_weight
            for part, along in ((reward_head, upward), (transition_head, directions)):
                if part.shape[1]:
                    pull_penalty(part, m, points, bounds, along, weights, lipschitz)

        for b in range(len(order)):
            errors[m, order[b]] = missed[b]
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
def _descend(part: Any, m: int, tape: Any, gradients: Any, first: int) -> None:
    pull_back(part[ONLINE], m, tape, gradients, np.int64(first))
    accumulate(part[SUMS], tape, gradients, np.bool_(True))
