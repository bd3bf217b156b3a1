"""One method of a sweep: its agent, its search space, and the settings of each point in it."""

import contextlib
import json
from collections.abc import Iterable
from typing import Any

from qsweep.spec.file.model import SweepSpec
from qsweep.spec.file.space import Point, Space, each_whole, layered, without_options
from qsweep.spec.planning import defaults
from qsweep.spec.planning.agent_arguments import agent_config, script_of
from qsweep.spec.trial import Trial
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
        self.notes: list[str] = []
        self.inherited = defaults.Inheritance()
        try:
            self.agent_type = agent_class(self.algorithm)
            shared = each_whole(spec.config, self._aliased)
            if self.method.command and len(spec.method_names) > 1:
                shared = each_whole(shared, self._for_script)
            self.config = layered(shared, each_whole(self.method.config, self._aliased))
            self.space = Space(self.config)
        except InputError as error:
            raise self.located(error) from None
        # Without a domain to sample, a method runs its grid once, whatever the search.
        is_random = any(domain.kind != "grid_search" for domain in self.space.domains)
        self.samples = (spec.search.samples or 1) if is_random else 1
        self.is_adaptive = is_random and spec.search.method == "optuna"
        self.spared_by_optuna = not is_random and spec.search.method == "optuna"

    @property
    def placeholders(self) -> set[str]:
        """Of its command."""
        return script_of(self.method).placeholders() if self.method.command else set()

    def _aliased(self, config: dict[str, Any]) -> dict[str, Any]:
        fields = self.agent_type.settings_type.model_fields
        if "lr" not in config or "lr" in fields or "step_size" not in fields:
            return config
        if "step_size" in config:
            raise InputError("`lr` is another name for `step_size`: give one", ("config", "lr"))
        return {"step_size" if key == "lr" else key: value for key, value in config.items()}

    def _for_script(self, shared: dict[str, Any]) -> dict[str, Any]:
        """The top-level `config` may have keys that only the other methods take."""
        used = {name.partition(".")[0] for name in self.placeholders}
        if unused := [f"`{key}`" for key in shared if key not in used]:
            note = f"the command of {self.name} has no place for the top-level {', '.join(unused)}"
            self.notes = [f"{note}: the script keeps its own values"]
        return {key: value for key, value in shared.items() if key in used}

    def inherit(self, stored: Iterable[Trial]) -> None:
        """Defaults that a release has changed keep their stored values, at new points too.

        One that the user changed in their own agent is not inherited: they may have meant it.
        """
        if ":" in self.algorithm or self.method.command:
            return
        for trial in {trial.config_id: trial for trial in stored}.values():
            with contextlib.suppress(InputError):  # then extending finds its configuration gone
                settings = self.agent_type.settings_type.from_config(trial.config)
                self.inherited.add(settings, trial.settings)

    def changed_defaults(self, point: Point) -> defaults.Changes:
        config = agent_config(self.method, point.config)
        settings = self.agent_type.settings_type.from_config(config)
        return defaults.changed_defaults(settings, point.stored)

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
        config = agent_config(self.method, point.config)
        try:
            self._refuse_misplaced(point.config)
            settings = settings_type.from_config(config)
            if point.stored:
                changes = defaults.changed_defaults(settings, point.stored)
            else:
                changes = self.inherited.of(settings)
            kept = {name: then for name, (then, _) in changes.items()}
            return settings_type.from_config(kept | config) if kept else settings
        except InputError as error:
            raise self.located(error, point) from None

    def _refuse_misplaced(self, config: dict[str, Any]) -> None:
        fields = self.agent_type.settings_type.model_fields
        aliases = {str(field.validation_alias) for field in fields.values()}
        for key in () if self.method.command else config.keys() - fields.keys() - aliases:
            if key in _ELSEWHERE or _RENAMED.get(key) in fields:
                advice = _ELSEWHERE.get(key) or f"Write `{_RENAMED[key]}`."
                raise InputError(f"config.{key}: not a setting. {advice}", ("config", key))

    def identity(self, point: Point) -> str:
        """Equal for two ways of writing the same configuration."""
        return json.dumps(self.settings(point).model_dump(mode="json"), sort_keys=True)

    def located(self, error: InputError, point: Point | None = None) -> InputError:
        """The same error, at the place where the file has what caused it."""
        key = point.place_of(error.key) if point else error.key
        message = f"method {self.name}: {error}" if self.name else str(error)
        place = self._place(key)
        if self.name and place[:1] == ("config",) and "unknown key" in message:
            message += " The top-level `config` is for every method."
        return InputError(message, place)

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
