"""Shows a running sweep on standard error: live on a terminal, as plain lines when piped."""

import sys
import time
from collections.abc import Iterable
from typing import Any

from rich.console import Console
from rich.progress import (
    BarColumn,
    Progress,
    TaskID,
    TaskProgressColumn,
    TextColumn,
    TimeElapsedColumn,
)
from rich.table import Column

from qsweep.messages import say
from qsweep.ranking.wording import count
from qsweep.store.record import SweepRecord

_PLAIN_EVERY_S = 10.0
_BARS = 8


class SweepProgress:
    def __init__(self, record: SweepRecord, expected_trials: int) -> None:
        self._name, self._total_steps = record.spec.name, record.spec.steps
        self._steps = {each.trial.id: each.checkpoint_step for each in record.trials}
        self._ended = {e.trial.id for e in record.trials if e.is_settled}
        self._expected, self._failed = expected_trials, 0
        self._errors: set[str] = set()
        self._bars: dict[str, TaskID] = {}
        self._printed = self._began = time.monotonic()
        label = Column(no_wrap=True, overflow="ellipsis", ratio=3)
        self._live = Progress(
            TextColumn("{task.description}", markup=False, table_column=label),
            BarColumn(bar_width=None, table_column=Column(ratio=1)),
            TaskProgressColumn(),
            TimeElapsedColumn(),
            console=Console(stderr=True),
            disable=not sys.stderr.isatty(),
            transient=True,
            expand=True,
            refresh_per_second=4,
        )
        self._overall = self._live.add_task(self._summary(), total=1)
        self._live.update(self._overall, completed=self._share())

    def __enter__(self) -> "SweepProgress":
        self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        if not self._live.disable:
            self._live.stop()
        say(f"{self._summary()} after {time.monotonic() - self._began:.0f} s")

    def add(self, trial_ids: Iterable[str]) -> None:
        self._steps |= dict.fromkeys(trial_ids, 0)

    def update(self, event: dict[str, Any], title: str) -> None:
        trial = event["trial"]
        self._steps[trial] = event.get("step", 0)
        if event["done"]:
            self._ended.add(trial)
            if trial in self._bars:
                self._live.remove_task(self._bars.pop(trial))
        else:
            if trial not in self._bars and len(self._bars) < _BARS:
                self._bars[trial] = self._live.add_task(f"  {title}", total=self._total_steps)
            if trial in self._bars:
                self._live.update(self._bars[trial], completed=event["step"])
        if error := event.get("error"):
            self._failed += 1
            frames = "\n".join(line for line in error.splitlines() if line.startswith("  File"))
            if frames in self._errors:
                say(f"{title} failed in the same place.")
            else:
                say(f"{title} failed:\n{error.rstrip()}")
            self._errors.add(frames)
        if not self._live.disable:
            self._live.update(self._overall, description=self._summary(), completed=self._share())
        elif time.monotonic() - self._printed > _PLAIN_EVERY_S:
            self._printed = time.monotonic()
            say(f"{self._summary()}, {self._share():.0%} of the steps")

    def _trials(self) -> int:
        return max(self._expected, len(self._steps))

    def _share(self) -> float:
        going = sum(step for trial, step in self._steps.items() if trial not in self._ended)
        return (len(self._ended) + going / self._total_steps) / self._trials()

    def _summary(self) -> str:
        failed = f" ({self._failed} failed)" if self._failed else ""
        return f"{self._name}: {len(self._ended)} of {count(self._trials(), 'trial')} done{failed}"
