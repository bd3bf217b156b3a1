"""Published agents for Atari, by name. docs/atari.md lists where each departs from its source.

The first five follow config files of Dopamine (github.com/google/dopamine). A stored sweep keeps
the values that it ran with, so a correction here changes new sweeps only.
"""

from typing import Any


def _epsilon(warmup_steps: int, decay_steps: int, end: float = 0.01) -> dict[str, Any]:
    return {"kind": "piecewise", "knots": [[warmup_steps, 1.0], [warmup_steps + decay_steps, end]]}


_DOPAMINE: dict[str, Any] = {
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
    "padded": True,
    "initialisation": "xavier",
    "clear_stack": True,
}
_CATEGORICAL = {"atoms": 51, "v_min": -10, "v_max": 10}
_DATA_EFFICIENT = {"n_step": 10, "warmup_steps": 1_600, "steps_per_update": 1, "step_size": 1e-4}
_AUGMENTED = {"shift_pixels": 4, "brightness_noise": 0.05}

# jax/agents/dqn/configs/dqn.gin: Mnih et al. 2015, but with Adam.
_DQN = _DOPAMINE | {"td_loss": "mse"}

# jax/agents/rainbow/configs/c51.gin: Bellemare et al. 2017.
_C51 = _DOPAMINE | _CATEGORICAL
_C51 |= {"step_size": 2.5e-4, "adam_epsilon": 3.125e-4, "initialisation": "variance_scaling"}

# jax/agents/full_rainbow/configs/full_rainbow.gin: Hessel et al. 2018, but with a fixed β.
_RAINBOW = _DOPAMINE | _CATEGORICAL
_RAINBOW |= {
    "n_step": 3,
    "double": True,
    "dueling": True,
    "noisy": True,
    "noisy_sigma": 0.1,
    "epsilon": 0,
    "priority": {"alpha": 0.5, "beta": 0.5},
}

# labs/atari_100k/configs/DER.gin: van Hasselt et al. 2019, but with 10-step returns for their 20.
_DER = _RAINBOW | _DATA_EFFICIENT | {"target_period_steps": 2_000}

# labs/atari_100k/configs/DrQ_eps.gin: DrQ(ε) of Agarwal et al. 2021.
_DRQ = _DOPAMINE | _DATA_EFFICIENT | _AUGMENTED
_DRQ |= {
    "double": True,
    "dueling": True,
    "td_loss": "huber",
    "target_period_steps": 1,
    "epsilon": _epsilon(1_600, 5_000),
}

_SELF_PREDICTIVE: dict[str, Any] = _CATEGORICAL | _AUGMENTED
_SELF_PREDICTIVE |= {
    "step_size": 1e-4,
    "adam_epsilon": 1.5e-4,
    "epsilon": _epsilon(2_000, 2_001, 0.0),
    "batch_size": 32,
    "replay_capacity": 100_000,
    "warmup_steps": 2_000,
    "steps_per_update": 0.5,
    "updates_per_burst": 2,
    "double": True,
    "renormalise": True,
    "clear_stack": True,
    "losses": {"spr": {"class": "spr", "weight": 5}},
}

# Schwarzer et al. 2021.
_SPR = _SELF_PREDICTIVE | {
    "hidden": [256],
    "dueling": "separate",
    "noisy": True,
    "noisy_sigma": 0.5,
    "target_tau": 1,
    "n_step": 10,
    "gamma": 0.99,
    "max_gradient_norm": 10,
    "priority": {"alpha": 0.5, "beta": 0.5},
}

# Schwarzer et al. 2023, at two updates a step.
_BBF = _SELF_PREDICTIVE | {
    "encoder": "impala",
    "encoder_width": 4,
    "initialisation": "xavier",
    "hidden": [2_048],
    "dueling": True,
    "target_tau": 0.005,
    "act_with_target": True,
    "n_step": 3,
    "gamma": 0.997,
    "anneal": {"updates": 10_000, "n_step": 10, "gamma": 0.97},
    "weight_decay": 0.1,
    "max_gradient_norm": None,
    "hooks": {"reset": {"class": "reset", "period_steps": 20_000}},
}

PRESETS = {
    "dqn": _DQN,
    "c51": _C51,
    "rainbow": _RAINBOW,
    "der": _DER,
    "drq": _DRQ,
    "spr": _SPR,
    "bbf": _BBF,
}
