"""What a learner must do to be trained, swept, checkpointed and compared. No Ray here."""

import functools
import inspect
import os
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray
from pydantic import ConfigDict

from qsweep_algos.envs.running_statistics import freeze
from qsweep_algos.envs.spec import EnvSpec
from qsweep_algos.evaluation import Evaluation
from qsweep_algos.fields import Model
from qsweep_algos.grading import Grader, graded_metrics
from qsweep_algos.metrics import RETURN, Metric
from qsweep_algos.schedules import BaseSchedule, Convergence
from qsweep_algos.stepping import SeedEnvs
from qsweep_algos.validation import validated

State = dict[str, Any]
"""Flat: each value is a NumPy array or JSON. Keys under `weights/` are the policy's parameters."""

ENVS = "qsweep/envs/"  # before the keys of a state that hold `Agent.envs`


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
    files: tuple[str, ...] = ()  # those that the sweep lists
    origin: Path | None = None  # the sweep file's own folder, where `folder` is a worker's copy

    def place_of(self, name: str) -> Path:
        """Of a path in the sweep file. A copy of its folder lacks what lies outside."""
        is_outside = os.path.normpath(name).startswith("..")
        return (self.origin if is_outside and self.origin else self.folder).absolute() / name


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
    needs_total_steps: str | None = (
        None  # a setting that is no schedule, yet reads the run's length
    )


class Agent(ABC):
    """A population of independent learners, one for each of `task.seeds`, that advance together.

    A seed's results depend on its number and the settings alone: not on the other seeds, on how
    training is cut into calls, or on when it is evaluated, saved and restored.
    """

    settings_type: ClassVar[type[Settings]] = Settings
    spacing: ClassVar[Literal["linear", "log"]] = "linear"  # of a sweep's evaluation points

    # Subclasses may use any other name for their own ends, `envs` too: so ours are mangled.
    __envs: SeedEnvs | None = None
    __grader: Grader | None = None

    def __init__(self, settings: Any, task: Task) -> None:
        self.settings = settings
        self.task = task
        self.notes: list[str] = []  # append what the user should be told; the caller empties it

    @functools.cached_property
    def observation_space(self) -> gym.Space:
        with self.task.env.make() as env:
            return env.observation_space

    @functools.cached_property
    def action_space(self) -> Any:
        with self.task.env.make() as env:
            return env.action_space

    @functools.cached_property
    def envs(self) -> SeedEnvs:
        """An env to train on for each seed, made at first use. They are saved with the agent."""
        self.__envs = SeedEnvs(self.task.env, self.task.seeds, obeys_masks(self.settings))
        return self.__envs

    @classmethod
    def describe(cls, settings: Any, task: Task) -> Description:
        """Raises `InputError` if this cannot run. Called for every planned trial, so be quick."""
        if cls.evaluate is not Agent.evaluate:
            return Description()
        has_q = callable(getattr(cls, "q_values", None))
        return Description(graded_metrics(task.env, _gamma(settings), obeys_masks(settings), has_q))

    @abstractmethod
    def train(self, steps: int) -> None:
        """Advances every seed by exactly this many env steps."""

    def evaluate(self) -> dict[str, NDArray[np.float64]]:
        """One value a seed for each metric, leaving the state as it was.

        NaN means "no value yet". A seed that broke down has 1 under the optional key `diverged`.

        This one plays episodes with `act` for `return`. Given a finite MDP and a `gamma` setting
        it adds the exact `regret`, and `q_error` if there is a `q_values(observations, member)`.
        """
        if self.__grader is None:
            task, settings = self.task, self.settings
            self.__grader = Grader(
                task.env, task.evaluation, _gamma(settings), obeys_masks(settings)
            )
        has_q = callable(getattr(type(self), "q_values", None))
        q_values = self.q_values if has_q else None  # type: ignore[attr-defined]
        step = self.__envs[0].steps if self.__envs else None
        values = self.__grader.grade(
            self.act, q_values, self.task.seeds, step, self.wrapper_statistics
        )
        self.notes += self.__grader.take_notes()
        return values

    def wrapper_statistics(self, member: int = 0) -> dict[str, Any]:
        """What the wrappers of that seed's training env have gathered, such as a running mean."""
        return self.__envs.statistics(member) if self.__envs else {}

    def evaluation_env(self, member: int = 0, **arguments: Any) -> gym.Env:
        """A new env whose observations are what `act` expects of that seed. Close it yourself."""
        env = self.task.env.make(**arguments)
        freeze(env, self.wrapper_statistics(member))
        return env

    @abstractmethod
    def act(self, observations: Any, member: int = 0) -> NDArray[Any]:
        """The greedy actions of seed `task.seeds[member]` for a batch of observations."""

    @abstractmethod
    def get_state(self) -> State:
        """Everything that training changes, and no setting. Arrays may be views of live data."""

    @abstractmethod
    def set_state(self, state: State) -> None:
        """Copies in a state, which may come from an agent with other schedules."""

    def close(self) -> None:
        """Releases envs and devices."""
        for owned in (self.__envs, self.__grader):
            if owned is not None:
                owned.close()

    def __init_subclass__(cls, **arguments: Any) -> None:
        """Adds `envs` to the subclass's state: were that forgotten, a resume would go astray."""
        super().__init_subclass__(**arguments)
        for name, with_envs in (("get_state", cls.__saving), ("set_state", cls.__restoring)):
            method = getattr(cls, name)
            if inspect.isfunction(method) and method is not getattr(Agent, name):
                setattr(cls, name, functools.wraps(method)(with_envs(method)))

    @staticmethod
    def __saving(get_state: Callable[..., State]) -> Callable[..., State]:
        def with_envs(self: Agent, *args: Any, **kwargs: Any) -> State:
            envs = self.__envs.get_state() if self.__envs else {}
            return {**get_state(self, *args, **kwargs), **{ENVS + k: v for k, v in envs.items()}}

        return with_envs

    @staticmethod
    def __restoring(set_state: Callable[..., None]) -> Callable[..., None]:
        def with_envs(self: Agent, state: State, *args: Any, **kwargs: Any) -> None:
            if envs := {k.removeprefix(ENVS): v for k, v in state.items() if k.startswith(ENVS)}:
                self.notes += (self.__envs or self.envs).set_state(envs)
            own = {key: value for key, value in state.items() if not key.startswith(ENVS)}
            set_state(self, own, *args, **kwargs)

        return with_envs


def obeys_masks(settings: Any) -> bool:
    """If so, `act` is given the legal actions as a third argument, (observations, actions)."""
    return getattr(settings, "action_mask", False) is True


def _gamma(settings: Any) -> float | None:
    gamma = getattr(settings, "gamma", None)
    return gamma if isinstance(gamma, int | float) and 0 <= gamma < 1 else None
