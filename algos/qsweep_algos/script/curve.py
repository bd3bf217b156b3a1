"""From what a script reports of one metric, whenever it likes, to a value at each of our points."""

import math
from pathlib import PurePosixPath

from qsweep_algos.script.reports import Report, ScriptError


class Curve:
    def __init__(self, name: str) -> None:
        self.name = name  # the script's own
        self.reach = -math.inf  # the furthest step that was reported
        self.value = math.nan  # at the last point
        self.value_step = -math.inf  # of the latest report that went into `value`
        self.ends_in_nan = False
        self._folder: str | None = None
        self._waiting: list[Report] = []

    def offer(self, report: Report) -> None:
        """A tag that several event folders have is told apart as `folder/tag`."""
        if self.name not in (report.name, _with_folder(report.folder, report.name)):
            return
        if self._folder not in (None, report.folder):
            if "" in (self._folder, report.folder):
                raise ScriptError(
                    f"the script reports {self.name!r} both to TensorBoard and in $QSWEEP_METRICS. "
                    "Give one of them another name"
                )
            one, other = (_with_folder(f, report.name) for f in (self._folder, report.folder))
            raise ScriptError(
                f"the script reports {self.name!r} in two folders, {self._folder} and "
                f"{report.folder}. Under `metrics`, write {one} or {other}"
            )
        self._folder, self.reach = report.folder, max(self.reach, report.step)
        self._waiting.append(report)

    def point(self, step: int) -> float:
        """The mean of what was reported since the last point; if nothing was, that point's."""
        due = [report for report in self._waiting if report.step <= step]
        self._waiting = [report for report in self._waiting if report.step > step]
        if numbers := [report for report in due if not math.isnan(report.value)]:
            self.value = sum(report.value for report in numbers) / len(numbers)
            self.value_step = max(report.step for report in numbers)
        if due:
            self.ends_in_nan = math.isnan(due[-1].value)
        return self.value


def _with_folder(folder: str, name: str) -> str:
    return f"{PurePosixPath(folder).name or '.'}/{name}"
