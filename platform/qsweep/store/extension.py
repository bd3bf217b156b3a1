"""Compares a plan with the stored sweep of its name: the same, an extension, or another sweep."""

import json
import re
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from qsweep.spec.document import Document
from qsweep.spec.methods import MethodPlan
from qsweep.spec.model import NAME_PATTERN, NoScheduler, Objective, SweepSpec
from qsweep.spec.plan import Plan, Stored, config_id
from qsweep.spec.sources import beside, table_digests
from qsweep.spec.space import Point, brief, flattened
from qsweep.spec.steps import report_steps
from qsweep.spec.trial import Trial
from qsweep.store.folder import SweepFolder
from qsweep.store.record import Header
from qsweep_algos.errors import InputError


@dataclass
class Extension:
    spec: SweepSpec
    report_steps: list[int]
    trials: list[Trial]  # the new ones, and stored ones that the wider sweep labels differently


class _ObstacleError(Exception):
    """Why the plan is another sweep."""


def stored_in(storage: str | Path) -> Stored:
    """For `plan_sweep`, which asks before it has checked the name."""

    def stored(name: Any) -> Document | None:
        is_name = isinstance(name, str) and re.fullmatch(NAME_PATTERN, name)
        header = SweepFolder(storage, name).header if is_name else None
        return Document(header.document, header.text, Path(header.folder)) if header else None

    return stored


def extend(plan: Plan, header: Header | None, stored: list[Trial]) -> Extension:
    if header is None:
        return Extension(plan.spec, report_steps(plan.spec), plan.trials)
    spec = _with_stored_defaults(plan, header)
    try:
        with beside(plan.folder):
            _check_protocol(plan, spec, header, stored)
            trials = _trials(plan, header.spec, stored)
    except _ObstacleError as reason:
        lines = [
            f"the sweep {spec.name!r} is stored with other contents: {reason}.",
            *_differences(header.document, plan.document),
            "Only more seeds, steps, envs, methods, grid points or samples, or `until`, extend a "
            "sweep. To start another, add --set name=NEW-NAME.",
        ]
        raise InputError("\n".join(lines)) from None
    later = [step for step in report_steps(spec) if step > header.spec.steps]
    return Extension(spec, header.report_steps + later, trials)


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
        "`objective` changed": not _is_same_objective(old.objective, new.objective),
        "`scheduler` changed": old.scheduler != new.scheduler,
        "`evaluation` changed": old.evaluation != new.evaluation,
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


def _is_same_objective(old: Objective, new: Objective) -> bool:
    """A table of scales may gain the entries of new envs."""
    if isinstance(old.normalise, dict) and isinstance(new.normalise, dict):
        kept = {env: ends for env, ends in new.normalise.items() if env in old.normalise}
        new = new.model_copy(update={"normalise": kept})
    return old == new


def _trials(plan: Plan, old: SweepSpec, stored: list[Trial]) -> list[Trial]:
    plan.inherit(t.model_copy(update={"algorithm": old.algorithm_of(t)}) for t in stored)
    kept: dict[str | None, dict[str, list[Trial]]] = defaultdict(dict)  # by today's identity
    for name in old.method_names:
        method, configurations = _successor(
            plan, old, name, [t for t in stored if t.method == name]
        )
        kept[method.name] = configurations
    count, added = next_config_index(stored), []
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
    plan: Plan, old: SweepSpec, name: str | None, stored: list[Trial]
) -> tuple[MethodPlan, dict[str, list[Trial]]]:
    """The method that goes on from a stored one, and the stored trials of its configurations.

    A sweep that had no `methods` goes on as the first of them that has all its configurations.
    """
    if name is not None and name not in plan.methods:
        raise _ObstacleError(f"the method {name} was renamed or removed")
    before, reasons = old.method(name), []
    for method in plan.methods.values() if name is None else [plan.methods[name]]:
        changed = [
            key
            for key in ("algorithm", "command", "metrics")
            if getattr(before, key) != getattr(method.method, key)
        ]
        try:
            if changed:
                raise _ObstacleError(f"`{changed[0]}` changed")
            return method, _configurations(plan, method, MethodPlan(old, name), stored)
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
    by_id = defaultdict(list)
    for trial in stored:
        by_id[trial.config_id].append(trial)
    planned = _planned(plan, method)
    added = {key: value for key, value in method.config.items() if key not in before.config}
    if method.is_adaptive != before.is_adaptive or (
        method.is_adaptive and method.config != before.config | added
    ):
        raise _ObstacleError("`config` changed")
    found = {}
    for trials in by_id.values():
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
        if not is_kept:
            gone = "a configuration was changed or removed"
            raise _ObstacleError("`config` changed" if method.is_adaptive else gone)
        found[key] = trials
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
