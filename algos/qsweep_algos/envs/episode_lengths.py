"""How long the episodes of an env without a time limit are seen to be."""

import contextlib

import numpy as np

from qsweep_algos.envs.spec import EnvSpec
from qsweep_algos.importing import cached_until_unload

_EPISODES = 5
_MOST_STEPS = 20_000  # in all. They are counted and not timed, so every process finds the same.


@cached_until_unload(64)
def longest_episode(spec: EnvSpec, masked: bool) -> int:
    """Of a few under a random policy. 0 if none ends."""
    longest = episodes = length = 0
    with contextlib.suppress(Exception), spec.make() as env:  # A trial will say what is wrong.
        env.action_space.seed(0)
        for _ in range(_MOST_STEPS):
            if not length:
                _, info = env.reset(seed=episodes)
            mask = np.asarray(info["action_mask"], np.int8) if masked else None
            _, _, terminated, truncated, info = env.step(env.action_space.sample(mask))
            length += 1
            if terminated or truncated:
                longest, episodes, length = max(longest, length), episodes + 1, 0
                if episodes == _EPISODES:
                    break
    return longest
