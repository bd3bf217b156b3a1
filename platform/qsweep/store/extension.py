"""Compares a plan with the stored sweep of its name: the same, an extension, or another sweep."""

import contextlib
import json
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from qsweep.spec.building import changed_defaults
from qsweep.spec.model import NoScheduler, SweepSpec
from qsweep.spec.plan import Plan, config_id
from qsweep.spec.sources import beside, table_digests
from qsweep.spec.space import Point, brief, flattened
from qsweep.spec.steps import report_steps
from qsweep.spec.trial import Trial
from qsweep.store.record import Header
from qsweep_algos.errors import InputError


@dataclass
class Extension:
    spec: SweepSpec
    report_steps: list[int]
    trials: list[Trial]  # the new ones, and stored ones that the wider sweep labels differently


def extend(plan: Plan, header: Header | None, stored: list[Trial]) -> Extension:
    if header is None:
        return Extension(plan.spec, report_steps(plan.spec), plan.trials)
    spec = plan.spec
    if plan.document.get("scheduler") == header.document.get("scheduler"):
        # Its default steps were derived from the first run's length.
        spec = spec.model_copy(update={"scheduler": header.spec.scheduler})
    with beside(plan.folder):
        reason = _obstacle(plan, spec, header, stored)
        if reason is None:
            later = [step for step in report_steps(spec) if step > header.spec.steps]
            return Extension(spec, header.report_steps + later, _trials(plan, stored))
    raise InputError(
        "\n".join(
            [
                f"the sweep {spec.name!r} is stored with other contents: {reason}.",
                *_differences(header.document, plan.document),
                "Only more seeds, steps, envs, grid points or samples extend a sweep. "
                "To start another, add --set name=NEW-NAME.",
            ]
        )
    )


def _obstacle(plan: Plan, new: SweepSpec, header: Header, stored: list[Trial]) -> str | None:
    old = header.spec
    for key in ("algorithm", "objective", "scheduler", "evaluation"):
        if getattr(old, key) != getattr(new, key):
            return f"`{key}` changed"
    if (old.search.method, old.search.seed) != (new.search.method, new.search.seed):
        return "`search` changed"
    if (new.search.samples or 0) < (old.search.samples or 0):
        return "there are fewer samples"
    if new.steps < old.steps:
        return "there are fewer steps"
    if new.steps > old.steps and plan.needs_total_steps:
        return f"the schedule of `{plan.needs_total_steps}` ends with the run, so `steps` is fixed"
    if not set(old.env) <= set(new.env):
        return "an env was changed or removed"
    if not set(old.seeds) <= set(new.seeds):
        return "a seed was removed"
    if any(set(trial.seeds) & set(new.seeds) for trial in stored if trial.phase != "search"):
        return "a new seed has already served to confirm the leaders"
    if old.seeds != new.seeds and not isinstance(new.scheduler, NoScheduler):
        return f"{new.scheduler.kind.upper()} made its decisions on the old seeds"
    for name, digest in table_digests(plan).items():
        if header.tables.get(name, digest) != digest:
            return f"the file {name} changed"
    for trial in {trial.config_id: trial for trial in stored}.values():
        settings_type = plan.methods[trial.method].agent_type.settings_type
        with contextlib.suppress(InputError):  # then its configuration is gone, as is found below
            for name, (then, now) in changed_defaults(
                settings_type, trial.config, trial.resolved
            ).items():
                if name not in new.config:
                    return (
                        f"the default of `{name}` was {brief(then)} and is now {brief(now)}. "
                        "Write the old value under `config` to go on"
                    )
    if new.search.method == "optuna":
        return "`config` changed" if old.config != new.config else None
    planned = {_key(plan, point) for point in plan.points}
    known = {_identity(plan, trial) for trial in stored}
    if not known <= planned:
        return "a configuration was changed or removed"
    if new.scheduler.kind == "pbt" and known and known != planned:
        return "PBT's population cannot grow midway"
    return None


def _key(plan: Plan, point: Point) -> str:
    return f"{point.method}:{plan.methods[point.method].identity(point)}"


def _identity(plan: Plan, trial: Trial) -> str:
    """Under today's settings, which may have keys that the stored sweep's release lacked."""
    try:
        return _key(plan, point_of(trial))
    except InputError:
        return trial.id


def _trials(plan: Plan, stored: list[Trial]) -> list[Trial]:
    by_identity: dict[str, list[Trial]] = defaultdict(list)
    for trial in stored:
        by_identity[_identity(plan, trial)].append(trial)
    points = plan.points or [point_of(trials[0]) for trials in by_identity.values()]
    count = next_config_index(stored)
    added = []
    for point in points:
        own = by_identity[_key(plan, point)]
        config = own[0].config_id if own else config_id(count)
        count += not own
        shown = {"label": point.label, "swept": point.swept}
        added += [trial.model_copy(update=shown) for trial in own if trial.swept != point.swept]
        for env in plan.spec.env:
            done = {seed for trial in own if trial.env == env for seed in trial.seeds}
            seeds = [seed for seed in plan.spec.seeds if seed not in done]
            added += plan.trials_for(point, config, env, seeds)
    return added


def point_of(trial: Trial) -> Point:
    return Point(
        trial.config, trial.swept, trial.draws, method=trial.method, resolved=trial.resolved
    )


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
