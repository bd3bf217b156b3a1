"""`qsweep report` and `qsweep compare`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from qsweep.cli.options import DEFAULT_STORAGE, AsJson, Storage, SweepName, TrackingUri
from qsweep.messages import say
from qsweep_algos.errors import InputError

if TYPE_CHECKING:
    from qsweep.report.page import Page

Figures = Annotated[
    Path | None, typer.Option(metavar="DIR", help="Also save each figure in this folder.")
]
FigureFormat = Annotated[Literal["svg", "pdf"], typer.Option("--format", help="Of the figures.")]


def report(
    name: SweepName,
    storage: Storage = DEFAULT_STORAGE,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="FILE", help="By default, report.html in the sweep's folder."
        ),
    ] = None,
    figures: Figures = None,
    figure_format: FigureFormat = "svg",
    sync: Annotated[bool, typer.Option("--sync", help="Then bring MLflow up to date.")] = False,
    tracking_uri: TrackingUri = None,
) -> None:
    """Writes a sweep's report as one self-contained HTML page, and prints where it is."""
    from qsweep.report.sections import report_page
    from qsweep.store.folder import SweepFolder

    folder = SweepFolder.open(storage, name)
    page = report_page(folder.read())
    html = page.html().encode()
    say(page.board.sentence)
    if output:
        print(_write(output, html))
    else:
        try:
            print(folder.write_output("report.html", html))
        except OSError as error:
            raise InputError(f"cannot write to the storage, so give --output: {error}") from None
    _export(page, figures, figure_format)
    if sync:
        from qsweep.engine.sync import sync as sync_sweep

        sync_sweep(folder, tracking_uri, say)


def compare(
    sources: Annotated[
        list[str],
        typer.Argument(
            metavar="SOURCE...", help="Sweeps, or CSV files of method, env, seed, score."
        ),
    ],
    storage: Storage = DEFAULT_STORAGE,
    as_json: AsJson = False,
    metric: Annotated[
        str | None, typer.Option(metavar="NAME", help="By default, the sweeps' objective.")
    ] = None,
    mode: Annotated[
        Literal["min", "max"] | None,
        typer.Option(help="Which way is better. By default, the metric's own, or max for files."),
    ] = None,
    normalise: Annotated[
        Literal["auto", "human", "range", "none"],
        typer.Option(help="auto is human on Atari, range on several other envs, else none."),
    ] = "auto",
    all_configurations: Annotated[
        bool, typer.Option("--all", help="Enter every configuration of a sweep, not only its best.")
    ] = False,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Also write an HTML page.")
    ] = None,
    figures: Figures = None,
    figure_format: FigureFormat = "svg",
) -> None:
    """Ranks sweeps and outside score files against each other."""
    from qsweep.ranking.comparison import compare

    comparison = compare(
        *sources,
        storage=storage,
        metric=metric,
        mode=mode,
        normalise=normalise,
        all_configurations=all_configurations,
    )
    if output or figures:
        from qsweep.report.sections import comparison_page

        page = comparison_page(comparison)
        if output:
            say(f"Wrote {_write(output, page.html().encode())}")
        _export(page, figures, figure_format)
    if as_json:
        for warning in comparison.warnings:
            say(f"Note: {warning}")
        print(json.dumps(comparison.as_json()))
    else:
        from qsweep.report.terminal import print_board

        print_board(comparison)


def _export(page: "Page", folder: Path | None, kind: Literal["svg", "pdf"]) -> None:
    if folder:
        for name, data in page.figure_files(kind).items():
            say(f"Wrote {_write(folder / name, data)}")


def _write(path: Path, data: bytes) -> Path:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None
    return path
