"""A plan in words, as `qsweep check` prints it."""

import json
import shlex
from collections.abc import Iterator

from qsweep.engine.packs import PackPlanner
from qsweep.ranking.scores.scale import fixed_scale
from qsweep.ranking.text.notes import held_out, steps_until
from qsweep.ranking.text.wording import STATISTICS, count, some_of
from qsweep.spec.file.model import Asha, Objective, Pbt, SweepSpec
from qsweep.spec.file.space import brief
from qsweep.spec.planning.methods import MethodPlan
from qsweep.spec.planning.plan import Plan
from qsweep.spec.planning.steps import decision_steps, report_steps
from qsweep.spec.user_code.reads import MOST_KEPT_BYTES
from qsweep.spec.user_code.sources import known_files

_PACKS_SHOWN = 8


def plan_lines(plan: Plan) -> Iterator[str]:
    spec, methods = plan.spec, list(plan.methods.values())
    what = count(len(methods), "method") if spec.methods else _runs(methods[0])
    yield f"{spec.name}: {what} on {', '.join(env.label for env in spec.env)}"
    yield (
        f"{count(plan.trial_count, 'trial')}: {count(plan.size.configurations, 'configuration')} "
        f"on {count(len(spec.env), 'env')}, with {count(len(spec.seeds), 'seed')} × "
        f"{count(spec.steps, 'step')}"
    )
    scale = fixed_scale(spec.objective, [env.label for env in spec.env])
    aggregate = STATISTICS[scale.aggregate if scale else spec.objective.aggregate or "mean"]
    yield f"Objective: {_goal(spec.objective)}, by its {aggregate} over runs"
    yield from _scheduler(spec)
    yield from _later_stages(plan)
    budgets = plan.budgets
    for method in methods:
        yield ""
        if method.name:
            yield f"{method.name}: {_runs(method)}, {count(budgets[method.name], 'configuration')}"
        yield from _configurations(plan, method)
        yield from _encoders(plan, method)
    if len(set(budgets.values())) > 1:
        yield ""
        yield "The tuning budgets differ, which favours the methods that try more configurations."
    yield from _files(plan)


def _goal(objective: Objective) -> str:
    if objective.summary == "steps_to":
        return f"the fewest {steps_until(objective)}"
    summary = "final" if objective.summary == "final" else "area under the curve of"
    return f"the {'largest' if objective.sign > 0 else 'smallest'} {summary} {objective.metric}"


def _encoders(plan: Plan, method: MethodPlan) -> Iterator[str]:
    envs: dict[str, dict[str, None]] = {}
    for trial in plan.known_trials:
        if trial.method == method.name and "encoder" in trial.facts:
            envs.setdefault(trial.facts["encoder"], {})[trial.env.label] = None
    for encoder, labels in envs.items():
        yield f"Encoder: {encoder} on {', '.join(labels)}"


def pack_lines(
    plan: Plan, places: int, memory_bytes: float, gpu_bytes: float | None = None
) -> Iterator[str]:
    """Of the search, from its start. Nothing if each trial trains alone."""
    planner = PackPlanner(plan.spec, plan.folder, memory_bytes, gpu_bytes=gpu_bytes)
    packs = [pack for pack in planner.packs(plan.trials, places) if len(pack) > 1]
    if packs:
        packed = sum(map(len, packs))
        share = f"{packed:,}" + f" of the {len(plan.trials):,}" * (packed < len(plan.trials))
        yield f"{share} trials train in {count(len(packs), 'pack')}, each as one:"
    for pack in packs[:_PACKS_SHOWN]:
        seeds, names = sum(len(t.seeds) for t in pack), dict.fromkeys(t.config_id for t in pack)
        games = len({trial.env for trial in pack})
        envs = pack[0].env.label if games == 1 else f"{games} games"
        yield f"  {seeds} seeds on {envs}: {some_of([*names], 12)}"
    if len(packs) > _PACKS_SHOWN:
        yield f"  and {len(packs) - _PACKS_SHOWN:,} more"
    if (suggestions := planner.suggestions(plan, places)) > 1:
        yield f"Optuna proposes {suggestions} configurations at a time, which train in packs."


def _files(plan: Plan) -> Iterator[str]:
    copied, others = known_files(plan)
    large = [name for name, path in copied.items() if path.stat().st_size > MOST_KEPT_BYTES]
    if copied or others:
        yield ""
    if names := [name for name in copied if name not in large]:
        yield f"Copied into the sweep, for whoever is handed it: {', '.join(names)}"
    if large:
        yield f"Too large to copy, and known by digest alone: {', '.join(large)}"
    if others:
        yield f"Known by digest alone, unless listed under `files`: {', '.join(others)}"


def _runs(method: MethodPlan) -> str:
    return shlex.join(method.method.command) if method.method.command else method.algorithm


def _scheduler(spec: SweepSpec) -> Iterator[str]:
    match spec.scheduler:
        case Asha(reduction_factor=factor):
            rungs = "; ".join(f"{step:,}" for step in decision_steps(spec, report_steps(spec)))
            whose = "each method's" if spec.methods else "the"
            yield f"ASHA: keeps the best 1/{factor:g} of {whose} configurations at steps {rungs}"
        case Pbt(interval_steps=steps, quantile=share):
            yield f"PBT: every {steps:,} steps, the worst {100 * share:g}% copy one of the best"


def _later_stages(plan: Plan) -> Iterator[str]:
    spec, size = plan.spec, plan.size
    has_methods, seeds = len(plan.methods) > 1, count(spec.confirm_seeds, "fresh seed")
    is_owed = (spec.test or max(plan.budgets.values()) > 1) and not spec.until
    if has_methods and (spec.confirm or is_owed):
        decide = "" if spec.until else ", and those alone decide between methods"
        yield f"Then: each method's best runs on {seeds}{decide}"
    elif spec.confirm_top:
        yield f"Then: the best {min(spec.confirm_top, size.configurations)} run on {seeds}"
    if until := spec.until:
        entrants = "each method's best" if has_methods else "the configurations"
        close = f", or none is more than {brief(until.within)} better" if until.within else ""
        end = f"one wins{close}"
        if spec.baseline:
            close = f", or within {brief(until.within)} of it" if until.within else ""
            end = f"each is better or worse than {spec.baseline}{close}"
        yield (
            f"Then: a race of {entrants} on fresh seeds, until {end}. "
            f"At most {count(until.max_seeds, 'seed')} each, {count(size.race_runs, 'run')} in all"
        )
    yield from held_out(spec)
    if spec.baseline:
        yield f"Each method is set against the baseline, {spec.baseline}."


def _configurations(plan: Plan, method: MethodPlan) -> Iterator[str]:
    if method.is_adaptive:
        yield "Optuna picks the configurations as results come in, from:"
        for domain in method.space.domains:
            yield f"  {domain.name}: {domain.kind} {json.dumps(domain.values)}"
    for trial in {t.config_id: t for t in plan.trials if t.method == method.name}.values():
        yield f"{trial.config_id}  {trial.label}"
        if trial.convergence:
            yield f"      {trial.convergence.label}: {trial.convergence.reason}"
