"""`qsweep submit`, `qsweep k8s render` and `qsweep slurm render`."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from qsweep.cli.options import (
    DEFAULT_STORAGE,
    AcceptEdits,
    Overrides,
    RedoStale,
    Storage,
    SweepFile,
    TrackingUri,
)
from qsweep.messages import say

if TYPE_CHECKING:
    from qsweep.spec.planning.plan import Plan

k8s = typer.Typer(help="Runs sweeps on Kubernetes.", no_args_is_help=True)
slurm = typer.Typer(help="Runs sweeps on Slurm.", no_args_is_help=True)


def submit(
    file: SweepFile,
    address: Annotated[
        str, typer.Option(metavar="URL", envvar="RAY_ADDRESS", help="The cluster's dashboard.")
    ] = "http://127.0.0.1:8265",
    storage: Storage = DEFAULT_STORAGE,
    tracking_uri: TrackingUri = None,
    overrides: Overrides = None,
    detach: Annotated[bool, typer.Option("--detach", help="Print the job's id and leave.")] = False,
    stop: Annotated[bool, typer.Option("--stop", help="Checkpoint and stop the job.")] = False,
    redo_stale: RedoStale = False,
    accept_edits: AcceptEdits = False,
) -> None:
    """Sends a sweep to a running Ray cluster and follows its log.

    While the job runs, the same command follows it again. Ctrl-C leaves it running.
    """
    from qsweep.cluster.bundle import pack
    from qsweep.cluster.jobs import connect

    plan = _plan(file, overrides, storage)
    name = plan.spec.name
    if stop:
        with connect(address) as jobs:
            say(f"Stopped job {jobs.stop(name)}. Submit it again to resume.")
        return
    # The job runs in a temporary folder, where a relative path would lose the results.
    storage = storage if "://" in storage else str(Path(storage).expanduser().resolve())
    bundle = pack(plan, storage, tracking_uri, _flags(redo_stale, accept_edits))
    with connect(address) as jobs:
        job_id = jobs.start(bundle)
        say(f"{name} runs as job {job_id}, and is stored in {storage}.")
        if detach:
            print(job_id)
            return
        try:
            code = jobs.follow(job_id)
        except KeyboardInterrupt:
            say("\nThe job goes on. Repeat the command to follow it, or add --stop.")
            code = 130
    raise typer.Exit(code)


@k8s.command()
def render(
    file: SweepFile,
    overrides: Overrides = None,
    image: Annotated[
        str | None, typer.Option(help="By default, that of k8s/base/kustomization.yaml.")
    ] = None,
    namespace: Annotated[
        str | None, typer.Option(help="By default, that of k8s/base/kustomization.yaml.")
    ] = None,
    # These two ignore the variables of this shell, whose addresses mean nothing inside a pod.
    storage: Annotated[
        str | None, typer.Option(metavar="s3://...", help="By default, that of the overlay.")
    ] = None,
    tracking_uri: Annotated[
        str | None, typer.Option(metavar="URI", help="By default, http://mlflow:5000.")
    ] = None,
    max_workers: Annotated[
        int, typer.Option(min=1, help="The most worker pods. With GPUs, each has one.")
    ] = 8,
    upload: Annotated[
        str | None,
        typer.Option(metavar="s3://...", help="Put the sweep's files here, not in a ConfigMap."),
    ] = None,
    redo_stale: RedoStale = False,
    accept_edits: AcceptEdits = False,
) -> None:
    """Prints the sweep's RayJob and ConfigMap, for `kubectl create -f -`."""
    from qsweep.cluster import kubernetes as manifests
    from qsweep.cluster.bundle import pack
    from qsweep.cluster.sizing import size_workers

    plan = _plan(file, overrides, storage)
    bundle = pack(plan, storage, tracking_uri, _flags(redo_stale, accept_edits))
    workers = size_workers(plan, max_workers)
    print(manifests.render(bundle, workers, image, namespace, upload), end="")
    say(f"RayJob {manifests.job_name(bundle.name)}. Workers: up to {workers}")


@slurm.command("render")
def render_batch_script(
    file: SweepFile,
    overrides: Overrides = None,
    storage: Storage = DEFAULT_STORAGE,
    tracking_uri: TrackingUri = None,
    max_workers: Annotated[
        int, typer.Option(min=1, help="The most tasks to ask for. With GPUs, each has one.")
    ] = 8,
    mem: Annotated[
        str | None, typer.Option(metavar="SIZE", help="Of each node, in place of our request.")
    ] = None,
    mem_per_gpu: Annotated[
        str | None, typer.Option(metavar="SIZE", help="Of each task, in place of our request.")
    ] = None,
    gpu_type: Annotated[
        str | None, typer.Option(metavar="NAME", help="As Slurm names it, such as a100.")
    ] = None,
    redo_stale: RedoStale = False,
    accept_edits: AcceptEdits = False,
) -> None:
    """Prints the sweep's batch script, for `sbatch`."""
    from qsweep.cluster.bundle import places
    from qsweep.cluster.sizing import size_workers
    from qsweep.cluster.slurm import Request
    from qsweep.cluster.slurm import render as batch_script
    from qsweep.spec.user_code.sources import user_files

    plan = _plan(file, overrides, storage)
    places(storage, tracking_uri)  # refuses passwords, which Slurm would keep with the script
    with plan.source.locating():
        user_files(plan)  # refuses now, and not after the queue, a file that would not be sent
    arguments = [str(file.absolute()), f"--storage={storage}"]
    arguments += [f"--tracking-uri={tracking_uri}"] if tracking_uri else []
    arguments += [f"--set={override}" for override in overrides or ()]
    workers = size_workers(plan, max_workers)
    request, once = Request(mem, mem_per_gpu, gpu_type), _flags(redo_stale, accept_edits)
    print(batch_script(plan.spec.name, workers, request, arguments, once), end="")
    say(f"Tasks: {workers}")


def _plan(file: Path, overrides: list[str] | None, storage: str | None) -> "Plan":
    from qsweep.spec.planning.plan import plan_sweep
    from qsweep.store.extension import stored_in

    with redirect_stdout(sys.stderr):  # The user's modules may print as they are imported.
        plan = plan_sweep(file, overrides or (), stored_in(storage) if storage else lambda _: None)
    if any(m.method.command for m in plan.methods.values()) and not plan.spec.resources.memory:
        say("warning: qsweep cannot know a script's memory. Write `resources: {memory: 8GB}`, say.")
    return plan


def _flags(redo_stale: bool, accept_edits: bool) -> tuple[str, ...]:
    from qsweep.engine.stored_plan import edits_of

    edits = edits_of(redo_stale=redo_stale, accept_edits=accept_edits)
    return {None: (), "redo": ("--redo-stale",), "accept": ("--accept-edits",)}[edits]
