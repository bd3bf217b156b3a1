"""The Python interface to sweeps."""

import functools
import os
import signal
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from qsweep.ranking.leaderboard import Leaderboard, leaderboard
from qsweep.store import storage_or_default
from qsweep.store.folder import SweepFolder
from qsweep.store.record import SweepRecord
from qsweep.store.results import results_frame
from qsweep_algos.agent import Agent

if TYPE_CHECKING:
    from qsweep.engine.cost import SweepCost


class Sweep:
    """A stored sweep, as it was when `run` or `load` returned it."""

    def __init__(self, record: SweepRecord) -> None:
        self._record = record

    def __repr__(self) -> str:
        return f"<Sweep {self.name}: {self.status}, in {self.location}>"

    def _repr_html_(self) -> str:
        return self._board._repr_html_()

    @functools.cached_property
    def _board(self) -> Leaderboard:
        return leaderboard(self._record)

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
        return results_frame([*self._record.trials, *self._record.retired], final=final)

    def leaderboard(self) -> pd.DataFrame:
        """A row for each configuration, the best first."""
        return self._board.frame.copy()

    def verdict(self) -> str:
        """Whether there is a winner, in one sentence."""
        return self._board.sentence

    def importance(self) -> pd.DataFrame:
        """Each swept `setting`'s share of the variation in score, with its interval over seeds."""
        return self._board.importance_frame.copy()

    def agent(
        self,
        config: str | None = None,
        *,
        method: str | None = None,
        env: str | None = None,
        seed: int | None = None,
    ) -> Agent:
        """A trained agent, on the CPU: by default the best configuration's, on its first seed.

        `agent.act(observations)` gives that seed's greedy actions.
        """
        from qsweep.policies.member import default_to
        from qsweep.policies.restore import restore_agent
        from qsweep.ranking.choice import choose_member

        stored, member = choose_member(self._record, config, env, seed, method=method)
        agent = restore_agent(self._record, stored)
        default_to(agent, member)
        return agent

    def export(self, folder: str | Path) -> Path:
        """Writes there all that is needed to repeat it, and returns the path of the sweep file."""
        from qsweep.export.writing import export

        return export(SweepFolder.open("", self.location), Path(folder).expanduser())[0]


def run(
    sweep: str | Path | Mapping[str, Any],
    *,
    storage: str | Path | None = None,
    tracking_uri: str | None = None,
    address: str | None = None,
    redo_stale: bool = False,
    accept_edits: bool = False,
) -> Sweep:
    """Starts or resumes a sweep, given as a file or as the same keys in a dict.

    Bad input raises `InputError`. Failed trials raise nothing: see `Sweep.status`.
    After an edit of your own code, `redo_stale` runs again the trials that the old code ran, and
    `accept_edits` declares that the edit changes no result.
    """
    from qsweep.engine.driver import run_sweep
    from qsweep.engine.stored_plan import edits_of
    from qsweep.spec.planning.plan import plan_sweep
    from qsweep.store.extension import stored_in

    storage = storage_or_default(storage)
    outcome = run_sweep(
        functools.partial(plan_sweep, sweep, (), stored_in(storage)),
        storage,
        tracking_uri or os.getenv("MLFLOW_TRACKING_URI"),
        address or os.getenv("RAY_ADDRESS"),
        edits=edits_of(redo_stale=redo_stale, accept_edits=accept_edits),
    )
    if outcome.signal:
        signal.raise_signal(outcome.signal)  # to the caller's own handler, now that all is saved
    return Sweep(outcome.record)


def cost(
    sweep: str | Path | Mapping[str, Any], *, storage: str | Path | None = None
) -> "SweepCost":
    """What `run` would take, from a moment of each method's training. Stores nothing."""
    from qsweep.engine.cost import cost_of
    from qsweep.spec.planning.plan import plan_sweep
    from qsweep.store.extension import stored_in

    storage = storage_or_default(storage)
    plan = plan_sweep(sweep, (), stored_in(storage))
    return cost_of(plan, SweepFolder(storage, plan.spec.name))


def load(name: str, *, storage: str | Path | None = None) -> Sweep:
    return Sweep(SweepFolder.open(storage_or_default(storage), name).read())
