"""A pack's RLlib algorithm at work. A lone trial is a pack of one."""

import contextlib
import os
import time
import traceback
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import TYPE_CHECKING, Any, cast

from qsweep.engine.traces import Traces
from qsweep.engine.trial_run import TrialRun, Worker
from qsweep.spec.file.secrets import without_secrets
from qsweep.spec.trial import Trial
from qsweep.spec.user_code.script_files import ScriptFiles
from qsweep.store.attempt import ReplacedError
from qsweep.store.files import Files, StorageError
from qsweep.store.journal import encodable
from qsweep_algos.script.agent import ScriptAgent
from qsweep_algos.script.reports import ScriptError

if TYPE_CHECKING:
    from qsweep_algos.rllib.base import AgentAlgorithm

_RESULT_EVERY_S = 2.0  # Tune's cost for each result is then about 1%, and a stop is still prompt
_CALL_S = 0.25
_CHECKPOINT_TIME_SHARE = 0.04
_MOST_ERROR_CHARACTERS = 20_000


def training_of(worker: Worker, pack: Sequence[Trial]) -> "Training":
    is_script = worker.header.spec.method(pack[0].method).command
    return (_ScriptTraining if is_script else Training)(worker, pack)


class Training:
    """Trials may resume at different steps. Those furthest behind train, and each of the others
    joins them when they reach its step.
    """

    def __init__(self, worker: Worker, pack: Sequence[Trial]) -> None:
        self._worker, self._spec = worker, worker.header.spec
        self._runs = [TrialRun(worker, trial) for trial in pack]
        self._active: list[TrialRun] = []  # those that the algorithm trains
        self._ahead: list[TrialRun] = []
        first = self._runs[0]
        self._last, self._decisions = first.last, first.decisions
        # At a decision a trial may give up its worker: to wait for others, or for a new pack.
        several = len(pack) > 1 or self._spec.trials_per_configuration() > 1
        self._may_leave = first.is_pbt or several
        self._algorithm: AgentAlgorithm | None = None
        self._sound = False  # whether the agent is between two calls, and so fit to be saved
        self._ended = False
        self._between: tuple[int, int] | None = None  # the steps of the work in hand
        self._call_steps = 16
        self._checkpoint_due = time.monotonic() + self._spec.checkpoint_every_s
        self._traces = Traces(worker.scratch, first.trial.id)
        if worker.on_cluster:
            self._traces.leave_crashes_to_ray()

    def advance(self) -> dict[str, Any]:
        """Under `reports`, one for each trial that has news."""
        self._sound = False
        try:
            reports = self._resume() if self._algorithm is None else []
            reports = reports or self._train()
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
        return {"done": self._ended, "reports": reports}

    def _fail(self, error: BaseException) -> dict[str, Any]:
        """Only a lone trial fails. In a pack it is not known whose `trouble` this is."""
        if len(self._runs) > 1:
            cause = without_secrets(f"{type(error).__name__}: {error}").partition("\n")[0]
            return {"done": True, "trouble": encodable(cause[:200])}
        text = str(error) if isinstance(error, ScriptError) else _traceback(error)
        text = encodable(text)  # or Ray could not send it
        if len(text) > _MOST_ERROR_CHARACTERS:
            text = f"{text[:_MOST_ERROR_CHARACTERS]} [cut short]"
        (run,) = self._runs
        run.note_code()
        run.attempt.fail(text, self._between)
        report = {"id": run.trial.id, "done": True, "error": text}
        return {"done": True, "reports": [report | {"output": run.keep_output(self._output())}]}

    def _resume(self) -> list[dict[str, Any]]:
        """Reports those that stand at a step which the scheduler has yet to judge."""
        os.chdir(self._worker.folder)
        undecided = [run for run in self._runs if run.resume()]
        self._ahead = list(self._runs)
        self._take_in(min(run.attempt.checkpoint_step for run in self._runs))
        steps = ((run, run.attempt.checkpoint_step) for run in undecided)
        return [run.report(step, judged=True) for run, step in steps if step]

    def _take_in(self, step: int) -> None:
        """Builds the algorithm anew, with those too that have waited at this step."""
        # Imported here, so that the driver loads neither RLlib nor torch.
        from qsweep_algos.rllib.algorithms import algorithm_class

        self._work_on(step, step)
        if self._algorithm is not None:
            for number, run in enumerate(self._active):
                run.state = self._algorithm.trial_state(number)
            self._algorithm.stop()
            self._algorithm = None
        self._worker.free_earlier_agents()
        self._active += [run for run in self._ahead if run.attempt.checkpoint_step == step]
        self._ahead = [run for run in self._ahead if run not in self._active]
        kind = algorithm_class(self._active[0].trial.algorithm)
        trials = [run.arguments(kind.agent_type()) for run in self._active]
        self._algorithm = algorithm = kind(kind.get_default_config().of_trials(trials))
        # Only an RLlib baseline has this, and it is not imported for others' sake.
        can_train_from = getattr(algorithm.agent, "can_train_from", lambda _: True)
        for run in self._active:
            if run.state is not None and not can_train_from(run.state):
                run.begin_again()
        if states := [run.state for run in self._active if run.state is not None]:
            algorithm.set_trial_states(step, states)
        for run in self._active:
            run.state = None

    def _train(self) -> list[dict[str, Any]]:
        assert self._algorithm is not None
        joining = [run.attempt.checkpoint_step for run in self._ahead]
        if self._algorithm.steps in joining:
            self._take_in(self._algorithm.steps)
        algorithm, runs = self._algorithm, self._active
        end = min([self._last, *(run.attempt.checkpoint_step for run in self._ahead)])
        deadline = time.monotonic() + min(_RESULT_EVERY_S, self._spec.checkpoint_every_s)
        judged = False
        while algorithm.steps < end and not judged and time.monotonic() < deadline:
            target = next(s for s in runs[0].report_steps if s > algorithm.steps)
            self._move_toward(algorithm, min(target, end))
            if algorithm.steps == target:
                self._work_on(target, target)
                for run, values in zip(runs, algorithm.evaluate_trials(), strict=True):
                    run.add_row(target, values)
                judged = target in self._decisions
        for run, notes in zip(runs, algorithm.take_notes(), strict=True):
            run.attempt.notes += notes
            run.note_code()

        step = algorithm.steps
        if step == end or (judged and self._may_leave) or time.monotonic() >= self._checkpoint_due:
            self._checkpoint(algorithm)
        for run in runs:
            run.attempt.flush(step)
        if step == self._last:
            output = self._output()
            for run in self._runs:
                run.keep_output(output)
                run.attempt.finish()
            runs, self._ended = self._runs, True
        return [run.report(step, judged=judged) for run in runs]

    def _move_toward(self, algorithm: "AgentAlgorithm", target: int) -> None:
        steps = min(self._call_steps, target - algorithm.steps)
        self._work_on(algorithm.steps, algorithm.steps + steps)
        from qsweep_algos.compiling import running_seconds  # The driver does without Numba.

        started, cpu = time.monotonic(), running_seconds()
        self._call(algorithm, steps)
        each = (running_seconds() - cpu) / sum(len(run.trial.seeds) for run in self._active)
        for run in self._active:
            run.attempt.train_seconds += each * len(run.trial.seeds)
        fitting = steps * _CALL_S / max(time.monotonic() - started, 1e-6)
        self._call_steps = max(1, int(min(fitting, 8 * max(steps, self._call_steps))))

    def _call(self, algorithm: "AgentAlgorithm", steps: int) -> None:
        algorithm.steps_per_iteration = steps
        notes = algorithm.train()["notes"]
        for run in self._active:
            run.attempt.notes += notes

    def _work_on(self, step: int, goal: int) -> None:
        self._between = (step, goal)
        self._traces.at(step, goal)

    def _checkpoint(self, algorithm: "AgentAlgorithm") -> None:
        step, started = algorithm.steps, time.monotonic()
        due = [
            (n, run) for n, run in enumerate(self._active) if step != run.attempt.checkpoint_step
        ]
        if (resources := self._spec.resources).gpu:  # Its cores would wait while one compressed.
            with ThreadPoolExecutor(max(1, int(resources.cpu), self._worker.cores)) as pool:
                saves = [pool.submit(x.checkpoint, step, algorithm.trial_state(n)) for n, x in due]
            for save in saves:
                save.result()
        else:
            for number, run in due:
                run.checkpoint(step, algorithm.trial_state(number))
        pause = (time.monotonic() - started) / _CHECKPOINT_TIME_SHARE
        self._checkpoint_due = time.monotonic() + max(self._spec.checkpoint_every_s, pause)

    def _output(self) -> str:
        return self._traces.output().decode("utf-8", "replace")

    def close(self) -> None:
        with contextlib.closing(self._traces), contextlib.ExitStack() as stack:
            if self._algorithm is None:
                return
            stack.callback(self._algorithm.stop)
            if not self._sound or self._ended:
                return
            # The pack is stopping, and if this fails its last checkpoints stand.
            with contextlib.suppress(ReplacedError, StorageError):
                self._checkpoint(self._algorithm)
            output = self._output()
            for run in self._runs:  # Some may have gone on in another pack already.
                with contextlib.suppress(ReplacedError, StorageError):
                    run.keep_output(output)
                    if not run.is_pbt:  # It may have been pruned, and so have ended.
                        run.attempt.gather()
                    run.attempt.stop()


class _ScriptTraining(Training):
    """A script keeps its own pace, and cannot be saved: each attempt begins at step 0."""

    @property
    def _script(self) -> ScriptAgent:
        assert self._algorithm is not None
        return cast(ScriptAgent, self._algorithm.agent)

    def _train(self) -> list[dict[str, Any]]:
        live = {"step": self._script.reach, "printed": hash(self._script.output())}
        return [report if report.get("done") else report | live for report in super()._train()]

    @cached_property
    def _files(self) -> ScriptFiles:
        return ScriptFiles(self._worker.folder)

    def _move_toward(self, algorithm: "AgentAlgorithm", target: int) -> None:
        self._work_on(0, self._last)  # It may be far ahead of what it has reported.
        has_ended = self._script.wait(_CALL_S)
        self._files.note(self._script.opened())
        if has_ended:  # Until then, what it read may turn out to be its own output.
            self._runs[0].opened = self._files.inputs()
            share = (target - algorithm.steps) / self._last  # Only the whole is known.
            self._call(algorithm, target - algorithm.steps)
            self._runs[0].attempt.train_seconds += self._script.cpu_seconds * share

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
