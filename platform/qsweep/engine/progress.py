"""Shows a running sweep on standard error: live on a terminal, as plain lines when piped."""

import sys
import time
from collections.abc import Collection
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
from qsweep.ranking.text.wording import count, some_of
from qsweep.spec.trial import Trial
from qsweep.store.journal import last_step
from qsweep.store.record import SweepRecord, TrialRecord

_PLAIN_EVERY_S = 10.0
_BARS = 8


class SweepProgress:
    def __init__(self, record: SweepRecord, expected_trials: int) -> None:
        self._name, self._spec = record.spec.name, record.spec
        self._shares = {
            each.trial.id: each.checkpoint_step / last_step(self._spec, each.trial)
            for each in record.trials
        }
        self._ended = {e.trial.id for e in record.trials if e.is_settled}
        self._expected, self._failed = expected_trials, 0
        self._errors: dict[str, str] = {}  # the first trial to fail in each way
        self._race = _race_round([each.trial for each in record.trials])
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
        say(self._summary(f" after {time.monotonic() - self._began:.0f} s"))

    def add(self, trials: list[Trial], done: Collection[str]) -> None:
        self._shares |= {trial.id: 0.0 for trial in trials}
        self._ended.update(done)
        self._race = _race_round(trials) or self._race

    def update(self, event: dict[str, Any], planned: Trial) -> None:
        trial, title = planned.id, planned.title
        self._shares[trial] = event.get("step", 0) / last_step(self._spec, planned)
        if event["done"]:
            self._ended.add(trial)
            if trial in self._bars:
                self._live.remove_task(self._bars.pop(trial))
        else:
            if trial not in self._bars and len(self._bars) < _BARS:
                self._bars[trial] = self._live.add_task(f"  {title}", total=1)
            if trial in self._bars:
                self._live.update(self._bars[trial], completed=self._shares[trial])
        if error := event.get("error"):
            self._failed += 1
            self._explain(planned, error, event.get("output"))
        if not self._live.disable:
            self._live.update(self._overall, description=self._summary(), completed=self._share())
        elif time.monotonic() - self._printed > _PLAIN_EVERY_S:
            self._printed = time.monotonic()
            say(self._summary(f", {self._share():.0%} of the steps"))

    def _explain(self, trial: Trial, error: str, output: str | None) -> None:
        """A traceback is shown once. An error without one is known by its first line."""
        cause = TrialRecord(trial, error=error).cause
        frames = [line for line in error.splitlines() if line.startswith("  File")]
        kind = "\n".join([*frames, cause.partition(":")[0]]) if frames else cause
        printed = f"\nWhat it printed: {output}" if output else ""
        if kind in self._errors:
            say(f"{trial.title} failed in the same way as {self._errors[kind]}: {cause}{printed}")
        else:
            self._errors[kind] = trial.config_id
            say(f"{trial.title} failed:\n{error.rstrip()}{printed}")

    def _trials(self) -> int:
        return max(self._expected, len(self._shares))

    def _share(self) -> float:
        going = sum(share for trial, share in self._shares.items() if trial not in self._ended)
        return (len(self._ended) + going) / self._trials()

    def _summary(self, more: str = "") -> str:
        failed = f" ({self._failed} failed)" if self._failed else ""
        done = f"{len(self._ended)} of {count(self._trials(), 'trial')} done{failed}"
        racing = self._race and len(self._ended) < self._trials()
        return f"{self._name}: {done}{more}" + (f"; {self._race}" if racing else "")


def _race_round(trials: list[Trial]) -> str:
    """The newest round among these trials, and who is left in it."""
    rounds = [((t.race.number, t.race.round), t.method or t.config_id) for t in trials if t.race]
    if not rounds:
        return ""
    newest = max(key for key, _ in rounds)
    left = list(dict.fromkeys(name for key, name in rounds if key == newest))
    return f"round {newest[1]} of the race, with {some_of(left)} left"
