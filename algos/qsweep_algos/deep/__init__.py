"""DQN, DeepMDP and PQN for a population of seeds, in plain torch. Nothing here imports Ray."""

from qsweep_algos.deep.agent import DeepMDPAgent, DeepQAgent
from qsweep_algos.deep.losses.base import Loss, Shapes, Transitions
from qsweep_algos.deep.pqn.agent import PQNAgent
from qsweep_algos.deep.pqn.plan import PQNSettings
from qsweep_algos.deep.settings import DeepMDPSettings, DeepQSettings

__all__ = [
    "DeepMDPAgent",
    "DeepMDPSettings",
    "DeepQAgent",
    "DeepQSettings",
    "Loss",
    "PQNAgent",
    "PQNSettings",
    "Shapes",
    "Transitions",
]
