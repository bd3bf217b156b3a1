"""`qsweep export`."""

from pathlib import Path
from typing import Annotated

import typer

from qsweep.cli.options import DEFAULT_STORAGE, Storage, SweepName


def export(
    name: SweepName,
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Made if it is missing.")],
    storage: Storage = DEFAULT_STORAGE,
) -> None:
    """Writes the sweep file with every default, your files and requirements.txt, for a rerun."""
    from qsweep.export import writing
    from qsweep.store.folder import SweepFolder

    for path in writing.export(SweepFolder.open(storage, name), folder):
        print(path)
