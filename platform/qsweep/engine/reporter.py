"""Tells the driver how Tune's trials are doing, and names the cause when one is in trouble."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ray import tune
from ray.tune.experiment import Trial as TuneTrial

from qsweep.child import tell
from qsweep.engine import ray_private, traces
from qsweep.messages import duration, size
from qsweep.spec.file.secrets import without_secrets
from qsweep.store.attempt import Attempt
from qsweep.store.folder import SweepFolder

RETRIES = 3  # of a trial that loses its worker, since its last new checkpoint
_LOOK_EVERY_S = 2.0
_SHOWN = ("step", "checkpoint_step", "done", "error", "output")


@dataclass
class _Pace:
    step: int = 0
    printed: int | None = None  # changes with a script's output
    moved: float = field(default_factory=time.monotonic)
    pointed_out_s: float = 0.0


class Reporter(tune.Callback):
    def __init__(
        self, folder: SweepFolder, start: int, scratch: Path, stop: threading.Event
    ) -> None:
        self._folder, self._start, self._scratch, self._stop = folder, start, scratch, stop
        self.now_and_then: Callable[[], None] = lambda: None  # called every few seconds
        self._trials: list[TuneTrial] = []
        self._paces: dict[str, _Pace] = {}
        self._longest_s = 0.0  # that a trial has stood still, and then gone on
        self._looked = time.monotonic()

    def __getstate__(self) -> dict[str, Any]:
        """Tune pickles it into a snapshot, which is never read."""
        return {}

    @property
    def busy(self) -> set[str]:
        return {name for trial in _running(self._trials) for name in trial.config["ids"]}

    def on_trial_start(self, trial: TuneTrial, **_: Any) -> None:  # type: ignore[override]
        self._paces[_name(trial)] = _Pace(_furthest(trial.last_result, "step"))
        if len(trial.config["ids"]) > 1:
            trial.max_failures = 0  # The queue splits a pack that loses its worker.

    def on_trial_result(  # type: ignore[override]
        self, trial: TuneTrial, result: dict[str, Any], **_: Any
    ) -> None:
        if _furthest(result, "checkpoint_step") > _furthest(trial.last_result, "checkpoint_step"):
            ray_private.forgive(trial, trial.num_failures)
        if "fatal" in result:
            tell(fatal=result["fatal"])
            self._stop.set()
        elif "trouble" in result:
            tell(say=f"{self._title(trial)} raised {result['trouble']}. It is split in two.")
        elif reports := result.get("reports"):
            for report in reports:
                tell(trial=report["id"], **{key: report[key] for key in _SHOWN if key in report})
            pace = self._paces.setdefault(_name(trial), _Pace())
            now = _Pace(_furthest(result, "step"), reports[0].get("printed"))
            if (now.step, now.printed) != (pace.step, pace.printed):
                self._longest_s = max(self._longest_s, now.moved - pace.moved)
                self._paces[_name(trial)] = now

    def on_step_end(self, trials: list[TuneTrial], **_: Any) -> None:  # type: ignore[override]
        self._trials = trials
        if time.monotonic() - self._looked < _LOOK_EVERY_S:
            return
        self._looked = time.monotonic()
        self.now_and_then()
        for trial in _running(trials):
            pace = self._paces.setdefault(_name(trial), _Pace())
            still = self._looked - pace.moved
            if still > max(traces.STALL_S, 3 * self._longest_s, 4 * pace.pointed_out_s):
                pace.pointed_out_s = still
                place = traces.place_of(self._scratch, _name(trial))
                if place.get("compiling"):
                    tell(say=f"{self._title(trial)} is compiling kernels, which later runs reuse.")
                    continue
                step = place.get("between", [pace.step])[0]
                stack = f" It stands at:\n{place['stack'].rstrip()}" if place.get("stack") else ""
                since = f"has made no progress for {duration(still)}, since step {step:,}"
                tell(say=f"warning: {self._title(trial)} {since}.{stack}")

    def on_trial_recover(  # type: ignore[override]
        self, trial: TuneTrial, trials: list[TuneTrial], **_: Any
    ) -> None:
        if self._stop.is_set():
            return
        cause = self._loss(trial)[0]
        if _is_out_of_memory(trial):
            largest = max([trial, *_running(trials)], key=self._memory)
            if largest is not trial:  # Ray ends the youngest worker first, not the largest.
                ray_private.forgive(trial, 1)
                cause = f"{self._title(largest)} used up the memory"
        tell(say=f"{self._title(trial)} lost its worker ({cause}), and is tried again.")

    def on_trial_error(self, trial: TuneTrial, **_: Any) -> None:  # type: ignore[override]
        if self._stop.is_set():
            return
        trial_id, (cause, details) = _name(trial), self._loss(trial)
        if len(trial.config["ids"]) > 1:
            tell(say=f"{self._title(trial)} lost its worker ({cause}). It is split in two.")
            return
        error = f"Its worker was lost {RETRIES + 1} times, as {cause}.\n{details}".rstrip()
        attempt = Attempt(self._folder.files, trial_id, self._start)
        attempt.fail(error, traces.place_of(self._scratch, trial_id).get("between"))
        output = without_secrets(traces.last_output(self._scratch, trial_id)).encode()
        kept = attempt.keep("output.txt", output) if output else None
        tell(trial=trial_id, done=True, error=error, output=kept)

    def _loss(self, trial: TuneTrial) -> tuple[str, str]:
        """Why its worker ended, in a few words, and then in full."""
        if _is_out_of_memory(trial):
            held = f", holding {size(memory)}" if (memory := self._memory(trial)) else ""
            cure = "If its memory keeps growing, it leaks. If not, lower `max_concurrent`."
            return f"it ran out of memory{held}", cure
        if crash := traces.crash_in(traces.last_output(self._scratch, _name(trial))):
            return f"its process crashed: {crash[0]}", crash[1]
        return "its process ended or was killed", _last_failure(trial)

    def _memory(self, trial: TuneTrial) -> int:
        return traces.place_of(self._scratch, _name(trial)).get("memory", 0)

    def _title(self, trial: TuneTrial) -> str:
        title, size = self._folder.trials[_name(trial)].title, len(trial.config["ids"])
        return f"A pack of {size} trials (the first is {title})" if size > 1 else title


def _name(trial: TuneTrial) -> str:
    """What Tune calls a trial is a pack, whose traces go by its first trial's id."""
    return trial.config["ids"][0]


def _running(trials: list[TuneTrial]) -> list[TuneTrial]:
    return [trial for trial in trials if trial.status == TuneTrial.RUNNING]


def _furthest(result: dict[str, Any], key: str) -> int:
    return max((report.get(key, 0) for report in result.get("reports", ())), default=0)


def _last_failure(trial: TuneTrial) -> str:
    causes = Path(trial.error_file).read_text("utf-8") if trial.error_file else ""
    return causes.rpartition("Failure #")[2].partition("\n")[2].strip()


def _is_out_of_memory(trial: TuneTrial) -> bool:
    return "low on memory" in _last_failure(trial)
