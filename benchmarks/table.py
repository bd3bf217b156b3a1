"""The rows that benchmarks yield, and their Markdown table."""

from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Row:
    work: str
    ours: str  # with its unit, as in "61M steps/CPU-s"
    peer: str = ""  # named, as in "JAX vmap: 6.9M"
    ratio: float | None = None  # how many times faster we are


def show(rows: Iterable[Row]) -> None:
    print("| Work | qsweep | Peer | Ratio |\n|---|---|---|---|", flush=True)
    for row in rows:
        ratio = "" if row.ratio is None else f"{row.ratio:,.{2 if row.ratio < 10 else 0}f}×"
        print(f"| {row.work} | {row.ours} | {row.peer} | {ratio} |", flush=True)
