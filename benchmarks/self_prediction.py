"""Does SPR's loss fall without collapsing, and does DQN learn through resets? On MinAtar."""

import contextlib
import sys

import numpy as np

from qsweep_algos import EnvSpec, Evaluation, Task
from qsweep_algos.deep import DeepQAgent, DeepQSettings

TASK = Task(EnvSpec(id="MinAtar/Breakout-v1"), (0, 1, 2), 24_000, Evaluation(episodes=20))
STEPS = (504, 8_000, 8_001, 16_000, 16_001, 24_000)
SHARED = {
    "gamma": 0.97,
    "dueling": True,
    "n_step": 3,
    "epsilon": {"kind": "linear", "end": 0.1, "steps": 2_000},
    "batch_size": 32,
    "warmup_steps": 500,
    "step_size": 1e-3,
    "target_tau": 0.02,
    "renormalise": True,
}
METHODS = {
    "plain": {},
    "spr": {"losses": {"spr": {"class": "spr", "weight": 0.1}}},
    "resets": {
        "weight_decay": 0.1,
        "anneal": {"updates": 500, "n_step": 10, "gamma": 0.9},
        "hooks": {"reset": {"class": "reset", "period_steps": 8_000}},
    },
}


def constant_guess(agent: DeepQAgent, member: int) -> float:
    """The least loss of a prediction that ignores the state. A collapse would bring it to 0."""
    state = agent.get_state()
    frames = state[f"replay/{member}/frames"].reshape(-1, *agent.observation_space.shape)
    latents = agent.latents(frames[:: 1 + len(frames) // 1_000] > 0, member)
    weight, bias = (state[f"target/q/dense0/{name}"][member] for name in ("weight", "bias"))
    goals = latents @ weight + bias
    return 2 - 2 * np.linalg.norm((goals / np.linalg.norm(goals, axis=1, keepdims=True)).mean(0))


if __name__ == "__main__":
    for name in sys.argv[1:] or METHODS:
        settings, done = DeepQSettings.from_config(SHARED | METHODS[name]), 0
        with contextlib.closing(DeepQAgent(settings, TASK)) as agent:
            for step in STEPS[:4] if name == "spr" else STEPS:  # It takes ten times as long.
                agent.train(step - done)
                results, done = agent.evaluate(), step
                shown = {key: results[key] for key in ("return", "spr_loss") if key in results}
                if name == "spr":
                    shown["constant guess"] = [constant_guess(agent, m) for m in range(3)]
                print(name, step, *(f"{k}: {np.round(v, 3)}" for k, v in shown.items()), flush=True)
