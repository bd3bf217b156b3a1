"""One trial's own part in a pack: its settings, its journal and its checkpoints."""

import dataclasses
import gc
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import psutil

from qsweep.ranking.scores.seeds import search_score
from qsweep.spec.file.secrets import without_secrets
from qsweep.spec.planning.agent_arguments import agent_arguments
from qsweep.spec.planning.steps import decision_steps
from qsweep.spec.trial import Trial
from qsweep.spec.user_code.reads import Version
from qsweep.spec.user_code.sources import Sources
from qsweep.store.attempt import Attempt
from qsweep.store.files import Files
from qsweep.store.journal import Cache, curves, evaluated_at, last_step
from qsweep.store.record import Header
from qsweep.store.rounds import read_round
from qsweep.store.versions import store_copies
from qsweep_algos.agent import Agent, Settings, State, Task
from qsweep_algos.catalog import AGENTS

_MOST_GARBAGE_BYTES = 100 * 2**20


@dataclass
class Worker:
    """What outlasts a trial."""

    files: Files
    start: int
    header: Header
    folder: Path  # of the user's files
    scratch: Path
    node: str = ""
    device: str = "cpu"
    on_cluster: bool = False
    cores: int = 0  # that go with its share of a GPU, where the sweep has the machine to itself
    journals: dict[str, Cache] = field(default_factory=dict)  # of PBT's members, which come back
    copied: set[str] = field(default_factory=set)  # the digests of the files that are stored
    collected_at: int = 0  # its memory in bytes, when it last held no garbage

    @cached_property
    def sources(self) -> Sources:
        return Sources(self.header.spec, self.folder)

    def free_earlier_agents(self) -> None:
        """Their parts refer to each other, so their replays would pile up until Python next
        collects garbage. That takes longer than a short trial, so it waits for the need.
        """
        process = psutil.Process()
        self.collected_at = self.collected_at or process.memory_info().rss
        if process.memory_info().rss > self.collected_at + _MOST_GARBAGE_BYTES:
            gc.collect()
            self.collected_at = process.memory_info().rss


class TrialRun:
    def __init__(self, worker: Worker, trial: Trial) -> None:
        self._worker, self.trial, self._spec = worker, trial, worker.header.spec
        self.last = last_step(self._spec, trial)
        searching = trial.phase == "search"
        self.decisions = decision_steps(self._spec, worker.header.report_steps) if searching else []
        self.report_steps = evaluated_at(worker.header, trial)
        self.is_pbt = self._spec.scheduler.kind == "pbt"
        journals = worker.journals if self.is_pbt else None
        self.attempt = Attempt(worker.files, trial.id, worker.start, journals)
        self.opened: dict[Path, Version] = {}  # by its script
        self.state: State | None = None  # at its checkpoint, until an agent has taken it

    def resume(self) -> bool:
        """Returns whether the scheduler has yet to judge the step that it resumes at."""
        attempt, worker = self.attempt, self._worker
        self.note_code()
        self.state = attempt.resume(worker.node, worker.device)
        step = attempt.checkpoint_step
        if self.is_pbt:
            attempt.lineage = attempt.lineage or [(0, self.trial.swept)]
            if step in self.decisions and (moves := read_round(worker.files, step)) is not None:
                if move := moves.get(self.trial.id):
                    self.state = attempt.adopt(move["source"]) or self.state
                    attempt.lineage = [*attempt.lineage, (step, move["values"])]
                return False
        return step in self.decisions

    def begin_again(self) -> None:
        self.attempt.begin_again(self._worker.node, self._worker.device)
        self.state = None
        self.note_code()

    def arguments(self, agent_type: type[Agent]) -> tuple[Settings, Task]:
        spec, folder, live = self._spec, self._worker.folder, self._live_values()
        gpu = spec.resources.gpu
        settings, task = agent_arguments(agent_type, spec, self.trial, folder, live, gpu)
        if gpu and self.trial.algorithm in AGENTS:  # whose threads then change no result
            task = dataclasses.replace(task, threads=max(task.threads, self._worker.cores))
        return settings, dataclasses.replace(
            task, total_steps=self.last, origin=Path(self._worker.header.folder)
        )

    def _live_values(self) -> dict[str, float]:
        return self.attempt.lineage[-1][1] if self.attempt.lineage else {}

    def add_row(self, step: int, values: dict[str, list[float]]) -> None:
        for name, value in self._live_values().items():
            values[f"live_{name}"] = [value] * len(self.trial.seeds)
        self.attempt.add_row(step, values)

    def note_code(self) -> None:
        worker, code = self._worker, self._worker.sources.of(self.trial, self.opened)
        copies = {
            version.digest: version.content
            for version in code.values()
            if version.content is not None and version.digest not in worker.copied
        }
        store_copies(worker.files, copies)
        worker.copied.update(copies)
        self.attempt.ran({name: version.digest for name, version in code.items()})

    def report(self, step: int, *, judged: bool) -> dict[str, Any]:
        """If the step is to be `judged`, it has a `score`."""
        told = {"id": self.trial.id, "step": step, "checkpoint_step": self.attempt.checkpoint_step}
        if not judged:
            return told | {"done": step == self.last}
        objective, chunks = (
            self._spec.objective.on(self.trial.env.label),
            self.attempt.chunks.values(),
        )
        rows = curves(chunks, len(self.trial.seeds), (objective.metric, "diverged"))
        values = list(self._live_values().items())
        return told | {"done": False, "score": search_score(objective, *rows), "values": values}

    def checkpoint(self, step: int, state: State) -> None:
        # The one before the newest is kept in case that is torn. Under PBT, others may still
        # have to copy the state at either of the last two rounds.
        spare = [s for s in self.decisions if s <= step][-2:] if self.is_pbt else []
        self.attempt.checkpoint(step, state, 1 if step == self.last else 2, spare)

    def keep_output(self, output: str) -> str | None:
        """Returns where, unless nothing was printed."""
        return self.attempt.keep("output.txt", without_secrets(output).encode()) if output else None
