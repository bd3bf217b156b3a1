"""`qsweep doctor`: what this machine has, and whether its GPU trains as its CPU does."""

from typing import Annotated

import typer


def doctor(
    atari_seconds: Annotated[
        int, typer.Option(min=0, help="Also time training on Atari, for this long.")
    ] = 0,
) -> None:
    """Checks this machine, its GPU included."""
    from qsweep_algos.deep.doctor import examine

    if not examine(typer.echo, atari_seconds):
        raise typer.Exit(1)
