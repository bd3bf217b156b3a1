"""The labels, order and colours that a user fixes with `--style`."""

import dataclasses
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, TypeVar

from matplotlib import colors
from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field

from qsweep.ranking.board import Board, Row
from qsweep.report.labels import FORMULA, has_maths
from qsweep.spec.file.document import read_yaml
from qsweep_algos.errors import suggestion
from qsweep_algos.fields import Model
from qsweep_algos.validation import validated

_Board = TypeVar("_Board", bound=Board)


def _label(text: str) -> str:
    if not (text.isprintable() and text.strip()):
        raise ValueError(r"write one line, in single quotes if it has a backslash: '$\alpha$'")
    if FORMULA.search(text) and not has_maths(text):
        raise ValueError(f"cannot read the mathematics in {text}")
    return text


def _colour(value: Any) -> str:
    if not (isinstance(value, str) and colors.is_color_like(value)):
        raise ValueError("write a name such as teal, or a code in quotes such as '#2563c9'")
    return colors.to_hex(value)


def _names(row: Row) -> list[str]:
    """What a user may call it, the most particular first. `compare` puts the sweep in front."""
    return [row.name, row.own_label, row.name.partition("/")[2], row.method or ""]


class Style(Model):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    labels: dict[str, Annotated[str, AfterValidator(_label)]] = Field(default={})
    order: tuple[str, ...] = ()
    colours: dict[str, Annotated[str, BeforeValidator(_colour)]] = Field(default={})

    def relabelled(self, board: _Board) -> _Board:
        rows = [self._relabelled(row) for row in board.rows]
        return dataclasses.replace(board, rows=rows) if self.labels else board

    def _relabelled(self, row: Row) -> Row:
        if (name := next((name for name in _names(row) if name in self.labels), None)) is None:
            return row
        given = self.labels[name]
        settings = row.own_label.removeprefix(name) if name == row.method else ""
        return dataclasses.replace(row, given_label=given + settings, given_method=given)

    def place(self, row: Row) -> int:
        """To sort by. Those that `order` leaves out come last."""
        return next((self.order.index(n) for n in _names(row) if n in self.order), len(self.order))

    def colour(self, row: Row) -> str | None:
        return next((self.colours[name] for name in _names(row) if name in self.colours), None)

    def unused(self, board: Board) -> Iterator[str]:
        """These are no errors, since one file may serve all the sweeps of a paper."""
        known = {n: None for r in board.rows for n in _names(r)}
        for name in dict.fromkeys([*self.labels, *self.order, *self.colours]):
            if name not in known:
                hint = suggestion(name, [*filter(None, known)])
                yield f"--style names {name!r}, which is not here. {hint}".strip()


def read_style(path: Path | None) -> Style:
    if path is None:
        return Style()
    document = read_yaml(path)
    with document.locating():
        return validated(Style, {k: v for k, v in document.data.items() if v is not None})
