"""A script as a user of Stable-Baselines3 would write it."""

import sys

from stable_baselines3 import DQN
from stable_baselines3.common.callbacks import EvalCallback
from stable_baselines3.common.env_util import make_vec_env

env, seed, steps = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
evaluate = EvalCallback(make_vec_env(env, seed=seed + 1), n_eval_episodes=10, eval_freq=steps // 2)
DQN("MlpPolicy", env, seed=seed, tensorboard_log="tb").learn(steps, evaluate)
