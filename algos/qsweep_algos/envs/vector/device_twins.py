"""The equations of `twins.py` in torch, for a GPU. They differ from those by rounding alone.

States are (lanes, size), in float64. A move gives the next states, rewards and terminations.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from qsweep_algos.envs.spec import EnvSpec
from qsweep_algos.envs.vector import twins
from qsweep_algos.envs.vector.device_pcg import first_uniforms
from qsweep_algos.envs.vector.factory import make_vector_env
from qsweep_algos.importing import cached_until_unload

SHORTEST_EPISODE = 5  # or less than that: a pole takes 8 steps to fall, and the others are slower
_LONGEST_LIMIT = 10_000  # An episode's actions are kept.

Moved = tuple[Tensor, Tensor, Tensor]


class DeviceTwin(NamedTuple):
    start: Callable[[Tensor], Tensor]  # from seeds
    move: Callable[[Tensor, Tensor], Moved]
    observe: Callable[[Tensor], Tensor] = Tensor.float


def _push_carts(states: Tensor, actions: Tensor) -> Moved:
    _, speed, angle, spin = states.unbind(1)
    cos, sin, mass = angle.cos(), angle.sin(), 1.1
    push = torch.addcmul(20 * actions.double() - 10, spin * spin, sin, value=0.05) / mass
    turning = (twins.GRAVITY * sin - cos * push) / (2 / 3 - 0.05 / mass * cos * cos)
    speeding = torch.addcmul(push, turning, cos, value=-0.05 / mass)
    after = states.add(torch.stack((speed, speeding, spin, turning), 1), alpha=0.02)
    sizes = after.abs()
    return after, torch.ones_like(cos), (sizes[:, 0] > 2.4) | (sizes[:, 2] > twins.POLE_LIMIT)


def _start_cars(seeds: Tensor) -> Tensor:
    x = -0.6 + (-0.4 - -0.6) * first_uniforms(seeds, 1)
    return torch.cat((x, torch.zeros_like(x)), -1)


def _drive_cars(states: Tensor, actions: Tensor) -> Moved:
    x, speed = states.unbind(1)
    speed = (speed + ((actions - 1).double() * 0.001 - 0.0025 * (3 * x).cos())).clamp(-0.07, 0.07)
    x = (x + speed).clamp(-1.2, 0.6)
    speed = speed.masked_fill((x == -1.2) & (speed < 0), 0)
    return torch.stack((x, speed), 1), torch.full_like(x, -1), (x >= 0.5) & (speed >= 0)


def _swing(states: Tensor, actions: Tensor) -> Moved:
    dt, torque = 0.2, actions - 1
    slopes = [_acrobot_slope(states, torque)]
    for ahead in dt / 2, dt / 2, dt:
        slopes.append(_acrobot_slope(states + ahead * slopes[-1], torque))
    y = states + dt / 6 * (slopes[0] + 2 * slopes[1] + 2 * slopes[2] + slopes[3])
    upper, lower = (y[:, :2] - 2 * math.pi * (y[:, :2] / (2 * math.pi)).round()).unbind(1)
    spins = (y[:, 2 + j].clamp(-n * math.pi, n * math.pi) for j, n in enumerate((4, 9)))
    high = -upper.cos() - (upper + lower).cos() > 1
    return torch.stack((upper, lower, *spins), 1), high.double() - 1, high


def _acrobot_slope(states: Tensor, torque: Tensor) -> Tensor:
    upper, lower, upper_spin, lower_spin = states.unbind(1)
    cos, sin = lower.cos(), lower.sin()
    d1, d2, phi2 = 3.5 + cos, 1.25 + 0.5 * cos, 0.5 * twins.GRAVITY * (upper + lower).sin()
    whirl = (0.5 * lower_spin + upper_spin) * lower_spin * sin
    phi1 = 1.5 * twins.GRAVITY * upper.sin() + phi2 - whirl
    drive = torque + d2 / d1 * phi1 - 0.5 * upper_spin.square() * sin - phi2
    turning = drive / (1.25 - d2.square() / d1)
    return torch.stack((upper_spin, lower_spin, -(d2 * turning + phi1) / d1, turning), 1)


def _see_links(states: Tensor) -> Tensor:
    sides = torch.stack((states[:, :2].cos(), states[:, :2].sin()), 2).flatten(1)
    return torch.cat((sides, states[:, 2:]), 1).float()


DEVICE_TWINS: dict[type, DeviceTwin] = {
    twins.CartPole: DeviceTwin(lambda seeds: -0.05 + 0.1 * first_uniforms(seeds, 4), _push_carts),
    twins.MountainCar: DeviceTwin(_start_cars, _drive_cars),
    twins.Acrobot: DeviceTwin(
        lambda seeds: (-0.1 + 0.2 * first_uniforms(seeds, 4)).float().double(), _swing, _see_links
    ),
}


@cached_until_unload(64)
def has_device_twin(spec: EnvSpec) -> bool:
    if spec.factory or spec.registration().entry_point not in twins.TWINS:
        return False
    lanes = make_vector_env(spec, 1)
    return isinstance(lanes, twins.Twin) and lanes.limit <= _LONGEST_LIMIT
