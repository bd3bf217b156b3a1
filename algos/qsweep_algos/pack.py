"""An agent that trains several trials as one population: a pack. A lone trial is a pack of one."""

import dataclasses
import itertools
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from qsweep_algos.agent import Agent, State, Task
from qsweep_algos.evaluation import Rules, cap_note

Trials = Sequence[tuple[Any, Task]]  # the settings and the task of each
Values = dict[str, NDArray[np.float64]]


class Packing(NamedTuple):
    key: str  # Trials on one env, of one length and with equal keys can share a pack.
    most_seeds: int  # beyond which a pack gains nothing
    gpu_bytes: int = 0  # for each seed
    mixes_envs: bool = False  # Then the key says all that the envs must have in common.


class PackAgent(Agent):
    """Its members are its trials' seeds, end to end, so a seed's number may come several times.

    A trial's values and state are those that it has alone: to the bit, but for a GPU's rounding.
    `settings` are the first trial's, and `evaluate`, `get_state` and `set_state` are for an agent
    of one trial.
    """

    def __init__(self, settings: Any, task: Task, trials: Trials = ()) -> None:
        super().__init__(settings, task)
        self._trials = trials or [(settings, task)]
        ends = itertools.accumulate((len(own.seeds) for _, own in self._trials), initial=0)
        self._members = list(itertools.starmap(slice, itertools.pairwise(ends)))  # by trial
        self.trial_notes: list[list[str]] = [[] for _ in self._trials]  # `notes` are for them all
        self._told_of_cuts: set[int] = set()

    @classmethod
    def of_trials(cls, trials: Trials) -> Self:
        settings, task = trials[0]
        seeds = tuple(seed for _, own in trials for seed in own.seeds)
        return cls(settings, dataclasses.replace(task, seeds=seeds), trials)

    @classmethod
    @abstractmethod
    def packing(cls, settings: Any, task: Task) -> Packing | None:
        """None if a pack would gain this trial nothing, or might change its results."""

    @abstractmethod
    def evaluate_trials(self) -> list[Values]: ...

    @abstractmethod
    def trial_state(self, trial: int) -> State: ...

    @abstractmethod
    def set_trial_states(self, states: Sequence[State]) -> None:
        """One for each trial, all of the same step."""

    def evaluate(self) -> Values:
        (values,) = self.evaluate_trials()
        return values

    def get_state(self) -> State:
        return self.trial_state(0)

    def set_state(self, state: State) -> None:
        self.set_trial_states([state])

    def _notes_of(self, trial: int) -> list[str]:
        return self.notes if len(self._trials) == 1 else self.trial_notes[trial]

    def _note_cuts(self, capped: NDArray[np.int64], step: int, rules: Rules) -> None:
        """Once for each trial. `capped` is each member's count of episodes that reached the cap."""
        for trial, members in enumerate(self._members):
            if rules.cuts_short and capped[members].any() and trial not in self._told_of_cuts:
                self._told_of_cuts.add(trial)
                played = len(capped[members]) * self.task.evaluation.episodes
                note = cap_note(int(capped[members].sum()), played, step, rules)
                self._notes_of(trial).append(note)
