"""An env that needs its observations centred, and wrappers of a user's that remember."""

from collections import Counter

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Thermometer(gym.Env):
    """Reads 36 or 38, three times. Naming which pays a third, so the best return is 1."""

    observation_space, action_space = spaces.Box(0, 50, (1,), np.float32), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.left = 3
        return self._read(), {}

    def step(self, action):
        reward, self.left = (action == self.fever) / 3, self.left - 1
        return self._read(), reward, not self.left, False, {}

    def _read(self):
        self.fever = int(self.np_random.integers(2))
        return np.float32([36 + 2 * self.fever])


class Centred(gym.ObservationWrapper):
    def __init__(self, env):
        super().__init__(env)
        self.observation_space = spaces.Box(-50, 50, (1,), np.float32)
        self.count, self.mean = 0, np.zeros(1, np.float32)

    def observation(self, observation):
        self.count += 1
        self.mean += (observation - self.mean) / self.count
        return observation - self.mean


class Novelty(gym.Wrapper):
    def __init__(self, env):
        super().__init__(env)
        self.visits = Counter()

    def step(self, action):
        observation, reward, *rest = self.env.step(action)
        self.visits[action] += 1
        return observation, reward + self.visits[action] ** -0.5, *rest
