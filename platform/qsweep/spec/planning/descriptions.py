"""What is known of a sweep's trials before they run: asks each agent, and tries each env."""

import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from qsweep.spec.file.document import Document
from qsweep.spec.file.envs import env_place, lookalikes
from qsweep.spec.file.model import SweepSpec
from qsweep.spec.file.space import Point
from qsweep.spec.planning.agent_arguments import task_of
from qsweep.spec.planning.methods import MethodPlan
from qsweep_algos.agent import Description, Settings, Task
from qsweep_algos.catalog import undeclared_metrics
from qsweep_algos.envs.checks.dry_run import Findings, try_env
from qsweep_algos.envs.checks.random_return import random_return
from qsweep_algos.envs.exact.model import why_no_model
from qsweep_algos.envs.spec import EnvSpec, is_stock
from qsweep_algos.errors import InputError, suggestion
from qsweep_algos.metrics import Metric

_EXACT = ("q_error", "regret")
_MOST_TRIES = 8  # of one id with other arguments, since each takes a process


class Descriptions:
    def __init__(self, spec: SweepSpec, source: Document) -> None:
        self._spec, self._source = spec, source
        self.metrics: dict[str, Metric] = {}  # that any trial has
        self.memory_bytes = 0  # the most that a trial of any stage needs
        self.needs_total_steps: str | None = None  # a setting whose schedule ends with the run
        self.notes: dict[str, None] = {}  # in order, each once
        # For each method and env: the metrics that all its trials have, and a point of it.
        self._shared: dict[tuple[MethodPlan, EnvSpec], tuple[set[str], Point]] = {}
        self._env_notes: dict[tuple[MethodPlan, EnvSpec, bool], list[str]] = {}
        self._habits: dict[tuple[EnvSpec, bool, tuple[str, ...]], list[str]] = {}
        self._played: dict[EnvSpec, float | None] = {}  # a random policy's return
        self._tries: Counter[tuple[str, bool, tuple[str, ...]]] = Counter()

    def describe(
        self,
        method: MethodPlan,
        point: Point,
        settings: Settings,
        env: EnvSpec,
        seeds: tuple[int, ...],
        steps: int,
    ) -> Description:
        task = replace(self._task(env, seeds), total_steps=steps)
        with self._locating(method, point, env):
            if (key := (method, env, _is_masked(settings))) not in self._env_notes:
                self._env_notes[key] = _lookalike_notes(env) + self._try_env(method, settings, task)
            description = method.agent_type.describe(settings, task)
            self._check_schedules(settings, steps)
        self.needs_total_steps = description.needs_total_steps or self.needs_total_steps
        notes = (*method.notes, *self._env_notes[key], *description.notes)
        self.notes |= dict.fromkeys(notes)
        self._add(method, description.metrics)
        shared, _ = self._shared.setdefault((method, env), (set(description.metrics), point))
        shared.intersection_update(description.metrics)
        self.memory_bytes = max(self.memory_bytes, description.memory_bytes)
        return replace(description, notes=notes)

    def _try_env(self, method: MethodPlan, settings: Settings, task: Task) -> list[str]:
        env, masked = task.env, _is_masked(settings)
        if method.method.command:  # which makes its own env, perhaps in another Python
            return []
        if ":" in method.algorithm and not _is_known(env) and _runs_without(method, settings, task):
            return []
        # A bare id may be one that the module of the agent, or of a part of it, registers.
        imports = () if ":" in env.id else tuple(_modules([method.algorithm, method.config]))
        if (env, masked, imports) not in self._habits:
            self._tries[env.id, masked, imports] += 1
            is_due = self._tries[env.id, masked, imports] <= _MOST_TRIES
            found = try_env(env, masked, imports) if is_due else Findings([])
            self._habits[env, masked, imports] = found.notes
            self._played.setdefault(env, found.random_return)
        return self._habits[env, masked, imports]

    def random_return(self, env: EnvSpec) -> float | None:
        env = self._task(env, self._spec.seeds).env
        return random_return(env) if _is_known(env) and is_stock(env) else self._played.get(env)

    def _check_schedules(self, settings: Settings, steps: int) -> None:
        for name, schedule in settings.schedules().items():
            if schedule.needs_total_steps:
                self.needs_total_steps = name
            try:
                schedule.check(steps)
            except InputError as error:
                raise InputError(f"config.{name}: {error}", ("config", *name.split("."))) from None

    def require(self, name: str) -> None:
        """Refuses an objective that some trial lacks, and says which and why."""
        for (method, env), (shared, point) in self._shared.items():
            if name in shared:
                continue
            settings, task = method.settings(point), self._task(env, self._spec.seeds)
            with self._locating(method, point, env):
                found = undeclared_metrics(method.agent_type, settings, task)
            self.metrics = found | self.metrics
            shared.update(found)
            if name not in shared:
                cause = self._lack(name, method, settings, task)
                raise InputError(f"objective: {name!r} {cause}", ("objective", "metric"))

    def _lack(self, name: str, method: MethodPlan, settings: Settings, task: Task) -> str:
        usable = sorted(set.intersection(*(shared for shared, _ in self._shared.values())))
        who = f"method {method.name}" if method.name else method.algorithm
        if method.method.command:
            who = f"the script of {who}" if method.name else "the script"
            return f"is not among the `metrics` of {who}. Add {{{name}: the script's name for it}}."
        if name not in self.metrics and name not in _EXACT:
            return f"is unknown. {suggestion(name, usable)}"
        cause, masked = f"{who} does not report it on {task.env.label}", _is_masked(settings)
        if name in _EXACT and _is_known(task.env) and (why := why_no_model(task.env, masked)):
            cause = f"{task.env.label} has no exact model: {why.rstrip('.')}"
        elif name in _EXACT and ":" in method.algorithm:
            cause += ". An agent needs a `gamma` setting for that, and `q_values` for q_error"
        return f"does not exist for every env and setting here: {cause}. {suggestion('', usable)}"

    def _add(self, method: MethodPlan, metrics: dict[str, Metric]) -> None:
        """A script's words for a metric stand only where no algorithm has any."""
        self.metrics = metrics | self.metrics if method.method.command else self.metrics | metrics

    def _task(self, env: EnvSpec, seeds: tuple[int, ...]) -> Task:
        return task_of(self._spec, env, seeds, self._spec.resources.gpu, self._source.folder)

    @contextmanager
    def _locating(self, method: MethodPlan, point: Point, env: EnvSpec) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            spec, data = self._spec, self._source.data
            if error.key[:1] == ("env",) and env in spec.env:
                error.key = (*env_place(data["env"], spec.env.index(env)), *error.key[1:])
            elif error.key[:1] == ("env",):
                place = env_place(data["test"]["env"], spec.as_tested.env.index(env))
                error.key = ("test", *place, *error.key[1:])
            raise method.located(error, point) from None


def _is_masked(settings: Settings) -> bool:
    return getattr(settings, "action_mask", False) is True


def _lookalike_notes(env: EnvSpec) -> list[str]:
    return [
        f"{env.id} gets {{{kind}: [...]}} as its `{name}`. Only `grid_search` makes several envs"
        for name, kind in lookalikes(env.args)
    ]


def _modules(node: Any) -> list[str]:
    """Of each `module:Name` in it that has been imported, since that may register the env."""
    if isinstance(node, dict | list):
        children = node.values() if isinstance(node, dict) else node
        return [module for child in children for module in _modules(child)]
    module, colon, _ = node.partition(":") if isinstance(node, str) else ("", "", "")
    return [module] if colon and module in sys.modules else []


def _is_known(env: EnvSpec) -> bool:
    try:
        env.registration()
    except InputError:
        return False
    return True


def _runs_without(method: MethodPlan, settings: Settings, task: Task) -> bool:
    """A user's agent may bring its own simulator, and take `env` as a mere name."""
    try:
        return bool(undeclared_metrics(method.agent_type, settings, task))
    except InputError:
        return False
