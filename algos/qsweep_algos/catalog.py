"""The built-in agents by name, imported only when asked for."""

import pkgutil

from qsweep_algos.agent import Agent

AGENTS = {
    "TabularQ": "qsweep_algos.tabular.agent:TabularQAgent",
    "SoftQ": "qsweep_algos.tabular.agent:SoftQAgent",
    "DeepQ": "qsweep_algos.deep.agent:DeepQAgent",
    "DeepMDP": "qsweep_algos.deep.agent:DeepMDPAgent",
}


def built_in_agent(name: str) -> type[Agent]:
    return pkgutil.resolve_name(AGENTS[name])
