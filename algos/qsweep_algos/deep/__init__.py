"""DQN and DeepMDP for a population of seeds, in plain torch. Nothing here imports Ray."""

from qsweep_algos.deep.agent import DeepMDPAgent, DeepQAgent
from qsweep_algos.deep.losses.loss import Loss, Shapes, Transitions
from qsweep_algos.deep.settings import DeepMDPSettings, DeepQSettings

__all__ = [
    "DeepMDPAgent",
    "DeepMDPSettings",
    "DeepQAgent",
    "DeepQSettings",
    "Loss",
    "Shapes",
    "Transitions",
]
