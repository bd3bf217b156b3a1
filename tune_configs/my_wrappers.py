"""A wrapper of your own. It only maps rewards, so the env keeps its exact `regret`."""

from typing import SupportsFloat

import gymnasium as gym


class StepCost(gym.RewardWrapper):
    def __init__(self, env: gym.Env, cost: float = 0.01) -> None:
        super().__init__(env)
        self.cost = cost

    def reward(self, reward: SupportsFloat) -> float:
        return float(reward) - self.cost
