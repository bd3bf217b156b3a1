"""A tabular and a deep learner, small enough to try on every env."""

import pytest

from qsweep_algos import EnvSpec, Evaluation, Task
from qsweep_algos.catalog import agent_class

CONFIGS = {
    "TabularQ": {"step_size": 0.5},
    "DeepQ": {
        "step_size": 0.02,
        "warmup_steps": 40,
        "steps_per_update": 1,
        "batch_size": 16,
        "target_period_steps": 10,
    },
}
both = pytest.mark.parametrize("algorithm", CONFIGS)


def quirk(name, **args):
    return EnvSpec(id=f"envs.quirks:{name}", args=args)


def learner(algorithm, env, seeds=(0, 1), evaluation=None, **config):
    kind = agent_class(algorithm)
    settings = kind.settings_type.from_config(
        CONFIGS.get(algorithm, {}) | {"epsilon": 0.5} | config
    )
    return kind(settings, Task(env, seeds, 1_000, Evaluation(episodes=2, **evaluation or {})))


def trained(algorithm, env, steps, **config):
    agent = learner(algorithm, env, **config)
    agent.train(steps)
    return agent
