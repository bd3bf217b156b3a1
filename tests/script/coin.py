"""An env of the user's own, which scripts and agents alike must find beside the sweep file."""

import gymnasium as gym


class Coin(gym.Env):
    """Pays 1 for naming the side that it shows."""

    observation_space = action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.side = int(self.np_random.integers(2))
        return self.side, {}

    def step(self, action):
        reward, self.side = float(action == self.side), int(self.np_random.integers(2))
        return self.side, reward, False, False, {}


gym.register("Coin-v0", Coin, max_episode_steps=9)
