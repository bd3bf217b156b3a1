"""One trial's RLlib algorithm at work, with its journal and checkpoints."""

import contextlib
import dataclasses
import os
import time
import traceback
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from qsweep.engine.traces import Traces
from qsweep.ranking.scores.seeds import search_score
from qsweep.spec.file.secrets import without_secrets
from qsweep.spec.planning.agent_arguments import agent_arguments
from qsweep.spec.planning.steps import decision_steps
from qsweep.spec.trial import Trial
from qsweep.spec.user_code.reads import Version
from qsweep.spec.user_code.script_files import ScriptFiles
from qsweep.spec.user_code.sources import Sources
from qsweep.store.attempt import Attempt, ReplacedError
from qsweep.store.files import Files, StorageError
from qsweep.store.journal import Cache, curves, encodable, last_step
from qsweep.store.record import Header
from qsweep.store.rounds import read_round
from qsweep.store.versions import store_copies
from qsweep_algos.script.agent import ScriptAgent
from qsweep_algos.script.reports import ScriptError

if TYPE_CHECKING:
    from qsweep_algos.rllib.base import AgentAlgorithm

_RESULT_EVERY_S = 2.0  # Tune's cost for each result is then about 1%, and a stop is still prompt
_CALL_S = 0.25
_CHECKPOINT_TIME_SHARE = 0.04
_MOST_ERROR_CHARACTERS = 20_000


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
    journals: dict[str, Cache] = field(default_factory=dict)  # of PBT's members, which come back
    copied: set[str] = field(default_factory=set)  # the digests of the files that are stored

    @cached_property
    def sources(self) -> Sources:
        return Sources(self.header.spec, self.folder)


def training_of(worker: Worker, trial: Trial) -> "Training":
    is_script = worker.header.spec.method(trial.method).command
    return (_ScriptTraining if is_script else Training)(worker, trial)


class Training:
    def __init__(self, worker: Worker, trial: Trial) -> None:
        self._worker, self._trial, self._spec = worker, trial, worker.header.spec
        self._report_steps, self._last = worker.header.report_steps, last_step(self._spec, trial)
        searching = trial.phase == "search"
        self._decisions = decision_steps(self._spec, self._report_steps) if searching else []
        self._is_pbt = self._spec.scheduler.kind == "pbt"
        # At a decision it may have to wait for other trials, and gives up its worker meanwhile.
        self._may_wait = self._is_pbt or self._spec.trials_per_configuration() > 1
        journals = worker.journals if self._is_pbt else None
        self._attempt = Attempt(worker.files, trial.id, worker.start, journals)
        self._algorithm: AgentAlgorithm | None = None
        self._sound = False  # whether the agent is between two calls, and so fit to be saved
        self._ended = False
        self._between: tuple[int, int] | None = None  # the steps of the work in hand
        self._call_steps = 16
        self._checkpoint_due = time.monotonic() + self._spec.checkpoint_every_s
        self._traces = Traces(worker.scratch, trial.id)
        if worker.on_cluster:
            self._traces.leave_crashes_to_ray()

    def advance(self) -> dict[str, Any]:
        self._sound = False
        try:
            result = self._resume() if self._algorithm is None else None
            result = result or self._train()
        except (ReplacedError, StorageError):
            self._ended = True
            raise
        except BaseException as error:
            self._ended = True
            modules = _modules_of(error)
            if not isinstance(error, Exception) and modules[-1].startswith("ray."):
                raise  # Ray is ending this worker.
            if isinstance(error, OSError) and Files.__module__ in modules:
                message = f"cannot read the storage {self._worker.files.location}: {error}"
                raise StorageError(message) from error
            return self._fail(error)
        self._sound = True
        return {**result, "checkpoint_step": self._attempt.checkpoint_step}

    def _fail(self, error: BaseException) -> dict[str, Any]:
        text = str(error) if isinstance(error, ScriptError) else _traceback(error)
        text = encodable(text)  # or Ray could not send it
        if len(text) > _MOST_ERROR_CHARACTERS:
            text = f"{text[:_MOST_ERROR_CHARACTERS]} [cut short]"
        self._note_code()
        self._attempt.fail(text, self._between)
        return {"done": True, "error": text, "output": self._keep_output()}

    def _resume(self) -> dict[str, Any] | None:
        """Returns a result if the scheduler has yet to judge the step that we resume at."""
        attempt, worker = self._attempt, self._worker
        os.chdir(worker.folder)
        self._note_code()
        state = attempt.resume(worker.node, worker.device)
        step = attempt.checkpoint_step
        self._work_on(step, step)
        undecided = step in self._decisions
        if self._is_pbt:
            attempt.lineage = attempt.lineage or [(0, self._trial.swept)]
            if undecided and (moves := read_round(worker.files, step)) is not None:
                undecided = False
                if move := moves.get(self._trial.id):
                    state = attempt.adopt(move["source"]) or state
                    attempt.lineage = [*attempt.lineage, (step, move["values"])]
        self._algorithm = self._build()
        # Only an RLlib baseline has this, and it is not imported for others' sake.
        can_train_from = getattr(self._algorithm.agent, "can_train_from", lambda _: True)
        if state is not None and not can_train_from(state):
            attempt.begin_again(worker.node, worker.device)
            self._note_code()
            return None
        if state is not None:
            self._algorithm.set_state({"steps": step, "agent": state})
        return self._judged(step) if undecided else None

    def _build(self) -> "AgentAlgorithm":
        # Imported here, so that the driver loads neither RLlib nor torch.
        from qsweep_algos.rllib.algorithms import algorithm_class

        spec, algorithm_type = self._spec, algorithm_class(self._trial.algorithm)
        settings, task = agent_arguments(
            algorithm_type.agent_type(),
            spec,
            self._trial,
            self._worker.folder,
            self._live_values(),
            spec.resources.gpu,
        )
        task = dataclasses.replace(
            task, total_steps=self._last, origin=Path(self._worker.header.folder)
        )
        return algorithm_type(algorithm_type.get_default_config().of_trial(settings, task))

    def _live_values(self) -> dict[str, float]:
        return self._attempt.lineage[-1][1] if self._attempt.lineage else {}

    def _train(self) -> dict[str, Any]:
        algorithm, attempt = self._algorithm, self._attempt
        assert algorithm is not None
        deadline = time.monotonic() + min(_RESULT_EVERY_S, self._spec.checkpoint_every_s)
        judged = False
        while algorithm.steps < self._last and not judged and time.monotonic() < deadline:
            target = next(step for step in self._report_steps if step > algorithm.steps)
            self._move_toward(algorithm, target)
            if algorithm.steps == target:
                self._work_on(target, target)
                values = algorithm.evaluate()["per_seed"]
                for name, value in self._live_values().items():
                    values[f"live_{name}"] = [value] * len(self._trial.seeds)
                attempt.add_row(target, values)
                judged = target in self._decisions
        attempt.notes += algorithm.agent.notes
        algorithm.agent.notes.clear()

        self._note_code()
        step, finished = algorithm.steps, algorithm.steps == self._last
        if finished or (judged and self._may_wait) or time.monotonic() >= self._checkpoint_due:
            self._checkpoint(algorithm)
        attempt.flush(step)
        if finished:
            self._keep_output()
            attempt.finish()
            self._ended = True
        return self._judged(step) if judged else {"step": step, "done": finished}

    def _move_toward(self, algorithm: "AgentAlgorithm", target: int) -> None:
        steps = min(self._call_steps, target - algorithm.steps)
        self._work_on(algorithm.steps, algorithm.steps + steps)
        started, cpu = time.monotonic(), time.process_time()
        self._call(algorithm, steps)
        self._attempt.train_seconds += time.process_time() - cpu
        fitting = steps * _CALL_S / max(time.monotonic() - started, 1e-6)
        self._call_steps = max(1, int(min(fitting, 8 * max(steps, self._call_steps))))

    def _call(self, algorithm: "AgentAlgorithm", steps: int) -> None:
        algorithm.steps_per_iteration = steps
        self._attempt.notes += algorithm.train()["notes"]

    def _work_on(self, step: int, goal: int) -> None:
        self._between = (step, goal)
        self._traces.at(step, goal)

    def _code(self) -> dict[str, Version]:
        return self._worker.sources.of(self._trial)

    def _note_code(self) -> None:
        worker, code = self._worker, self._code()
        copies = {
            version.digest: version.content
            for version in code.values()
            if version.content is not None and version.digest not in worker.copied
        }
        store_copies(worker.files, copies)
        worker.copied.update(copies)
        self._attempt.ran({name: version.digest for name, version in code.items()})

    def _judged(self, step: int) -> dict[str, Any]:
        objective, chunks = self._spec.objective, self._attempt.chunks.values()
        rows = curves(chunks, len(self._trial.seeds), (objective.metric, "diverged"))
        score = search_score(objective, *rows)
        return {"step": step, "score": score, "values": list(self._live_values().items())}

    def _checkpoint(self, algorithm: "AgentAlgorithm") -> None:
        step, started = algorithm.steps, time.monotonic()
        if step == self._attempt.checkpoint_step:
            return
        # The one before the newest is kept in case that is torn. Under PBT, others may still
        # have to copy the state at either of the last two rounds.
        spare = [s for s in self._decisions if s <= step][-2:] if self._is_pbt else []
        keep = 1 if step == self._last else 2
        self._attempt.checkpoint(step, algorithm.agent.get_state(), keep, spare)
        pause = (time.monotonic() - started) / _CHECKPOINT_TIME_SHARE
        self._checkpoint_due = time.monotonic() + max(self._spec.checkpoint_every_s, pause)

    def _output(self) -> str:
        return self._traces.output().decode("utf-8", "replace")

    def _keep_output(self) -> str | None:
        """Returns where, unless it printed nothing."""
        output = self._output()
        return (
            self._attempt.keep("output.txt", without_secrets(output).encode()) if output else None
        )

    def close(self) -> None:
        with contextlib.closing(self._traces), contextlib.ExitStack() as stack:
            if self._algorithm is None:
                return
            stack.callback(self._algorithm.stop)
            # The trial is stopping, and if this fails its last checkpoint stands.
            with contextlib.suppress(ReplacedError, StorageError):
                if self._sound and not self._ended:
                    self._checkpoint(self._algorithm)
                    self._keep_output()
                    if not self._is_pbt:  # It may have been pruned, and so have ended.
                        self._attempt.gather()


class _ScriptTraining(Training):
    """A script keeps its own pace, and cannot be saved: each attempt begins at step 0."""

    @property
    def _script(self) -> ScriptAgent:
        assert self._algorithm is not None
        return cast(ScriptAgent, self._algorithm.agent)

    def _train(self) -> dict[str, Any]:
        result = super()._train()
        return result | {"step": self._script.reach, "printed": hash(self._script.output())}

    @cached_property
    def _files(self) -> ScriptFiles:
        return ScriptFiles(self._worker.folder)

    def _code(self) -> dict[str, Version]:
        """What it read counts only at its end: until then it may turn out to be its own output."""
        if self._algorithm is None:
            return super()._code()
        self._files.note(self._script.opened())
        inputs = self._files.inputs() if self._algorithm.steps == self._last else {}
        return self._worker.sources.of(self._trial, inputs)

    def _move_toward(self, algorithm: "AgentAlgorithm", target: int) -> None:
        self._work_on(0, self._last)  # It may be far ahead of what it has reported.
        if self._script.wait(_CALL_S):
            self._call(algorithm, target - algorithm.steps)
            self._attempt.train_seconds = self._script.cpu_seconds * (target == self._last)

    def _checkpoint(self, algorithm: "AgentAlgorithm") -> None:
        pass

    def _output(self) -> str:
        return self._script.output() if self._algorithm else ""


def _modules_of(error: BaseException) -> list[str]:
    frames = traceback.walk_tb(error.__traceback__)
    return [frame.f_globals.get("__name__", "") for frame, _ in frames]


def _traceback(error: BaseException) -> str:
    """From the first frame that is not the platform's own."""
    frames = error.__traceback__
    for module in _modules_of(error)[:-1]:
        if not frames or not module.startswith(("ray.", "qsweep.", "qsweep_algos.rllib.")):
            break
        frames = frames.tb_next
    return "".join(traceback.format_exception(type(error), error, frames))
