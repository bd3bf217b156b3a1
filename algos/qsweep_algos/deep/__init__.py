"""DQN, DeepMDP and PQN for a population of seeds, in plain torch. Nothing here imports Ray."""

from qsweep_algos.deep.dqn.agent import DeepMDPAgent, DeepQAgent
from qsweep_algos.deep.dqn.settings import DeepMDPSettings, DeepQSettings
from qsweep_algos.deep.exploration.base import Exploration
from qsweep_algos.deep.hooks.base import Hook, SeedLearner
from qsweep_algos.deep.losses.base import Loss, Shapes, Transitions
from qsweep_algos.deep.parts.lagging import Lagging
from qsweep_algos.deep.pqn.agent import PQNAgent
from qsweep_algos.deep.pqn.settings import PQNSettings
from qsweep_algos.deep.targets.base import Target

__all__ = [
    "DeepMDPAgent",
    "DeepMDPSettings",
    "DeepQAgent",
    "DeepQSettings",
    "Exploration",
    "Hook",
    "Lagging",
    "Loss",
    "PQNAgent",
    "PQNSettings",
    "SeedLearner",
    "Shapes",
    "Target",
    "Transitions",
]
