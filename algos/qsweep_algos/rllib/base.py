"""The one class that makes an agent an RLlib `Algorithm`.

It builds no env runners or learners: the agent steps its own envs and owns its optimiser, because
RLlib's learner doubles the cost of a small update and syncs with the host.
"""

import logging
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import pyarrow.fs
from ray.rllib.callbacks.utils import make_callback
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.utils import force_list
from ray.rllib.utils.checkpoints import Checkpointable
from ray.rllib.utils.metrics.metrics_logger import MetricsLogger
from ray.tune import PlacementGroupFactory, Trainable

from qsweep_algos.agent import Agent, State
from qsweep_algos.checkpoint import read_checkpoint, write_checkpoint
from qsweep_algos.pack import PackAgent
from qsweep_algos.rllib.config import AgentConfig
from qsweep_algos.rllib.rllib_private import BareAlgorithm
from qsweep_algos.upgrade import upgraded_rllib_config

if TYPE_CHECKING:
    from qsweep_algos.rllib.module import GreedyModule

_AGENT_FILE = "agent.npz"
_STEPS = "num_env_steps_sampled_lifetime"


class AgentAlgorithm(BareAlgorithm):
    """Results hold each metric's mean over seeds, and every seed's value under `per_seed`."""

    config: AgentConfig  # type: ignore[assignment]
    metrics: MetricsLogger
    agent: Agent

    @classmethod
    def agent_type(cls) -> type[Agent]:
        raise NotImplementedError

    @classmethod
    def get_default_config(cls) -> AgentConfig:
        return AgentConfig(cls)

    @classmethod
    def default_resource_request(cls, config: Any) -> PlacementGroupFactory:
        parsed = cls.get_default_config().update_from_dict(config)
        parsed.validate()
        description = cls.agent_type().describe(parsed.settings(), parsed.task())
        bundle = {"CPU": parsed.num_cpus_for_main_process, "GPU": parsed.num_gpus_per_learner}
        return PlacementGroupFactory([{**bundle, "memory": description.memory_bytes}])

    def setup(self, config: Any) -> None:
        self.set_up_metrics()
        self._start()

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self.cleanup()
        self.config = self.get_default_config().update_from_dict(new_config)
        self.config.validate()
        self.config.freeze()
        self.metrics.reset()
        self._start()
        return True

    def _start(self) -> None:
        kind, trials = self.agent_type(), self.config.trials()
        kind.describe(*trials[0])
        # A lone trial goes by the contract of `Agent`, any part of which a user may override.
        self._pack = cast(PackAgent, kind).of_trials(trials) if len(trials) > 1 else None
        self.agent = self._pack or kind(*trials[0])
        self.steps = 0
        self.steps_per_iteration = int(self.config.min_sample_timesteps_per_iteration)
        self.callbacks = [callback() for callback in force_list(self.config.callbacks_class)]
        self._call("on_algorithm_init")

    def _call(self, event: str, **arguments: Any) -> None:
        make_callback(
            event,
            self.callbacks,
            getattr(self.config, f"callbacks_{event}"),
            kwargs={"algorithm": self, "metrics_logger": self.metrics, **arguments},
        )

    def training_step(self) -> None:
        self.agent.train(self.steps_per_iteration)
        self.steps += self.steps_per_iteration

    def step(self) -> dict[str, Any]:
        self.training_step()
        result: dict[str, Any] = {_STEPS: self.steps, "env_runners": {_STEPS: self.steps}}
        interval = self.config.evaluation_interval
        if interval and (self.iteration + 1) % interval == 0:
            evaluation = self.evaluate()
            result = {**evaluation, **result, "evaluation": evaluation}
            result["env_runners"]["episode_return_mean"] = evaluation.get("train_return", np.nan)
        result["notes"], self.agent.notes = self.agent.notes, []
        for note in result["notes"]:
            logging.getLogger(__name__).warning(note)
        return {**self.metrics.compile(), **result}

    def evaluate(self, parallel_train_future: Any = None) -> dict[str, Any]:
        self._call("on_evaluate_start")
        seeds = len(self.agent.task.seeds)
        per_seed = {}
        for name, values in {"diverged": np.zeros(seeds), **self.agent.evaluate()}.items():
            if np.shape(values) != (seeds,):
                raise ValueError(
                    f"evaluate() must give {name!r} one value for each of {seeds} seeds"
                )
            per_seed[name] = np.asarray(values, dtype=np.float64).tolist()
        # A plain sum: one diverged seed makes the mean NaN, and is not averaged away.
        result: dict[str, Any] = {name: sum(values) / seeds for name, values in per_seed.items()}
        result["per_seed"] = per_seed
        result["env_runners"] = {"episode_return_mean": result.get("return", np.nan)}
        self._call("on_evaluate_end", evaluation_metrics=result)
        return result

    def evaluate_trials(self) -> list[dict[str, list[float]]]:
        """For each trial, every seed's value of each metric."""
        if self._pack is None:
            return [self.evaluate()["per_seed"]]
        each = self._pack.evaluate_trials()
        return [{n: own[n].tolist() for n in ("diverged", *own)} for own in each]

    def take_notes(self) -> list[list[str]]:
        """For each trial."""
        shared, own = self.agent.notes, self._pack.trial_notes if self._pack else [[]]
        taken = [shared + notes for notes in own]
        for notes in (shared, *own):
            notes.clear()
        return taken

    def trial_state(self, trial: int) -> State:
        return self._pack.trial_state(trial) if self._pack else self.agent.get_state()

    def set_trial_states(self, steps: int, states: list[State]) -> None:
        if self._pack is None:
            self.set_state({"steps": steps, "agent": states[0]})
        else:
            self.steps = steps
            self._pack.set_trial_states(states)

    def get_auto_filled_metrics(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        """Trims `config`, of which RLlib would copy 12 KB into every result."""
        filled = Trainable.get_auto_filled_metrics(self, *args, **kwargs)
        return {**filled, "config": self.config.own_keys()}

    def get_module(self, module_id: Any = DEFAULT_MODULE_ID) -> "GreedyModule | None":
        """The first seed's policy, or with a seed's number as `module_id`, that seed's."""
        from qsweep_algos.rllib.module import GreedyModule  # A tabular sweep loads no torch.

        seeds = self.agent.task.seeds
        if module_id == DEFAULT_MODULE_ID:
            return GreedyModule(self.agent, 0)
        return GreedyModule(self.agent, seeds.index(module_id)) if module_id in seeds else None

    def get_weights(self, policies: Any = None) -> State:
        state = self.agent.get_state()
        return {key: np.array(value) for key, value in state.items() if key.startswith("weights/")}

    def set_weights(self, weights: State) -> None:
        self.agent.set_state({**_copied(self.agent.get_state()), **weights})

    def get_state(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        return {**self._counts(), "agent": _copied(self.agent.get_state())}

    def _counts(self) -> dict[str, Any]:
        return {"training_iteration": self.iteration, "steps": self.steps}

    def set_state(self, state: dict[str, Any]) -> None:
        self.set_iteration(state.get("training_iteration", self.iteration))
        self.steps = state["steps"]
        if "agent" in state:
            self.agent.set_state(state["agent"])

    def get_checkpointable_components(self) -> list[Any]:
        return []

    def save_to_path(
        self, path: Any = None, *, state: Any = None, filesystem: Any = None, **kwargs: Any
    ) -> str:
        """RLlib's checkpoint folder, with the agent's state beside it in our own format."""
        filesystem, folder = _located(path or tempfile.mkdtemp(), filesystem)
        counts = dict(state or self._counts())
        agent_state = counts.pop("agent", None) or self.agent.get_state()
        Checkpointable.save_to_path(self, folder, state=counts, filesystem=filesystem, **kwargs)
        with filesystem.open_output_stream(f"{folder}/{_AGENT_FILE}") as stream:
            write_checkpoint(stream, agent_state, counts)
        return folder

    def restore_from_path(self, path: Any, *args: Any, filesystem: Any = None, **_: Any) -> None:
        filesystem, folder = _located(path, filesystem)
        with filesystem.open_input_file(f"{folder}/{_AGENT_FILE}") as file:
            agent_state, counts = read_checkpoint(file)
        self.set_state({**counts, "agent": agent_state})

    @classmethod
    def from_checkpoint(cls, path: Any, filesystem: Any = None, **kwargs: Any) -> Any:
        if isinstance(path, str | Path):
            filesystem, path = _located(path, filesystem)
            with filesystem.open_input_stream(
                f"{path}/{cls.CLASS_AND_CTOR_ARGS_FILE_NAME}"
            ) as file:
                kwargs = {"config": upgraded_rllib_config(file)} | kwargs
        return super().from_checkpoint(path, filesystem, **kwargs)

    def cleanup(self) -> None:
        self.agent.close()


def _copied(state: State) -> State:
    return {key: v.copy() if isinstance(v, np.ndarray) else v for key, v in state.items()}


def _located(path: str | Path, filesystem: Any) -> tuple[Any, str]:
    """pyarrow, and so RLlib, refuses a relative path."""
    if filesystem:
        return filesystem, str(path)
    return pyarrow.fs.FileSystem.from_uri(path if "://" in str(path) else Path(path).resolve())
