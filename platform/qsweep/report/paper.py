"""A table as LaTeX, Markdown and CSV, and a figure's caption as LaTeX and plain text."""

import math
import re
from typing import Any

import pandas as pd

from qsweep.report import latex, marks
from qsweep.report.blocks import Table, name_of
from qsweep.report.labels import has_maths, pieces
from qsweep.store.results import as_csv


def table_files(table: Table, title: str) -> dict[str, str]:
    table = table.only([i for i, column in enumerate(table.columns) if not column.on_page_only])
    caption = " ".join([table.caption, *["Bold: the best."] * table.has_best, *table.key])
    return {
        f"{table.name}.tex": latex.table_text(table, caption, _label("tab", title, table.name)),
        f"{table.name}.md": _markdown(table, caption),
        f"{table.name}.csv": _csv(table),
    }


def caption_files(name: str, caption: str, title: str) -> dict[str, str]:
    return {
        f"{name}.caption.tex": latex.caption(caption, _label("fig", title, name)) + "\n",
        f"{name}.caption.txt": caption + "\n",
    }


def _label(kind: str, title: str, name: str) -> str:
    return kind + ":" + re.sub(r"[^A-Za-z0-9]+", "-", f"{title} {name}").strip("-")


def _in_markdown(text: str) -> str:
    plain = "".join(pieces(text))
    parts = re.split(r"(\$.*?\$)", plain) if has_maths(text) else [plain]
    special = r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])"
    parts[::2] = [re.sub(special, r"\\\g<0>", part) for part in parts[::2]]
    signs = str.maketrans({"|": r"\vert ", "<": r"\lt ", ">": r"\gt "})
    parts[1::2] = [formula.translate(signs) for formula in parts[1::2]]
    return "".join(parts)


def _markdown(table: Table, caption: str) -> str:
    lines = [
        [_in_markdown(text) for text in (table.corner, *(c.heading for c in table.columns))],
        [":--", *("--:" if column.look == "number" else ":--" for column in table.columns)],
    ]
    for row, cells in table.rows:
        texts = [
            ("**%s**" if cell.mark in marks.BEST else "%s") % _in_markdown(cell.text)
            + cell.sign
            + (cell.aside and f" ({_in_markdown(cell.aside)})")
            for cell in cells
        ]
        lines.append([_in_markdown(name_of(row)), *texts])
    rows = "".join(f"| {' | '.join(line)} |\n" for line in lines)
    return f"{rows}\n{_in_markdown(caption)}\n"


def _csv(table: Table) -> str:
    """Numbers are in full. An interval's ends and a standing get columns of their own."""
    columns: list[tuple[str, list[Any]]] = [(table.corner, [name_of(row) for row, _ in table.rows])]
    for place, column in enumerate(table.columns):
        cells = [cells[place] for _, cells in table.rows]
        count = max(len(cell.numbers) for cell in cells) if column.look == "number" else 0
        if not count:
            columns.append((column.heading, [cell.text for cell in cells]))
        for index, end in enumerate(("", " low", " high")[:count]):
            numbers = [(*cell.numbers, *[math.nan] * 3)[index] for cell in cells]
            columns.append((column.heading + end, numbers))
        if column.env is not None or (count and any(cell.mark for cell in cells)):
            columns.append((f"{column.heading} standing", [cell.mark for cell in cells]))
    return as_csv(pd.DataFrame(dict(columns)))
