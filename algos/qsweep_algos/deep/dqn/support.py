"""Fits C51's support to an env's returns."""

import math

import numpy as np

from qsweep_algos import seeding
from qsweep_algos.envs.masks import legal_actions
from qsweep_algos.envs.spec import EnvSpec
from qsweep_algos.importing import cached_until_unload

_USUAL = 10.0  # Bellemare et al. 2017
_STEPS = 1_000
_LONGEST_HORIZON = 1_000


def returns(spec: EnvSpec, gamma: float, masked: bool, clipped: bool) -> tuple[float, float]:
    """Rough bounds: what random play's costs, or its gains, would come to if they never ended."""
    rewards, ends = _random_play(spec, masked)
    rewards = rewards.clip(-1, 1) if clipped else rewards
    horizon = 1 / max(1 - gamma, 1 / _LONGEST_HORIZON)
    repeatable = rewards[~ends] if not ends.all() else np.zeros(1)
    low = min(horizon * repeatable.clip(max=0).mean(), rewards.min())
    return float(low), float(max(horizon * repeatable.clip(min=0).mean(), rewards.max()))


def covering(low: float, high: float) -> tuple[float, float]:
    """The usual support, widened to round numbers where it must be."""
    return -_rounded_up(max(_USUAL, -low)), _rounded_up(max(_USUAL, high))


def _rounded_up(x: float) -> float:
    unit = 10.0 ** math.floor(math.log10(x)) / 2
    return unit * math.ceil(x / unit - 1e-6)


@cached_until_unload(256)
def _random_play(spec: EnvSpec, masked: bool) -> tuple[np.ndarray, np.ndarray]:
    """Each step's reward, and whether it terminated the episode."""
    random, rewards, ends = seeding.generator(0, "support"), [], []
    with spec.make() as env:
        space, over = env.action_space, True
        actions = space.start + np.arange(space.n)
        for _ in range(_STEPS):
            if over:
                _, info = env.reset(seed=int(random.integers(2**31)))
            legal = actions[legal_actions(info, space)] if masked else actions
            _, reward, terminated, truncated, info = env.step(int(random.choice(legal)))
            rewards.append(float(reward))
            ends.append(terminated)
            over = terminated or truncated
    return np.array(rewards), np.array(ends, np.bool_)
