"""How an env is played for evaluation, where the sweep file does not say."""

import gymnasium as gym

from qsweep_algos.envs.atari import AtariGame
from qsweep_algos.fields import Count, Model, Probability

STEP_CAP = 1_000  # for an env with no time limit, in which a greedy policy may loop for ever
_ATARI_EPSILON = 0.001


class Evaluation(Model):
    """How `return` is measured. `None` leaves the choice to the agent."""

    episodes: Count = 10
    epsilon: Probability | None = None
    max_episode_steps: Count | None = None


def evaluation_rules(env: gym.Env, asked: Evaluation) -> tuple[float, int]:
    """ε, and the most steps of an episode."""
    if isinstance(env, AtariGame):
        epsilon, limit = _ATARI_EPSILON, env.max_episode_steps
    else:
        epsilon, limit = 0.0, (env.spec and env.spec.max_episode_steps) or STEP_CAP
    return epsilon if asked.epsilon is None else asked.epsilon, asked.max_episode_steps or limit
