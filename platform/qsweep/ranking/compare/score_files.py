"""Reads one CSV file of scores, as papers publish them and spreadsheets save them."""

import csv
import io
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from qsweep.ranking.compare.headings import OWN, Wanted, has_own_headings, letters
from qsweep.stats.estimates import Floats
from qsweep_algos.errors import InputError

MAX_BYTES = 50_000_000
_HEADER_WITHIN = 50  # lines: a title or notes may stand above it
# How programs write a number that is none. An empty cell is how pandas does.
_NOT_FINITE = r"(|[+-]?(nan|inf|infinity|∞)|na|n/a|null|none|#n/a|#num!|#div/0!)"
_NUMBER = r"[+-]?((\d+|[1-9]\d{{0,2}}([{1} '’]\d{{3}})+)(\{0}\d*)?|\{0}\d+)(e[+-]?\d+)?"


@dataclass(frozen=True)
class ScoreFile:
    path: Path
    rows: pd.DataFrame  # by line: env, seed and score, and the method and step if it has them
    others: pd.DataFrame  # by line: its other columns, under their headings
    score_name: str
    names: list[str]  # its headings and metrics


def read_scores(path: Path, wanted: Wanted) -> ScoreFile:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path}: a score file may have up to {MAX_BYTES // 10**6} MB")
        lines = path.read_text("utf-8-sig").split("\n", _HEADER_WITHIN)
        separator, above, headings = _header(lines[:_HEADER_WITHIN], wanted)
        places = wanted.places(headings, f"{path}:{above}")
        cells = _cells(path, lines, separator, above, headings, places)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f'{path} is not UTF-8 text. Save it as "CSV UTF-8".') from None
    except (csv.Error, pd.errors.ParserError) as error:
        raise InputError(f"{path}: not readable as CSV: {str(error).strip()}") from None
    rows = pd.DataFrame({kind: cells[place] for kind, place in places.items()})
    for kind in rows.columns.intersection(OWN[:3]):
        if (is_empty := rows[kind] == "").any():
            place = f"{path}:{is_empty.idxmax()}"
            raise InputError(f"{place}: the {kind} is empty. Each row is one run, in full.")
    name = headings[places["score"]]
    metrics = list(rows["metric"].unique()) if "metric" in rows else []
    if has_own_headings(headings):
        for kind in list(_remarks(rows, headings[places.get("step", 0)], wanted)):
            del rows[kind], places[kind]
    if "metric" in rows:
        name = wanted.among(metrics, str(path))
        rows = rows[rows["metric"].map(letters) == letters(name)]
    rows = rows.assign(score=_numbers(path, rows["score"], separator))
    unused = {each: i for i, each in enumerate(headings) if each and i not in places.values()}
    others = cells.loc[rows.index, list(unused.values())].set_axis(list(unused), axis=1)
    return ScoreFile(path, rows, others, name, headings + metrics)


def _remarks(rows: pd.DataFrame, step_heading: str, wanted: Wanted) -> Iterator[str]:
    """Beside our own four headings any column may stand, such as `timesteps` with 1M and 10M."""
    unnamed = set(rows) - set(wanted.columns)
    runs = rows.groupby(list(OWN[:3]), observed=True)
    if "metric" in unnamed and runs["metric"].nunique().max() == 1:
        yield "metric"
    is_usual = "step" in unnamed and step_heading.lower() not in ("step", "steps")
    if is_usual and not rows["step"].str.fullmatch(r"\d+(\.0*)?").all():
        yield "step"


def _tidy(cell: str) -> str:
    """Without outer spaces. Every kind of space becomes a plain one."""
    return " ".join(unicodedata.normalize("NFC", cell).split())


def _split(line: str, separator: str) -> list[str]:
    return [*map(_tidy, next(csv.reader([line], delimiter=separator, skipinitialspace=True), []))]


def _header(top: list[str], wanted: Wanted) -> tuple[str, int, list[str]]:
    """The separator, and the line number and cells of the row that has most of our columns."""

    def known(row: tuple[str, int, list[str]]) -> tuple[int, bool]:
        return sum(bool(wanted.candidates(kind, row[2])) for kind in OWN), len(row[2]) > 1

    rows = ((s, number, _split(line, s)) for number, line in enumerate(top, 1) for s in ",;\t|")
    return max(rows, key=known)


def _cells(
    path: Path,
    lines: list[str],
    separator: str,
    above: int,
    headings: list[str],
    places: dict[str, int],
) -> pd.DataFrame:
    """The rows of scores as text, by their line."""
    width = len(headings) + 1  # to see a cell too many
    names = [i for kind, i in places.items() if kind not in ("seed", "score")] + [width - 1]
    data = "\n".join([separator * (width - 1)] * above + lines[above:]).encode()
    cells = pd.read_csv(
        io.BytesIO(data),
        sep=separator,
        names=range(width),
        usecols=range(width),
        # Categories save memory where cells repeat, and are slow where they do not.
        dtype={i: "category" if i in names else "string[pyarrow]" for i in range(width)},
        na_filter=False,
        skipinitialspace=True,
        skip_blank_lines=False,
    )
    heights = np.ones(len(cells), np.int32)
    for i, column in cells.items():
        if column.str.contains("[^!-~]").any():
            heights += column.str.count("\n").to_numpy(np.int32)
            cells[i] = column.astype("category").map(_tidy)
    cells.index = heights.cumsum()
    is_comment = cells[0].str.startswith("#") & (cells.iloc[:, 1:] == "").all(axis=1)
    is_header = [cells[i].str.lower() == headings[i].lower() for i in places.values()]
    cells = cells[(cells != "").any(axis=1) & ~is_comment & ~np.all(is_header, axis=0)]
    if cells.empty:
        raise InputError(f"{path} has a header but no scores")

    # pandas fills a short row up, which would make a file that was cut off into a diverged run.
    count = max(i for i, each in enumerate(headings) if each) + 1
    last = max(places[kind] for kind in OWN if kind in places)
    is_long = (cells.iloc[:, count:] != "").any(axis=1)
    if len(odd := cells.index[is_long | (cells[last] == "")]):
        rows = csv.reader(io.StringIO(data.decode()), delimiter=separator, skipinitialspace=True)
        for row in (row for row in rows if rows.line_num in odd):
            if len(row) <= last or any(map(_tidy, row[count:])):
                hint = f"The row begins {row[0]!r:.40}: complete it, or remove it."
                raise InputError(
                    f"{path}:{rows.line_num}: {len(row)} cell(s) under {count} headings. "
                    + ('Head each column, and quote a number with a comma, as in "1,5".', hint)[
                        len(row) <= last
                    ]
                )
    return cells


def _numbers(path: Path, column: pd.Series, separator: str) -> Floats:
    """The whole column decides which is the decimal mark. NaN is a diverged run."""
    cells = column.drop_duplicates().astype("string[pyarrow]")
    text = cells.str.normalize("NFKC").str.lower().str.replace("[−–]", "-", regex=True)
    point, comma = (text.str.fullmatch(_NUMBER.format(*marks)) for marks in (".,", ",."))

    def first(where: pd.Series) -> tuple[str, str]:
        return f"{path}:{where.idxmax()}", repr(cells[where.idxmax()])

    if (is_word := ~(point | comma | text.str.fullmatch(_NOT_FINITE))).any():
        raise InputError("{}: the score {} is not a number".format(*first(is_word)))
    needs = {m: rows for m, rows in ((".", point & ~comma), (",", comma & ~point)) if rows.any()}
    if len(needs) > 1:
        (there, one), (here, other) = map(first, sorted(needs.values(), key=pd.Series.idxmax))
        raise InputError(f"{here}: {other} has another decimal mark than {one} at {there}")
    mark = next(iter(needs), "," if separator == ";" else ".")
    either = point & comma & text.str.contains(",."[mark == ","], regex=False)
    if not needs and either.any():
        # Groups of thousands would not be in every score, but three decimals would.
        if mark == "." or either.sum() < point.sum():
            raise InputError(
                "{}: {} could have decimals or a group of thousands. Save the scores without "
                "grouping, or with another number of decimals.".format(*first(either))
            )
        mark = "."
    plain = text.str.replace(f"[^-+e0-9{mark}]", "", regex=True).str.replace(mark, ".")
    values = plain.where(point | comma, "nan").to_numpy(object).astype(float)
    return np.where(np.isfinite(values), values, np.nan)[pd.factorize(column)[0]]
