"""How an env is played for evaluation, where the sweep file does not say."""

import gymnasium as gym

from qsweep_algos.agent import Evaluation
from qsweep_algos.envs.atari import AtariGame

STEP_CAP = 1_000  # for an env with no time limit, in which a greedy policy may loop for ever
_ATARI_EPSILON = 0.001


def evaluation_rules(env: gym.Env, asked: Evaluation) -> tuple[float, int]:
    """ε, and the most steps of an episode."""
    if isinstance(env, AtariGame):
        epsilon, limit = _ATARI_EPSILON, env.max_episode_steps
    else:
        epsilon, limit = 0.0, (env.spec and env.spec.max_episode_steps) or STEP_CAP
    return epsilon if asked.epsilon is None else asked.epsilon, asked.max_episode_steps or limit
