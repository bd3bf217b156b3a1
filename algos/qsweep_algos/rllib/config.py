"""The `AlgorithmConfig` of every agent: settings as attributes, and nothing silently ignored."""

import functools
from typing import Any, Self

from pydantic_core import to_jsonable_python
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig

from qsweep_algos.agent import Settings, Task
from qsweep_algos.envs.spec import EnvSpec
from qsweep_algos.errors import InputError, suggestion
from qsweep_algos.evaluation import Evaluation
from qsweep_algos.fields import Count, Model, Seeds
from qsweep_algos.pack import Trials
from qsweep_algos.rllib.rllib_private import BOOKKEEPING, MODEL_CONFIG, registered_env
from qsweep_algos.validation import validated

# The inherited keys that we act on, and those that RLlib and Tune set in passing.
_HONOURED = {
    "env",
    "env_config",
    "seed",
    "lr",
    "evaluation_interval",
    "evaluation_duration",
    "evaluation_config",
    "min_sample_timesteps_per_iteration",
    "num_cpus_for_main_process",
    "num_gpus_per_learner",
    "callbacks_class",
    "callbacks_on_algorithm_init",
    "callbacks_on_train_result",
    "callbacks_on_evaluate_start",
    "callbacks_on_evaluate_end",
    "callbacks_on_checkpoint_loaded",
    "log_level",
    "log_sys_usage",
    "policies",
    "stats_cls_lookup",
    "algo_class",
    "class",
    "__stdout_file__",
    "__stderr_file__",
}
_OWN = ("_settings_type", "_agent_settings", "_given", "_trials")
_INSTEAD = {
    MODEL_CONFIG: "A deep agent's network is set by `hidden` and `encoder`.",
    "num_gpus": "Write .learners(num_gpus_per_learner=...).",
    "num_env_runners": "An agent steps its own envs; give it threads by num_cpus_for_main_process.",
}


class _Population(Model):
    seeds: Seeds
    total_steps: Count | None
    min_sample_timesteps_per_iteration: Count


class AgentConfig(AlgorithmConfig):
    """`training(...)` takes the agent's settings, and also `seeds` and `total_steps`."""

    algo_class: Any
    env: Any
    evaluation_interval: Any
    evaluation_config: Any
    _trials: Trials = ()  # of a sweep's pack

    def __init__(self, algo_class: Any) -> None:
        super().__init__(algo_class)
        agent = algo_class.agent_type()
        self.seeds: int | list[int] = 1  # a count starts at RLlib's `seed`
        self.total_steps: int | None = None  # only for schedules that end with the run
        self.min_sample_timesteps_per_iteration = 10_000 if agent.spacing == "log" else 1_000
        self.evaluation_interval = 1
        self.evaluation_duration = Evaluation().episodes
        self.log_sys_usage = False
        self.lr = None  # type: ignore[assignment]
        self._settings_type: type[Settings] = agent.settings_type
        self._agent_settings: dict[str, Any] = {}  # for names that AlgorithmConfig has methods for
        self._given: list[str] = []  # by name: these override a preset even at their defaults
        self._set(_defaults(self._settings_type))

    def training(self, **settings: Any) -> Self:
        known = [*self._settings_type.model_fields, "seeds", "total_steps", "lr"]
        for name in settings:
            if name not in known:
                raise InputError(f"unknown setting {name!r}. {suggestion(name, known)}")
        self._set(settings)
        self._given = [*self._given, *settings]
        return self

    def of_trials(self, trials: Trials) -> Self:
        """For a sweep, which has checked these already, and evaluates at steps of its own."""
        self._trials, self.evaluation_interval = trials, None
        return self.environment(trials[0][1].env.id)

    def trials(self) -> Trials:
        return self._trials or [(self.settings(), self.task())]

    def update_from_dict(self, config_dict: dict[str, Any]) -> Self:
        # RLlib would hand its `model` and `optimizer` to `training`, even at their defaults.
        direct = {*self._settings_type.model_fields, "model", "optimizer"}
        self._set({key: value for key, value in config_dict.items() if key in direct})
        self._given = [*self._given, *config_dict]  # unless that is a config's, and has its own
        return super().update_from_dict({k: v for k, v in config_dict.items() if k not in direct})

    def _set(self, settings: dict[str, Any]) -> None:
        for name, value in settings.items():
            if hasattr(AgentConfig, name):
                self._agent_settings[name] = value
            else:
                setattr(self, name, value)

    def get_state(self) -> dict[str, Any]:
        """RLlib rebuilds a config by calling its class, which for this one needs the algorithm."""
        state = super().get_state()
        if type(self) is AgentConfig:
            state["class"] = self.algo_class.get_default_config
        return state

    def validate(self) -> None:
        """Replaces RLlib's checks, which concern env runners and learners that we do not build."""
        untouched = _untouched(self.algo_class)
        ours = {*self._settings_type.model_fields, "seeds", "total_steps"}
        for name, value in vars(self).items():
            if name in ours or name in _HONOURED or name in _OWN or name in BOOKKEEPING:
                continue
            if name.startswith("_") and name not in untouched:
                continue
            if name not in untouched:
                raise InputError(f"unknown setting {name!r}. {suggestion(name, sorted(ours))}")
            if value != untouched[name]:
                raise InputError(
                    f"RLlib's {name.lstrip('_')!r} would have no effect on "
                    f"{self.algo_class.__name__}. "
                    + _INSTEAD.get(name, suggestion(name, sorted(ours)))
                )

    def own_keys(self) -> dict[str, Any]:
        """What describes the experiment: as the user gave it, or as a preset makes it."""
        values = self._attributes()
        return values | self.settings().model_dump(mode="json") if values.get("preset") else values

    def _attributes(self) -> dict[str, Any]:
        values = {**vars(self), **self._agent_settings}
        names = ("env", "env_config", "seeds", "seed", "lr", *self._settings_type.model_fields)
        return {name: values[name] for name in names if name in values}

    def settings(self) -> Settings:
        if self._trials:
            return self._trials[0][0]
        defaults, fields = _defaults(self._settings_type), self._settings_type.model_fields
        values = self._attributes()
        # These two change other defaults, so a value that equals the usual one may be meant.
        named = self._given if values.get("preset") or values.get("munchausen") else ()
        given = {
            name: value
            for name, value in values.items()
            if name in fields and (name in named or name not in defaults or value != defaults[name])
        }
        if self.lr is not None and "lr" not in fields:
            if "step_size" in given:
                raise InputError("`lr` is another name for `step_size`: give one of them")
            given["step_size"] = self.lr
        return validated(self._settings_type, given)

    def task(self) -> Task:
        if self._trials:
            return self._trials[0][1]
        population = validated(_Population, {name: self[name] for name in _Population.model_fields})
        first = (self.seed or 0) if isinstance(self.seeds, int) else 0
        evaluation = {"episodes": self.evaluation_duration, **(self.evaluation_config or {})}
        return Task(
            env=self._env_spec(),
            seeds=tuple(first + seed for seed in population.seeds),
            total_steps=population.total_steps,
            evaluation=validated(Evaluation, evaluation, ("evaluation_config",)),
            threads=max(1, int(self.num_cpus_for_main_process)),
            gpu=self.num_gpus_per_learner,
        )

    def _env_spec(self) -> EnvSpec:
        env, args = self.env, dict(self.env_config)
        if env is None:
            raise InputError("no env: call .environment(...) first")
        if isinstance(env, str):
            return EnvSpec(id=env, args=args, factory=registered_env(env))
        return EnvSpec(id=env.__qualname__, args=args, factory=env)


def _defaults(settings_type: type[Settings]) -> dict[str, Any]:
    return {
        name: to_jsonable_python(field.get_default(call_default_factory=True))
        for name, field in settings_type.model_fields.items()
        if not field.is_required()
    }


@functools.cache
def _untouched(algo_class: Any) -> dict[str, Any]:
    return vars(AgentConfig(algo_class))
