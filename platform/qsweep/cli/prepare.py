"""`qsweep init` and `qsweep check`: before a sweep is run."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from qsweep.cli.options import DEFAULT_STORAGE, Overrides, Storage, SweepFile
from qsweep.messages import say
from qsweep.shipped import shipped
from qsweep_algos.errors import InputError, suggestion

if TYPE_CHECKING:
    from qsweep.spec.plan import Plan


def init(
    example: Annotated[str, typer.Argument(help="One of those that --list shows.")] = "step_sizes",
    list_examples: Annotated[bool, typer.Option("--list", help="List the examples.")] = False,
) -> None:
    """Writes one of the shipped sweep files here."""
    examples = {path.stem: path for path in sorted(shipped("tune_configs").glob("*.yaml"))}
    if list_examples:
        width = max(map(len, examples))
        for name, path in examples.items():
            print(f"{name:{width}}  {path.read_text('utf-8').splitlines()[0].lstrip('# ')}")
        return
    name = example.removesuffix(".yaml").replace("-", "_")
    if name not in examples:
        raise InputError(f"unknown example {example!r}. {suggestion(name, examples)}")
    # An example's own module has its name.
    sources = sorted(examples[name].parent.glob(f"{name}.*"))
    for source in sources:
        if Path(source.name).exists():
            raise InputError(f"{source.name} exists already, and was left as it is")
    for source in sources:
        Path(source.name).write_bytes(source.read_bytes())
        print(source.name)
    say(f"Next: qsweep run {name}.yaml. `qsweep init --list` has more.")


def check(file: SweepFile, overrides: Overrides = None, storage: Storage = DEFAULT_STORAGE) -> None:
    """Validates a sweep file and prints its plan, without starting Ray."""
    from qsweep.engine.capacity import slots, this_machine, trial_need
    from qsweep.spec.plan import plan_sweep
    from qsweep.store.extension import extend
    from qsweep.store.folder import SweepFolder

    plan = plan_sweep(file, overrides or ())
    _print_plan(plan)
    need = trial_need(plan.spec.resources, plan.memory_bytes)
    folder = SweepFolder(storage, plan.spec.name)
    # Both are only warnings: the file may be meant for another machine or storage.
    try:
        room = slots(need, [this_machine(need)], "this machine")
        print(f"\nA trial needs {need}. This machine can run {room} at a time.")
        if folder.header:
            extend(plan, folder.header, list(folder.trials.values()))
            print(f"`qsweep run` will resume the sweep in {folder.files.location}.")
    except InputError as error:
        say(f"warning: `qsweep run` would refuse it here: {error}")


def _print_plan(plan: "Plan") -> None:
    from qsweep.ranking.wording import count

    spec = plan.spec
    configs = len(plan.points) or spec.search.samples or 0
    print(f"{spec.name}: {spec.algorithm} on {', '.join(env.label for env in spec.env)}")
    print(
        f"{count(len(plan.trials) or configs, 'trial')}: {count(configs, 'configuration')} on "
        f"{count(len(spec.env), 'env')}, with {count(len(spec.seeds), 'seed')} × "
        f"{count(spec.steps, 'step')}"
    )
    goal = {"min": "smallest", "max": "largest"}[str(spec.objective.mode)]
    summary = {"final": "final", "auc": "area under the curve of"}[spec.objective.summary]
    print(f"Objective: the {goal} {summary} {spec.objective.metric}")
    if spec.scheduler.kind != "none":
        options = spec.scheduler.model_dump(exclude={"kind"})
        print(f"Scheduler: {spec.scheduler.kind}, {json.dumps(options)}")
    print()
    if not plan.points:
        print("Optuna picks the configurations as results come in, from:")
        for domain in plan.space.domains:
            print(f"  {domain.name}: {domain.kind} {json.dumps(domain.values)}")
    for trial in {trial.config_id: trial for trial in plan.trials}.values():
        print(f"{trial.config_id}  {trial.label}")
        if trial.convergence:
            print(f"      {trial.convergence.label}: {trial.convergence.reason}")
