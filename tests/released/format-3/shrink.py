import os
import time
from pathlib import Path

from qsweep_algos.deep import Hook


class Shrink(Hook):
    def __call__(self, learner):
        time.sleep(float(os.getenv("PAUSE_S", "0")))
        keep = float(Path(__file__).with_name("keep.txt").read_text())
        for name, fresh in learner.fresh_weights().items():
            learner.weights[name].lerp_(fresh, 1 - keep)
