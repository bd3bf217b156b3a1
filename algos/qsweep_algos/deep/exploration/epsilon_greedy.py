"""ε-greedy actions for all the lanes of a population, in one compiled call or on a GPU."""

from typing import Any

import numpy as np
from torch import Tensor

from qsweep_algos.compiling import compiled


@compiled
def epsilon_greedy(q: Any, masks: Any, uniforms: Any, epsilons: Any, first: int) -> Any:
    """Actions and the largest Q, (members, n), for as many lanes from `first` on as have an ε.

    `q` is (members, lanes, actions), and −∞ where `masks` forbid. Those may be None. `uniforms`
    (members, 2, lanes) decide whether to explore, and how. `epsilons` is (n, members).
    """
    members, lanes, count = q.shape
    actions = np.zeros((members, min(len(epsilons), lanes - first)), np.int64)
    values = np.empty(actions.shape, np.float32)
    for m in range(members):
        for i in range(actions.shape[1]):
            lane, best = first + i, 0
            for a in range(1, count):
                value = q[m, lane, a]  # A diverged seed's NaN is allowed, where −∞ is not.
                best = a if value > q[m, lane, best] or np.isnan(value) else best
            values[m, i], choice = q[m, lane, best], uniforms[m, 1, lane]
            if uniforms[m, 0, lane] >= epsilons[i, m]:
                actions[m, i] = best
            elif masks is None:
                actions[m, i] = int(choice * count)
            else:
                allowed = np.flatnonzero(masks[m, lane])
                actions[m, i] = allowed[int(choice * len(allowed))] if len(allowed) else 0
    return actions, values


def epsilon_greedy_on_device(
    q: Tensor, masks: Tensor | None, uniforms: Tensor, epsilons: Tensor
) -> Tensor:
    """The same actions, for every lane. `epsilons` is (members, lanes)."""
    coin, choice = uniforms.unbind(1)
    if masks is None:
        random = (choice * q.shape[2]).long()
    else:
        rank = (choice * masks.sum(2)).long()
        random = (masks.cumsum(2) <= rank[..., None]).sum(2) % q.shape[2]
    return q.argmax(2).where(coin >= epsilons, random)
