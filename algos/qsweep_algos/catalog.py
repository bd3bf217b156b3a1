"""Finds the agent that a sweep file's `algorithm` names, importing no more than that takes."""

import functools
import pkgutil

from qsweep_algos.agent import Agent
from qsweep_algos.errors import InputError
from qsweep_algos.importing import import_named

AGENTS = {
    "TabularQ": "qsweep_algos.tabular.agent:TabularQAgent",
    "SoftQ": "qsweep_algos.tabular.agent:SoftQAgent",
    "DeepQ": "qsweep_algos.deep.agent:DeepQAgent",
    "DeepMDP": "qsweep_algos.deep.agent:DeepMDPAgent",
}
_RLLIB = "qsweep_algos.rllib.algorithms:algorithm_class"


@functools.cache
def built_in_agent(name: str) -> type[Agent]:
    return pkgutil.resolve_name(AGENTS[name])


def agent_class(algorithm: str) -> type[Agent]:
    """For one of ours, one of RLlib's, or `module:Class` naming an agent or an RLlib algorithm."""
    if algorithm in AGENTS:
        return built_in_agent(algorithm)
    if ":" in algorithm:
        named = import_named(algorithm, ("algorithm",))
        if isinstance(named, type) and issubclass(named, Agent):
            if missing := ", ".join(sorted(named.__abstractmethods__)):
                raise InputError(f"{algorithm} does not define {missing}", ("algorithm",))
            return named

    return pkgutil.resolve_name(_RLLIB)(algorithm).agent_type()
