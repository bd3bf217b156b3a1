"""What a random policy scores: a verdict takes that for what a failed run would."""

import contextlib
import math
import time

import numpy as np

from qsweep_algos.envs.atari.game import game_of
from qsweep_algos.envs.running_statistics import OWN_REWARD
from qsweep_algos.envs.spec import EnvSpec

_EPISODES, _STEPS, _SECONDS = 20, 4_000, 2  # No episode begins after any of them.
_CAP = 1_000  # as in evaluation, for an env with no time limit


def random_return(spec: EnvSpec, masked: bool = False) -> float | None:
    """None where that cannot be played in a few seconds, and on Atari, where it is published."""
    returns: list[float] = []
    steps, start = 0, time.monotonic()
    if spec.factory is None and game_of(spec.registration()):
        return None
    with contextlib.suppress(Exception), spec.make() as env:  # A trial will say what is wrong.
        env.action_space.seed(0)
        while len(returns) < _EPISODES and steps < _STEPS and time.monotonic() < start + _SECONDS:
            total, (_, info) = 0.0, env.reset(seed=len(returns))
            for _ in range((env.spec and env.spec.max_episode_steps) or _CAP):
                if time.monotonic() > start + 2 * _SECONDS:
                    raise TimeoutError
                mask = np.asarray(info["action_mask"], np.int8) if masked else None
                _, reward, terminated, truncated, info = env.step(env.action_space.sample(mask))
                total, steps = total + float(info.get(OWN_REWARD, reward)), steps + 1
                if terminated or truncated:
                    break
            returns.append(total)
    return mean if returns and math.isfinite(mean := sum(returns) / len(returns)) else None
