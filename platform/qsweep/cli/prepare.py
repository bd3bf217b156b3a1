"""`qsweep init` and `qsweep check`: before a sweep is run."""

import math
import re
import shutil
from pathlib import Path
from typing import Annotated

import typer

from qsweep.cli.options import DEFAULT_STORAGE, Overrides, Storage, SweepFile
from qsweep.messages import say, size
from qsweep.shipped import shipped
from qsweep_algos.errors import InputError, suggestion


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
    sources = _files_of(examples[name])
    for source in sources:  # Examples may share a module.
        if Path(source.name).exists() and (
            source == examples[name] or Path(source.name).read_bytes() != source.read_bytes()
        ):
            raise InputError(f"{source.name} exists already, and was left as it is")
    for source in sources:
        Path(source.name).write_bytes(source.read_bytes())
        print(source.name)
    say(f"Next: qsweep run {name}.yaml. `qsweep init --list` has more.")


def _files_of(example: Path) -> list[Path]:
    """The sweep file, the files of its name, and the modules and scripts that it names."""
    modules = re.findall(r"(\w+)(?::[A-Za-z_]|\.py\b)", example.read_text("utf-8"))
    named = {example.with_name(f"{module}.py") for module in modules}
    return sorted({*example.parent.glob(f"{example.stem}.*"), *filter(Path.exists, named)})


def check(
    file: SweepFile,
    overrides: Overrides = None,
    storage: Storage = DEFAULT_STORAGE,
    time: Annotated[
        bool,
        typer.Option("--time", help="Train each method briefly, and say what it will all cost."),
    ] = False,
) -> None:
    """Validates a sweep file, tries your envs and agents, and prints the plan, without Ray."""
    from qsweep.cli.plan_text import pack_lines, plan_lines
    from qsweep.engine.capacity import gpu_pack_bytes, pack_bytes, slots, this_machine, trial_need
    from qsweep.engine.stored_plan import preview
    from qsweep.ranking.text.wording import count
    from qsweep.ranking.verdict.foresight import notes_before_training
    from qsweep.spec.planning.plan import plan_sweep
    from qsweep.spec.planning.resuming import try_resuming
    from qsweep.store.extension import extend, stored_in
    from qsweep.store.folder import SweepFolder

    plan = plan_sweep(file, overrides or (), stored_in(storage))
    notes = [*notes_before_training(plan), *try_resuming(plan)]
    print("\n".join(plan_lines(plan)))
    for note in notes:
        say(f"note: {note}")
    need = trial_need(plan.spec.resources, plan.memory_bytes)
    folder = SweepFolder(storage, plan.spec.name)
    print(f"\nThe sweep will need up to about {size(plan.disk_bytes)} of disk, before compression.")
    # These are only warnings: the file may be meant for another machine or storage.
    if (free := _free_bytes(folder.files.location)) < plan.disk_bytes:
        say(f"warning: {folder.storage.location} has only {size(int(free))} free")
    try:
        folder.check_is_free()
        room = slots(need, [machine := this_machine(need)], "this machine")
        print(f"A trial needs {need}. This machine can run {room} at a time.")
        places = min(room, plan.spec.max_concurrent or room)
        for line in pack_lines(plan, places, pack_bytes(machine, places), gpu_pack_bytes(need)):
            print(line)
        if folder.header:
            trials = extend(plan, folder).trials
            added = sum(trial.id not in folder.trials for trial in trials)
            more = f", and add {count(added, 'trial')}" if added else ""
            print(f"`qsweep run` will resume the sweep in {folder.files.location}{more}.")
        if plan.spec.reuse:
            _, reuse, owed = preview(plan, folder)
            for line in reuse.summary(owed):
                print(line)
    except InputError as error:
        if time:
            raise InputError(f"it cannot be timed, since it cannot run here: {error}") from None
        say(f"warning: `qsweep run` would refuse it here: {error}")
    if time:
        from qsweep.cli.cost_text import cost_lines
        from qsweep.engine.cost import cost_of

        say("Training each method briefly. Nothing is stored.")
        print("", *cost_lines(cost_of(plan, folder)), sep="\n")


def _free_bytes(location: str) -> float:
    if "://" in location:
        return math.inf
    path = Path(location).absolute()
    return shutil.disk_usage(next(filter(Path.exists, (path, *path.parents)))).free
