"""Joins score files into one table of numbers, whose rows know where they stood."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from qsweep.ranking.compare.headings import Wanted, folded
from qsweep.ranking.compare.score_files import ScoreFile, read_scores
from qsweep.stats.estimates import Floats
from qsweep_algos.errors import InputError

_LONGEST_SEED = 18  # digits. A longer one is a name, like any seed that is no number.
_WHOLE = re.compile(r"\+?(\d+|[1-9]\d{0,2}(?:[,.' ]\d{3})+)([.,]0{1,2})?")


def ungrouped(cell: str) -> str:
    """A whole number's digits: 10,000 and 10.000,0 are both 10000. Any other cell as it is."""
    whole = _WHOLE.fullmatch(folded(cell))
    return re.sub(r"\D", "", whole[1]).lstrip("0") or "0" if whole else cell


class ScoreRows:
    """The rows of score files, as columns. A seed that is a name is stored as −1 − its index.

    `meant` is given the files' envs, and answers with those to rename.
    """

    def __init__(
        self, paths: Sequence[Path], wanted: Wanted, meant: Callable[[list[str]], Mapping[str, str]]
    ) -> None:
        self.files = [read_scores(path, wanted) for path in paths]
        wanted.refuse_unknown([name for file in self.files for name in file.names])
        self._starts = np.cumsum([0, *(len(file.rows) for file in self.files)])
        self.value: Floats = np.concatenate([file.rows["score"] for file in self.files])

        method, methods = self._coded("method", _methods_by_name(self.files, wanted))
        env, envs = self._coded("env")
        renamed = meant(envs)
        pair, found = pd.factorize(method.astype(np.int64) * len(envs) + env)
        self.pairs: dict[tuple[str, str], int] = {}  # the index of each method and env
        named = ((methods[code // len(envs)], envs[code % len(envs)]) for code in found)
        merged = [self.pairs.setdefault((m, renamed.get(e, e)), len(self.pairs)) for m, e in named]
        self.pair = np.array(merged, np.int32)[pair]

        self._seed_names: dict[str, int] = {}
        seed, cells = self._coded("seed")
        self.seed = np.array([self._seed_code(cell) for cell in cells], np.int64)[seed]
        self._names = list(self._seed_names)
        self.step, self.step_cells = self._coded("step")
        self._refuse_two_spellings(0, "method")
        self._refuse_two_spellings(1, "env")

    def place(self, row: int) -> str:
        """Its file and line."""
        file, line = self._origin(row)
        return f"{file.path}:{line}"

    def differences(self, one: int, other: int) -> list[str]:
        """The headings of the unread columns that tell two rows apart."""
        ours, theirs = (file.others.loc[line] for file, line in map(self._origin, (one, other)))
        return [name for name, cell in ours.items() if theirs.get(name, cell) != cell]

    def seeds(self, codes: NDArray[np.int64]) -> tuple[int | str, ...]:
        if codes.min() >= 0:
            return tuple(codes.tolist())
        return tuple(code if code >= 0 else self._names[-1 - code] for code in codes.tolist())

    def _origin(self, row: int) -> tuple[ScoreFile, int]:
        index = int(np.searchsorted(self._starts, row, "right")) - 1
        return self.files[index], self.files[index].rows.index[row - self._starts[index]]

    def _coded(
        self, kind: str, defaults: Mapping[Path, str] | None = None
    ) -> tuple[NDArray[np.int32], list[str]]:
        """Each row's index into a column's different cells."""
        known: dict[str, int] = {}
        columns = []
        for file in self.files:
            lacking = np.zeros(len(file.rows), int), [(defaults or {}).get(file.path, "")]
            codes, cells = pd.factorize(file.rows[kind]) if kind in file.rows else lacking
            indices = [known.setdefault(cell, len(known)) for cell in cells]
            columns.append(np.array(indices, np.int32)[codes])
        return np.concatenate(columns), list(known)

    def _seed_code(self, cell: str) -> int:
        """A spreadsheet may have made 3 into 3.0, 3,00 or 003."""
        if (cell := ungrouped(cell)).isdecimal() and len(cell) <= _LONGEST_SEED:
            return int(cell)
        return -1 - self._seed_names.setdefault(cell, len(self._seed_names))

    def _refuse_two_spellings(self, part: int, column: str) -> None:
        """DER and der are two methods if both have the same row. Otherwise one may be a slip."""
        pairs = list(self.pairs)

        def runs(name: str) -> tuple[set[tuple[str, int, int]], str]:
            own = [index for index, pair in enumerate(pairs) if pair[part] == name]
            rows = np.flatnonzero(np.isin(self.pair, own))
            others = (pairs[index][1 - part] for index in self.pair[rows])
            keys = zip(others, self.seed[rows].tolist(), self.step[rows].tolist(), strict=True)
            return set(keys), self.place(rows[0])

        first_with_look: dict[str, str] = {}
        for name in dict.fromkeys(pair[part] for pair in pairs):
            look = "".join(filter(str.isprintable, folded(name))).rstrip(".")
            if (twin := first_with_look.setdefault(look, name)) != name:
                (ours, here), (theirs, there) = runs(name), runs(twin)
                if ours.isdisjoint(theirs):
                    raise InputError(
                        f"{here}: the {column} {name!r} looks like {twin!r} at {there}. "
                        "Spell them alike, or name them apart."
                    )


def _methods_by_name(files: Sequence[ScoreFile], wanted: Wanted) -> dict[Path, str]:
    """A file with no method column is one method. Folders tell files of one name apart."""
    nameless = [file for file in files if "method" not in file.rows]
    for file in nameless if "method" not in wanted.columns else ():
        _refuse_hidden_methods(file)
    whole = {file.path: file.path.parent.resolve() / file.path.name for file in nameless}
    names = {}
    for path, own in whole.items():
        alike = [each for each in whole.values() if each.stem == own.stem]
        name = own.relative_to(os.path.commonpath([each.parent for each in alike]))
        names[path] = str(name if alike.count(own) < len(alike) else own.stem)
    return names


def _refuse_hidden_methods(file: ScoreFile) -> None:
    """Words that sort the runs on an env into groups may be methods, which must not be pooled."""
    runs = file.rows[["env", "seed"]].drop_duplicates()
    for name, column in file.others.loc[runs.index].items():
        kinds = column.groupby(runs["env"], observed=True).agg(["nunique", "size"])
        is_grouping = (kinds["nunique"] > 1).any() and (kinds["nunique"] < kinds["size"]).all()
        if is_grouping and any(cell[:1].isalpha() for cell in column.unique()):
            raise InputError(
                f"{file.path}: {name!r} could be the method. If it is, say so with --columns "
                f"method={name}. If the whole file is one method, give --columns method="
            )
