"""The leaderboard's small pictures of every run, on one shared axis."""

from collections.abc import Sequence

import numpy as np

from qsweep.ranking.scores.standings import COMPARED, Standing
from qsweep.report.blocks import Strip
from qsweep.report.figures import canvas
from qsweep.stats.estimates import Floats

WIDTH = 170  # pixels
_FEWEST_THAT_SET_IT = 16


class StripAxis:
    """The better half of a long board sets it, and runs beyond it sit at its ends."""

    def __init__(self, standings: Sequence[Standing], *, log: bool) -> None:
        setting = [s for s in standings if s.mark in (*COMPARED, "pruned")] or standings
        setting = setting[: max(_FEWEST_THAT_SET_IT, len(setting) // 2)]
        scores = np.concatenate([np.zeros(0), *(s.seed_scores() for s in setting)])
        if len(scores) and setting[0].scale.aggregate == "iqm":
            scores = np.quantile(scores, [0.02, 0.98])
        intervals = np.array([s.score.interval for s in setting]).reshape(-1, 3)
        scores = np.r_[scores, canvas.span(*intervals.T, log=log)]
        scores = scores[(np.abs(scores) < canvas.LARGEST) & ((scores > 0) | (not log))]
        self.log, self.limits = log, canvas.limits(scores, log=log) or (0.1, 1.0)
        if len(scores) and scores.min() < scores.max():
            self.limits = float(scores.min()), float(scores.max())

    def strip(self, standing: Standing) -> Strip | None:
        if np.isnan(standing.score.value):
            return None
        value, low, high = standing.score.interval
        dots = self._pixels(standing.seed_scores())
        heights = (5 + np.arange(len(dots)) * 0.618 % 1 * 12).astype(int).tolist()
        middle, start, end = self._pixels(np.nan_to_num([value, low, high]))
        unique = list(dict.fromkeys(zip(dots, heights, strict=True)))
        return Strip(unique, middle, (start, end) if np.isfinite(high - low) else None)

    def _pixels(self, scores: Floats) -> list[int]:
        ends = np.array(self.limits)
        scores = scores.clip(*ends)
        if self.log:
            scores, ends = np.log(scores), np.log(ends)
        return np.interp(scores, ends, [3, WIDTH - 3]).round().astype(int).tolist()
