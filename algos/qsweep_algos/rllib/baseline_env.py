"""Our envs as RLlib's default models take them."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from qsweep_algos.envs.running_statistics import OWN_REWARD, freeze

CAPPED = "qsweep_capped"  # in the last `info` of an episode that we ended, and the env did not
_CONVOLVED_SIDES = (10, 42, 64, 84, 96)  # of the square images that RLlib has filters for


class ModelInput:
    """Images become channels-last floats, with bytes from 0 to 1. All else becomes a vector."""

    def __init__(self, space: gym.Space, *, own_filters: bool) -> None:
        self._given, shape = space, space.shape or ()
        is_grid = isinstance(space, spaces.Box) and len(shape) == 3
        self._channels_first = is_grid and shape[0] < shape[1] == shape[2]
        height, width = shape[self._channels_first :][:2] if is_grid else (0, 0)
        self._is_image = is_grid and (own_filters or height == width in _CONVOLVED_SIDES)
        box: Any = space if isinstance(space, spaces.Box) else spaces.flatten_space(space)
        pixels = self._is_image and box.dtype == np.uint8 and box.high.max() == 255
        self._scale = np.float32(255 if pixels else 1)
        self.space = spaces.Box(self._arranged(box.low), self._arranged(box.high))

    def __call__(self, observation: Any) -> NDArray[np.float32]:
        is_box = isinstance(self._given, spaces.Box)
        return self._arranged(observation if is_box else spaces.flatten(self._given, observation))

    def _arranged(self, array: Any) -> NDArray[np.float32]:
        array = np.asarray(array, np.float32) / self._scale
        if not self._is_image:
            return array.ravel()
        return np.moveaxis(array, 0, -1) if self._channels_first else array


class BaselineEnv(gym.Wrapper):
    """As the class that RLlib wants. Its config has `spec`, `own_filters`, and to evaluate,
    `cap` and `statistics`.
    """

    def __init__(self, config: dict[str, Any]) -> None:
        env = config["spec"].make()
        freeze(env, config.get("statistics", {}))
        seen = ModelInput(env.observation_space, own_filters=config["own_filters"])
        super().__init__(gym.wrappers.TransformObservation(env, seen, seen.space))
        self._cap, self._steps = config.get("cap"), 0
        self._first_action = first_action(env.action_space)
        if self._first_action:
            self.action_space = spaces.Discrete(env.action_space.n)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        self._steps = 0
        return super().reset(seed=seed, options=options)

    def step(self, action: Any) -> Any:
        own = action + self._first_action if self._first_action else action
        observation, reward, terminated, truncated, info = super().step(own)
        self._steps += 1
        reward = info.get(OWN_REWARD, reward) if self._cap else reward
        if self._steps == self._cap and not (terminated or truncated):
            truncated, info = True, {**info, CAPPED: True}
        return observation, reward, terminated, truncated, info


def first_action(space: gym.Space) -> int:
    """RLlib counts actions from 0, wherever their space starts."""
    return int(space.start) if isinstance(space, spaces.Discrete) else 0
