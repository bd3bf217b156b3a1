"""Reads `info["action_mask"]`, by which an env says what may be done next."""

from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from qsweep_algos.errors import InputError

KEY = "action_mask"


def legal_actions(info: dict[str, Any] | None, space: gym.Space) -> NDArray[np.bool_]:
    """(actions,). Without an `info`, as at a terminal state, every action."""
    if not isinstance(space, gym.spaces.Discrete):
        raise _error(f"it needs Discrete actions, and the env has {space}")
    if info is None:
        return np.ones(int(space.n), np.bool_)
    if KEY not in info:
        raise _error(f'the env must give info["{KEY}"] from reset and from step, and did not')
    given = np.ravel(info[KEY])
    mask = given.astype(np.bool_)
    if given.size != space.n or (mask != given).any():
        raise _error(
            f'info["{KEY}"] must hold a 1 (legal) or a 0 for each of the {space.n} actions, '
            f"and the env gave {info[KEY]!r:.120}"
        )
    if not mask.any():
        raise _error("the env allows no action in a state that it does not call terminated")
    return mask


def _error(text: str) -> InputError:
    return InputError(f"action_mask is true: {text}", ("env",))
