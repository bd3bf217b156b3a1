"""The Python interface to sweeps."""

import os
import signal
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from qsweep.ranking.leaderboard import leaderboard
from qsweep.store import storage_or_default
from qsweep.store.folder import SweepFolder
from qsweep.store.record import SweepRecord
from qsweep.store.results import results_frame


class Sweep:
    """A stored sweep, as it was when `run` or `load` returned it."""

    def __init__(self, record: SweepRecord) -> None:
        self._record = record

    def __repr__(self) -> str:
        return f"<Sweep {self.name}: {self.status}, in {self.location}>"

    @property
    def name(self) -> str:
        return self._record.spec.name

    @property
    def location(self) -> str:
        return self._record.location

    @property
    def status(self) -> str:
        """`running`, `finished`, `failed` if any trial did, or `interrupted`."""
        return self._record.status

    def results(self, *, final: bool = False) -> pd.DataFrame:
        """A row for each configuration, env, seed and step; with `final`, each one's last step."""
        return results_frame(self._record.trials, final=final)

    def leaderboard(self) -> pd.DataFrame:
        """A row for each configuration, the best first."""
        return leaderboard(self._record).frame

    def verdict(self) -> str:
        """Whether there is a winner, in one sentence."""
        return leaderboard(self._record).sentence


def run(
    sweep: str | Path | Mapping[str, Any],
    *,
    storage: str | Path | None = None,
    tracking_uri: str | None = None,
    address: str | None = None,
) -> Sweep:
    """Starts or resumes a sweep, given as a file or as the same keys in a dict.

    Bad input raises `InputError`. Failed trials raise nothing: see `Sweep.status`.
    """
    from qsweep.engine.driver import run_sweep
    from qsweep.spec.plan import plan_sweep

    outcome = run_sweep(
        plan_sweep(sweep),
        storage_or_default(storage),
        tracking_uri or os.getenv("MLFLOW_TRACKING_URI"),
        address or os.getenv("RAY_ADDRESS"),
    )
    if outcome.signal:
        signal.raise_signal(outcome.signal)  # to the caller's own handler, now that all is saved
    return Sweep(outcome.record)


def load(name: str, *, storage: str | Path | None = None) -> Sweep:
    return Sweep(SweepFolder.open(storage_or_default(storage), name).read())
