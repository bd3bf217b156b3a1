"""Value-based learners, and the RLlib algorithms that wrap them. Ray and torch load on use."""

import importlib
from typing import Any

from qsweep_algos.agent import Agent, Description, Settings, State, Task
from qsweep_algos.contract import check_agent
from qsweep_algos.envs.spec import EnvSpec
from qsweep_algos.errors import InputError
from qsweep_algos.evaluation import Evaluation
from qsweep_algos.metrics import Metric
from qsweep_algos.numbering import Numbering
from qsweep_algos.schedules import Schedule

__all__ = [
    "PQN",
    "Agent",
    "DeepMDP",
    "DeepMDPConfig",
    "DeepQ",
    "DeepQConfig",
    "Description",
    "EnvSpec",
    "Evaluation",
    "InputError",
    "Metric",
    "Numbering",
    "PQNConfig",
    "Schedule",
    "Settings",
    "SoftQ",
    "SoftQConfig",
    "State",
    "TabularQ",
    "TabularQConfig",
    "Task",
    "check_agent",
    "register",
]


def __getattr__(name: str) -> Any:
    if name in __all__:
        return getattr(importlib.import_module("qsweep_algos.rllib.algorithms"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
