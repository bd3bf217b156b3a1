"""One contender's scores, as every test takes them. Higher is better here."""

import functools
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from qsweep.stats import estimates, guard
from qsweep.stats.estimates import Estimate, Floats

Aggregate = Literal["mean", "iqm"]


@dataclass(frozen=True, eq=False)
class Sample:
    scores: Floats  # (runs, tasks), with NaN at the end of a short column
    floor: Floats  # for each task, the worst that a run may score
    ceiling: Floats
    aggregate: Aggregate = "mean"
    linked: bool = False  # these two as in `Estimate`
    repeats: float = 1

    @functools.cached_property
    def estimate(self) -> Estimate:
        """Without a bootstrap."""
        found = (
            estimates.iqm(self.scores, linked=self.linked, resamples=0)
            if self.aggregate == "iqm"
            else estimates.mean(self.scores, linked=self.linked)
        )
        return replace(found, repeats=self.repeats)

    @functools.cached_property
    def constant(self) -> float:
        """The score of every run; NaN if they differ."""
        lowest = float(np.nanmin(self.scores))
        return lowest if lowest == np.nanmax(self.scores) else np.nan

    def fall(self, level: float, unseen: float) -> float:
        """How far rare outcomes may put the truth below the estimate.

        The levels are one-sided: for outcomes that some run has shown, and for the others.
        """
        return self._shortfall(1, level, unseen)

    def rise(self, level: float, unseen: float) -> float:
        return self._shortfall(-1, level, unseen)

    def reach(self, sign: int) -> float:
        """What an unseen outcome would cost (1) or gain (−1), did it have all the weight."""
        return max(guard.depth(*task) for task in self._tasks(sign)) * self._task_weight

    @property
    def is_trimmed(self) -> bool:
        """Whether the aggregate passes over a rare outcome, whatever its size."""
        return self.aggregate == "iqm" and self.scores.shape[1] == 1

    def _shortfall(self, sign: int, level: float, unseen: float) -> float:
        """A rare outcome on one task moves only that task's share."""
        return self._task_weight * max(
            guard.shortfall(*task, level, unseen, trimmed=self.is_trimmed, repeats=self.repeats)
            for task in self._tasks(sign)
        )

    @property
    def is_pooled(self) -> bool:
        """Over several tasks the IQM moves as twice the mean of scores cut off at the quartiles."""
        return self.aggregate == "iqm" and not self.is_trimmed

    @property
    def _task_weight(self) -> float:
        return (1 + self.is_pooled) / self.scores.shape[1]

    def _tasks(self, sign: int) -> list[tuple[Floats, float, float]]:
        """Each task's scores, their centre and their floor; or with −1, all that upside down."""
        scores, ends = sign * self.scores, sign * (self.floor if sign > 0 else self.ceiling)
        if self.is_trimmed:
            return [(scores[~np.isnan(scores)], sign * self.estimate.value, ends[0])]
        if self.is_pooled:
            quartiles = np.nanquantile(scores, [0.25, 0.75])
            scores, ends = scores.clip(*quartiles), ends.clip(*quartiles)
        columns = (column[~np.isnan(column)] for column in scores.T)
        return [(column, column.mean(), end) for column, end in zip(columns, ends, strict=True)]
