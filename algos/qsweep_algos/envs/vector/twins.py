"""Compiled twins of Gymnasium's CartPole, Acrobot and MountainCar.

From the same seed and actions a twin gives the same episode, to the bit. So each sum and product
keeps the order in which Gymnasium rounds it.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qsweep_algos.compiling import compiled, inlined
from qsweep_algos.envs.vector import pcg
from qsweep_algos.envs.vector.compiled import CompiledVectorEnv
from qsweep_algos.mdp.finite import Ints

POLE_LIMIT = 12 * 2 * math.pi / 360
GRAVITY = 9.8


class Twin(CompiledVectorEnv):
    states: NDArray[np.float64]  # (lanes, size)

    def place(self, lane: int, state: NDArray[np.float64], clock: int) -> None:
        self.states[lane], self._clocks[lane] = state, clock


class CartPole(Twin):
    def __init__(self, count: int, time_limit: int | None) -> None:
        super().__init__(2, count, time_limit)
        self.states = np.zeros((count, 4))

    def _start(self, lanes: Ints) -> NDArray[Any]:
        return _draw_states(self._streams, self.states, lanes, 4, -0.05, 0.05)

    def _move(self, lanes: Ints, actions: Ints, rewards: Any, flags: Any) -> NDArray[Any]:
        return _push_carts(self.states, lanes, actions, rewards, flags)


class MountainCar(Twin):
    def __init__(self, count: int, time_limit: int | None) -> None:
        super().__init__(3, count, time_limit)
        self.states = np.zeros((count, 2))

    def _start(self, lanes: Ints) -> NDArray[Any]:
        return _draw_states(self._streams, self.states, lanes, 1, -0.6, -0.4)

    def _move(self, lanes: Ints, actions: Ints, rewards: Any, flags: Any) -> NDArray[Any]:
        return _drive_cars(self.states, lanes, actions, rewards, flags)


class Acrobot(Twin):
    def __init__(self, count: int, time_limit: int | None) -> None:
        super().__init__(3, count, time_limit)
        self.states = np.zeros((count, 4))

    def _start(self, lanes: Ints) -> NDArray[Any]:
        """Its first state is in float32, whose sines NumPy rounds in its own way."""
        self.states[lanes] = first = _draw_states(self._streams, self.states, lanes, 4, -0.1, 0.1)
        seen = np.empty((len(lanes), 6), np.float32)
        seen[:, 0:4:2], seen[:, 1:4:2] = np.cos(first[:, :2]), np.sin(first[:, :2])
        seen[:, 4:] = first[:, 2:]
        return seen

    def _move(self, lanes: Ints, actions: Ints, rewards: Any, flags: Any) -> NDArray[Any]:
        return _swing(self.states, lanes, actions, rewards, flags, 2.0)


TWINS: dict[str, Callable[[int, int | None], CompiledVectorEnv]] = {
    "gymnasium.envs.classic_control.cartpole:CartPoleEnv": CartPole,
    "gymnasium.envs.classic_control.mountain_car:MountainCarEnv": MountainCar,
    "gymnasium.envs.classic_control.acrobot:AcrobotEnv": Acrobot,
}


@compiled
def _draw_states(streams: Any, states: Any, lanes: Any, drawn: int, low: float, high: float) -> Any:
    """The first `drawn` numbers of each state are uniform, and the rest 0."""
    seen = np.empty((len(lanes), states.shape[1]), np.float32)
    for i, lane in enumerate(lanes):
        for k in range(states.shape[1]):
            value = low + (high - low) * pcg.uniform(streams[lane]) if k < drawn else 0.0
            states[lane, k] = seen[i, k] = value
    return seen


@compiled
def _push_carts(states: Any, lanes: Any, actions: Any, rewards: Any, flags: Any) -> Any:
    pole_mass, mass, half_length, dt = 0.1, 0.1 + 1.0, 0.5, 0.02
    moment = pole_mass * half_length
    seen = np.empty((len(lanes), 4), np.float32)
    for i, lane in enumerate(lanes):
        x, speed, angle, spin = states[lane, 0], states[lane, 1], states[lane, 2], states[lane, 3]
        cos, sin = math.cos(angle), math.sin(angle)
        push = ((10.0 if actions[i] else -10.0) + moment * (spin * spin) * sin) / mass
        inertia = half_length * (4.0 / 3.0 - pole_mass * (cos * cos) / mass)
        turning = (GRAVITY * sin - cos * push) / inertia
        speeding = push - moment * turning * cos / mass
        after = (x + dt * speed, speed + dt * speeding, angle + dt * spin, spin + dt * turning)
        for k in range(4):
            states[lane, k] = seen[i, k] = after[k]
        rewards[i], flags[0, i] = 1.0, abs(after[0]) > 2.4 or abs(after[2]) > POLE_LIMIT
    return seen


@compiled
def _drive_cars(states: Any, lanes: Any, actions: Any, rewards: Any, flags: Any) -> Any:
    seen = np.empty((len(lanes), 2), np.float32)
    for i, lane in enumerate(lanes):
        x, speed = states[lane, 0], states[lane, 1]
        speed = _clipped(speed + ((actions[i] - 1) * 0.001 + math.cos(3 * x) * -0.0025), 0.07)
        x = min(max(x + speed, -1.2), 0.6)
        if x == -1.2 and speed < 0:
            speed = 0.0
        states[lane, 0], states[lane, 1] = seen[i, 0], seen[i, 1] = x, speed
        rewards[i], flags[0, i] = -1.0, x >= 0.5 and speed >= 0
    return seen


@compiled
def _swing(states: Any, lanes: Any, actions: Any, rewards: Any, flags: Any, two: float) -> Any:
    """One Runge-Kutta step. Given a literal 2, the compiler would round x² otherwise than `pow`."""
    dt, seen, slopes = 0.2, np.empty((len(lanes), 6), np.float32), np.zeros((5, 4))
    for i, lane in enumerate(lanes):
        y = states[lane]
        for stage, ahead in enumerate((0.0, dt / 2, dt / 2, dt)):
            k = slopes[stage]
            at = y[0] + ahead * k[0], y[1] + ahead * k[1], y[2] + ahead * k[2], y[3] + ahead * k[3]
            for j, slope in enumerate(_acrobot_slope(at, actions[i] - 1.0, two)):
                slopes[stage + 1, j] = slope
        for j in range(4):
            y[j] += dt / 6.0 * (slopes[1, j] + 2 * slopes[2, j] + 2 * slopes[3, j] + slopes[4, j])
        for j, fastest in enumerate((4 * math.pi, 9 * math.pi)):
            while abs(y[j]) > math.pi:
                y[j] -= math.copysign(2 * math.pi, y[j])
            y[2 + j] = seen[i, 4 + j] = _clipped(y[2 + j], fastest)
            seen[i, 2 * j], seen[i, 2 * j + 1] = math.cos(y[j]), math.sin(y[j])
        flags[0, i] = -math.cos(y[0]) - math.cos(y[1] + y[0]) > 1.0
        rewards[i] = 0.0 if flags[0, i] else -1.0
    return seen


@compiled
def _acrobot_slope(state: Any, torque: float, two: float) -> Any:
    """Sutton and Barto's equations, for links of unit length, mass and inertia."""
    upper, lower, upper_spin, lower_spin = state
    cos, sin = math.cos(lower), math.sin(lower)
    d1 = 0.25 + (1.25 + cos) + 1.0 + 1.0
    d2 = 0.25 + 0.5 * cos + 1.0
    phi2 = 0.5 * GRAVITY * math.cos(upper + lower - math.pi / 2)
    whirl = -0.5 * math.pow(lower_spin, two) * sin - lower_spin * upper_spin * sin
    phi1 = whirl + 1.5 * GRAVITY * math.cos(upper - math.pi / 2) + phi2
    drive = torque + d2 / d1 * phi1 - 0.5 * math.pow(upper_spin, two) * sin - phi2
    lower_turning = drive / (1.25 - math.pow(d2, two) / d1)
    return upper_spin, lower_spin, -(d2 * lower_turning + phi1) / d1, lower_turning


@inlined
def _clipped(value: float, most: float) -> float:
    return min(max(value, -most), most)
