"""`qsweep report` and `qsweep compare`."""

import json
import math
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from qsweep.cli.options import DEFAULT_STORAGE, AsJson, Storage, SweepName, TrackingUri
from qsweep.messages import say
from qsweep_algos.errors import InputError

if TYPE_CHECKING:
    from qsweep.report.page import Page

_PAGE_START = b"<!doctype html>"

Figures = Annotated[
    Path | None, typer.Option(metavar="DIR", help="Also save each figure in this folder.")
]
FigureFormat = Annotated[Literal["svg", "pdf"], typer.Option("--format", help="Of the figures.")]
FigureWidth = Annotated[
    float,
    typer.Option(
        "--width",
        metavar="INCHES",
        min=2.5,
        max=30,
        help="Of the figures: 3.25 suits one of two columns. Their text keeps its size.",
    ),
]
Tables = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="Also save each table there, as LaTeX, Markdown and CSV."),
]
Baseline = Annotated[
    str | None, typer.Option(metavar="NAME", help="Set each other method against this one.")
]
StyleFile = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="YAML that fixes the `labels`, `order` and `colours`."),
]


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
    width: FigureWidth = 11.0,
    tables: Tables = None,
    style: StyleFile = None,
    baseline: Baseline = None,
    sync: Annotated[bool, typer.Option("--sync", help="Then bring MLflow up to date.")] = False,
    tracking_uri: TrackingUri = None,
) -> None:
    """Writes a sweep's report as one self-contained HTML page, and prints where it is."""
    from qsweep.ranking.leaderboard import leaderboard
    from qsweep.report.sections import report_page
    from qsweep.report.style import read_style
    from qsweep.store.folder import SweepFolder

    folder = SweepFolder.open(storage, name)
    record = folder.read()
    page = report_page(record, leaderboard(record, baseline=baseline), read_style(style))
    html = page.html().encode()
    exports = _exports(page, figures, figure_format, width, tables)
    _spare_sources(output, exports, [Path(folder.files.locate("leaderboard.csv"))])
    say(page.board.sentence)
    if output:
        print(_write(output, html))
    else:
        try:
            print(folder.write_output("report.html", html))
        except OSError as error:
            raise InputError(f"cannot write to the storage, so give --output: {error}") from None
    for path, data in exports.items():
        say(f"Wrote {_write(path, data)}")
    if sync:
        from qsweep.engine.sync import sync as sync_sweep

        sync_sweep(folder, tracking_uri, say)


def compare(
    sources: Annotated[
        list[str],
        typer.Argument(
            metavar="SOURCE...", help="Sweeps, or CSV files of method, env, seed, score (and step)."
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
        str,
        typer.Option(
            metavar="SCALE",
            help="auto, human, range, none, or what counts as 0 and as 1: '{ENV: [0, 500], ...}'.",
        ),
    ] = "auto",
    aggregate: Annotated[
        Literal["mean", "iqm"] | None,
        typer.Option(help="What ranks. By default the mean, but the IQM on several Atari games."),
    ] = None,
    all_configurations: Annotated[
        bool, typer.Option("--all", help="Enter every configuration of a sweep, not only its best.")
    ] = False,
    columns: Annotated[
        list[str] | None,
        typer.Option(
            metavar="KIND=NAME,...",
            help="Which column of the files is the method, env, seed, score, step or metric.",
        ),
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Also write an HTML page.")
    ] = None,
    figures: Figures = None,
    figure_format: FigureFormat = "svg",
    width: FigureWidth = 11.0,
    tables: Tables = None,
    style: StyleFile = None,
    baseline: Baseline = None,
) -> None:
    """Ranks sweeps and outside score files against each other."""
    from qsweep.ranking.compare.comparison import compare
    from qsweep.spec.file.document import parsed

    comparison = compare(
        *sources,
        storage=storage,
        metric=metric,
        mode=mode,
        normalise=parsed(normalise.removeprefix("normalise:"), "--normalise"),
        aggregate=aggregate,
        all_configurations=all_configurations,
        baseline=baseline,
        columns=_headings(columns or []),
    )
    if output or figures or tables:
        from qsweep.report.sections import comparison_page
        from qsweep.report.style import read_style

        page = comparison_page(comparison, read_style(style))
        files = _exports(page, figures, figure_format, width, tables)
        _spare_sources(output, files, [Path(source) for source in sources])
        for path, data in (({output: page.html().encode()} if output else {}) | files).items():
            say(f"Wrote {_write(path, data)}")
    if as_json:
        for warning in comparison.warnings:
            say(f"Note: {warning}")
        print(json.dumps(comparison.as_json()))
    else:
        from qsweep.report.terminal import print_board

        print_board(comparison)


def _headings(options: Sequence[str]) -> dict[str, str]:
    """A heading may have a comma of its own."""
    found: dict[str, str] = {}
    for part in (part for each in options for part in re.split(r",(?=\s*\w+\s*=)", each)):
        kind, equals, name = map(str.strip, part.partition("="))
        if not equals or kind in found:
            raise InputError(f"write --columns as score=NAME,env=NAME, each kind once: {part!r}")
        found[kind] = name
    return found


def _exports(
    page: "Page",
    figures: Path | None,
    kind: Literal["svg", "pdf"],
    width: float,
    tables: Path | None,
) -> dict[Path, bytes]:
    files: dict[Path, bytes] = {}
    if math.isnan(width):
        raise InputError("--width must be a number of inches")
    for note in page.style.unused(page.board):
        say(f"Note: {note}")
    if figures:
        files |= {figures / name: data for name, data in page.figure_files(kind, width).items()}
    if tables:
        files |= {tables / name: data for name, data in page.table_files().items()}
    return files


def _spare_sources(page: Path | None, exports: Iterable[Path], sources: Sequence[Path]) -> None:
    """Refuses, before anything is written, to replace a source under any of its names."""
    for path in filter(Path.is_file, [*filter(None, [page]), *exports]):
        if source := next((s for s in sources if s.is_file() and s.samefile(path)), None):
            raise InputError(f"{path} would overwrite {source}. Choose another place.")
    if page and page.is_file() and page.suffix.lower() not in (".html", ".htm"):
        with page.open("rb") as file:  # It may be the sweep file, a module or a journal.
            if not _PAGE_START.startswith(file.read(len(_PAGE_START))):
                raise InputError(f"{page} exists and is no HTML page. Choose another name.")


def _write(path: Path, data: bytes) -> Path:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None
    return path
