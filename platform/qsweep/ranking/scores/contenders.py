"""What gets ranked, be it a sweep's configuration or a method in a file."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from qsweep.stats.estimates import Floats

Progress = Literal["complete", "unfinished", "pruned", "failed"]
SAME_STEPS = 0.05  # of a run. One that logs at its episodes' ends starts and stops a little off.


@dataclass(frozen=True)
class Runs:
    """One contender's runs on one env, in order of seed."""

    seeds: tuple[int | str, ...]
    scores: Floats  # NaN where a run diverged or has no value
    diverged: NDArray[np.bool_]
    # Of those that have a score, the least and the most last step. None if a file does not say.
    ended_between: tuple[int, int] | None = None
    began: int | None = (
        None  # under AUC, the step from which each has a curve; None if they lack one
    )
    worst: float = math.nan  # on any of their curves: what a run that never learns may score


NO_RUNS = Runs((), np.zeros(0), np.zeros(0, dtype=bool))


@dataclass(frozen=True)
class Contender:
    name: str
    label: str
    runs: dict[str, Runs]  # by env
    progress: Progress = "complete"
    step: int | None = None  # at which the scores were taken
    shared_streams: bool = False  # whether a seed draws the same random numbers on every env
    picked_from: int = 1  # how many candidates it was picked from, by these same scores
    failed_between: tuple[int, int] | None = None  # the steps, where they are known
    method: str | None = None
    measure: str | None = None  # which episodes gave its returns, in words, if that is known
    truth: str | None = None  # what its errors are measured against, in words
    copies: tuple[int, ...] = ()  # if some seeds have identical curves: how many have each curve
    lost_replay: bool = False  # whether a run went on from a checkpoint that lacked its replay
    cut_at: int = 0  # a cap that nobody asked for, if it cut episodes that its scores rest on
    diverged_elsewhere: int = 0  # the runs that did so on other seeds than these

    @property
    def repeats(self) -> float:
        """The seeds for each independent one, by Kish's effective sample size."""
        return sum(n * n for n in self.copies) / sum(self.copies) if self.copies else 1

    @property
    def has_diverged(self) -> bool:
        return bool(self.diverged_elsewhere) or any(r.diverged.any() for r in self.runs.values())
