"""The user's module in the cluster tests: the real agents, slowed so that faults find them busy."""

import time
from pathlib import Path

from qsweep_algos.deep import DeepQAgent
from qsweep_algos.tabular.agent import TabularQAgent

# Each pod has its own /tmp. While this file is there, no trial comes near its end.
BRAKE = Path("/tmp/qsweep-test-brake")


class Braked:
    def train(self, steps):
        if BRAKE.exists():
            time.sleep(steps * 2000 / self.task.total_steps)
        super().train(steps)

    def set_state(self, state):
        super().set_state(state)
        self.notes.append("resumed")


class Tabular(Braked, TabularQAgent):
    """It leaves its share of a GPU alone, so a logical one will do."""


class Deep(Braked, DeepQAgent):
    pass


class Failing(TabularQAgent):
    def train(self, steps):
        raise ZeroDivisionError("the user's own mistake")
