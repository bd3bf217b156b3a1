"""What a script reported of one metric, as a curve over env steps.

It follows from the reports alone, and not from when they arrived or in which files.
"""

import math
import re
from collections import defaultdict
from pathlib import PurePosixPath

import numpy as np

from qsweep_algos.script.reports import HPARAMS, PURGE, Report, ScriptError

SLACK = 0.1  # the share of the run for which the last report stands
_WINDOW = 0.05  # the share of the run through which noisy reports are smoothed


class Curve:
    """`steps` and `values` are in the order in which they were reported."""

    def __init__(self, reports: list[Report], tag: str, steps_per_count: float, total: int) -> None:
        """`reports` are those that `concerns` this tag."""
        self.tag, self.total = tag, total
        own = _of_one_series(tag, _standing(reports))
        self.counts = np.array([report.step for report in own], np.float64)  # as it numbered them
        self.steps = self.counts * steps_per_count
        self.values = np.array([report.value for report in own], np.float64)
        self.reach = float(self.steps.max(initial=-math.inf))

        numbers = ~np.isnan(self.values)
        steps, places = np.unique(self.steps[numbers], return_inverse=True)
        means = np.bincount(places, self.values[numbers]) / np.bincount(places)
        within = int(np.searchsorted(steps, total, side="right"))
        self.last_step = float(steps[within - 1]) if within else -math.inf  # that has a value
        if 0 < within < len(steps):  # The next report says where the curve crosses the last step.
            is_wanted = steps[within] <= (1 + SLACK) * total or self.stops_early
            self.last_step, within = (total, within + 1) if is_wanted else (self.last_step, within)
        self._steps, self._means = steps[:within], means[:within]

    @property
    def stops_early(self) -> bool:
        return self.last_step < (1 - SLACK) * self.total

    @property
    def ends_in_nan(self) -> bool:
        within = self.steps <= self.total
        last = self.steps == self.steps[within].max(initial=-math.inf)
        return bool(np.isnan(self.values[last]).any())

    def at(self, step: int) -> float:
        """On the line between the reports around it, or where they zigzag, fitted to those near."""
        steps, means = self._steps, self._means
        if not len(steps) or not steps[0] <= step <= steps[-1] + SLACK * self.total:
            return math.nan
        width = min(_WINDOW * self.total, step)
        end = min(step + width / 2, steps[-1], self.total)
        near = (end - width <= steps) & (steps <= end)
        x, y = steps[near], means[near]
        if np.isfinite(y).all() and (np.diff(y) > 0).any() and (np.diff(y) < 0).any():
            _, height = np.polyfit((x - min(step, x[-1])) / width, y, 1)
            return float(np.clip(height, y.min(), y.max()))
        return float(np.interp(step, steps, means))


def concerns(report: Report, tag: str) -> bool:
    """A tag that several folders have is told apart as `folder/tag`."""
    if report.name in (tag, PURGE, HPARAMS):
        return True
    return tag.endswith(report.name) and f"/{report.folder}/{report.name}".endswith(f"/{tag}")


def _standing(reports: list[Report]) -> list[Report]:
    """Without those that were purged, that a copied file repeats, or that `add_hparams` wrote."""
    kept: list[Report] = []
    for report in sorted(reports, key=lambda report: (report.time, report.folder)):
        if report.name == PURGE:
            kept = [r for r in kept if r.folder != report.folder or r.step < report.step]
        elif report.name != HPARAMS:
            kept.append(report)
    first_in: dict[tuple[float, float], str] = {}
    kept = [r for r in kept if first_in.setdefault((r.time, r.step), r.folder) == r.folder]
    with_hparams = {report.folder for report in reports if report.name == HPARAMS}
    summaries = {f for f, own in _by_folder(kept).items() if f in with_hparams and len(own) == 1}
    return [report for report in kept if report.folder not in summaries] or kept


def _by_folder(reports: list[Report]) -> dict[str, list[float]]:
    steps = defaultdict(list)
    for report in reports:
        steps[report.folder].append(report.step)
    return steps


def _of_one_series(tag: str, reports: list[Report]) -> list[Report]:
    """Folders may follow each other, or be workers, whose names differ only in their numbers."""
    spans = sorted((min(own), max(own), folder) for folder, own in _by_folder(reports).items())
    if len(spans) > 1 and any(not folder for *_, folder in spans):
        raise ScriptError(
            f"the script reports {tag!r} both to TensorBoard and in $QSWEEP_METRICS. "
            "Give one of them another name"
        )
    for index, (first, last, one) in enumerate(spans):
        for start, _, other in spans[index + 1 :]:
            overlap = start < last or start == first
            if overlap and re.sub(r"\d+", "", one) != re.sub(r"\d+", "", other):
                names = _told_apart(one, other)
                raise ScriptError(
                    f"the script reports {tag!r} for the same steps in two folders, {one} and "
                    f"{other}. Under `metrics`, write {names[0]}/{tag} or {names[1]}/{tag}. "
                    "If one goes on from the other, its steps must go on too"
                )
    return reports


def _told_apart(*folders: str) -> list[str]:
    names = [PurePosixPath(folder).name or "." for folder in folders]
    return names if len(set(names)) == len(names) else list(folders)
