"""All that we use of RLlib's private parts. tests/test_private_names.py notices if one moves."""

import contextlib
import tempfile
from typing import Any
from unittest import mock

from ray.rllib.algorithms.algorithm import Algorithm
from ray.tune import Trainable
from ray.tune.registry import ENV_CREATOR, _global_registry

# What a config sets in itself. Its other private attributes hold what a user asked for.
BOOKKEEPING = ("_is_frozen", "_is_atari", "_validate_config", "_prior_exploration_config")
MODEL_CONFIG = "_model_config"


class NoLogFolder:
    """Outside Tune, `Trainable` would leave an empty folder in ~/ray_results for each instance."""

    _logdir: Any

    def _setup_logdir(self: Any) -> None:
        if self._storage:
            Trainable._setup_logdir(self)
        else:
            self._logdir = tempfile.gettempdir()


class BareAlgorithm(NoLogFolder, Algorithm):
    """What an algorithm needs of `Algorithm` when it does not call its `setup`."""

    def set_up_metrics(self) -> None:
        self._set_up_metrics()

    def set_iteration(self, iteration: int) -> None:
        self._iteration = iteration


def registered_env(name: str) -> Any:
    """What `tune.register_env` was given under this name, or None."""
    known = _global_registry.contains(ENV_CREATOR, name)
    return _global_registry.get(ENV_CREATOR, name) if known else None


def given_model_config(config: Any) -> Any:
    """Without what RLlib adds to the public `model_config`."""
    return getattr(config, MODEL_CONFIG)


def without_ray() -> contextlib.AbstractContextManager[Any]:
    """RLlib would start a Ray, only to share its config and weights with env runners we lack."""
    return mock.patch("ray.put", lambda value: value)
