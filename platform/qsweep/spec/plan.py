"""From a sweep file to checked trials, without Ray and without a look at the hardware."""

import hashlib
import json
import math
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from qsweep.spec import soundness
from qsweep.spec.building import task_of
from qsweep.spec.document import Document, read_document
from qsweep.spec.model import Asha, Pbt, SweepSpec
from qsweep.spec.sources import beside
from qsweep.spec.space import Point, Space
from qsweep.spec.trial import Trial
from qsweep_algos.agent import Description, Settings
from qsweep_algos.catalog import agent_class
from qsweep_algos.envs.atari_scores import human_scores_apply
from qsweep_algos.envs.spec import EnvSpec
from qsweep_algos.errors import InputError, suggestion
from qsweep_algos.metrics import Metric
from qsweep_algos.validation import validated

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


class Plan:
    """`trials` is empty under Optuna, which proposes them as results come in."""

    def __init__(self, source: Document) -> None:
        self.source = source
        self.document, self.text, self.folder = source.data, source.text, source.folder
        self.metrics: dict[str, Metric] = {}  # that any trial has
        self._everywhere: set[str] | None = None  # the metrics that every trial has
        self.memory_bytes = 0  # the most that a trial of any stage needs
        self.needs_total_steps: str | None = None  # a setting whose schedule ends with the run
        with source.locating(), beside(self.folder):
            spec = validated(SweepSpec, self.document)
            self.agent_type = agent_class(spec.algorithm)
            self.spec = self._with_defaults(spec)
            self.space = Space(self._aliased(spec.config))
            soundness.check_spelling(source)
            soundness.check_search(self.spec, self.space)
            self.points = self._points()
            self.trials = [
                trial
                for index, point in enumerate(self.points)
                for env in spec.env
                for trial in self.trials_for(point, config_id(index), env, spec.seeds)
            ]
            self._check_extremes()
            self._resolve_objective()

    def _with_defaults(self, spec: SweepSpec) -> SweepSpec:
        scheduler = spec.scheduler
        if isinstance(scheduler, Asha) and scheduler.grace_steps is None:
            grace = math.ceil(spec.steps / scheduler.reduction_factor**2)
            scheduler = scheduler.model_copy(update={"grace_steps": grace})
        if isinstance(scheduler, Pbt) and scheduler.interval_steps is None:
            scheduler = scheduler.model_copy(update={"interval_steps": math.ceil(spec.steps / 10)})
        spacing = spec.evaluation.spacing or self.agent_type.spacing
        evaluation = spec.evaluation.model_copy(update={"spacing": spacing})
        return spec.model_copy(update={"scheduler": scheduler, "evaluation": evaluation})

    def _aliased(self, config: dict[str, Any]) -> dict[str, Any]:
        fields = self.agent_type.settings_type.model_fields
        if "lr" not in config or "lr" in fields or "step_size" not in fields:
            return config
        if "step_size" in config:
            raise InputError("`lr` is another name for `step_size`: give one", ("config", "lr"))
        self.source.rename(("config", "lr"), ("config", "step_size"))
        return {"step_size" if key == "lr" else key: value for key, value in config.items()}

    def _points(self) -> list[Point]:
        search = self.spec.search
        if search.method == "optuna":
            return []
        distinct: dict[str, Point] = {}
        for sample in range(search.samples or 1):
            for point in self.space.points(search.seed, sample):
                distinct.setdefault(self.identity(point), point)
        return list(distinct.values())

    def _check_extremes(self) -> None:
        """So that an adaptive search cannot walk into a bad value hours later."""
        is_pbt = isinstance(self.spec.scheduler, Pbt)
        if self.spec.search.method == "optuna" or is_pbt:
            for point in self.space.extremes():
                if is_pbt:
                    soundness.check_mutable(self.space, self.settings(point))
                self.trials_for(point, config_id(0), self.spec.env[0], self.spec.seeds)

    def _resolve_objective(self) -> None:
        objective, key = self.spec.objective, ("objective", "metric")
        name, usable = objective.metric, sorted(self._everywhere or ())
        if name not in usable:
            known = name in self.metrics or name in ("q_error", "regret")
            cause = "does not exist for every env and setting here" if known else "is unknown"
            hint = suggestion("" if known else name, usable)
            raise InputError(f"objective: {name!r} {cause}. {hint}", key)
        mode = objective.mode or self.metrics[name].mode
        if mode is None:
            raise InputError(f"say which way is better: {{metric: {name}, mode: min}} or max", key)
        envs = [env.label for env in self.spec.env]
        if objective.normalise == "human" and not human_scores_apply(name, envs):
            message = "`normalise: human` needs a return as the metric, and only Atari games"
            raise InputError(message, ("objective", "normalise"))
        resolved = objective.model_copy(update={"mode": mode})
        self.spec = self.spec.model_copy(update={"objective": resolved})

    def settings(self, point: Point) -> Settings:
        fields = self.agent_type.settings_type.model_fields
        try:
            aliases = {str(field.validation_alias) for field in fields.values()}
            for key in point.config.keys() - fields.keys() - aliases:
                if key in _ELSEWHERE or _RENAMED.get(key) in fields:
                    advice = _ELSEWHERE.get(key) or f"Write `{_RENAMED[key]}`."
                    raise InputError(f"config.{key}: not a setting. {advice}", ("config", key))
            return self.agent_type.settings_type.from_config(point.config)
        except InputError as error:
            raise InputError(str(error), point.place_of(error.key)) from None

    def identity(self, point: Point) -> str:
        """Equal for two ways of writing the same configuration."""
        return json.dumps(self.settings(point).model_dump(mode="json"), sort_keys=True)

    def trials_for(
        self,
        point: Point,
        config: str,
        env: EnvSpec,
        seeds: Sequence[int],
        phase: Literal["search", "confirm"] = "search",
    ) -> list[Trial]:
        settings = self.settings(point)
        resolved = settings.model_dump(mode="json")
        size = self.spec.seeds_per_trial or len(seeds) or 1
        if phase == "search" and self.spec.most_seeds_per_trial > min(size, len(self.spec.seeds)):
            # Tune reuses a worker only for an equal need, so every trial gets the largest.
            self._describe(point, settings, env, tuple(range(self.spec.most_seeds_per_trial)))
        trials = []
        for first in range(0, len(seeds), size):
            group = tuple(seeds[first : first + size])
            description = self._describe(point, settings, env, group)
            # The id names the work, so one trial's files can never be taken for another's.
            work = [self.spec.algorithm, resolved, env.id, env.args, group]
            digest = hashlib.sha256(json.dumps(work, sort_keys=True).encode()).hexdigest()
            trials.append(
                Trial(
                    id=f"{config}-{digest[:8]}",
                    config_id=config,
                    label=point.label,
                    phase=phase,
                    env=env,
                    seeds=group,
                    config=point.config,
                    resolved=resolved,
                    swept=point.swept,
                    draws=point.draws,
                    verdict=description.verdict,
                    facts=description.facts,
                    memory_bytes=description.memory_bytes,
                )
            )
        return trials

    def _describe(
        self, point: Point, settings: Settings, env: EnvSpec, seeds: tuple[int, ...]
    ) -> Description:
        task = task_of(self.spec, env.beside(self.folder), seeds, self.spec.resources.gpu)
        try:
            description = self.agent_type.describe(settings, task)
        except InputError as error:
            key = point.place_of(error.key)
            if key[:1] == ("env",) and len(self.spec.env) > 1:
                key = ("env", self.spec.env.index(env), *key[1:])
            raise InputError(str(error), key) from None
        names = set(description.metrics)
        self.metrics |= description.metrics
        self._everywhere = names if self._everywhere is None else self._everywhere & names
        self.memory_bytes = max(self.memory_bytes, description.memory_bytes)
        for name, schedule in settings.schedules().items():
            if schedule.needs_total_steps:
                self.needs_total_steps = name
        return description


def plan_sweep(source: str | Path | Mapping[str, Any], overrides: Iterable[str] = ()) -> Plan:
    return Plan(read_document(source, overrides))


def config_id(index: int) -> str:
    return f"c{index:03}"
