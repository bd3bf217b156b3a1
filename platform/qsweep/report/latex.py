"""Text and tables as LaTeX that needs only booktabs, and fits the page of a one-column article."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from qsweep.report import marks
from qsweep.report.blocks import Table, name_of
from qsweep.report.labels import has_maths, pieces, wrapped

# In points: an article's line and most of its page; the space between columns, and between rows.
_LINE, _PAGE, _GAP, _ROW_GAP = 345, 530, 6, 3
_TEXT_LINE, _ASIDE_LINE, _CAPTION_LINE = 9.5, 7, 12
_CAPTION_LENGTH = 70  # characters on a line
# The characters on a line of a name, an interval and a heading: the first that fit are taken.
_LENGTHS = (
    *((60, 40, 18), (46, 40, 16), (38, 30, 14), (32, 24, 14), (28, 24, 12), (24, 24, 9)),
    *((20, 20, 9), (24, 10, 12), (20, 10, 9), (14, 10, 7)),
)
_MOST_FLOATS = 10  # that LaTeX is made to hold back
# Computer Modern's widths at 8 pt, rounded up. Any other character counts as 6.7.
_WIDTHS = {".,:;!'il|[]": 2.4, " fj-_": 2.9, "()rstI": 3.4, "cez": 3.8, "0123456789ago/?*": 4.3}
_WIDTHS |= {"bdhknpquvxyJS": 4.8, "mMW@—…%&": 8.7}
_GREEK = {c: unicodedata.name(c).split()[-1].lower() for c in "αβγδεζηθικμνξπρστυφχψω"}
_GREEK |= {"λ": "lambda"}
_SYMBOLS = {
    **_GREEK,
    **{c: _GREEK[c.lower()].capitalize() for c in "ΓΔΘΛΞΠΣΥΦΨΩ"},
    **{"×": "times", "†": "dagger", "‡": "ddagger", "∞": "infty", "≤": "le", "≥": "ge"},
    **{"√": "surd", "≈": "approx", "≠": "ne", "±": "pm", "·": "cdot", "÷": "div", "∼": "sim"},
    **{"→": "to", "←": "gets", "↑": "uparrow", "↓": "downarrow", "∇": "nabla", "∂": "partial"},
    **{"∈": "in", "∝": "propto", "∑": "Sigma", "∆": "Delta", "★": "star", "ℓ": "ell"},
}
_SIGNS = {
    **{sign: f"\\{sign}" for sign in "&%$#_{}"},
    **{"[": "{[}", "]": "{]}", "*": "{*}", "-": "-{}", "–": "--", "—": "---", "…": r"\ldots{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{"<": "$<$", ">": "$>$", "|": "$|$", "−": "$-$", "°": r"$^\circ$", "⁄": "/"},
    **{sign: sign for sign in "ßæÆøØœŒłŁı‘’“”"},
    **dict(zip("ΑΒΕΖΗΙΚΜΝΟΡΤΧο", "ABEZHIKMNOPTXo", strict=True)),
    **{sign: f"$\\{name}$" for sign, name in _SYMBOLS.items()},
}
_ACCENTS = "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327"


def escaped(text: str) -> str:
    text, is_maths = unicodedata.normalize("NFC", text), has_maths(text)
    parts = []
    for piece in pieces(text):
        if is_maths and piece.startswith("$"):
            parts += [c if c.isascii() else rf"\mbox{{{_character(c)}}}" for c in piece]
        else:
            parts += map(_character, re.sub(r"^-(?=\d)", "−", piece))
    return re.sub(r"-\{\}(?!-)", "-", "".join(parts))


def _character(character: str) -> str:
    if character in _SIGNS or character.isascii():
        return _SIGNS.get(character, character)
    plain = unicodedata.normalize("NFKD", character)
    if len(plain) == 2 and plain[0].isascii() and plain[1] in _ACCENTS:
        accent = "`'^~=u.\"rHvc"[_ACCENTS.index(plain[1])]
        return f"\\{accent}{{{plain[0]}}}"
    if plain != character and all(part in _SIGNS or part.isascii() for part in plain):
        kind = unicodedata.decomposition(character).split()[0]
        raised = {"<super>": r"\textsuperscript", "<sub>": r"\textsubscript"}.get(kind, "")
        return f"{raised}{{{''.join(map(_character, plain))}}}"
    return rf"\ifdefined\Umathcode {character}\else?\fi{{}}"  # XeLaTeX and LuaLaTeX can set it.


def caption(text: str, label: str) -> str:
    return f"\\caption{{{escaped(text)}}}\n\\label{{{label}}}"


@dataclass(frozen=True)
class _Box:
    """A cell, broken into lines here so that its size is known. Its interval is part of it."""

    lines: Sequence[str]
    asides: Sequence[str] = ()
    is_bold: bool = False
    sign: str = ""

    @classmethod
    def of(cls, text: str, length: int) -> "_Box":
        return cls(wrapped(text, length).split("\n"))

    @cached_property
    def width(self) -> float:
        widths = [
            _width(line) * (1 + 0.16 * self.is_bold) + 4 * len(self.sign) for line in self.lines
        ]
        return max(widths + [0.9 * _width(line) for line in self.asides])

    @property
    def height(self) -> float:
        return _TEXT_LINE * len(self.lines) + _ASIDE_LINE * len(self.asides)

    def latex(self, side: str, anchor: str = "t") -> str:
        lines = [(r"\textbf{%s}" if self.is_bold else "%s") % escaped(line) for line in self.lines]
        lines[-1] += self.sign and f"$^\\{_SYMBOLS[self.sign]}$"
        small = "".join(
            rf"\\[-2.5pt]{{\fontsize{{6}}{{7}}\selectfont {escaped(a)}}}" for a in self.asides
        )
        if len(lines) == 1 and not small:
            return lines[0]
        body = r"\\".join(lines) + small
        return rf"\begin{{tabular}}[{anchor}]{{@{{}}{side}@{{}}}}{body}\end{{tabular}}"


def _width(line: str) -> float:
    line = re.sub(r"\\[A-Za-z]+", "m", line).replace("$", "") if has_maths(line) else line
    line = re.sub(r"(?<![\w.])-(?=\d)", "−", line)
    return sum(next((w for some, w in _WIDTHS.items() if c in some), 6.7) for c in line)


def _boxes(table: Table, length: int, aside_length: int, heading_length: int) -> list[list[_Box]]:
    """The headings, and then each row."""
    headings = [table.corner, *(column.heading for column in table.columns)]
    grid = [[_Box.of(heading, heading_length) for heading in headings]]
    for row, cells in table.rows:
        grid.append([_Box.of(name_of(row), length)])
        for cell in cells:
            lines = wrapped(cell.text, length).split("\n")
            asides = wrapped(cell.aside, aside_length).splitlines()
            grid[-1].append(_Box(lines, asides, cell.mark in marks.BEST, cell.sign))
    return grid


def _fitted(table: Table) -> list[list[_Box]] | None:
    for lengths in _LENGTHS:
        grid = _boxes(table, *lengths)
        if (
            sum(_GAP + max(box.width for box in boxes) for boxes in zip(*grid, strict=True))
            <= _LINE + _GAP
        ):
            return grid
    return None


def _parts(table: Table) -> list[Table]:
    """As few as fit the line."""
    for most in range(min(len(table.columns), 10), 0, -1):
        if all(map(_fitted, parts := list(table.in_parts(most)))):
            break
    return parts


def _pages(rows: list[list[_Box]], room: float, later: float) -> Iterator[list[list[_Box]]]:
    """The first has that much `room`."""
    page: list[list[_Box]] = []
    for boxes in rows:
        height = _ROW_GAP + max(box.height for box in boxes)
        if page and height > room:
            yield page
            page, room = [], later
        page.append(boxes)
        room -= height
    yield page


def table_text(table: Table, words: str, label: str) -> str:
    """Where one float cannot hold it, the next goes on under the same number."""
    floats: list[str] = []
    for part in _parts(table):
        headings, *rows = _fitted(part) or _boxes(part, *_LENGTHS[-1])
        sides = ["l", *("r" if column.look == "number" else "l" for column in part.columns)]
        room = _PAGE - _CAPTION_LINE - max(box.height for box in headings)
        taken = _CAPTION_LINE * (len(words) // _CAPTION_LENGTH) * (not floats)
        for page in _pages(rows, room - taken, room):
            continued = r"\addtocounter{table}{-1}\caption[]{Continued.}"
            lines = [
                r"\begin{table}[htbp]",
                continued if floats else caption(words, label),
                r"\smallskip\centering\footnotesize\setlength{\tabcolsep}{3pt}",
                rf"\begin{{tabular}}{{@{{}}{''.join(sides)}@{{}}}}",
                r"\toprule",
                _row(headings, sides, "b"),
                r"\midrule",
                "\\addlinespace[2pt]\n".join(_row(boxes, sides, "t") + "\n" for boxes in page)
                + r"\bottomrule",
                r"\end{tabular}",
                r"\end{table}",
            ]
            floats.append(
                "\n".join(
                    lines + [r"\clearpage"] * (len(floats) % _MOST_FLOATS == _MOST_FLOATS - 1)
                )
            )
    return "% Needs \\usepackage{booktabs}.\n" + "\n\n".join(floats) + "\n"


def _row(boxes: Sequence[_Box], sides: Sequence[str], anchor: str) -> str:
    cells = (box.latex(side, anchor) for box, side in zip(boxes, sides, strict=True))
    return " & ".join(cells) + r" \\"
