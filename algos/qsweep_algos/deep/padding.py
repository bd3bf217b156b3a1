"""Lets games with unlike numbers of actions train as one network, which has the most of them.

Along any axis that depends on the actions, a game's own weights come first and zeros follow. No
loss reads an action that the game lacks, so those get no gradient and stay 0.
"""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from qsweep_algos.agent import State
from qsweep_algos.deep.losses.adapter import SHIPPED
from qsweep_algos.deep.members import Members
from qsweep_algos.deep.networks.q_network import OWN_ACTIONS
from qsweep_algos.deep.plan import LearnerPlan
from qsweep_algos.nn.parameters import Parameters

_GROUPS = ("weights", "target", "adam/first", "adam/second")


def can_pad(plan: LearnerPlan) -> bool:
    """Any other part may do anything with the number of actions, so it must see its game's own."""
    settings = plan.settings
    shipped = all(loss.reference in SHIPPED for loss in settings.losses.values())
    return shipped and not (settings.target or plan.exploration or plan.hooks)


def start_as_alone(parameters: Parameters, members: Members) -> None:
    """Gives each member its own game's first weights, and puts its actions among them."""
    if members.own_actions is None:
        return
    for member, (plan, seed) in enumerate(zip(members.plans, members.seeds, strict=True)):
        for own, widest in zip(plan.layers, members.plan.layers, strict=True):
            for name, value in own.initial(seed).items() if own.shapes != widest.shapes else ():
                padded = torch.from_numpy(_resized(value.numpy(), widest.shapes[name]))
                for weights in parameters.master, parameters.target_master:
                    if name in weights:
                        weights[name][member].copy_(padded)
    parameters.changed()
    mask = torch.from_numpy(members.own_actions).to(next(iter(parameters.master.values())).device)
    for weights in parameters.online, parameters.current, parameters.target:
        weights[OWN_ACTIONS] = mask


def refitted(state: State, old: LearnerPlan, new: LearnerPlan) -> State:
    """With the weights cut or padded from one game's shapes to another's."""
    if old.actions == new.actions:
        return state
    state = dict(state)
    for before, after in zip(old.layers, new.layers, strict=True):
        for name, shape in before.shapes.items():
            for key in (f"{group}/{name}" for group in _GROUPS if shape != after.shapes[name]):
                if key in state and state[key].shape[1:] == shape:
                    state[key] = _resized(state[key], (len(state[key]), *after.shapes[name]))
    return state


def _resized(array: NDArray[Any], shape: tuple[int, ...]) -> NDArray[Any]:
    resized, shared = np.zeros(shape, array.dtype), tuple(map(slice, map(min, array.shape, shape)))
    resized[shared] = array[shared]
    return resized
