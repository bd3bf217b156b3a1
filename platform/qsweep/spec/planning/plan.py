"""From a sweep file to checked trials, without Ray and without a look at the hardware."""

import dataclasses
import functools
import hashlib
import json
import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from qsweep.spec.file.document import Document, read_document
from qsweep.spec.file.model import Asha, Pbt, SweepSpec
from qsweep.spec.file.secrets import check_secrets
from qsweep.spec.file.space import Point, Space
from qsweep.spec.planning import soundness
from qsweep.spec.planning.agent_arguments import script_of, task_of
from qsweep.spec.planning.descriptions import Descriptions
from qsweep.spec.planning.methods import MethodPlan
from qsweep.spec.planning.objective import resolved_objective
from qsweep.spec.planning.size import Size
from qsweep.spec.trial import Phase, Trial
from qsweep.spec.user_code.listed_files import check_listed
from qsweep.spec.user_code.sources import beside
from qsweep_algos.envs.spec import EnvSpec
from qsweep_algos.metrics import Metric
from qsweep_algos.script.interpreter import versions_in
from qsweep_algos.validation import validated

Stored = Callable[[Any], Document | None]


class Plan:
    """`points` and `trials` lack those of Optuna, which proposes them as results come in.

    `stored` finds the stored sweep of a name. It resumes though it is past today's limits on size,
    or holds a secret. By default this is that sweep.
    """

    def __init__(self, source: Document, stored: Stored | None = None) -> None:
        self._make(source, stored)

    def _make(self, source: Document, stored: Stored | None) -> None:
        self.source = source
        self.document, self.text, self.folder = source.data, source.text, source.folder
        self._settled: dict[tuple[str, EnvSpec], dict[str, Any]] = {}  # see `inherit`
        with source.locating(), beside(self.folder):
            before = functools.partial(stored, self.document.get("name")) if stored else None
            if before:  # First, since another error might quote one.
                check_secrets(source, before)
            spec = validated(SweepSpec, self.document)
            soundness.check_methods(spec)
            self.methods = {name: MethodPlan(spec, name) for name in spec.method_names}
            self.spec = self._with_defaults(spec)
            soundness.check_spelling(source)
            soundness.check_search(self.spec, list(self.methods.values()))
            if before:
                soundness.check_size(self.spec, list(self.methods.values()), before)
            self._descriptions = Descriptions(self.spec, source)
            self.points = [p for m in self.methods.values() for p in m.points(spec.search.seed)]
            self.trials = [
                trial
                for index, point in enumerate(self.points)
                for env in spec.env
                for trial in self.trials_for(point, config_id(index), env, spec.seeds)
            ]
            self._doubts = list(soundness.doubts_on_methods(self.methods.values(), self.points))
            self._extremes = self._trials_at_extremes()
            self._try_the_test()
            self._descriptions.require(spec.objective.metric)
            objective = resolved_objective(self.spec, self.metrics[spec.objective.metric])
            self.spec = self.spec.model_copy(update={"objective": objective})

    @property
    def metrics(self) -> dict[str, Metric]:
        """That any trial has."""
        return self._descriptions.metrics

    @property
    def known_trials(self) -> list[Trial]:
        """With stand-ins for those that an adaptive search will make."""
        return [*self.trials, *self._extremes]

    @property
    def memory_bytes(self) -> int:
        """The most that a trial of any stage needs."""
        return self._descriptions.memory_bytes

    @property
    def needs_total_steps(self) -> str | None:
        """A setting whose schedule ends with the run."""
        return self._descriptions.needs_total_steps

    @property
    def notes(self) -> list[str]:
        """What the user should be told before it runs."""
        return [*self._descriptions.notes, *self._doubts]

    def random_returns(self, known: Mapping[str, float]) -> dict[str, float]:
        """By env, where a random policy can be played. Those `known` stay as they are."""
        with beside(self.folder, reload=False):
            new = [env for env in self.spec.every_env if env.label not in known]
            found = {env.label: self._descriptions.random_return(env) for env in new}
        return {**known, **{env: score for env, score in found.items() if score is not None}}

    @property
    def space(self) -> Space:
        """Under PBT, which has only one method."""
        (method,) = self.methods.values()
        return method.space

    @property
    def budgets(self) -> dict[str | None, int]:
        """How many configurations the search tries for each method."""
        planned = Counter(point.method for point in self.points)
        return {
            name: int(min(m.samples, m.space.most_points)) if m.is_adaptive else planned[name]
            for name, m in self.methods.items()
        }

    @property
    def trial_count(self) -> int:
        """Of the search, with those that Optuna has yet to propose."""
        return sum(n * self.spec.trials_per_configuration(m) for m, n in self.budgets.items())

    @property
    def size(self) -> Size:
        return Size(self.spec, sum(self.budgets.values()))

    @property
    def disk_bytes(self) -> int:
        """Roughly the most. A checkpoint holds no more than the trial has in memory."""
        checkpoints = sum(trial.memory_bytes for trial in self.trials)
        for name, method in self.methods.items():
            if method.is_adaptive:
                largest = max(t.memory_bytes for t in self._extremes if t.method == name)
                checkpoints += largest * method.samples * self.spec.trials_per_configuration(name)
        return self.size.disk_bytes(self.trial_count, len(self.metrics) + 1, checkpoints)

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

    def _trials_at_extremes(self) -> list[Trial]:
        """So that an adaptive search cannot walk into a bad value hours later."""
        is_pbt, trials = isinstance(self.spec.scheduler, Pbt), []
        for method in self.methods.values():
            for point in method.space.extremes() if method.is_adaptive or is_pbt else ():
                point.method = method.name
                if is_pbt:
                    soundness.check_mutable(method, point)
                for env in self.spec.env:
                    trials += self.trials_for(point, config_id(0), env, self.spec.seeds)[:1]
        return trials

    def _try_the_test(self) -> None:
        """Any configuration may be chosen, and must not be refused only when the search is over."""
        if self.spec.test:
            seeds = range(self.spec.most_seeds_per_trial)
            for trial in {(t.method, str(t.config)): t for t in self.known_trials}.values():
                point = Point(trial.config, trial.swept, trial.draws, method=trial.method)
                for env in self.spec.as_tested.env:
                    self.trials_for(point, trial.config_id, env, seeds, "confirm")

    def keep_defaults_of(self, release: str | None) -> None:
        """Those of the stored sweep, unless the file names a release itself."""
        if release and not self.spec.defaults_of:
            data = self.document | {"defaults_of": release}
            self._make(dataclasses.replace(self.source, data=data), None)

    def interpreter_versions(self) -> dict[str, dict[str, str]]:
        """By method, or "" for a file's only one: of each script that has a Python of its own."""
        task = task_of(self.spec, self.spec.env[0], self.spec.seeds, folder=self.folder)
        scripts = {name or "": m.method for name, m in self.methods.items() if m.method.command}
        pythons = {name: script_of(method).interpreter(task) for name, method in scripts.items()}
        return {name: versions_in(python) for name, python in pythons.items() if python}

    def inherit(self, stored: Iterable[Trial]) -> None:
        """From now on, new trials get the defaults that these stored ones had."""
        stored = list(stored)
        for trial in stored:
            settled = {name: trial.resolved[name] for name in trial.left_open}
            self._settled.setdefault((trial.config_id, trial.env), settled)
        with beside(self.folder, reload=False):
            for method in self.methods.values():
                method.inherit(t for t in stored if t.algorithm == method.algorithm)

    def trials_for(
        self,
        point: Point,
        config: str,
        env: EnvSpec,
        seeds: Sequence[int],
        phase: Phase = "search",
    ) -> list[Trial]:
        if not seeds:
            return []
        spec, method = self.spec, self.methods[point.method]
        settings = method.settings(point)
        size = spec.group_size(method.name) or len(seeds)
        groups = [tuple(seeds[first : first + size]) for first in range(0, len(seeds), size)]
        by_size = {len(group): group for group in groups}
        most = 1 if method.method.command else spec.most_seeds_per_trial
        if phase == "search" and most > min(size, len(spec.seeds)):
            # Tune reuses a worker only for an equal need, so every trial gets the largest.
            by_size.setdefault(most, tuple(range(most)))
        test = None if phase == "search" else spec.test
        steps = test.steps if test else None
        descriptions = {
            count: self._descriptions.describe(
                method, point, settings, env, group, steps or spec.steps
            )
            for count, group in by_size.items()
        }
        given = settings.model_dump(mode="json")
        settled = descriptions[len(groups[0])].resolved | self._settled.get((config, env), {})
        trials = []
        for group in groups:
            description = descriptions[len(group)]
            # The id names the work, so one trial's files can never be taken for another's.
            work = [method.algorithm, given, env.id, env.args, group, *[steps] * bool(test)]
            digest = hashlib.sha256(json.dumps(work, sort_keys=True).encode()).hexdigest()
            trials.append(
                Trial(
                    id=f"{config}-{digest[:8]}",
                    config_id=config,
                    label=point.label,
                    method=method.name,
                    algorithm=method.algorithm,
                    phase=phase,
                    held_out=bool(test),
                    steps=steps,
                    env=env,
                    seeds=group,
                    config=point.config,
                    resolved=given | settled,
                    left_open={n: given[n] for n, value in settled.items() if given[n] != value},
                    swept=point.swept,
                    draws=point.draws,
                    spared_by_optuna=method.spared_by_optuna,
                    verdict=description.verdict,
                    facts=description.facts,
                    notes=description.notes,
                    memory_bytes=description.memory_bytes,
                )
            )
        return trials


def plan_sweep(
    source: str | Path | Mapping[str, Any],
    overrides: Iterable[str] = (),
    stored: Stored = lambda _: None,
) -> Plan:
    plan = Plan(read_document(source, overrides), stored)
    with plan.source.locating():
        check_listed(plan.spec, plan.folder)
    return plan


def config_id(index: int) -> str:
    return f"c{index:03}"
