"""Finds the agent that a sweep file's `algorithm` names, importing no more than that takes."""

import contextlib
import dataclasses
import functools
import pkgutil
import sys

from qsweep_algos.agent import Agent, Settings, Task
from qsweep_algos.errors import InputError
from qsweep_algos.importing import import_named
from qsweep_algos.metrics import CUT_AT, SHARED, Metric
from qsweep_algos.script.agent import ScriptAgent

AGENTS = {
    "TabularQ": "qsweep_algos.tabular.agent:TabularQAgent",
    "SoftQ": "qsweep_algos.tabular.agent:SoftQAgent",
    "DeepQ": "qsweep_algos.deep.dqn.agent:DeepQAgent",
    "DeepMDP": "qsweep_algos.deep.dqn.agent:DeepMDPAgent",
    "PQN": "qsweep_algos.deep.pqn.agent:PQNAgent",
}
SCRIPT = "Script"  # the algorithm of a method that has a `command`
WITHOUT_TORCH = {"TabularQ", "SoftQ", SCRIPT}
_RLLIB = "qsweep_algos.rllib.algorithms:algorithm_class"


@functools.cache
def built_in_agent(name: str) -> type[Agent]:
    return pkgutil.resolve_name(AGENTS[name])


def agent_class(algorithm: str) -> type[Agent]:
    """For one of ours, one of RLlib's, or `module:Class` naming an agent or an RLlib algorithm."""
    if algorithm in AGENTS:
        return built_in_agent(algorithm)
    if algorithm == SCRIPT:
        return ScriptAgent
    if ":" in algorithm:
        named = import_named(algorithm, ("algorithm",))
        if isinstance(named, type) and issubclass(named, Agent):
            if missing := ", ".join(sorted(named.__abstractmethods__)):
                raise InputError(f"{algorithm} does not define {missing}", ("algorithm",))
            return named

    return pkgutil.resolve_name(_RLLIB)(algorithm).agent_type()


def undeclared_metrics(
    agent_type: type[Agent], settings: Settings, task: Task
) -> dict[str, Metric]:
    """What a user's agent returns from `evaluate`, found by building it for one seed and step."""
    if agent_type.evaluate.__module__.startswith(f"{__package__}."):
        return {}
    once = task.evaluation.model_copy(update={"episodes": 1})
    brief = dataclasses.replace(task, seeds=task.seeds[:1], evaluation=once, threads=1, gpu=0.0)
    try:
        with (
            contextlib.redirect_stdout(sys.stderr),
            contextlib.closing(agent_type(settings, brief)) as agent,
        ):
            agent.train(1)
            names = [name for name in agent.evaluate() if name not in ("diverged", CUT_AT)]
    except (Exception, SystemExit) as error:  # This runs the user's code.
        raise InputError(
            f"{agent_type.__name__} was tried for one step, to see which metrics it has, and "
            f"raised {type(error).__name__}: {error}",
            ("algorithm",),
        ) from error
    return {name: SHARED.get(name, Metric(name)) for name in names}
