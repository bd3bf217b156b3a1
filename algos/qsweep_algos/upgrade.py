"""All that the algorithms know of what earlier releases stored."""

import pickle
import re
from typing import IO, Any

import numpy as np

from qsweep_algos.conventions import Conventions, Floats

CHECKPOINT_VERSION = 2  # Releases up to 0.2.0 wrote 1.

_DECODER = re.compile(r"(weights|adam/first|adam/second)/reconstruction/dense(\d+)/(weight|bias)")
_EPISODE = re.compile(r"env/\d+/episode")
# What DeepQ did before it had these settings. Only a preset gives them other defaults.
_BEFORE_THEY_WERE_SETTINGS: dict[str, Any] = {
    "padded": False,
    "initialisation": None,
    "noisy_sigma": 0.5,
    "brightness_noise": 0.0,
    "clear_stack": False,
}
_OLD_PRESETS: dict[Any, dict[str, Any]] = {
    "dqn": {"td_loss": "squared"},
    "rainbow": {"epsilon": 0.01},
    "der": {"epsilon": 0.01},
}
_MOVED = ("qsweep_algos.deep.settings", "qsweep_algos.deep.pqn_architecture")


def upgraded_state(state: dict[str, Any], version: int) -> dict[str, Any]:
    """A checkpoint's state, as today's agent would have saved it."""
    if version >= 2 or not state.keys() >= {"adam/steps", "updates"}:  # Only deep agents' changed.
        return state
    # Only a loss's float buffers were stored. Every other draw of a user's module was seed 0's.
    upgraded: dict[str, Any] = {"fixed_by_seed": 0}
    for key, value in state.items():
        if found := _DECODER.fullmatch(key):  # `reconstruction_loss_weight` had its own decoder.
            group, layer, kind = found.groups()
            key = f"{group}/losses.reconstruction/decoder.layers.{2 * int(layer)}.{kind}"
            value = value.swapaxes(1, 2) if kind == "weight" else value
        elif _EPISODE.fullmatch(key):
            # 0.1.0 kept one episode's actions. Where those fall short, as on Atari, it restarts.
            upgraded.setdefault(key.replace("episode", "seeded_episode"), value)
        upgraded[key] = value
    return upgraded


def upgraded_settings(stored: dict[str, Any]) -> dict[str, Any]:
    """A stored trial's settings, with those that did not exist yet at what it then did."""
    if stored.get("preset") and "td_loss" in stored:
        return _BEFORE_THEY_WERE_SETTINGS | stored
    return stored


def _mean_since(steps: Floats, values: Floats, previous: int, step: int) -> float:
    due = values[(steps <= step) & ((steps > previous) | (previous == 0)) & ~np.isnan(values)]
    return float(due.mean()) if len(due) else np.nan


CONVENTIONS = {  # by a sweep's `defaults_of`
    None: Conventions(),
    "0.2.0": Conventions(
        atari_protocol="sticky",
        nested_images=False,
        running_statistics=False,
        observed_cap=False,
        whole_numbers=False,
        assigned_files=False,
        script_point=_mean_since,
    ),
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        return super().find_class("qsweep_algos.deep" if module in _MOVED else module, name)


def upgraded_rllib_config(pickled: IO[bytes]) -> dict[str, Any]:
    """The config in an RLlib checkpoint, which holds no more of a preset than its name."""
    config = _Unpickler(pickled).load()["ctor_args_and_kwargs"][0][0]
    if "td_loss" not in config or "padded" in config:
        return config
    given, preset = config.get("_given", []), config.get("preset")
    kept = _BEFORE_THEY_WERE_SETTINGS | _OLD_PRESETS.get(preset, {})
    if config.get("munchausen") is not None:
        kept["double"] = preset not in ("dqn", "c51") and config["double"]
    return config | {n: x for n, x in kept.items() if n not in given} | {"_given": [*given, *kept]}
