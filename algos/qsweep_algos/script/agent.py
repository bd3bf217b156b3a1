"""A script as an agent of one seed. It trains at its own pace, and we follow what it reports."""

import math
import os
import shlex
import signal
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qsweep_algos.agent import Agent, Description, State, Task
from qsweep_algos.errors import InputError
from qsweep_algos.metrics import SHARED, Metric, last_step_key
from qsweep_algos.script import counting, interpreter
from qsweep_algos.script.curve import SLACK, Curve, concerns
from qsweep_algos.script.opened import Opened, OpenedFiles
from qsweep_algos.script.process import ScriptProcess
from qsweep_algos.script.reports import HPARAMS, PURGE, Report, Reports, ScriptError
from qsweep_algos.script.settings import ScriptSettings

_POLL_S = 0.25
_LAST_LINES, _LINE_WIDTH, _MOST_NAMES = 15, 300, 40
_CHECKING_TIME_SHARE = 0.02
_NO_POLICY = "a script keeps its policy to itself: qsweep has only what it reported"
_UNTOLD = {
    "seed": "unless it seeds itself at random, all seeds are one run and the intervals are false",
    "steps": "it decides for itself how long to train",
    "env": "it decides for itself which env to train on",
}


class ScriptAgent(Agent):
    """It cannot be paused or saved, so a trial that is interrupted begins again at step 0.

    Its curves are read once it has ended, since until then a report for any step may yet come.
    """

    settings_type = ScriptSettings
    settings: ScriptSettings

    @classmethod
    def describe(cls, settings: ScriptSettings, task: Task) -> Description:
        settings.check(task)
        used = settings.placeholders()
        return Description(
            metrics={
                ours: Metric(
                    f"{theirs}, as the script reported it",
                    SHARED[ours].mode if ours in SHARED else None,
                )
                for ours, theirs in settings.metrics.items()
            },
            facts={"command": shlex.join(settings.command)},
            notes=tuple(
                f"the script's command has no {{{name}}}: {effect}"
                for name, effect in _UNTOLD.items()
                if name not in used
            ),
        )

    def __init__(self, settings: ScriptSettings, task: Task) -> None:
        super().__init__(settings, task)
        if len(task.seeds) != 1 or task.total_steps is None:
            raise InputError("a script's trial has one seed, and a number of steps", ("command",))
        self._total, self._steps, self._previous = task.total_steps, 0, 0
        self.reach = 0  # the steps that it has reported so far
        self._reported: dict[str, list[Report]] = {name: [] for name in settings.metrics}
        self._paces = {name: _Pace() for name in settings.metrics}
        self._names: set[str] = set()  # of all that it reported
        self._curves: dict[str, Curve] = {}  # once it has ended
        self._row: dict[str, float] = {}
        self._check_due = 0.0
        logdir = Path(tempfile.mkdtemp(prefix="qsweep-script-")).resolve()
        arguments = settings.arguments(task, logdir)
        self._reports, self._opened = Reports(logdir), OpenedFiles(logdir, _link(task, logdir))
        started = zip(settings.command[:2], arguments, strict=False)
        self._programs = [Path(os.path.normpath(a)) for part, a in started if part[:3] == "../"]
        self._process = ScriptProcess(
            arguments, logdir, interpreter.variables(settings, task, logdir)
        )

    def wait(self, seconds: float) -> bool:
        """Whether it has ended, by now or within about this time. Raises if it has failed."""
        if self._curves:
            return True
        ended = self._process.wait(seconds)
        if code := self._process.exit_code:
            how = f"was killed ({signal.strsignal(-code)})" if code < 0 else "failed"
            raise ScriptError(f"the script {how} with exit code {code}{self._last_lines()}")
        for report in self._reports.news(ended=ended):
            self._names.add(report.name)
            for name, tag in self.settings.metrics.items():
                if concerns(report, tag):
                    self._reported[name].append(report)
        if ended:
            curves = self._read_curves()
            for name, curve in curves.items():
                self._check_whole(name, curve, max(each.reach for each in curves.values()))
            self._curves, self.reach = curves, self._total
        elif (now := time.monotonic()) >= self._check_due:
            self._check_so_far()
            self._check_due = now + (time.monotonic() - now) / _CHECKING_TIME_SHARE
        return ended

    def train(self, steps: int) -> None:
        while not self.wait(_POLL_S):
            pass
        self._steps += steps

    def evaluate(self) -> dict[str, NDArray[np.float64]]:
        """Each call is a point."""
        row, step = {}, self._steps
        for name, curve in self._curves.items():
            row[name] = curve.at(step)
            if point := self.task.env.conventions.script_point:
                value = point(curve.steps, curve.values, self._previous, step)
                row[name] = self._row.get(name, math.nan) if math.isnan(value) else value
            if curve.stops_early and not curve.ends_in_nan:
                row[last_step_key(name)] = curve.last_step
        is_lost = any(curve.ends_in_nan for curve in self._curves.values())
        row["diverged"] = float(step >= self._total and is_lost)
        self._row, self._previous = row, step
        return {name: np.array([value]) for name, value in row.items()}

    def opened(self) -> Iterator[Opened]:
        """The files that it has used since the last call, as far as can be seen."""
        while self._programs:
            yield Opened("exec", self._programs.pop())
        yield from self._opened.news()

    def output(self) -> str:
        return self._process.output()

    @property
    def cpu_seconds(self) -> float:
        """Of the script and its children, once it has ended."""
        return self._process.cpu_seconds

    def act(self, observations: Any, member: int = 0) -> NDArray[Any]:
        raise InputError(_NO_POLICY)

    def get_state(self) -> State:
        raise InputError(_NO_POLICY)

    def set_state(self, state: State) -> None:
        raise InputError(_NO_POLICY)

    def close(self) -> None:
        self._process.close()

    def _read_curves(self) -> dict[str, Curve]:
        scales = self.settings.steps_per_count
        return {
            name: Curve(self._reported[name], tag, scales.get(name, 1), self._total)
            for name, tag in self.settings.metrics.items()
        }

    def _check_so_far(self) -> None:
        for name, curve in self._read_curves().items():
            if len(curve.steps):
                self.reach = max(self.reach, int(min(curve.reach, self._total - 1)))
                seconds, is_still = self._paces[name].at(curve.reach)
                guess = name in SHARED and name not in self.settings.steps_per_count
                counting.check_so_far(curve, seconds, is_still, guess=guess)
                self._check_not_far_past(name, curve)

    def _check_not_far_past(self, name: str, curve: Curve) -> None:
        is_stated = name in self.settings.steps_per_count or self.task.env.conventions.script_point
        if "steps" in self.settings.placeholders() and not is_stated:
            counting.check_not_far_past(curve)

    def _check_whole(self, name: str, curve: Curve, furthest: float) -> None:
        if not len(curve.steps):
            raise ScriptError(f"the script never reported {curve.tag!r}. {self._what_came()}")
        if curve.last_step == -math.inf and not curve.ends_in_nan:
            raise ScriptError(
                f"the script reported {curve.tag!r} only after the sweep's {self._total:,} steps, "
                f"up to step {curve.reach:,.0f}. Raise `steps` to that"
            )
        counting.check_whole(curve, furthest)
        self._check_not_far_past(name, curve)
        if curve.reach > (1 + SLACK) * self._total:
            self.notes.append(
                f"the script went on well past the sweep's {self._total:,} steps. "
                f"What it reported of {curve.tag!r} after them is left out"
            )

    def _what_came(self) -> str:
        names = ", ".join(sorted(self._names - {PURGE, HPARAMS})[:_MOST_NAMES])
        if names:
            came = f"It did report: {names}. Name one as in `metrics: {{return: its/name}}`"
        elif self._reports.has_event_file:
            came = "It wrote a TensorBoard file, with no scalar in it"
        else:
            came = "It wrote no TensorBoard file under {logdir}, and no line to $QSWEEP_METRICS"
        if self._reports.has_event_file and not self.settings.interpreter(self.task):
            came += (
                ". One that was written for Gymnasium 0.29 logs no returns under qsweep's 1.x: "
                "give it its own interpreter with `python`"
            )
        return came + ("" if names else self._last_lines())

    def _last_lines(self) -> str:
        lines = [line for line in self.output().splitlines() if line.strip()][-_LAST_LINES:]
        shown = "".join(f"\n  {line[:_LINE_WIDTH]}" for line in lines)
        return f". Its last lines:{shown}" if lines else ". It printed nothing"


class _Pace:
    """When a curve last got further, by our clock."""

    def __init__(self) -> None:
        self._moved, self._reach = time.monotonic(), -math.inf
        self._first: float | None = None
        self._longest_s = 0.0  # that it stood still, and then went on

    def at(self, reach: float) -> tuple[float, bool]:
        """The seconds since its first report, and whether it has stood still for unusually long."""
        now = time.monotonic()
        self._first = self._first or now
        if reach > self._reach:
            self._longest_s = max(self._longest_s, now - self._moved)
            self._moved, self._reach = now, reach
        return now - self._first, now - self._moved > counting.PATIENCE_S + 2 * self._longest_s


def _link(task: Task, logdir: Path) -> dict[Path, Path]:
    """So that the script finds the sweep's `files` by their relative paths."""
    links: dict[Path, Path] = {}
    for name in sorted(map(os.path.normpath, task.files)):
        link = logdir / name
        if not any(map(link.is_relative_to, links)):
            links[link] = task.folder.resolve() / name
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(links[link])
    return links
