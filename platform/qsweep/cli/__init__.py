"""The `qsweep` command. Each command imports what it needs when it runs, so `--help` is quick."""

import sys

import typer

from qsweep.child import load_cheaply

load_cheaply()

# ruff: noqa: E402
from qsweep.cli import (
    cluster,
    doctor,
    evaluate,
    export,
    ground_truth,
    prepare,
    remove,
    report,
    run,
    status,
    ui,
)
from qsweep.errors import SweepError
from qsweep.messages import say
from qsweep.redaction import redact
from qsweep_algos.errors import InputError

__all__ = ["main"]

app = typer.Typer(
    help="Which setting is best, and am I sure? Sweeps for value-based reinforcement learning.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    context_settings={"max_content_width": 100},
    pretty_exceptions_enable=False,
)


@app.callback()
def _qsweep() -> None:
    pass


app.command()(prepare.init)
app.command()(prepare.check)
app.command()(doctor.doctor)
app.command()(run.run)
app.command()(status.status)
app.command()(status.results)
app.command()(remove.remove)
app.command()(ui.ui)
app.command()(run.sync)
app.command()(report.report)
app.command()(report.compare)
app.command()(evaluate.evaluate)
app.command()(export.export)
app.command()(ground_truth.solve)
app.command()(ground_truth.bisim)
app.command()(ground_truth.certify)
app.command()(cluster.submit)
app.add_typer(cluster.k8s, name="k8s")
app.add_typer(cluster.slurm, name="slurm")


def main() -> None:
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    try:
        app()
    except (InputError, SweepError) as error:
        say(f"error: {redact(str(error))}")
        sys.exit(2 if isinstance(error, InputError) else 1)
