"""A table as LaTeX, Markdown and CSV."""

import math
import re
import unicodedata
from collections.abc import Callable, Iterator
from typing import Any

import pandas as pd

from qsweep.ranking.board import Row
from qsweep.report.blocks import Cell, Table
from qsweep.report.labels import pieces, wrapped
from qsweep.store.results import as_csv

_BEST = ("winner", "leader")
_MOST_ROWS = 24  # of one LaTeX table, so that it fits a page
# In points: an article's line, the space between columns, and a digit in each size of type.
_LINE, _GAP, _DIGIT, _TINY_DIGIT = 345, 8, 4.3, 3.1
_HEADING = 12  # characters on a line
_MOST_FLOATS = 10  # that LaTeX is made to hold back
_LONG = 26  # characters: such a column wraps
_LATEX = {
    **{sign: f"\\{sign}" for sign in "&%$#_{}"},
    **{"[": "{[}", "]": "{]}", "*": "{*}", "-": "-{}", "–": "--", "…": r"\ldots{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{"<": "$<$", ">": "$>$", "|": "$|$", "−": "$-$", "×": r"$\times$", "†": r"$\dagger$"},
    **{"∞": r"$\infty$", "≤": r"$\le$", "≥": r"$\ge$", "√": r"$\surd$", "Σ": r"$\Sigma$"},
    **{"Δ": r"$\Delta$", "λ": r"$\lambda$"},
    **{c: f"$\\{unicodedata.name(c).split()[-1].lower()}$" for c in "αβγδεζηθικμνξπρστυφχψω"},
}


def table_files(table: Table) -> dict[str, str]:
    table = table.only([i for i, column in enumerate(table.columns) if not column.on_page_only])
    writers = {"tex": _latex, "md": _markdown, "csv": _csv}
    return {f"{table.name}.{suffix}": write(table) for suffix, write in writers.items()}


def _name(row: Row | str) -> str:
    return row if isinstance(row, str) else row.label


def _caption(table: Table) -> str:
    key = ["Bold: the best."] * bool(table.marks & {*_BEST})
    key += ["†: cannot be told from the best."] * ("tied" in table.marks)
    return " ".join([table.caption, *key])


def _marked(cell: Cell, escape: Callable[[str], str], bold: str, dagger: str) -> str:
    text = escape(cell.text)
    return bold % text if cell.mark in _BEST else text + dagger * (cell.mark == "tied")


def _in_latex(text: str) -> str:
    text = re.sub(r"(?<![\w.])-(?=\d)", "−", "".join(pieces(text)))
    escaped = "".join(_LATEX.get(character, character) for character in text)
    return re.sub(r"-\{\}(?!-)", "-", escaped)


def _latex(table: Table) -> str:
    """It needs only booktabs. An interval stands under its value, to keep the columns narrow."""
    floats: list[str] = []
    for part in _fitting(table):
        for first in range(0, len(part.rows), _MOST_ROWS):
            caption = _caption(table) if not floats else "Continued."
            floats.append("\n".join(_float(part, slice(first, first + _MOST_ROWS), caption)))
            floats[-1] += "\n\\clearpage" * (len(floats) % _MOST_FLOATS == 0)
    return "% Needs \\usepackage{booktabs}.\n" + "\n\n".join(floats) + "\n"


def _fitting(table: Table) -> list[Table]:
    """In as few parts as fit the line."""
    longest = max(len(_name(row)) for row, _ in table.rows)
    room = _LINE - _GAP - (0.3 * _LINE if longest > _LONG else max(longest, 13) * _DIGIT)
    for most in range(len(table.columns), 0, -1):
        parts = list(table.in_parts(most))
        if all(sum(_width(part, i) for i in range(len(part.columns))) <= room for part in parts):
            break
    return parts


def _width(table: Table, place: int) -> float:
    cells = [cells[place] for _, cells in table.rows]
    lines = wrapped(table.columns[place].heading, _HEADING).split("\n")
    lines += [line for cell in cells for line in wrapped(cell.text, _LONG).split("\n")]
    asides = max(len(cell.aside) for cell in cells)
    return _GAP + max(_DIGIT * (1 + max(map(len, lines))), _TINY_DIGIT * asides)


def _float(table: Table, rows: slice, caption: str) -> Iterator[str]:
    names = [_name(row) for row, _ in table.rows[rows]]
    is_long = max(map(len, names)) > _LONG
    layout = r"p{0.3\linewidth}" if is_long else "l"
    for place, column in enumerate(table.columns):
        wraps = any(len(cells[place].text) > _LONG for _, cells in table.rows)
        plain = "r" if column.look == "number" else "l"
        layout += f"p{{{_LONG * _DIGIT:.0f}pt}}" if wraps else plain
    yield from (r"\begin{table}[htbp]", r"\centering\footnotesize")
    yield rf"\caption{{{_in_latex(caption)}}}"
    yield r"\setlength{\tabcolsep}{4pt}"
    yield from (rf"\begin{{tabular}}{{{layout}}}", r"\toprule")
    headings = [table.corner, *(column.heading for column in table.columns)]
    yield " & ".join(map(_stacked, headings)) + r" \\"
    yield r"\midrule"
    for name, (_, cells) in zip(names, table.rows[rows], strict=True):
        values = [_marked(cell, _in_latex, r"\textbf{%s}", r"$^\dagger$") for cell in cells]
        start = r"\raggedright " * is_long + _in_latex(name)
        yield " & ".join([start, *values]) + r" \\"
        if any(cell.aside for cell in cells):
            asides = [c.aside and rf"{{\tiny {_in_latex(c.aside)}}}" for c in cells]
            yield " & ".join(["", *asides]) + r" \\[2pt]"
    yield from (r"\bottomrule", r"\end{tabular}", r"\end{table}")


def _stacked(heading: str) -> str:
    lines = [_in_latex(line) for line in wrapped(heading, _HEADING).split("\n")]
    return lines[0] if len(lines) == 1 else r"\shortstack{" + r"\\".join(lines) + "}"


def _in_markdown(text: str) -> str:
    return re.sub(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", "".join(pieces(text)))


def _markdown(table: Table) -> str:
    lines = [
        [_in_markdown(text) for text in (table.corner, *(c.heading for c in table.columns))],
        [":--", *("--:" if column.look == "number" else ":--" for column in table.columns)],
    ]
    for row, cells in table.rows:
        texts = [
            _marked(cell, _in_markdown, "**%s**", "†")
            + (cell.aside and f" ({_in_markdown(cell.aside)})")
            for cell in cells
        ]
        lines.append([_in_markdown(_name(row)), *texts])
    rows = "".join(f"| {' | '.join(line)} |\n" for line in lines)
    return f"{rows}\n{_in_markdown(_caption(table))}\n"


def _csv(table: Table) -> str:
    """Numbers are in full. An interval's ends and a standing get columns of their own."""
    columns: list[tuple[str, list[Any]]] = [(table.corner, [_name(row) for row, _ in table.rows])]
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
