"""The agent of `benchmarks/driver.py`. It sleeps, and logs the time spent on each result."""

import os
import time
from pathlib import Path
from typing import Any

import numpy as np

from qsweep.engine import training
from qsweep_algos.agent import Agent, Settings, State

FOLDER = Path(os.environ["BENCHMARK_FOLDER"])
_USUAL = training._RESULT_EVERY_S, training._CALL_S
_HURRIED = 0.01, 0.02  # a result after each call, and so 50 a second from each slot
_advance = training.Training.advance


def _logged(work: training.Training) -> dict[str, Any]:
    training._RESULT_EVERY_S, training._CALL_S = _HURRIED if (FOLDER / "hurry").exists() else _USUAL
    begin = time.time()
    result = _advance(work)
    with (FOLDER / "results" / str(os.getpid())).open("a") as log:
        print(begin, time.time(), file=log)
    return result


training.Training.advance = _logged


class SleeperSettings(Settings):
    index: int = 0


class Sleeper(Agent):
    settings_type = SleeperSettings

    def train(self, steps: int) -> None:
        if not (FOLDER / "finish").exists():
            time.sleep(0.01 * steps)

    def evaluate(self) -> dict[str, np.ndarray]:
        return {"return": np.zeros(len(self.task.seeds))}

    def act(self, observations: Any, member: int = 0) -> np.ndarray:
        return np.zeros(len(observations), int)

    def get_state(self) -> State:
        return {}

    def set_state(self, state: State) -> None:
        pass
