"""A stored sweep in memory: what the leaderboard, the report and MLflow are all made from."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import dropwhile
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from qsweep.spec.file.model import SweepSpec
from qsweep.spec.trial import Trial
from qsweep_algos.metrics import Metric

Status = Literal["pending", "running", "finished", "pruned", "failed", "stopped", "killed"]
SweepStatus = Literal["running", "finished", "failed", "interrupted"]
OF_NO_INTERPRETER = ("code", "sweep code", "source", "qsweep", "cpu", "host")


class Header(BaseModel, frozen=True):
    """What one start of the driver ran. `SweepRecord` explains the fields that it shares."""

    sweep_id: str  # the same at every start; MLflow's runs are found by it
    began: float = 0.0  # the Unix time of the first start
    spec: SweepSpec
    document: dict[str, Any]
    text: str
    folder: str
    report_steps: list[int]
    metrics: dict[str, Metric]
    provenance: dict[str, str]
    tables: dict[str, str]  # the digest of each file that an env reads
    tracking: tuple[str, str] | None  # a tracking URI as it was given, and made absolute
    code: dict[str, str] = {}  # the digest of each of the user's files, at this start
    # By file: digests that the user declared to give the same results as another.
    same_code: dict[str, dict[str, str]] = {}
    random_returns: dict[str, float] = {}
    # For each script with a Python of its own, its versions. By method, or "" without `methods`.
    interpreters: dict[str, dict[str, str]] = {}
    retired: list[str] = []  # the configurations that were taken out of the sweep file

    def retires(self, trial: Trial) -> bool:
        """Whether its configuration was taken out, or it ran under another `test`."""
        return trial.config_id in self.retired or not trial.is_asked_for(self.spec)

    def versions_of(self, method: str | None) -> dict[str, str]:
        """`provenance`, with a script's own packages in place of ours."""
        if not (own := self.interpreters.get(method or "")):
            return self.provenance
        return {k: v for k, v in self.provenance.items() if k in OF_NO_INTERPRETER} | own


class Origin(BaseModel, frozen=True):
    """Where `reuse` copied a trial from."""

    sweep: str
    trial: str
    versions: dict[str, list[str]]  # as in `TrialRecord`
    looks: int  # the verdicts that its rows may have been in
    entrants: int  # of the race that it ran in there, if any


@dataclass
class TrialRecord:
    trial: Trial
    status: Status = "pending"
    steps: NDArray[np.int64] = field(default_factory=lambda: np.zeros(0, np.int64))
    # Each metric as (steps, seeds). `diverged` is always there once there is a row.
    values: dict[str, NDArray[np.float64]] = field(default_factory=dict)
    times: NDArray[np.float64] = field(default_factory=lambda: np.zeros(0))  # Unix, of each row
    notes: list[str] = field(default_factory=list)  # the env's habits, collapse, a torn file
    error: str | None = None  # the traceback of a failed trial
    failed_between: tuple[int, int] | None = None  # the steps, where they are known
    node: str = ""
    device: str = ""
    train_seconds: float = 0.0  # CPU time inside the agent's `train`, without compiling
    # One seed's share of that by each row. NaN where it was not stored.
    train_seconds_by_row: NDArray[np.float64] = field(default_factory=lambda: np.zeros(0))
    checkpoint: str | None = None  # the URI of the newest one
    checkpoint_step: int = 0
    # Under PBT, how the current weights were trained: (after this step, these swept values).
    lineage: list[tuple[int, dict[str, float]]] = field(default_factory=list)
    # The digests of each of the user's files that it ran, the newest last.
    code: dict[str, list[str]] = field(default_factory=dict)
    # The values of the sweep's `provenance` under which it ran, the newest last.
    versions: dict[str, list[str]] = field(default_factory=dict)
    has_own_python: bool = False  # It is a script, and `versions` are its interpreter's.
    # Its own files, such as what it printed: the URI by name. `folder.read_kept` reads one.
    kept: dict[str, str] = field(default_factory=dict)
    starts: list[int] = field(default_factory=list)  # of the driver, that wrote its rows
    origin: Origin | None = None

    @property
    def cause(self) -> str:
        """The first line of the exception that failed it, as in "ValueError: no such level"."""
        lines = (self.error or "").strip().splitlines()
        frames = [number for number, line in enumerate(lines) if line.startswith('  File "')]
        if frames and lines[0].startswith("Traceback"):
            lines = [*dropwhile(lambda line: line.startswith(" "), lines[frames[-1] :])] or lines[
                -1:
            ]
        if len(lines) > 1 and lines[0].endswith(":"):  # as before what a script printed
            return f"{lines[0]} {'… ' * (len(lines) > 2)}{lines[-1].strip()}"
        return lines[0] if lines else ""

    @property
    def progress(self) -> int:
        """The step that it has reached or, if it was cut off, that it goes on from."""
        if self.status in ("stopped", "killed"):
            return self.checkpoint_step
        return int(self.steps.max(initial=self.checkpoint_step))

    @property
    def is_settled(self) -> bool:
        """Whether running the sweep again would leave it as it is."""
        return self.status in ("finished", "pruned")


def entrants_left_behind(race: Iterable[TrialRecord]) -> int:
    """Those that ran on this race's seeds in the sweeps that it copied from, and not in it."""
    there: dict[str, int] = {}
    here = defaultdict(set)
    for each in race:
        if origin := each.origin:
            there[origin.sweep] = max(there.get(origin.sweep, 0), origin.entrants)
            here[origin.sweep].add(each.trial.config_id)
    return sum(max(0, entrants - len(here[sweep])) for sweep, entrants in there.items())


@dataclass
class SweepRecord:
    location: str  # the sweep's folder, as a path or URI
    spec: SweepSpec  # as last run; `spec.objective.mode` is set
    document: dict[str, Any]  # the same as plain data in the file's own syntax, after `--set`
    text: str  # the file as the user wrote it
    folder: str  # where that file lay: the user's modules and tables are found there
    report_steps: list[int]  # every trial is evaluated at exactly these; the last is `spec.steps`
    metrics: dict[str, Metric]
    provenance: dict[str, str]  # "code", package versions, "python", "cpu", "host"
    status: SweepStatus
    trials: list[TrialRecord]
    # How often it grew after a verdict, by steps or by trials other than a race's. 0 at first,
    # unless it copied trials that had been in one.
    looks: int = 0
    # The user's files of which the trials ran several versions. No winner is named across these.
    edited_files: list[str] = field(default_factory=list)
    same_code: dict[str, dict[str, str]] = field(default_factory=dict)  # as in `Header`
    code_note: str | None = None  # says so, or that files have changed since all the trials ran
    # Those of configurations that were taken out of the file. They are in no table.
    retired: list[TrialRecord] = field(default_factory=list)
    # By env, where one could be played: a random policy's mean return.
    random_returns: dict[str, float] = field(default_factory=dict)
