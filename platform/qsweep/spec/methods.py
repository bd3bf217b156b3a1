"""One method of a sweep: its agent, its search space, and the settings of each point in it."""

import json
from typing import Any

from qsweep.spec.building import agent_config, kept_defaults
from qsweep.spec.model import SweepSpec
from qsweep.spec.space import Point, Space, layered, without_options
from qsweep_algos.agent import Settings
from qsweep_algos.catalog import agent_class
from qsweep_algos.errors import InputError, KeyPath

# What people bring from RLlib and Tune, and where it goes here.
_ELSEWHERE = {
    "seed": "Write `seeds: 5` at the top level: a sweep compares settings over seeds.",
    "seeds": "Write `seeds` at the top level.",
    "env": "Write `env` at the top level.",
    "steps": "Write `steps` at the top level.",
    "env_config": "Write `env: {id: ..., argument: ...}`.",
    "num_gpus": "Write `resources: {gpu: ...}`.",
    "num_gpus_per_learner": "Write `resources: {gpu: ...}`.",
    "num_env_runners": "Write `resources: {cpu: ...}`.",
    "num_workers": "Write `resources: {cpu: ...}`.",
    "num_learners": "Write `resources: {gpu: ...}`.",
    "framework": "Leave it out: there is no choice of framework.",
    "evaluation_interval": "Write `evaluation: {points: ...}`.",
    "evaluation_duration": "Write `evaluation: {episodes: ...}`.",
}
_RENAMED = {
    "lr_schedule": "step_size",
    "learning_rate": "step_size",
    "alpha": "step_size",
    "discount": "gamma",
    "train_batch_size": "batch_size",
    "train_batch_size_per_learner": "batch_size",
    "replay_buffer_config": "replay_capacity",
    "target_network_update_freq": "target_period_steps",
    "num_steps_sampled_before_learning_starts": "warmup_steps",
    "double_q": "double",
    "num_atoms": "atoms",
    "exploration_config": "epsilon",
}


class MethodPlan:
    """`name` is None for the one method of a file without `methods`.

    Its space is the top-level `config` under its own, as if that were all of a file's `config`, so
    methods draw the same values from a domain that they share. `located` leads back to the file.
    """

    def __init__(self, spec: SweepSpec, name: str | None) -> None:
        self.name, self.method = name, spec.method(name)
        self.algorithm = str(self.method.algorithm)
        self._shared = spec.config
        self._own = spec.methods[name] if spec.methods and name else None
        try:
            self.agent_type = agent_class(self.algorithm)
            own = self._aliased(self._own.config if self._own else {})
            self.config = layered(self._aliased(spec.config), own)
            self.space = Space(self.config)
        except InputError as error:
            raise self.located(error) from None
        # Optuna picks among all domains. Without one to sample, a method runs once.
        is_random = any(domain.kind != "grid_search" for domain in self.space.domains)
        self.samples = (spec.search.samples or 1) if is_random else 1
        self.is_adaptive = is_random and spec.search.method == "optuna"

    def _aliased(self, config: dict[str, Any]) -> dict[str, Any]:
        fields = self.agent_type.settings_type.model_fields
        if "lr" not in config or "lr" in fields or "step_size" not in fields:
            return config
        if "step_size" in config:
            raise InputError("`lr` is another name for `step_size`: give one", ("config", "lr"))
        return {"step_size" if key == "lr" else key: value for key, value in config.items()}

    def points(self, seed: int) -> list[Point]:
        """None under Optuna, which proposes them as results come in."""
        distinct: dict[str, Point] = {}
        for sample in range(0 if self.is_adaptive else self.samples):
            for point in self.space.points(seed, sample):
                point.method = self.name
                distinct.setdefault(self.identity(point), point)
        return list(distinct.values())

    def settings(self, point: Point) -> Settings:
        settings_type = self.agent_type.settings_type
        fields = settings_type.model_fields
        config = agent_config(self.method, point.config)
        try:
            aliases = {str(field.validation_alias) for field in fields.values()}
            for key in config.keys() - fields.keys() - aliases:
                if key in _ELSEWHERE or _RENAMED.get(key) in fields:
                    advice = _ELSEWHERE.get(key) or f"Write `{_RENAMED[key]}`."
                    raise InputError(f"config.{key}: not a setting. {advice}", ("config", key))
            if point.resolved:
                config = kept_defaults(settings_type, config, point.resolved) | config
            return settings_type.from_config(config)
        except InputError as error:
            raise self.located(error, point) from None

    def identity(self, point: Point) -> str:
        """Equal for two ways of writing the same configuration."""
        return json.dumps(self.settings(point).model_dump(mode="json"), sort_keys=True)

    def located(self, error: InputError, point: Point | None = None) -> InputError:
        """The same error, at the place where the file has what caused it."""
        key = point.place_of(error.key) if point else error.key
        message = f"method {self.name}: {error}" if self.name else str(error)
        return InputError(message, self._place(key))

    def _place(self, key: KeyPath) -> KeyPath:
        here: KeyPath = ("methods", self.name or "")
        if key[:1] != ("config",):
            is_own = self._own and (not key or getattr(self._own, str(key[0]), None))
            return (*here, *key) if is_own else key
        if self._own and (inside := _written(self._own.config, key[1:])):
            return (*here, "config", *inside)
        if inside := _written(self._shared, key[1:]):
            return ("config", *inside)
        return (*here, *key) if self._own else key


def _written(config: dict[str, Any], path: KeyPath) -> KeyPath:
    """Where `config` itself has this path of a layered one, if it has."""
    for here in (path, without_options(path)):
        node: Any = config
        depth = len(here) - len(without_options(here))
        for part in here[:depth]:
            node = node.get(part, {}) if isinstance(node, dict) else node[part]
        setting = here[depth : depth + 1]
        if setting == ("step_size",) and "step_size" not in node:
            here = (*here[:depth], "lr", *here[depth + 1 :])
        if setting and here[depth] in node:
            return here
    return ()
