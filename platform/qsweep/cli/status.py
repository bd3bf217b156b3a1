"""`qsweep status` and `qsweep results`: what a storage holds."""

import sys
from collections import Counter
from typing import TYPE_CHECKING, Annotated

import typer

from qsweep.cli.options import DEFAULT_STORAGE, Storage, SweepName
from qsweep.messages import say
from qsweep_algos.errors import InputError

if TYPE_CHECKING:
    from qsweep.store.record import SweepRecord


def status(
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="A sweep.")] = None,
    storage: Storage = DEFAULT_STORAGE,
) -> None:
    """Lists the sweeps, or shows one's progress and leaderboard."""
    from qsweep.report.terminal import print_leaderboard
    from qsweep.store.folder import SweepFolder, sweep_names

    if name is not None:
        record = SweepFolder.open(storage, name).read()
        print(f"{name}: {_progress(record)}\n")
        print_leaderboard(record)
        return
    names = sweep_names(storage)
    if not names:
        say(f"No sweeps in {storage}. `qsweep init` writes one to start from.")
    for each in names:
        try:
            summary = _progress(SweepFolder.open(storage, each).read())
        except InputError as error:
            summary = str(error)
        print(f"{each:{max(map(len, names))}}  {summary}")


def _progress(record: "SweepRecord") -> str:
    counts = Counter(trial.status for trial in record.trials)
    trials = ", ".join(f"{count} {status}" for status, count in counts.items())
    summary = (
        f"{record.status}; {', '.join(record.spec.algorithms)}; trials: {trials or 'none yet'}"
    )
    if record.status in ("running", "interrupted") and record.trials:
        total = record.spec.steps
        done = sum(total if t.status == "pruned" else t.steps.max(initial=0) for t in record.trials)
        summary += f"; {done / total / len(record.trials):.0%} of their steps evaluated"
    return summary


def results(
    name: SweepName,
    final: Annotated[bool, typer.Option("--final", help="Only each trial's last step.")] = False,
    storage: Storage = DEFAULT_STORAGE,
) -> None:
    """Prints CSV: a row for each configuration, env, seed and step."""
    from qsweep.store.folder import SweepFolder
    from qsweep.store.results import results_frame, write_csv

    write_csv(results_frame(SweepFolder.open(storage, name).read().trials, final=final), sys.stdout)
