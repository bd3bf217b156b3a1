"""A script as an agent of one seed. It trains at its own pace, and we follow what it reports."""

import math
import os
import shlex
import signal
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qsweep_algos.agent import Agent, Description, State, Task
from qsweep_algos.errors import InputError
from qsweep_algos.metrics import SHARED, Metric
from qsweep_algos.script.curve import Curve
from qsweep_algos.script.process import ScriptProcess
from qsweep_algos.script.reports import METRICS_FILE, Reports, ScriptError
from qsweep_algos.script.settings import ScriptSettings

_POLL_S = 0.25
_LAST_LINES, _LINE_WIDTH, _MOST_NAMES = 15, 300, 40
_SLACK = 0.1  # the share of the run by which a script may stop early or late without a note
_NO_POLICY = "a script keeps its policy to itself: qsweep has only what it reported"
_UNTOLD = {
    "seed": "unless it seeds itself at random, all seeds are one run and the intervals are false",
    "steps": "it decides for itself how long to train",
    "env": "it decides for itself which env to train on",
}


class ScriptAgent(Agent):
    """It cannot be paused or saved, so a trial that is interrupted begins again at step 0."""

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
        self._total, self._steps = task.total_steps, 0
        self._curves = {ours: Curve(theirs) for ours, theirs in settings.metrics.items()}
        self._names: set[str] = set()  # of all that it reported
        logdir = Path(tempfile.mkdtemp(prefix="qsweep-script-"))
        self._reports = Reports(logdir)
        self._process = ScriptProcess(
            settings.arguments(task, logdir), logdir, _environment(task, logdir)
        )

    def wait(self, step: int, seconds: float) -> bool:
        """Whether the values at this step are known, by now or within about this time.

        Raises `ScriptError` if the script has failed.
        """
        if self._is_known(step):
            return True
        ended = self._process.wait(seconds)
        if code := self._process.exit_code:
            how = f"was killed ({signal.strsignal(-code)})" if code < 0 else "failed"
            raise ScriptError(f"the script {how} with exit code {code}{self._last_lines()}")
        for report in self._reports.news(ended=ended):
            self._names.add(report.name)
            for curve in self._curves.values():
                curve.offer(report)
        return self._is_known(step)

    def train(self, steps: int) -> None:
        while not self.wait(self._steps + steps, _POLL_S):
            pass
        self._steps += steps

    def evaluate(self) -> dict[str, NDArray[np.float64]]:
        """Each call is a point: see `Curve.point`."""
        curves, is_last = self._curves.values(), self._steps >= self._total
        values = {name: curve.point(self._steps) for name, curve in self._curves.items()}
        if is_last:
            for curve in curves:
                self._check_whole(curve)
        values["diverged"] = float(is_last and any(curve.ends_in_nan for curve in curves))
        return {name: np.array([value]) for name, value in values.items()}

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

    def _is_known(self, step: int) -> bool:
        """The last point waits for the exit code."""
        passed = all(curve.reach > step for curve in self._curves.values())
        return self._process.exit_code == 0 or (passed and step < self._total)

    def _check_whole(self, curve: Curve) -> None:
        if curve.reach == -math.inf:
            names = ", ".join(sorted(self._names)[:_MOST_NAMES])
            came = (
                f"It did report: {names}. Name one as in `metrics: {{return: its/name}}`"
                if names
                else "It wrote no TensorBoard file under {logdir}, and no line to $QSWEEP_METRICS"
            )
            last_lines = "" if names else self._last_lines()
            raise ScriptError(f"the script never reported {curve.name!r}. {came}{last_lines}")
        if curve.value_step == -math.inf and not curve.ends_in_nan:
            raise ScriptError(
                f"the script reported {curve.name!r} only after the sweep's {self._total:,} steps, "
                f"up to step {curve.reach:,.0f}. Raise `steps` to that"
            )
        if curve.reach > (1 + _SLACK) * self._total:
            self.notes.append(
                f"the script went on well past the sweep's {self._total:,} steps. "
                f"What it reported of {curve.name!r} after them is left out"
            )
        if -math.inf < curve.value_step < (1 - _SLACK) * self._total:
            self.notes.append(
                f"the script's last {curve.name!r} within {self._total:,} steps is from step "
                f"{curve.value_step:,.0f}, and the later points repeat it"
            )

    def _last_lines(self) -> str:
        lines = [line for line in self.output().splitlines() if line.strip()][-_LAST_LINES:]
        shown = "".join(f"\n  {line[:_LINE_WIDTH]}" for line in lines)
        return f". Its last lines:{shown}" if lines else ". It printed nothing"


def _environment(task: Task, logdir: Path) -> dict[str, str]:
    """A worker's path lists our own interpreter's packages, which must not reach another's."""
    prefixes = (sys.prefix, sys.base_prefix)
    paths = [
        path
        for path in os.getenv("PYTHONPATH", "").split(os.pathsep)
        if path and not any(Path(path).is_relative_to(Path(prefix, "lib")) for prefix in prefixes)
    ]
    return {
        "PYTHONPATH": os.pathsep.join([*paths, str(task.folder.absolute())]),
        "PYTHONUNBUFFERED": "1",
        "OMP_NUM_THREADS": str(task.threads),
        "QSWEEP_METRICS": str(logdir / METRICS_FILE),
    }
