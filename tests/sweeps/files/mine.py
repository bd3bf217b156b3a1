"""A user's own module: an env, and agents that are slow, fail or fill the disk when told to."""

import ctypes
import multiprocessing
import os
import resource
import sys
import time
from pathlib import Path

import gymnasium as gym
import numpy as np

from qsweep_algos.catalog import AGENTS, built_in_agent

HERE = Path(__file__).parent
gym.register("Lake-v0", "gymnasium.envs.toy_text:FrozenLakeEnv", max_episode_steps=50)


class Strings:
    """Makes an agent's trials obey files such as `hold-0.5`, named after their discount."""

    trained = 0

    def train(self, steps):
        if multiprocessing.parent_process():  # It is only being tried for a resume.
            super().train(steps)
            return
        gamma = self.settings.gamma
        (draft := HERE / f"draft-{os.getpid()}").write_text(str(os.getpid()))
        draft.replace(HERE / f"pid-{gamma}")  # so that a reader never finds it empty
        with (HERE / "work").open("a") as work:
            print(gamma, len(self.task.seeds) * steps, file=work)
        if (HERE / f"raise-{gamma}").exists():
            raise ZeroDivisionError("my own mistake")
        self.trained += steps
        if (HERE / f"crash-{gamma}").exists() and self.trained > 1500:
            ctypes.string_at(0)
        if (HERE / f"exit-{gamma}").exists():
            sys.exit("no \udcff here")
        if (HERE / f"leak-{gamma}").exists():
            (HERE / f"leak-{gamma}").unlink()
            leaked = [(np.ones(10**8, np.uint8), time.sleep(0.05)) for _ in range(80)]
            raise MemoryError(f"Ray let {len(leaked) / 10} GB pass")
        if (HERE / f"hold-{gamma}").exists() or (HERE / "hold").exists():
            # Slow enough that every call is small, and the trial is still far from done.
            time.sleep(min(steps / 500, 1))
        super().train(steps)

    def get_state(self):
        if (HERE / "full").exists() and not multiprocessing.parent_process():
            resource.setrlimit(resource.RLIMIT_FSIZE, (10**6, resource.RLIM_INFINITY))
            noise = np.random.default_rng(0).random(10**6)  # which no compression makes fit
            return {**super().get_state(), "ballast": noise}
        return super().get_state()


def rate(n, value):
    """A step size on strings, for one of our own agents: only those train in packs."""
    if "qsweep.engine.training" in sys.modules and n.max() > 100:
        if (HERE / f"crash-{value}").exists():
            (HERE / f"crash-{value}").unlink()
            ctypes.string_at(0)
        if (HERE / f"raise-{value}").exists():
            raise ZeroDivisionError("my own mistake")
        if (HERE / f"hold-{value}").exists():
            time.sleep(min(n.size / 500, 1))
    return value


def __getattr__(name):
    """`mine:TabularQ` is TabularQ on strings, and so on."""
    if name not in AGENTS:
        raise AttributeError(name)
    return type(name, (Strings, built_in_agent(name)), {})
