"""What a learner must do to be trained, swept, checkpointed and compared. No Ray here."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray
from pydantic import ConfigDict

from qsweep_algos.envs.spec import EnvSpec
from qsweep_algos.evaluation import Evaluation
from qsweep_algos.fields import Model
from qsweep_algos.metrics import RETURN, Metric
from qsweep_algos.schedules import BaseSchedule, Convergence
from qsweep_algos.validation import validated

__all__ = ["Agent", "Description", "Evaluation", "Metric", "Settings", "State", "Task"]

State = dict[str, Any]
"""Flat: each value is a NumPy array or JSON. Keys under `weights/` are the policy's parameters."""


class Settings(Model):
    """An algorithm's `config` keys. Subclass it with one pydantic field for each."""

    model_config = ConfigDict(validate_by_name=True)  # as well as by a field's alias

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        return validated(cls, config, ("config",))

    def schedules(self) -> dict[str, BaseSchedule]:
        return {name: value for name, value in self if isinstance(value, BaseSchedule)}


@dataclass(frozen=True)
class Task:
    """All that an agent is told besides its settings."""

    env: EnvSpec
    seeds: tuple[int, ...] = (0,)
    total_steps: int | None = None
    evaluation: Evaluation = field(default_factory=Evaluation)
    threads: int = 1
    gpu: float = 0.0  # the share of one CUDA device that is this agent's; 0 runs on the CPU
    folder: Path = Path()  # where the sweep file lies, and the user's files beside it


@dataclass(frozen=True)
class Description:
    """What is known of a trial before it starts."""

    metrics: dict[str, Metric] = field(default_factory=lambda: {"return": RETURN})
    memory_bytes: int = 0  # for all the task's seeds, beyond the interpreter and libraries
    verdict: Convergence | None = None  # on the step size
    facts: dict[str, str] = field(default_factory=dict)  # logged with the run: the protocol, say
    # The settings whose defaults depend on the env, as they came out. They are stored with it.
    resolved: dict[str, Any] = field(default_factory=dict)
    notes: tuple[str, ...] = ()  # what the user should be told before it runs


class Agent(ABC):
    """A population of independent learners, one for each of `task.seeds`, that advance together.

    A seed's results depend on its number and the settings alone: not on the other seeds, on how
    training is cut into calls, or on when it is evaluated, saved and restored.
    """

    settings_type: ClassVar[type[Settings]] = Settings
    spacing: ClassVar[Literal["linear", "log"]] = "linear"  # of a sweep's evaluation points

    observation_space: gym.Space
    action_space: gym.Space

    def __init__(self, settings: Any, task: Task) -> None:
        self.settings = settings
        self.task = task
        self.notes: list[str] = []  # append what the user should be told; the caller empties it

    @classmethod
    def describe(cls, settings: Any, task: Task) -> Description:
        """Raises `InputError` if this cannot run. Called for every planned trial, so be quick."""
        return Description()

    @abstractmethod
    def train(self, steps: int) -> None:
        """Advances every seed by exactly this many env steps."""

    @abstractmethod
    def evaluate(self) -> dict[str, NDArray[np.float64]]:
        """One value a seed for each metric, leaving the state as it was.

        NaN means "no value yet". A seed that broke down has 1 under the optional key `diverged`.
        """

    @abstractmethod
    def act(self, observations: Any, member: int = 0) -> NDArray[Any]:
        """The greedy actions of seed `task.seeds[member]` for a batch of observations."""

    @abstractmethod
    def get_state(self) -> State:
        """Everything that training changes, and no setting. Arrays may be views of live data."""

    @abstractmethod
    def set_state(self, state: State) -> None:
        """Copies in a state, which may come from an agent with other schedules."""

    def close(self) -> None:  # noqa: B027
        """Releases envs and devices."""
