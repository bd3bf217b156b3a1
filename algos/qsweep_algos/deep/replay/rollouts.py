"""The transitions that PQN gathers between two rounds of learning, and their λ-returns."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from qsweep_algos.agent import State
from qsweep_algos.deep.networks.observations import Packer
from qsweep_algos.deep.replay.batch import Batch, Masks

Arrays = dict[str, NDArray[Any]]


def lambda_returns(rewards: Any, discounts: Any, ahead: Any, lambdas: Any) -> Any:
    """G_t = r_t + γ_t·(λ_t·G_{t+1} + (1 − λ_t)·ahead_t), for arrays of (members, time, lanes).

    Where λ_t is 0, nothing after t counts. It must be so at an episode's end, and at the last time.
    """
    returns, carried = rewards + discounts * (1 - lambdas) * ahead, discounts * lambdas
    for t in range(rewards.shape[1] - 2, -1, -1):
        returns[:, t] += carried[:, t] * returns[:, t + 1]
    return returns


def rollout_bytes(size: int, packer: Packer) -> int:
    """For one member: each transition has two observations."""
    return 2 * size * math.prod(packer.shape) * np.dtype(packer.dtype).itemsize


class Rollout:
    """Arrays of (members, size, ...). A member's step n is taken on its lane n % lanes."""

    def __init__(self, members: int, lanes: int, size: int, packer: Packer, mask_size: int) -> None:
        self._members, self._lanes, self.size = members, lanes, size
        observation, mask = (packer.shape, packer.dtype), ((mask_size,), np.bool_)
        fields: dict[str, tuple[tuple[int, ...], Any]] = {
            "observation": observation,
            "value": ((), np.float32),  # the state's, as it was when acting
            "action": ((), np.int64),
            "reward": ((), np.float32),
            "terminal": ((), np.bool_),  # stops bootstrapping
            "last": ((), np.bool_),  # ends the episode, by termination or by a time limit
            "next_observation": observation,
        }
        if mask_size:
            fields |= {"mask": mask, "next_mask": mask}
        self.arrays = {
            name: np.zeros((members, size, *shape), dtype)
            for name, (shape, dtype) in fields.items()
        }
        self.filled = 0

    def note(self, observations: NDArray[Any], values: NDArray[Any], masks: Masks) -> None:
        """What the lanes that are about to step have seen: (members, lanes, ...)."""
        self._write(observation=observations, value=values, mask=masks)

    def add(
        self,
        actions: NDArray[np.int64],
        rewards: NDArray[np.float64],
        terminals: NDArray[np.bool_],
        next_observations: NDArray[Any],
        next_masks: Masks = None,
    ) -> None:
        """What came of those steps: (members × lanes, ...)."""
        self._write(action=actions, reward=rewards, terminal=terminals, last=terminals)
        self._write(next_observation=next_observations, next_mask=next_masks)
        self.filled += len(actions) // self._members

    def _write(self, **given: NDArray[Any] | None) -> None:
        for name, values in given.items():
            if values is not None:
                array = self.arrays[name]
                values = values.reshape(self._members, -1, *array.shape[2:])
                array[:, self.filled : self.filled + values.shape[1]] = values

    def begin(self, lanes: NDArray[np.int64], _: NDArray[Any], masks: Masks = None) -> None:
        """These lanes start a new episode, so their latest transition was the last of one."""
        members, own = np.divmod(lanes, self._lanes)
        latest = self.filled - 1 - (self.filled - 1 - own) % self._lanes
        # One from before this rollout wraps round, to a place that is yet to be written.
        self.arrays["last"][members, latest] = True

    def finish(
        self,
        gamma: float,
        td_lambda: float,
        values_of: Callable[[NDArray[Any], Masks], NDArray[Any]],
    ) -> Arrays:
        """All the transitions, with their returns. They hold until the next is added."""
        arrays, self.filled = self.arrays, 0
        cut = arrays["last"].copy()
        cut[:, -self._lanes :] = True
        ahead = np.where(cut, 0, np.roll(arrays["value"], -self._lanes, 1))
        # Acting never saw what follows a cut. Batches have one shape, whatever the other seeds do.
        unseen = cut & ~arrays["terminal"]
        order = np.argsort(~unseen, 1, kind="stable")
        everyone = np.arange(self._members)[:, None]
        for first in range(0, unseen.sum(1).max(), self._lanes):
            some = everyone, order[:, first : first + self._lanes]
            masks = arrays["next_mask"][some] if "next_mask" in arrays else None
            values = values_of(arrays["next_observation"][some], masks)
            ahead[some] = np.where(unseen[some], values, ahead[some])
        discounts, lambdas = ~arrays["terminal"] * np.float32(gamma), ~cut * np.float32(td_lambda)
        each = (arrays["reward"], discounts, ahead, lambdas)
        returns = lambda_returns(*(x.reshape(self._members, -1, self._lanes) for x in each))
        kept = {"observation", "action", "reward", "next_observation", "mask"} & arrays.keys()
        found = {"discount": discounts, "return": returns.reshape(discounts.shape), "cut": cut}
        return {name: arrays[name] for name in sorted(kept)} | found

    def get_state(self, member: int) -> State:
        return {name: array[member, : self.filled] for name, array in self.arrays.items()}

    def set_state(self, member: int, state: State) -> None:
        self.filled = len(state["action"])
        for name, array in self.arrays.items():
            array[member, : self.filled] = state[name]


def select(
    arrays: Arrays, places: NDArray[np.int64], lanes: int, horizon: int, with_next: bool = True
) -> Arrays:
    """Each member's own `places` (members, batch), of finished transitions.

    A sequence of `horizon` steps ends with its episode, or with the rollout.
    """
    flat = {name: x.reshape(-1, *x.shape[2:]) for name, x in arrays.items()}
    rows = places + arrays["action"].shape[1] * np.arange(len(places))[:, None]
    unwanted = ("cut",) if with_next else ("cut", "next_observation")
    selected = {name: x.take(rows, 0) for name, x in flat.items() if name not in unwanted}
    if horizon:
        ahead, valid = np.repeat(rows[..., None], horizon, 2), np.ones((*rows.shape, horizon), bool)
        for k in range(1, horizon):
            valid[..., k] = ~flat["cut"][ahead[..., k - 1]]
            ahead[..., k] = ahead[..., k - 1] + lanes * valid[..., k]
        selected |= {f"ahead_{name}": flat[name][ahead] * valid for name in ("action", "reward")}
        selected |= {"ahead_observation": flat["next_observation"][ahead], "ahead_valid": valid}
    return selected


def as_batch(arrays: Arrays) -> Batch:
    return batch_of({name: torch.from_numpy(array) for name, array in arrays.items()})


def batch_of(tensors: dict[str, Tensor]) -> Batch:
    """The returns are whole, so there is nothing left to bootstrap from."""
    nothing = tensors["observation"][:0]
    return Batch(
        observation=tensors["observation"],
        action=tensors["action"],
        reward=tensors["reward"],
        next_observation=tensors.get("next_observation", nothing),
        n_step_return=tensors["return"],
        discount=tensors["discount"],
        bootstrap_observation=nothing,
        step_discount=tensors["discount"],
        mask=tensors.get("mask"),
        **{name: tensor for name, tensor in tensors.items() if name.startswith("ahead_")},
    )
