"""A ranking with its verdict: what the terminal and the pages show, for a sweep or a comparison."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import pandas as pd

from qsweep.ranking.standings import COMPARED, Mark, Ranking, Standing
from qsweep_algos.schedules import Convergence


@dataclass(frozen=True)
class Row:
    standing: Standing
    mark: Mark  # the standing's own, unless fresh seeds overruled it
    confirmed: Standing | None = None  # its scores on fresh seeds
    swept: dict[str, Any] = field(default_factory=dict)
    convergence: Convergence | None = None  # on its step size

    @property
    def name(self) -> str:
        return self.standing.contender.name

    @property
    def label(self) -> str:
        """Where one setting is swept, a value in words needs no name before it."""
        label = self.standing.contender.label
        setting = label.partition("=")[0]
        alone = all(name.partition(".")[0] == setting for name in self.swept)
        in_words = alone and isinstance(self.swept.get(setting), str)
        return label.removeprefix(f"{setting}=") if in_words else label

    @property
    def tag(self) -> str:
        """The name to show beside the label, unless the label has it."""
        return "" if self.label.startswith(self.name) else self.name


@dataclass(frozen=True)
class Board:
    title: str
    metric: str  # as the sentence names it
    ranking: Ranking
    rows: list[Row]  # the best first
    sentence: str
    warnings: list[str]

    name_column = "method"

    @property
    def best(self) -> str | None:
        """The one to recommend, whether or not it is sure to be the best."""
        return self.rows[0].name if self.rows and self.rows[0].mark in COMPARED else None

    @property
    def winner(self) -> str | None:
        return self.rows[0].name if self.rows and self.rows[0].mark == "winner" else None

    @property
    def has_raw_table(self) -> bool:
        """Whether the ranked scores are other than one env's raw ones."""
        return self.ranking.scale.kind != "none" or len(self.ranking.scale.envs) > 1

    @cached_property
    def frame(self) -> pd.DataFrame:
        columns = (self.name_column, "label", "standing", "mean", "low", "high")
        frame = pd.DataFrame([self._cells(row) for row in self.rows] or None)
        return frame if self.rows else frame.reindex(columns=list(columns))

    def _cells(self, row: Row) -> dict[str, Any]:
        standing, scores = row.standing, row.standing.seed_scores()
        cells: dict[str, Any] = {self.name_column: row.name, "label": standing.contender.label}
        cells["standing"] = row.mark
        cells |= _estimates(standing)
        cells["min"], cells["max"] = (scores.min(), scores.max()) if len(scores) else [math.nan] * 2
        cells |= {"seeds": standing.seeds, "diverged": standing.diverged}
        cells["step"] = standing.contender.step
        cells["verdict"] = row.convergence.label if row.convergence else None
        if confirmed := row.confirmed:
            fresh = _estimates(confirmed) | {
                "seeds": confirmed.seeds,
                "diverged": confirmed.diverged,
            }
            cells |= {f"confirm_{key}": value for key, value in fresh.items()}
        if self.has_raw_table:
            for env, ranking in self.ranking.by_env.items():
                cells[f"mean[{env}]"] = ranking.by_name[row.name].mean.value
        swept = {f"config.{key}" if key in cells else key: v for key, v in row.swept.items()}
        return cells | swept


def _estimates(standing: Standing) -> dict[str, float]:
    keys = ("mean", "low", "high", "iqm", "iqm_low", "iqm_high")
    return dict(zip(keys, (*standing.mean.interval, *standing.iqm.interval), strict=True))
