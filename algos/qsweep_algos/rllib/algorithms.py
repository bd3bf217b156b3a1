"""Our four algorithms, and the algorithm for any other name that a sweep file may give."""

import functools
from typing import Any

from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.algorithms.registry import ALGORITHMS
from ray.tune.registry import register_trainable

from qsweep_algos.agent import Agent
from qsweep_algos.catalog import AGENTS, SCRIPT, agent_class, built_in_agent
from qsweep_algos.errors import InputError, suggestion
from qsweep_algos.importing import import_named
from qsweep_algos.rllib.base import AgentAlgorithm
from qsweep_algos.rllib.config import AgentConfig


class TabularQ(AgentAlgorithm):
    @classmethod
    def agent_type(cls) -> type[Agent]:
        return built_in_agent("TabularQ")

    @classmethod
    def get_default_config(cls) -> AgentConfig:
        return TabularQConfig(cls)


class TabularQConfig(AgentConfig):
    def __init__(self, algo_class: Any = TabularQ) -> None:
        super().__init__(algo_class)


class SoftQ(AgentAlgorithm):
    @classmethod
    def agent_type(cls) -> type[Agent]:
        return built_in_agent("SoftQ")

    @classmethod
    def get_default_config(cls) -> AgentConfig:
        return SoftQConfig(cls)


class SoftQConfig(AgentConfig):
    def __init__(self, algo_class: Any = SoftQ) -> None:
        super().__init__(algo_class)


class DeepQ(AgentAlgorithm):
    @classmethod
    def agent_type(cls) -> type[Agent]:
        return built_in_agent("DeepQ")

    @classmethod
    def get_default_config(cls) -> AgentConfig:
        return DeepQConfig(cls)


class DeepQConfig(AgentConfig):
    def __init__(self, algo_class: Any = DeepQ) -> None:
        super().__init__(algo_class)


class DeepMDP(AgentAlgorithm):
    @classmethod
    def agent_type(cls) -> type[Agent]:
        return built_in_agent("DeepMDP")

    @classmethod
    def get_default_config(cls) -> AgentConfig:
        return DeepMDPConfig(cls)


class DeepMDPConfig(AgentConfig):
    def __init__(self, algo_class: Any = DeepMDP) -> None:
        super().__init__(algo_class)


class PQN(AgentAlgorithm):
    @classmethod
    def agent_type(cls) -> type[Agent]:
        return built_in_agent("PQN")

    @classmethod
    def get_default_config(cls) -> AgentConfig:
        return PQNConfig(cls)


class PQNConfig(AgentConfig):
    def __init__(self, algo_class: Any = PQN) -> None:
        super().__init__(algo_class)


_OURS = {algorithm.__name__: algorithm for algorithm in (TabularQ, SoftQ, DeepQ, DeepMDP, PQN)}


def register() -> None:
    """Lets Tune find our algorithms by name. Ray forgets them at `ray.shutdown()`."""
    for name, algorithm in _OURS.items():
        register_trainable(name, algorithm)


def algorithm_class(name: str) -> type[AgentAlgorithm]:
    if name in _OURS:
        return _OURS[name]
    if name == SCRIPT:
        return _wrapped(agent_class(name))
    if ":" in name:
        named = import_named(name, ("algorithm",))
    elif name in ALGORITHMS:
        named = ALGORITHMS[name]()[0]
    else:
        hint = suggestion(name, [*AGENTS, *ALGORITHMS])
        raise InputError(f"unknown algorithm {name!r}. {hint}", ("algorithm",))
    if not isinstance(named, type) or not issubclass(named, Agent | Algorithm):
        message = f"{name} is neither a qsweep_algos.Agent nor an RLlib Algorithm"
        raise InputError(message, ("algorithm",))
    return _wrapped(named)


@functools.cache
def _wrapped(named: type) -> type[AgentAlgorithm]:
    if issubclass(named, AgentAlgorithm):
        return named
    if issubclass(named, Agent):
        agent = named
    else:  # Imported here, so that a tabular worker never loads torch.
        from qsweep_algos.rllib.baseline import baseline_agent

        agent = baseline_agent(named)
    return type(named.__name__, (AgentAlgorithm,), {"agent_type": staticmethod(lambda: agent)})
