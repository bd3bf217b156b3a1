"""Published settings for Atari, by name. Programs rely on them, so a released one never changes.

Each follows a config file of Dopamine (github.com/google/dopamine), and departs from it thus:
- The warm-up's actions are uniform under noisy layers too, and evaluation is without their noise.
- Layers start as torch's do, and `dueling` streams share their hidden layer.
- Priorities are drawn independently, and not one from each stratum.
- The env's protocol, such as sticky actions, belongs to `env`.
"""

from typing import Any


def _epsilon(warmup_steps: int, decay_steps: int) -> dict[str, Any]:
    knots = [[warmup_steps, 1.0], [warmup_steps + decay_steps, 0.01]]
    return {"kind": "piecewise", "knots": knots}


# jax/agents/dqn/configs/dqn.gin: Mnih et al. 2015, but with Adam.
_DQN: dict[str, Any] = {
    "gamma": 0.99,
    "step_size": 6.25e-5,
    "adam_epsilon": 1.5e-4,
    "max_gradient_norm": None,
    "epsilon": _epsilon(20_000, 250_000),
    "batch_size": 32,
    "replay_capacity": 1_000_000,
    "warmup_steps": 20_000,
    "steps_per_update": 4,
    "target_period_steps": 8_000,
    "n_step": 1,
    "double": False,
    "dueling": False,
    "td_loss": "squared",
}
_CATEGORICAL = {"atoms": 51, "v_min": -10, "v_max": 10}

# jax/agents/rainbow/configs/c51.gin: Bellemare et al. 2017.
_C51 = _DQN | _CATEGORICAL | {"step_size": 2.5e-4, "adam_epsilon": 3.125e-4}

# jax/agents/full_rainbow/configs/full_rainbow.gin: Hessel et al. 2018, but with a fixed β, and
# ε = 0.01 beside the noise.
_RAINBOW = _DQN | _CATEGORICAL
_RAINBOW |= {
    "n_step": 3,
    "double": True,
    "dueling": True,
    "noisy": True,
    "epsilon": 0.01,
    "priority": {"alpha": 0.5, "beta": 0.5},
}

_DATA_EFFICIENT = {"n_step": 10, "warmup_steps": 1_600, "steps_per_update": 1, "step_size": 1e-4}

# labs/atari_100k/configs/DER.gin: van Hasselt et al. 2019, but with 10-step returns for their 20.
_DER = _RAINBOW | _DATA_EFFICIENT | {"target_period_steps": 2_000}

# labs/atari_100k/configs/DrQ_eps.gin: DrQ(ε) of Agarwal et al. 2021. Ours shifts each image,
# and leaves its brightness alone.
_DRQ = _DQN | _DATA_EFFICIENT
_DRQ |= {
    "double": True,
    "dueling": True,
    "td_loss": "huber",
    "shift_pixels": 4,
    "target_period_steps": 1,
    "epsilon": _epsilon(1_600, 5_000),
}

PRESETS = {"dqn": _DQN, "c51": _C51, "rainbow": _RAINBOW, "der": _DER, "drq": _DRQ}
