"""Runs any RLlib algorithm as an agent, so that a baseline gets the same seeds and statistics."""

import contextlib
import logging
import pickle
import random
from collections.abc import Iterator
from typing import Any, ClassVar

import gymnasium as gym
import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import Field
from ray.rllib.core.columns import Columns
from ray.rllib.env.single_agent_env_runner import SingleAgentEnvRunner
from ray.rllib.utils.replay_buffers.base import ReplayBufferInterface

from qsweep_algos import seeding
from qsweep_algos.agent import Agent, Description, Settings, State, Task
from qsweep_algos.envs.running_statistics import RunningStatistics, as_json, from_json, keeper_of
from qsweep_algos.errors import InputError, suggestion
from qsweep_algos.evaluation import cap_note, evaluation_rules
from qsweep_algos.metrics import RETURN, TRAIN_RETURN, Metric
from qsweep_algos.rllib.baseline_env import CAPPED, BaselineEnv, ModelInput, first_action
from qsweep_algos.rllib.rllib_private import NoLogFolder, given_model_config, without_ray

# What the sweep file decides for every algorithm alike.
_TAKEN = {
    "env": "the sweep file's `env`",
    "env_config": "the sweep file's `env`",
    "num_env_runners": "`resources.cpu`; a trial is one process",
    "num_learners": "`resources.gpu`; a trial is one process",
    "num_gpus": "`resources.gpu`",
    "num_gpus_per_learner": "`resources.gpu`",
    "evaluation_interval": "`evaluation.points`",
    "evaluation_duration": "`evaluation.episodes`",
}

# RLlib tells everyone who validates a config how to get its old API back.
logging.getLogger("ray.rllib.algorithms.algorithm_config").addFilter(
    lambda record: "You are running" not in record.getMessage()
)


class BaselineSettings(Settings):
    rllib: dict[str, Any] = Field(default_factory=dict)  # keys of the algorithm's own config

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "BaselineSettings":
        return cls(rllib=config)


class BaselineAgent(Agent):
    """One RLlib algorithm for each seed, each with its own turn at the global random streams.

    RLlib trains in whole iterations, so a seed stops at the last one that fits within the steps
    asked for. Its state is RLlib's own: pickled, with the replay buffer but without the env.
    """

    settings_type = BaselineSettings
    algorithm_type: ClassVar[Any]

    @classmethod
    def _config(cls, settings: BaselineSettings, task: Task) -> Any:
        config = cls.algorithm_type.get_default_config()
        known = [*config.to_dict(), *vars(config), "train_batch_size_per_learner", "model_config"]
        for key in settings.rllib:
            if key in _TAKEN:
                raise InputError(f"config.{key}: write {_TAKEN[key]}", ("config", key))
            if key not in known:
                hint = suggestion(key, [name for name in known if not name.startswith("_")])
                raise InputError(f"config.{key}: unknown key. {hint}", ("config", key))
        if task.evaluation.epsilon:
            raise InputError("RLlib's algorithms are evaluated greedily", ("evaluation", "epsilon"))
        given = dict(settings.rllib)
        config.rl_module(model_config=given.pop("model_config", given_model_config(config)))
        own_filters = bool(config.model_config.get("conv_filters"))
        config.environment(BaselineEnv, env_config={"spec": task.env, "own_filters": own_filters})
        config.env_runners(num_env_runners=0)
        config.learners(num_learners=0, num_gpus_per_learner=task.gpu)
        config.reporting(min_time_s_per_iteration=0).debugging(log_sys_usage=False)
        try:
            config.update_from_dict(given).validate()
        except (ValueError, TypeError) as error:
            raise InputError(f"RLlib refuses this config: {error}", ("config",)) from error
        return config

    @classmethod
    def describe(cls, settings: BaselineSettings, task: Task) -> Description:
        if (batch := _first_iteration(cls._config(settings, task))) > (task.total_steps or batch):
            raise InputError(f"one iteration takes {batch:,} steps, more than the run", ("steps",))
        task.env.make().close()
        sampled = Metric("Env steps taken by RLlib's whole iterations")
        return Description({"return": RETURN, "train_return": TRAIN_RETURN, "sampled": sampled})

    def __init__(self, settings: BaselineSettings, task: Task) -> None:
        super().__init__(settings, task)
        torch.set_num_threads(task.threads)
        self._base = self._config(settings, task)
        with task.env.make() as env:
            self.observation_space, self.action_space = env.observation_space, env.action_space
        own_filters = self._base.env_config["own_filters"]
        self._input = ModelInput(self.observation_space, own_filters=own_filters)
        self._rules, self._told_of_cap = evaluation_rules(task.env, task.evaluation), False
        quiet = type(self.algorithm_type.__name__, (NoLogFolder, self.algorithm_type), {})
        self._algorithms, self._streams = [], []
        for seed in task.seeds:
            config = self._base.copy().debugging(seed=seeding.integer(seed, "rllib"))
            with _within_rllib():
                self._algorithms.append(quiet(config))
            for name, replay in _replays(self._algorithms[-1]).items():
                replay.rng = seeding.generator(seed, name)  # RLlib leaves it unseeded.
            self._streams.append(_global_streams())
        self._steps = 0
        self._sampled = np.zeros(len(task.seeds))
        self._iteration_steps = np.full(len(task.seeds), _first_iteration(self._base))
        self._train_return = np.full(len(task.seeds), np.nan)

    @contextlib.contextmanager
    def _turn_of(self, member: int) -> Iterator[Any]:
        python, numpy, tensors = self._streams[member]
        random.setstate(python)
        np.random.set_state(numpy)  # noqa: NPY002
        torch.set_rng_state(tensors)
        with _within_rllib():
            yield self._algorithms[member]
        self._streams[member] = _global_streams()

    def train(self, steps: int) -> None:
        self._steps += steps
        for member in range(len(self._algorithms)):
            with self._turn_of(member) as algorithm:
                while self._sampled[member] + self._iteration_steps[member] <= self._steps:
                    runners = algorithm.train()["env_runners"]
                    self._iteration_steps[member] = runners["num_env_steps_sampled"]
                    self._sampled[member] += self._iteration_steps[member]
                    self._train_return[member] = runners.get("episode_return_mean", np.nan)

    def evaluate(self) -> dict[str, NDArray[np.float64]]:
        diverged = np.array([not _finite(algorithm) for algorithm in self._algorithms])
        played = [[] if bad else self._play(member) for member, bad in enumerate(diverged)]
        returns = [np.mean([episode.get_return() for episode in own] or np.nan) for own in played]
        cut = [CAPPED in episode.get_infos(-1) for own in played for episode in own]
        if any(cut) and self._rules.cuts_short and not self._told_of_cap:
            self.notes.append(cap_note(sum(cut), len(cut), self._steps, self._rules))
            self._told_of_cap = True
        return {
            "return": np.array(returns),
            "train_return": self._train_return.copy(),
            "sampled": self._sampled.copy(),
            **self._rules.cuts([any(CAPPED in e.get_infos(-1) for e in own) for own in played]),
            "diverged": diverged.astype(np.float64),
        }

    def _play(self, member: int) -> list[Any]:
        """Through a new env runner, so that its connectors and any recurrent state apply."""
        evaluation = self.task.evaluation
        rules = {"cap": self._rules.cap, "statistics": self.wrapper_statistics(member)}
        config = self._base.copy().environment(env_config=rules)
        config.debugging(seed=seeding.integer(self.task.seeds[member], "evaluation", self._steps))
        with _within_rllib():
            runner = SingleAgentEnvRunner(config=config.env_runners(num_envs_per_env_runner=1))
            runner.set_state(self._algorithms[member].env_runner.get_state())
            episodes = runner.sample(num_episodes=evaluation.episodes, explore=False)
            runner.stop()
        return episodes

    def _keepers(self, member: int) -> list[RunningStatistics]:
        envs = self._algorithms[member].env_runner.env.unwrapped.envs
        return [keeper for env in envs if (keeper := keeper_of(env))]

    def wrapper_statistics(self, member: int = 0) -> dict[str, Any]:
        return next((keeper.statistics() for keeper in self._keepers(member)), {})

    def act(self, observations: Any, member: int = 0) -> NDArray[Any]:
        module = self._algorithms[member].get_module()
        observations = np.array([self._input(one) for one in observations])
        with torch.no_grad():
            batch = {Columns.OBS: torch.as_tensor(observations, dtype=torch.float32)}
            output = module.forward_inference(batch)
        if Columns.ACTIONS in output:
            return output[Columns.ACTIONS].numpy() + first_action(self.action_space)
        policy = module.get_inference_action_dist_cls().from_logits(output["action_dist_inputs"])
        actions = policy.to_deterministic().sample().numpy()
        if isinstance(box := self.action_space, gym.spaces.Box) and self._base.normalize_actions:
            return box.low + (actions.clip(-1, 1) + 1) / 2 * (box.high - box.low)
        return actions + first_action(self.action_space)

    def get_state(self) -> State:
        states = [algorithm.get_state() for algorithm in self._algorithms]
        replays = [
            {name: (replay.get_state(), replay.rng) for name, replay in _replays(each).items()}
            for each in self._algorithms
        ]
        seen = [as_json(self.wrapper_statistics(member)) for member in range(len(states))]
        return {
            **({"statistics": seen} if any(seen) else {}),
            "pickled": np.frombuffer(pickle.dumps((states, self._streams)), np.uint8),
            "replays": np.frombuffer(pickle.dumps(replays), np.uint8),
            "steps": self._steps,
            "sampled": self._sampled,
            "iteration_steps": self._iteration_steps,
            "train_return": self._train_return,
        }

    def set_state(self, state: State) -> None:
        states, self._streams = pickle.loads(state["pickled"].tobytes())
        for algorithm, saved in zip(self._algorithms, states, strict=True):
            with _within_rllib():
                algorithm.set_state(saved)
        self._steps = state["steps"]
        self._sampled = state["sampled"].copy()
        self._iteration_steps = state["iteration_steps"].copy()
        self._train_return = state["train_return"].copy()
        for member, seen in enumerate(state.get("statistics", ())):
            for keeper in self._keepers(member):
                keeper.restore(from_json(seen))
        if "replays" in state:
            replays = pickle.loads(state["replays"].tobytes())
            for algorithm, saved in zip(self._algorithms, replays, strict=True):
                for name, replay in _replays(algorithm).items():
                    contents, replay.rng = saved[name]
                    replay.set_state(contents)

    def can_train_from(self, state: State) -> bool:
        """Before format 3 the replay was left out, and such a state can only be played."""
        return "replays" in state or not _replays(self._algorithms[0])

    def close(self) -> None:
        for algorithm in self._algorithms:
            algorithm.stop()


def baseline_agent(algorithm_type: type) -> type[Agent]:
    return type(algorithm_type.__name__, (BaselineAgent,), {"algorithm_type": algorithm_type})


def _first_iteration(config: Any) -> int:
    return int(config.min_sample_timesteps_per_iteration or config.total_train_batch_size)


def _replays(algorithm: Any) -> dict[str, Any]:
    """By attribute, since DreamerV3 and a user's algorithm may keep one of their own."""
    return {
        n: value for n, value in vars(algorithm).items() if isinstance(value, ReplayBufferInterface)
    }


@contextlib.contextmanager
def _within_rllib() -> Iterator[None]:
    """To seed itself, RLlib puts a CPU build of torch into deterministic mode, for good.

    The worker's next trial would have all that it allocates filled, and some operations refused.
    """
    before = torch.are_deterministic_algorithms_enabled()
    torch.use_deterministic_algorithms(before or torch.version.cuda is None)
    try:
        with without_ray():
            yield
    finally:
        torch.use_deterministic_algorithms(before)


def _global_streams() -> tuple[Any, Any, torch.Tensor]:
    return random.getstate(), np.random.get_state(), torch.get_rng_state()  # noqa: NPY002


def _finite(algorithm: Any) -> bool:
    return all(weights.isfinite().all() for weights in algorithm.get_module().parameters())
