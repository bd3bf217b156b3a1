"""`qsweep run` and `qsweep sync`."""

import functools
from typing import Annotated

import typer

from qsweep.cli.options import (
    DEFAULT_STORAGE,
    AcceptEdits,
    Address,
    Overrides,
    RedoStale,
    Storage,
    SweepFile,
    SweepName,
    TrackingUri,
)
from qsweep.messages import outliving_the_terminal, say
from qsweep_algos.errors import InputError


def run(
    file: SweepFile,
    overrides: Overrides = None,
    storage: Storage = DEFAULT_STORAGE,
    tracking_uri: TrackingUri = None,
    address: Address = None,
    redo_stale: RedoStale = False,
    accept_edits: AcceptEdits = False,
    debug: Annotated[
        bool,
        typer.Option(
            "--debug", help="Train one seed in this process and store nothing, for breakpoint()."
        ),
    ] = False,
    method: Annotated[
        str | None, typer.Option(metavar="NAME", help="The one to debug. By default the first.")
    ] = None,
    config: Annotated[
        str | None, typer.Option(metavar="ID", help="The one to debug, as `check` lists it.")
    ] = None,
) -> None:
    """Starts a sweep, or resumes it."""
    if debug:
        from qsweep.engine import debugging

        debugging.debug(file, overrides or (), method, config)
        return
    if method or config:
        raise InputError("--method and --config choose what --debug trains. A sweep runs them all.")
    from qsweep.engine.driver import run_sweep
    from qsweep.engine.stored_plan import edits_of
    from qsweep.report.terminal import print_leaderboard
    from qsweep.spec.planning.plan import plan_sweep
    from qsweep.store.extension import stored_in

    edits = edits_of(redo_stale=redo_stale, accept_edits=accept_edits)
    with outliving_the_terminal():
        planning = functools.partial(plan_sweep, file, overrides or (), stored_in(storage))
        outcome = run_sweep(planning, storage, tracking_uri, address, print_leaderboard, edits)
    if outcome.signal:
        raise typer.Exit(128 + outcome.signal)
    if any(trial.status == "failed" for trial in outcome.record.trials):
        raise typer.Exit(1)


def sync(
    name: SweepName, storage: Storage = DEFAULT_STORAGE, tracking_uri: TrackingUri = None
) -> None:
    """Brings an MLflow store, even an empty one, up to date with a sweep."""
    from qsweep.engine.sync import sync as sync_sweep
    from qsweep.store.folder import SweepFolder

    sync_sweep(SweepFolder.open(storage, name), tracking_uri, say)
