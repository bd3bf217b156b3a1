"""Arguments that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from qsweep.store import DEFAULT_STORAGE as DEFAULT_STORAGE

SweepFile = Annotated[Path, typer.Argument(metavar="FILE", help="A sweep file.")]
SweepName = Annotated[
    str, typer.Argument(metavar="NAME", help="A sweep in the storage, or the path of its folder.")
]
Storage = Annotated[
    str,
    typer.Option(metavar="DIR|s3://...", help="Where sweeps are kept.", envvar="QSWEEP_STORAGE"),
]
TrackingUri = Annotated[
    str | None,
    typer.Option(
        metavar="URI",
        envvar="MLFLOW_TRACKING_URI",
        help="The MLflow store. By default, mlflow.db in the storage folder.",
    ),
]
Address = Annotated[
    str | None,
    typer.Option(envvar="RAY_ADDRESS", help="A running Ray cluster. By default, Ray starts here."),
]
Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Replaces a key, as in config.gamma=0.9."),
]
RedoStale = Annotated[
    bool, typer.Option("--redo-stale", help="Run again the trials that ran before your last edit.")
]
AcceptEdits = Annotated[
    bool, typer.Option("--accept-edits", help="Declare that your edits change no result.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
WhichConfig = Annotated[
    str | None, typer.Option(metavar="ID", help="By default, the best configuration.")
]
WhichMethod = Annotated[
    str | None, typer.Option(metavar="NAME", help="One of the sweep's methods, at its best.")
]
WhichSeed = Annotated[int | None, typer.Option(help="By default, the first.")]
WhichEnv = Annotated[str | None, typer.Option(help="Which of the sweep's envs.")]
