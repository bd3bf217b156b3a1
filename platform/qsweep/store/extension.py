"""Compares a plan with the stored sweep of its name: the same, an extension, or another sweep."""

import contextlib
import json
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from qsweep.spec.file.document import Document
from qsweep.spec.file.model import NAME_PATTERN, NoScheduler, SweepSpec
from qsweep.spec.file.space import Point, brief, flattened
from qsweep.spec.planning.agent_arguments import agent_config, task_of
from qsweep.spec.planning.methods import MethodPlan
from qsweep.spec.planning.plan import Plan, Stored, config_id
from qsweep.spec.planning.steps import report_steps
from qsweep.spec.trial import Trial
from qsweep.spec.user_code.sources import beside, table_digests
from qsweep.store.folder import SweepFolder
from qsweep.store.record import Header, TrialRecord
from qsweep_algos.catalog import SCRIPT
from qsweep_algos.errors import InputError
from qsweep_algos.evaluation import evaluation_rules

Kept = dict[str | None, dict[str, list[Trial]]]
"""By method and by today's identity: the stored trials of a configuration."""


@dataclass
class Extension:
    spec: SweepSpec
    report_steps: list[int]
    trials: list[Trial]  # the new ones, and stored ones that the wider sweep labels differently
    retired: list[str] = field(default_factory=list)  # the stored configurations that it lacks


class _ObstacleError(Exception):
    """Why the plan is another sweep."""


def stored_in(storage: str | Path) -> Stored:
    """For `plan_sweep`, which asks before it has checked the name."""

    def stored(name: Any) -> Document | None:
        is_name = isinstance(name, str) and re.fullmatch(NAME_PATTERN, name)
        header = SweepFolder(storage, name).header if is_name else None
        return Document(header.document, header.text, Path(header.folder)) if header else None

    return stored


def extend(plan: Plan, folder: SweepFolder) -> Extension:
    if (header := folder.header) is None:
        return Extension(plan.spec, report_steps(plan.spec), plan.trials)
    plan.keep_defaults_of(header.spec.defaults_of)
    spec = _with_stored_defaults(plan, header)
    try:
        with beside(plan.folder):
            stored = [*folder.trials.values(), *folder.retired.values()]
            _check_protocol(plan, spec, header, stored)
            plan.inherit(stored)
            kept = _kept(plan, folder)
            trials = _trials(plan, kept, next_config_index(stored))
    except _ObstacleError as reason:
        lines = [
            f"the sweep {spec.name!r} is stored with other contents: {reason}.",
            *_differences(header.document, plan.document),
            "A sweep can gain seeds, steps, envs, samples and `until`, gain or lose methods "
            "and grid points, and change its `test` and `baseline`. To start another, add "
            "--set name=NEW-NAME.",
        ]
        raise InputError("\n".join(lines)) from None
    later = [step for step in report_steps(spec) if step > header.spec.steps]
    staying = {own[0].config_id for known in kept.values() for own in known.values()}
    retired = sorted({trial.config_id for trial in stored} - staying)
    return Extension(spec, header.report_steps + later, trials, retired)


def _with_stored_defaults(plan: Plan, header: Header) -> SweepSpec:
    spec, old = plan.spec, header.spec
    if plan.document.get("scheduler") == header.document.get("scheduler"):
        # Its default steps were derived from the first run's length.
        spec = spec.model_copy(update={"scheduler": old.scheduler})
    if plan.document.get("evaluation", {}).get("spacing") is None:
        # Its default was derived from the first run's algorithms.
        evaluation = spec.evaluation.model_copy(update={"spacing": old.evaluation.spacing})
        spec = spec.model_copy(update={"evaluation": evaluation})
    return spec


def _check_protocol(plan: Plan, new: SweepSpec, header: Header, stored: list[Trial]) -> None:
    """All that the methods share."""
    old, fresh = header.spec, {s for t in stored if t.phase != "search" for s in t.seeds}
    is_longer, scheduler = new.steps > old.steps, new.scheduler.kind.upper()
    is_scheduled = not isinstance(new.scheduler, NoScheduler)
    obstacles = {
        "`objective` changed": not _is_same_objective(old, new),
        "`defaults_of` changed": old.defaults_of != new.defaults_of,
        "`scheduler` changed": old.scheduler != new.scheduler,
        "`evaluation` changed": not _is_same_evaluation(old, new, plan.folder, stored),
        "`search` changed": old.search.seed != new.search.seed
        or old.search.method not in (new.search.method, "grid"),  # A new method may sample.
        "there are fewer samples": (new.search.samples or 0) < (old.search.samples or 0),
        "there are fewer steps": new.steps < old.steps,
        f"the schedule of `{plan.needs_total_steps}` ends with the run, so `steps` is fixed": (
            is_longer and plan.needs_total_steps
        ),
        "a script cannot go on from where it ended, so `steps` is fixed": is_longer
        and any(old.method(name).command for name in old.method_names),
        "an env was changed or removed": not set(old.env) <= set(new.env),
        "a seed was removed": not set(old.seeds) <= set(new.seeds),
        "a new seed has already served to confirm or race the leaders": fresh & set(new.seeds),
        f"{scheduler} made its decisions on the old seeds": is_scheduled and old.seeds != new.seeds,
        f"{scheduler} made its decisions on the old envs": is_scheduled
        and set(old.env) != set(new.env),
    }
    for name, digest in table_digests(plan).items():
        obstacles[f"the file {name} changed"] = header.tables.get(name, digest) != digest
    for reason, holds in obstacles.items():
        if holds:
            raise _ObstacleError(reason)


def _is_same_evaluation(old: SweepSpec, new: SweepSpec, folder: Path, stored: list[Trial]) -> bool:
    """The cap that has been in force may be written out."""
    uncapped = new.evaluation.model_copy(update={"max_episode_steps": None})
    if old.evaluation == new.evaluation or old.evaluation != uncapped:
        return old.evaluation == new.evaluation
    played = {
        (t.env, t.resolved.get("action_mask") is True) for t in stored if t.algorithm != SCRIPT
    }
    for env, masked in played:
        tasks = (task_of(spec, env, (0,), folder=folder) for spec in (old, new))
        if len({evaluation_rules(task.env, task.evaluation, masked).cap for task in tasks}) > 1:
            return False
    return True


def _is_same_objective(old: SweepSpec, new: SweepSpec) -> bool:
    """How scores are weighed and aggregated may change, since every run's own score stays."""
    envs = [env.label for env in old.every_env if env in (*old.env, *new.every_env)]
    pairs = ((old.objective.on(env), new.objective.on(env)) for env in envs)
    return all(before.scoring == after.scoring for before, after in pairs)


def _kept(plan: Plan, folder: SweepFolder) -> Kept:
    """The stored configurations that the plan still has, or has again."""
    old, stored = folder.current.spec, list(folder.trials.values())
    kept: Kept = defaultdict(dict)
    for name in old.method_names:
        own = [trial for trial in stored if trial.method == name]
        if name is None or name in plan.methods:
            method, configurations = _successor(plan, folder, name, own)
            kept[method.name] = configurations
            continue
        for method in plan.methods.values():
            is_twin = (method.method, method.config) == (old.method(name), _config_of(old, name))
            if is_twin and method.name not in old.method_names:
                raise _ObstacleError(f"the method {name} was renamed")
    for own in _by_configuration(folder.retired.values()):
        if own[0].method in plan.methods and _runs_the_same(
            method := plan.methods[own[0].method], own[0]
        ):
            with contextlib.suppress(InputError):
                key = method.identity(point_of(own[0]))
                if key in _planned(plan, method) or (method.is_adaptive and own[0].draws):
                    kept[method.name].setdefault(key, own)
    if not any(kept.values()) and not _all_broken(folder, stored):
        raise _ObstacleError("none of its configurations is left")
    return kept


def _config_of(spec: SweepSpec, name: str | None) -> dict[str, Any]:
    return spec.config | spec.method(name).config


def _runs_the_same(method: MethodPlan, trial: Trial) -> bool:
    asked = agent_config(method.method, trial.resolved.get("values", {}))
    is_same_script = not method.method.command or asked == trial.resolved
    return is_same_script and trial.algorithm == method.algorithm


def _by_configuration(trials: Iterable[Trial]) -> list[list[Trial]]:
    by_id = defaultdict(list)
    for trial in trials:
        by_id[trial.config_id].append(trial)
    return list(by_id.values())


def _is_broken(stored: TrialRecord) -> bool:
    return stored.status == "failed" or bool(np.any(stored.values.get("diverged", 0)))


def _all_broken(folder: SweepFolder, trials: list[Trial]) -> bool:
    """Whether each of their configurations failed or diverged, which other settings may mend."""
    return all(
        any(_is_broken(folder.read_trial(trial.id, None)) for trial in own)
        for own in _by_configuration(trials)
    )


def _trials(plan: Plan, kept: Kept, count: int) -> list[Trial]:
    """`count` is the number that the next new configuration gets."""
    added = []
    for method in plan.methods.values():
        known = kept[method.name]
        points = _planned(plan, method)
        if method.is_adaptive:
            points = {
                key: replace(point_of(own[0]), method=method.name) for key, own in known.items()
            }
        elif plan.spec.scheduler.kind == "pbt" and known and known.keys() != points.keys():
            raise _ObstacleError("PBT's population cannot grow midway")
        for key, point in points.items():
            own = known.get(key, [])
            config = own[0].config_id if own else config_id(count)
            count += not own
            shown: dict[str, Any] = {"label": point.label, "swept": point.swept}
            shown |= {"method": method.name, "spared_by_optuna": method.spared_by_optuna}
            added += [
                trial.model_copy(update=shown)
                for trial in own
                if any(getattr(trial, name) != shown[name] for name in shown.keys() - {"label"})
            ]
            done = {(trial.env, seed) for trial in own for seed in trial.seeds}
            for env in plan.spec.env:
                seeds = [seed for seed in plan.spec.seeds if (env, seed) not in done]
                added += plan.trials_for(point, config, env, seeds)
    return added


def _planned(plan: Plan, method: MethodPlan) -> dict[str, Point]:
    return {method.identity(p): p for p in plan.points if p.method == method.name}


def _successor(
    plan: Plan, folder: SweepFolder, name: str | None, stored: list[Trial]
) -> tuple[MethodPlan, dict[str, list[Trial]]]:
    """The method that goes on from a stored one, and the stored trials of its configurations.

    A sweep that had no `methods` goes on as the first of them that has all its configurations.
    """
    old = folder.current.spec
    before, reasons = old.method(name), []
    for method in plan.methods.values() if name is None else [plan.methods[name]]:
        changed = [
            key
            for key in ("algorithm", "command", "metrics", "python", "environment")
            if getattr(before, key) != getattr(method.method, key)
        ]
        try:
            if changed and not (stored and _all_broken(folder, stored)):
                raise _ObstacleError(f"`{changed[0]}` changed")
            found = {} if changed else _configurations(plan, method, MethodPlan(old, name), stored)
            staying = {own[0].config_id for own in found.values()}
            gone = [trial for trial in stored if trial.config_id not in staying]
            # A scheduler's decisions rest on those that are gone.
            may_shrink = found and method.name == name and old.scheduler.kind == "none"
            if gone and not may_shrink and not _all_broken(folder, gone):
                raise _ObstacleError("a configuration was changed or removed")
            return method, found
        except _ObstacleError as reason:
            reasons.append(
                f"for the method {method.name}, {reason}" if method.name else f"{reason}"
            )
    if len(reasons) > 1:
        raise _ObstacleError(f"no method goes on from what has run ({'; '.join(reasons)})")
    raise _ObstacleError(reasons[0])


def _configurations(
    plan: Plan, method: MethodPlan, before: MethodPlan, stored: list[Trial]
) -> dict[str, list[Trial]]:
    planned = _planned(plan, method)
    added = {key: value for key, value in method.config.items() if key not in before.config}
    if method.is_adaptive != before.is_adaptive or (
        method.is_adaptive and method.config != before.config | added
    ):
        raise _ObstacleError("`config` changed")
    found = {}
    for trials in _by_configuration(stored):
        point = point_of(trials[0])
        try:
            # Under today's settings, which may have keys that the stored sweep's release lacked.
            key = method.identity(point)
            # Optuna's space may gain only what says the same again, such as an old default.
            is_kept = key in planned or (
                method.is_adaptive and key == method.identity(Point(point.config | added))
            )
            changes = {} if is_kept else method.changed_defaults(point)
        except InputError:
            is_kept, changes = False, {}
        for name, (then, now) in changes.items():
            if name not in method.config and name not in method.inherited:
                raise _ObstacleError(
                    f"the default of `{name}` was {brief(then)} and is now {brief(now)}. "
                    "Write the old value under `config` to go on"
                )
        if is_kept:
            found[key] = trials
        elif method.is_adaptive:
            raise _ObstacleError("`config` changed")
    return found


def point_of(trial: Trial) -> Point:
    return Point(trial.config, trial.swept, trial.draws, method=trial.method, stored=trial.settings)


def next_config_index(trials: list[Trial]) -> int:
    return max((int(trial.config_id[1:]) + 1 for trial in trials), default=0)


def _differences(old: dict[str, Any], new: dict[str, Any]) -> list[str]:
    before, after = flattened(old), flattened(new)

    def shown(values: dict[str, Any], key: str) -> str:
        return f"{json.dumps(values[key]):.200}" if key in values else "(not set)"

    return [
        f"  {key}: {shown(before, key)} -> {shown(after, key)}"
        for key in before | after
        if before.get(key) != after.get(key)
    ]
