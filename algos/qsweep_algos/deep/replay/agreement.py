"""Holds a GPU's replay and priorities to the host's, on a made-up history."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from qsweep_algos.deep.networks.observations import Packer
from qsweep_algos.deep.replay.batch import Batch
from qsweep_algos.deep.replay.device_frames import DeviceReplay
from qsweep_algos.deep.replay.device_priorities import DevicePriorities
from qsweep_algos.deep.replay.frames import Replay
from qsweep_algos.deep.replay.priorities import Priorities
from qsweep_algos.nn.device import graphed

_BATCH, _ACTIONS, _HORIZON = 6, 3, 3
_N_STEPS, _GAMMAS, _BETAS = np.array([[1, 2, 4], [0.5, 0.9, 1], [0, 0.5, 0.8]])  # by member


def disagreement(device: torch.device, packer: Packer, capacity: int, steps: int) -> str | None:
    """What first differs when both are given the same steps and random numbers, if anything."""
    random, everyone = np.random.default_rng(0), np.arange(len(_N_STEPS))
    host = Replay(len(everyone), capacity, packer, _ACTIONS)
    ours = DeviceReplay(len(everyone), capacity, packer, device, _ACTIONS)
    tree, square = Priorities(host, len(everyone), capacity, 0.7), DevicePriorities(ours, 0.7)

    def sample(uniforms: Tensor, errors: Tensor, numbers: Tensor) -> Batch:
        places, importance, slots = square.draw(uniforms, numbers[2])
        square.update(slots, errors)
        batch = ours.sample(places, numbers[0], numbers[1], int(_N_STEPS.max()), horizon=_HORIZON)
        return batch._replace(importance=importance)

    def seen(count: int) -> tuple[Any, Any]:
        observations = random.integers(256, size=(count, *packer.shape)).astype(packer.dtype)
        return observations, random.random((count, _ACTIONS)) < 0.5

    captured, ended = graphed(sample, device), everyone
    for step in range(1, steps + 1):
        firsts, actions = seen(len(ended)), random.integers(_ACTIONS, size=len(everyone))
        rewards, ends = random.normal(size=len(everyone)), random.random(len(everyone))
        moved = actions, rewards, ends < 0.1, *seen(len(everyone))
        for replay in host, ours:
            if len(ended):
                replay.begin(ended, *firsts)
            replay.add(*moved)
        ended = everyone[ends < 0.2]

        uniforms, errors = random.random((2, len(everyone), _BATCH))
        errors = np.where(errors < 0.002, np.nan, 3 * errors).astype(np.float32)
        places, importance = tree.draw(uniforms, _BETAS)
        tree.update(errors)
        expected = host.sample(places, _N_STEPS, _GAMMAS, horizon=_HORIZON)._asdict()
        numbers = np.stack((_N_STEPS, _GAMMAS, _BETAS))[..., None]
        found = captured(*map(torch.from_numpy, (uniforms, errors, numbers)))._asdict()
        pairs = {
            name: (np.asarray(value), found[name].numpy(force=True))
            for name, value in (expected | {"importance": importance}).items()
            if value is not None
        }
        for member in everyone.tolist() if step % (steps // 3) == 0 else ():
            state = host.get_state(member) | tree.get_state(member)
            stored = ours.get_state(member) | square.get_state(member)
            pairs |= {f"stored {name} {member}": (state[name], stored[name]) for name in state}
            ours.set_state(member, state)  # as a resume from the CPU's checkpoint
            square.set_state(member, state)
        if unlike := [name for name, pair in pairs.items() if not _alike(*map(np.asarray, pair))]:
            return f"{unlike[0]} at step {step}"
    return None


def _alike(one: Any, other: Any) -> bool:
    if (one.shape, one.dtype) != (other.shape, other.dtype):
        return False
    return bool(
        np.allclose(one, other, 1e-6, 1e-9) if one.dtype.kind == "f" else (one == other).all()
    )
