"""Reads outside scores: CSV files of `method, env, seed, score`, as spreadsheets save them."""

import csv
import io
import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from qsweep_algos.errors import InputError

COLUMNS = ("method", "env", "seed", "score")
MAX_BYTES = 50_000_000
_SEPARATORS = ",;\t|"
_HEADER_WITHIN = 50  # lines: a title or notes may stand above it
# How programs write a number that is none. An empty cell is how pandas does.
_NOT_FINITE = re.compile(r"|[+-]?(nan|inf|infinity|∞)|na|n/a|null|none|#n/a|#num!|#div/0!")
_NUMBER = r"[+-]?(?=\D?\d)(\d*|[1-9]\d{{0,2}}([{groups} ']\d{{3}})+)(\{mark}\d*)?(e[+-]?\d+)?"
_BY_DECIMAL_MARK = {
    mark: re.compile(_NUMBER.format(mark=mark, groups=groups)) for mark, groups in (".,", ",.")
}
_TYPOGRAPHY = str.maketrans("−–’", "--'")


@dataclass(frozen=True, slots=True)
class Score:
    method: str
    env: str
    seed: int | str
    value: float  # NaN for a run that diverged
    place: str  # the file and line


def read_scores(path: Path) -> list[Score]:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path}: a score file may have up to {MAX_BYTES // 10**6} MB")
        text = path.read_text("utf-8-sig")
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f'{path} is not UTF-8 text. Save it as "CSV UTF-8".') from None
    try:
        separator, header_line, header = _find_header(path, text)
        rows = list(_rows(path, text, separator, header_line, header))
    except csv.Error as error:
        raise InputError(f"{path}: not readable as CSV: {error}") from None
    if not rows:
        raise InputError(f"{path} has a header but no scores")
    values = _numbers([(place, cells[-1]) for place, cells in rows], separator)
    scores = [
        Score(method, env, _seed(seed), value, place)
        for (place, (method, env, seed, _)), value in zip(rows, values, strict=True)
    ]
    _refuse_two_spellings(scores, "method", "env")
    _refuse_two_spellings(scores, "env", "method")
    return scores


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


def _refuse_two_spellings(scores: Sequence[Score], column: str, other: str) -> None:
    """DER and der are two methods if both have the same run. Otherwise one may be a slip."""
    spellings: dict[str, list[Score]] = defaultdict(list)
    for score in scores:
        spellings[getattr(score, column)].append(score)
    first_with_look: dict[str, str] = {}
    for name, rows in spellings.items():
        look = "".join(filter(str.isprintable, _folded(name))).rstrip(".")
        if (twin := first_with_look.setdefault(look, name)) != name:
            runs = {(getattr(score, other), score.seed) for score in spellings[twin]}
            if runs.isdisjoint((getattr(score, other), score.seed) for score in rows):
                raise InputError(
                    f"{rows[0].place}: the {column} {name!r} looks like {twin!r} at "
                    f"{spellings[twin][0].place}. Spell them alike, or name them apart."
                )


def _tidy(cells: Sequence[str]) -> list[str]:
    """Without outer spaces, or empty cells at the end. Every kind of space becomes a plain one."""
    tidied = [" ".join(unicodedata.normalize("NFC", cell).split()) for cell in cells]
    while tidied and not tidied[-1]:
        tidied.pop()
    return tidied


def _find_header(path: Path, text: str) -> tuple[str, int, list[str]]:
    """The separator, and the line number and names of the row that has most of our columns."""
    lines = text.split("\n", _HEADER_WITHIN)[:_HEADER_WITHIN]
    candidates = [
        (separator, number, _tidy(next(_reader(_folded(line), separator), [])))
        for number, line in enumerate(lines, 1)
        for separator in _SEPARATORS
    ]
    separator, number, names = max(candidates, key=lambda c: len({*COLUMNS} & {*c[2]}))
    if missing := [name for name in COLUMNS if name not in names]:
        raise InputError(
            f"{path}:{number}: the header has no column named {' or '.join(missing)}. "
            f"A score file needs {', '.join(COLUMNS)}."
        )
    if twice := [name for name in COLUMNS if names.count(name) > 1]:
        raise InputError(f"{path}:{number}: two columns are named {twice[0]}")
    return separator, number, names


def _reader(text: str, separator: str) -> Any:
    return csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)


def _rows(
    path: Path, text: str, separator: str, header_line: int, header: list[str]
) -> Iterator[tuple[str, list[str]]]:
    """The place and the four cells of each row of scores."""
    columns = [header.index(name) for name in COLUMNS]
    reader = _reader("".join(text.split("\n", header_line)[header_line:]), separator)
    for row in reader:
        cells, place = _tidy(row), f"{path}:{header_line + reader.line_num}"
        is_comment = len(cells) == 1 and cells[0].startswith("#")
        if not cells or is_comment or [_folded(cell) for cell in cells] == header:
            continue
        if len(cells) > len(header) or len(row) <= max(columns):
            hint = ' A number with a comma needs quotes, as in "1,5".' * (len(cells) > len(header))
            raise InputError(f"{place}: {len(row)} cell(s) under {len(header)} headings.{hint}")
        wanted = [cells[column] if column < len(cells) else "" for column in columns]
        for name, cell in zip(COLUMNS[:-1], wanted, strict=False):
            if not cell:
                raise InputError(f"{place}: the {name} is empty. Each row is one run, in full.")
        yield place, wanted


def _seed(cell: str) -> int | str:
    """A spreadsheet may have made 3 into 3.0, 3,00 or 003."""
    whole = re.fullmatch(r"\+?(\d{1,30})([.,]0{1,2})?", cell)
    return int(whole[1]) if whole else cell


def _numbers(cells: Sequence[tuple[str, str]], separator: str) -> list[float]:
    """The column's values, all read with one decimal mark."""
    texts = [_folded(cell).translate(_TYPOGRAPHY) for _, cell in cells]
    needs: dict[str, int] = {}  # for each mark, the first row that can be read in no other way
    either = []  # rows such as 1,234, whose value depends on the mark
    for row, text in enumerate(texts):
        fits = [mark for mark, pattern in _BY_DECIMAL_MARK.items() if pattern.fullmatch(text)]
        if len(fits) == 1:
            needs.setdefault(fits[0], row)
        elif fits and ("." in text or "," in text):
            either.append(row)
        elif not fits and not _NOT_FINITE.fullmatch(text):
            raise InputError("{}: the score {!r} is not a number".format(*cells[row]))
    if len(needs) > 1:
        first, second = (cells[row] for row in sorted(needs.values()))
        raise InputError(
            f"{second[0]}: {second[1]!r} has another decimal mark than {first[1]!r} at {first[0]}"
        )
    mark = next(iter(needs), "," if separator == ";" else ".")
    if not needs and (odd := [row for row in either if mark not in texts[row]]):
        # Groups of thousands would not be in every score, but three decimals would.
        if mark == "." or len(odd) < sum(not _NOT_FINITE.fullmatch(text) for text in texts):
            place, cell = cells[odd[0]]
            raise InputError(
                f"{place}: {cell!r} could have decimals or a group of thousands. "
                "Save the scores without grouping, or with another number of decimals."
            )
        mark = "."
    plain = str.maketrans(mark, ".", " '" + ",."[mark == ","])
    values = [math.nan if _NOT_FINITE.fullmatch(t) else float(t.translate(plain)) for t in texts]
    return [value if math.isfinite(value) else math.nan for value in values]
