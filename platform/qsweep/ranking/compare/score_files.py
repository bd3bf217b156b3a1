"""Reads outside scores: CSV files of `method, env, seed, score`, as spreadsheets save them.

Rows are streamed into columns of numbers, so a file takes a few times its size in memory.
"""

import bisect
import csv
import itertools
import math
import re
import unicodedata
from array import array
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qsweep.stats.estimates import Floats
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
_PLAIN = re.compile(r"-?\d+\.(\d\d?|\d{4,})(e[+-]?\d+)?", re.ASCII)  # needs a decimal point
_PLAINLY = {mark: str.maketrans(mark, ".", " '" + groups) for mark, groups in (".,", ",.")}
_LONGEST_SEED = 18  # digits. A longer one is a name, like any seed that is no number.


class ScoreRows:
    """The rows of score files, as columns. A seed that is a name is stored as −1 − its index."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self.paths = paths
        self.pairs: dict[tuple[str, str], int] = {}  # the index of each method and env
        self._seed_names: dict[str, int] = {}
        self.step_cells: dict[str, int] = {"": 0}
        self._pair, self._step, self._line = array("i"), array("i"), array("i")
        self._seed = array("q")
        self._ends: list[int] = []  # of each file's rows
        self.value: Floats = np.concatenate([np.zeros(0), *map(self._read, paths)])
        self.pair, self.seed, self.step = map(np.asarray, (self._pair, self._seed, self._step))
        self._names = list(self._seed_names)
        self._refuse_two_spellings(0, "method")
        self._refuse_two_spellings(1, "env")

    def place(self, row: int) -> str:
        """Its file and line."""
        return f"{self.paths[bisect.bisect(self._ends, row)]}:{self._line[row]}"

    def seeds(self, codes: NDArray[np.int64]) -> tuple[int | str, ...]:
        if codes.min() >= 0:
            return tuple(codes.tolist())
        return tuple(code if code >= 0 else self._names[-1 - code] for code in codes.tolist())

    def _read(self, path: Path) -> Floats:
        """Adds the file's rows to the other columns, and returns their scores."""
        try:
            if path.stat().st_size > MAX_BYTES:
                raise InputError(f"{path}: a score file may have up to {MAX_BYTES // 10**6} MB")
            with path.open(encoding="utf-8-sig") as file:
                top = list(itertools.islice(file, _HEADER_WITHIN))
                separator, above, header = _find_header(path, top)
                lines = itertools.chain(top[above:], file)
                scores = self._add_rows(path, _reader(lines, separator), above, header)
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror}") from None
        except UnicodeDecodeError:
            raise InputError(f'{path} is not UTF-8 text. Save it as "CSV UTF-8".') from None
        except csv.Error as error:
            raise InputError(f"{path}: not readable as CSV: {error}") from None
        self._ends.append(len(self._line))
        return scores.values(separator)

    def _add_rows(self, path: Path, reader: Any, above: int, header: list[str]) -> "_Scores":
        columns, scores = [header.index(name) for name in COLUMNS], _Scores(path)
        method, env, seed, score = columns
        step = next((header.index(name) for name in ("step", "steps") if name in header), None)
        known: dict[tuple[str, str], int] = {}  # by the cells as they are written
        for row in reader:
            line = above + reader.line_num
            pair = known.get((row[method], row[env])) if len(row) == len(header) else None
            if pair is not None and row[seed].isdecimal() and len(row[seed]) <= _LONGEST_SEED:
                code = int(row[seed])
            elif cells := _checked(row, header, columns, f"{path}:{line}"):
                pair = self.pairs.setdefault((cells[0], cells[1]), len(self.pairs))
                known[row[method], row[env]], code = pair, self._seed_code(cells[2])
            else:
                continue
            at = row[step].strip() if step is not None and step < len(row) else ""
            self._pair.append(pair)
            self._seed.append(code)
            self._step.append(self.step_cells.setdefault(at, len(self.step_cells)))
            self._line.append(line)
            scores.add(row[score], line)
        return scores

    def _seed_code(self, cell: str) -> int:
        """A spreadsheet may have made 3 into 3.0, 3,00 or 003."""
        whole = re.fullmatch(r"\+?(\d+)([.,]0{1,2})?", cell)
        if whole and len(cell := whole[1].lstrip("0") or "0") <= _LONGEST_SEED:
            return int(cell)
        return -1 - self._seed_names.setdefault(cell, len(self._seed_names))

    def _refuse_two_spellings(self, part: int, column: str) -> None:
        """DER and der are two methods if both have the same run. Otherwise one may be a slip."""
        pairs = list(self.pairs)

        def runs(name: str) -> tuple[set[tuple[str, int]], str]:
            own = [index for index, pair in enumerate(pairs) if pair[part] == name]
            rows = np.flatnonzero(np.isin(self.pair, own))
            others = (pairs[index][1 - part] for index in self.pair[rows])
            return set(zip(others, self.seed[rows].tolist(), strict=True)), self.place(rows[0])

        first_with_look: dict[str, str] = {}
        for name in dict.fromkeys(pair[part] for pair in pairs):
            look = "".join(filter(str.isprintable, _folded(name))).rstrip(".")
            if (twin := first_with_look.setdefault(look, name)) != name:
                (ours, here), (theirs, there) = runs(name), runs(twin)
                if ours.isdisjoint(theirs):
                    raise InputError(
                        f"{here}: the {column} {name!r} looks like {twin!r} at {there}. "
                        "Spell them alike, or name them apart."
                    )


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


def _tidy(cells: Sequence[str]) -> list[str]:
    """Without outer spaces, or empty cells at the end. Every kind of space becomes a plain one."""
    tidied = [" ".join(unicodedata.normalize("NFC", cell).split()) for cell in cells]
    while tidied and not tidied[-1]:
        tidied.pop()
    return tidied


def _find_header(path: Path, lines: Sequence[str]) -> tuple[str, int, list[str]]:
    """The separator, and the line number and names of the row that has most of our columns."""
    candidates = [
        (separator, number, _tidy(next(_reader([_folded(line)], separator), [])))
        for number, line in enumerate(lines or [""], 1)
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


def _reader(lines: Iterable[str], separator: str) -> Any:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _checked(row: list[str], header: list[str], columns: list[int], place: str) -> list[str]:
    """The method, env and seed of a row of scores. Nothing for any other row."""
    cells = _tidy(row)
    is_comment = len(cells) == 1 and cells[0].startswith("#")
    if not cells or is_comment or [_folded(cell) for cell in cells] == header:
        return []
    if len(cells) > len(header) or len(row) <= max(columns):
        hint = ' A number with a comma needs quotes, as in "1,5".' * (len(cells) > len(header))
        hint = hint or f" The row begins {cells[0]!r:.40}: complete it, or remove it."
        raise InputError(f"{place}: {len(row)} cell(s) under {len(header)} headings.{hint}")
    wanted = [cells[column] if column < len(cells) else "" for column in columns[:-1]]
    for name, cell in zip(COLUMNS, wanted, strict=False):
        if not cell:
            raise InputError(f"{place}: the {name} is empty. Each row is one run, in full.")
    return wanted


class _Scores:
    """One file's column of scores, read with either decimal mark until the whole decides."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._with_point, self._with_comma = array("d"), array("d")
        # For each mark, the line and cell of the first row that can be read in no other way,
        self._needs: dict[str, tuple[int, str]] = {}
        # and of the first that has it but could be read either way, such as 1,234.
        self._either: dict[str, tuple[int, str]] = {}
        self._numbers = self._with_three_decimals = 0

    def add(self, cell: str, line: int) -> None:
        if _PLAIN.fullmatch(cell):  # Most are, and this spares them the work below.
            self._needs.setdefault(".", (line, cell))
            read = {".": float(cell)}
        else:
            read = self._readings(" ".join(cell.split()), line)
        self._with_point.append(read.get(".", math.nan))
        self._with_comma.append(read.get(",", math.nan))

    def _readings(self, cell: str, line: int) -> dict[str, float]:
        text = _folded(cell).translate(_TYPOGRAPHY)
        fits = [mark for mark, pattern in _BY_DECIMAL_MARK.items() if pattern.fullmatch(text)]
        if not fits and not _NOT_FINITE.fullmatch(text):
            raise InputError(f"{self._path}:{line}: the score {cell!r} is not a number")
        self._numbers += bool(fits)
        if len(fits) == 1:
            self._needs.setdefault(fits[0], (line, cell))
        elif has := [mark for mark in fits if mark in text]:
            self._either.setdefault(has[0], (line, cell))
            self._with_three_decimals += has == ["."]
        return {mark: float(text.translate(_PLAINLY[mark])) for mark in fits}

    def values(self, separator: str) -> Floats:
        path = self._path
        if not self._with_point:
            raise InputError(f"{path} has a header but no scores")
        if len(self._needs) > 1:
            (there, first), (line, cell) = sorted(self._needs.values())
            raise InputError(
                f"{path}:{line}: {cell!r} has another decimal mark than {first!r} at {path}:{there}"
            )
        mark = next(iter(self._needs), "," if separator == ";" else ".")
        if not self._needs and (odd := self._either.get(",."[mark == ","])):
            # Groups of thousands would not be in every score, but three decimals would.
            if mark == "." or self._with_three_decimals < self._numbers:
                raise InputError(
                    f"{path}:{odd[0]}: {odd[1]!r} could have decimals or a group of thousands. "
                    "Save the scores without grouping, or with another number of decimals."
                )
            mark = "."
        values = np.asarray(self._with_point if mark == "." else self._with_comma)
        return np.where(np.isfinite(values), values, np.nan)
