"""A script as a user of Stable-Baselines3 would write it."""

import sys

from stable_baselines3 import DQN

env, seed, steps = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
DQN("MlpPolicy", env, seed=seed, verbose=1, tensorboard_log="tb").learn(steps)
