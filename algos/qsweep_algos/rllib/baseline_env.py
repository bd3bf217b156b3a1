"""Our envs as RLlib's default models take them."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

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
    """As the class that RLlib wants. Its config has `spec`, `own_filters`, and perhaps `cap`."""

    def __init__(self, config: dict[str, Any]) -> None:
        env = config["spec"].make()
        if config.get("cap"):
            env = gym.wrappers.TimeLimit(env, config["cap"])
        seen = ModelInput(env.observation_space, own_filters=config["own_filters"])
        super().__init__(gym.wrappers.TransformObservation(env, seen, seen.space))
