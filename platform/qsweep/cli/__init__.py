"""The `qsweep` command. Each command imports what it needs when it runs, so `--help` is quick."""

import sys

import typer

from qsweep.cli import cluster
from qsweep_algos.errors import InputError

__all__ = ["main"]

app = typer.Typer(
    help="Which setting is best, and am I sure? Sweeps for value-based reinforcement learning.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


@app.callback()
def _qsweep() -> None:
    pass


app.command()(cluster.submit)
app.add_typer(cluster.k8s, name="k8s")


def main() -> None:
    try:
        app()
    except InputError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
