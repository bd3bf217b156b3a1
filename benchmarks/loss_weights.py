"""Do DeepMDP's default weights harm DQN? The two learn side by side, on vectors and on images."""

import contextlib
import sys

import numpy as np

from qsweep_algos import EnvSpec, Evaluation, Task
from qsweep_algos.deep import DeepMDPAgent, DeepQAgent

IMAGES = {"n_step": 10, "batch_size": 32, "replay_capacity": 20_000}
MINATAR = IMAGES | {
    "gamma": 0.97,
    "dueling": True,
    "step_size": 1e-3,
    "epsilon": {"kind": "linear", "end": 0.1, "steps": 2_000},
    "warmup_steps": 500,
    "target_period_steps": 250,
}
ATARI = IMAGES | {
    "encoder": "small",
    "double": False,
    "step_size": 1e-4,
    "epsilon": {"kind": "linear", "end": 0.05, "steps": 5_000},
    "steps_per_update": 2,
    "warmup_steps": 1_600,
    "target_period_steps": 2_000,
}
RUNS = {  # the env's arguments, seeds, steps, evaluation episodes and settings
    "CartPole-v1": ({}, 12, 30_000, 5, {}),
    "Acrobot-v1": ({}, 96, 30_000, 3, {}),
    "MinAtar/Breakout-v1": ({}, 5, 12_000, 20, MINATAR),
    "ALE/MsPacman-v5": ({"protocol": "atari100k"}, 3, 15_000, 4, ATARI),
}

if __name__ == "__main__":
    for env in sys.argv[1:] or RUNS:
        args, seeds, steps, episodes, config = RUNS[env]
        task = Task(
            EnvSpec(id=env, args=args), (*range(seeds),), steps, Evaluation(episodes=episodes)
        )
        for kind in DeepQAgent, DeepMDPAgent:
            returns = []
            with contextlib.closing(kind(kind.settings_type.from_config(config), task)) as agent:
                for _ in range(4):
                    agent.train(steps // 4)
                    returns.append(agent.evaluate()["return"])
            scores = np.mean(returns, 0)
            error = scores.std(ddof=1) / seeds**0.5
            print(f"{env}, {kind.__name__}: {scores.mean():.1f} ± {error:.1f}", flush=True)
