"""From a sweep file to checked trials, without Ray and without a look at the hardware."""

import hashlib
import json
import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from qsweep.spec import soundness
from qsweep.spec.building import task_of
from qsweep.spec.document import Document, read_document
from qsweep.spec.methods import MethodPlan
from qsweep.spec.model import Asha, Pbt, SweepSpec
from qsweep.spec.sources import beside
from qsweep.spec.space import Point, Space
from qsweep.spec.trial import Phase, Trial
from qsweep_algos.agent import Description, Settings
from qsweep_algos.envs.atari_scores import human_scores_apply
from qsweep_algos.envs.spec import EnvSpec
from qsweep_algos.errors import InputError, suggestion
from qsweep_algos.metrics import Metric
from qsweep_algos.validation import validated


class Plan:
    """`points` and `trials` lack those of Optuna, which proposes them as results come in."""

    def __init__(self, source: Document) -> None:
        self.source = source
        self.document, self.text, self.folder = source.data, source.text, source.folder
        self.metrics: dict[str, Metric] = {}  # that any trial has
        self._everywhere: set[str] | None = None  # the metrics that every trial has
        self.memory_bytes = 0  # the most that a trial of any stage needs
        self.needs_total_steps: str | None = None  # a setting whose schedule ends with the run
        with source.locating(), beside(self.folder):
            spec = validated(SweepSpec, self.document)
            soundness.check_methods(spec)
            self.methods = {name: MethodPlan(spec, name) for name in spec.method_names}
            self.spec = self._with_defaults(spec)
            soundness.check_spelling(source)
            soundness.check_search(self.spec, list(self.methods.values()))
            self.points = [p for m in self.methods.values() for p in m.points(spec.search.seed)]
            self.trials = [
                trial
                for index, point in enumerate(self.points)
                for env in spec.env
                for trial in self.trials_for(point, config_id(index), env, spec.seeds)
            ]
            self._check_extremes()
            self._resolve_objective()

    @property
    def space(self) -> Space:
        """Under PBT, which has only one method."""
        (method,) = self.methods.values()
        return method.space

    @property
    def budgets(self) -> dict[str | None, int]:
        """How many configurations the search tries for each method."""
        planned = Counter(point.method for point in self.points)
        return {n: m.samples if m.is_adaptive else planned[n] for n, m in self.methods.items()}

    @property
    def trial_count(self) -> int:
        """Of the search, with those that Optuna has yet to propose."""
        return sum(self.budgets.values()) * self.spec.trials_per_configuration

    def _with_defaults(self, spec: SweepSpec) -> SweepSpec:
        scheduler = spec.scheduler
        if isinstance(scheduler, Asha) and scheduler.grace_steps is None:
            grace = math.ceil(spec.steps / scheduler.reduction_factor**2)
            scheduler = scheduler.model_copy(update={"grace_steps": grace})
        if isinstance(scheduler, Pbt) and scheduler.interval_steps is None:
            scheduler = scheduler.model_copy(update={"interval_steps": math.ceil(spec.steps / 10)})
        wanted = {method.agent_type.spacing for method in self.methods.values()}
        spacing = spec.evaluation.spacing or ("log" if wanted == {"log"} else "linear")
        evaluation = spec.evaluation.model_copy(update={"spacing": spacing})
        return spec.model_copy(update={"scheduler": scheduler, "evaluation": evaluation})

    def _check_extremes(self) -> None:
        """So that an adaptive search cannot walk into a bad value hours later."""
        is_pbt = isinstance(self.spec.scheduler, Pbt)
        for method in self.methods.values():
            for point in method.space.extremes() if method.is_adaptive or is_pbt else ():
                point.method = method.name
                if is_pbt:
                    soundness.check_mutable(method, point)
                for env in self.spec.env:
                    self.trials_for(point, config_id(0), env, self.spec.seeds)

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

    def trials_for(
        self,
        point: Point,
        config: str,
        env: EnvSpec,
        seeds: Sequence[int],
        phase: Phase = "search",
    ) -> list[Trial]:
        method = self.methods[point.method]
        settings = method.settings(point)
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
            work = [method.algorithm, resolved, env.id, env.args, group]
            digest = hashlib.sha256(json.dumps(work, sort_keys=True).encode()).hexdigest()
            trials.append(
                Trial(
                    id=f"{config}-{digest[:8]}",
                    config_id=config,
                    label=point.label,
                    method=method.name,
                    algorithm=method.algorithm,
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
        method = self.methods[point.method]
        try:
            description = method.agent_type.describe(settings, task)
        except InputError as error:
            if error.key[:1] == ("env",) and len(self.spec.env) > 1:
                error.key = ("env", self.spec.env.index(env), *error.key[1:])
            raise method.located(error, point) from None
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
