"""`qsweep status` and `qsweep results`: what a storage holds."""

import json
import sys
import time
from collections import Counter
from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated

import typer

from qsweep.cli.options import DEFAULT_STORAGE, AsJson, Storage, SweepName
from qsweep.messages import duration, say, size
from qsweep_algos.errors import InputError

if TYPE_CHECKING:
    from qsweep.store.disk import Sizes
    from qsweep.store.folder import SweepFolder
    from qsweep.store.record import SweepRecord


def status(
    name: Annotated[
        str | None, typer.Argument(metavar="[NAME]", help="A sweep, or the path of its folder.")
    ] = None,
    storage: Storage = DEFAULT_STORAGE,
    trials: Annotated[
        bool, typer.Option("--trials", help="A line for each trial, in place of the leaderboard.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Lists the sweeps, or shows one's progress and leaderboard."""
    from qsweep.store import disk
    from qsweep.store.folder import SweepFolder

    if as_json and trials:
        raise InputError("give either --json or --trials")
    if name is None:
        if as_json or trials:
            raise InputError("name a sweep. `qsweep status` lists them.")
        _list(storage)
        return
    folder = SweepFolder.open(storage, name)
    record = folder.read()
    if as_json:
        from qsweep.ranking.leaderboard import leaderboard

        runs = sum(len(each.trial.seeds) for each in record.trials if len(each.steps))
        answer = leaderboard(record).status_json()
        print(json.dumps({"status": record.status, **answer, "runs": runs}))
        return
    sizes = disk.sizes(folder)
    reached = {e.trial.id: (e.status, e.progress) for e in record.trials}
    print(f"{folder.name}: {_progress(folder, record.status, reached)}{_time_left(folder, record)}")
    print(f"{size(sizes.total)} in {record.location}; checkpoints take {size(sizes.checkpoints)}\n")
    if trials:
        _print_trials(folder, record, sizes)
    else:
        from qsweep.report.terminal import print_leaderboard

        print_leaderboard(record)


def _list(storage: str) -> None:
    from qsweep.store import disk
    from qsweep.store.folder import SweepFolder, sweep_names

    names = sweep_names(storage)
    if not names:
        say(f"No sweeps in {storage}. `qsweep init` writes one to start from.")
    for name in names:
        try:
            folder = SweepFolder.open(storage, name)
            summary = f"{_progress(folder, *folder.glance())}; {size(disk.sizes(folder).total)}"
        except InputError as error:
            summary = str(error)
        print(f"{name:{max(map(len, names))}}  {summary}")


def _progress(folder: "SweepFolder", status: str, trials: Mapping[str, tuple[str, int]]) -> str:
    from qsweep.store.journal import last_step

    spec, counts = folder.current.spec, Counter(status for status, _ in trials.values())
    counted = ", ".join(f"{count} {status}" for status, count in counts.items()) or "none yet"
    summary = f"{status}; {', '.join(spec.methods or spec.algorithms)}; trials: {counted}"
    if status in ("running", "interrupted") and trials:
        ended = ("finished", "pruned")
        last = {name: last_step(spec, trial) for name, trial in folder.trials.items()}
        done = sum(1 if s in ended else step / last[name] for name, (s, step) in trials.items())
        summary += f"; {done / len(trials):.0%} of their steps done"
    return summary


def _time_left(folder: "SweepFolder", record: "SweepRecord") -> str:
    from qsweep.engine.pace import seconds_left
    from qsweep.store.lock import running_since

    since = running_since(folder.files) if record.status == "running" else None
    left = seconds_left(record, since, time.time()) if since else None
    return "" if left is None else f"; about {duration(left)} left for these"


def _print_trials(folder: "SweepFolder", record: "SweepRecord", sizes: "Sizes") -> None:
    from qsweep.store.journal import seconds_past_the_rows

    ahead = [e.trial.id for e in record.trials if e.checkpoint_step > e.steps.max(initial=0)]
    found = folder.each(lambda trial: seconds_past_the_rows(folder.files, trial), ahead)
    more_seconds = dict(zip(ahead, found, strict=True))
    rows = [["trial", "status", "phase", "step", "seeds", "CPU", "size", "node", "configuration"]]
    remarks = [""]
    for each in record.trials:
        trial, step = each.trial, f"{each.progress:,}"
        seconds = each.train_seconds + more_seconds.get(trial.id, 0.0)
        spent = [duration(seconds), size(sizes.by_trial[trial.id]), each.node or "-"]
        what = trial.title.removeprefix(f"{trial.config_id} ")
        rows.append([trial.id, each.status, trial.phase, step, f"{len(trial.seeds)}", *spent, what])
        lines = [each.cause, *each.kept.values()] if each.status == "failed" else []
        remarks.append("".join(f"\n    {line}" for line in lines))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row, remark in zip(rows, remarks, strict=True):
        cells = zip(row, "<<<>>>><<", widths, strict=True)
        print("  ".join(f"{cell:{side}{width}}" for cell, side, width in cells).rstrip() + remark)


def results(
    name: SweepName,
    final: Annotated[bool, typer.Option("--final", help="Only each trial's last step.")] = False,
    storage: Storage = DEFAULT_STORAGE,
) -> None:
    """Prints CSV: a row for each configuration, env, seed and step."""
    from qsweep.store.folder import SweepFolder
    from qsweep.store.results import results_frame, write_csv

    record = SweepFolder.open(storage, name).read()
    write_csv(results_frame([*record.trials, *record.retired], final=final), sys.stdout)
