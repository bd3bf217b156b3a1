"""What Tune runs on a worker: one trial's RLlib algorithm, with its journal and checkpoints.

A trial resumes from its own journal, so Tune's checkpoints and snapshots are never needed.
"""

import os
import socket
import sys
import tempfile
import time
import traceback
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import ray
from ray.tune import Trainable

from qsweep.engine.ray_start import unseen
from qsweep.ranking.scores import search_score
from qsweep.spec.building import agent_arguments
from qsweep.spec.steps import decision_steps
from qsweep.spec.trial import Trial
from qsweep.store.attempt import Attempt, ReplacedError
from qsweep.store.files import Files, StorageError, StorageFullError
from qsweep.store.journal import as_record, read_journal
from qsweep.store.record import Header
from qsweep.store.rounds import read_round

if TYPE_CHECKING:
    from qsweep_algos.rllib.base import AgentAlgorithm

_RESULT_EVERY_S = 2.0  # Tune's cost for each result is then about 1%, and a stop is still prompt
_CALL_S = 0.25
_CHECKPOINT_TIME_SHARE = 0.04


@dataclass(frozen=True)
class TrialContext:
    """What all of a sweep's trials are told."""

    location: str
    start: int
    header: Header
    user_files: dict[str, bytes] | None  # None where workers share the driver's disk


class SweepTrial(Trainable):
    """Its results are `step` and `checkpoint_step`, `score` where a scheduler decides, and
    `fatal` with a message when the whole sweep must stop."""

    def setup(self, config: dict[str, Any], context: TrialContext) -> None:  # type: ignore[override]
        self._context, self._gpu_failed = context, False
        self._work: _Work | None = None
        self._folder = Path(context.header.folder)
        if context.user_files is not None:
            self._folder = Path(tempfile.mkdtemp(dir=self.logdir))
            for name, data in context.user_files.items():
                (self._folder / name).parent.mkdir(parents=True, exist_ok=True)
                (self._folder / name).write_bytes(data)
        sys.path.append(str(self._folder))

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self.cleanup()
        if self._gpu_failed:
            os._exit(1)  # A CUDA error can outlast its trial. Tune gives the next one a new worker.
        return True

    def step(self) -> dict[str, Any]:
        try:
            if self._work is None:
                os.chdir(self._folder)
                if message := unseen(self._context.location, self._context.start):
                    return {"done": True, "fatal": message}  # on a node that joined later
                files = Files(self._context.location)
                trial = Trial.model_validate_json(self.config["trial"])
                self._work = _Work(self._context, files, trial, self._folder)
            result = self._work.advance()
        except ReplacedError:
            return {"done": True}
        except StorageFullError as error:  # Tune retries after any other, as for a lost worker.
            return {"done": True, "fatal": str(error)}
        self._gpu_failed = "error" in result and self._context.header.spec.resources.gpu > 0
        return result

    def cleanup(self) -> None:
        work, self._work = self._work, None
        if work is not None:
            work.close()


class _Work:
    def __init__(self, context: TrialContext, files: Files, trial: Trial, folder: Path) -> None:
        self._spec, self._files, self._trial, self._folder = (
            context.header.spec,
            files,
            trial,
            folder,
        )
        self._report_steps = context.header.report_steps
        searching = trial.phase == "search"
        self._decisions = decision_steps(self._spec, self._report_steps) if searching else []
        self._is_pbt = self._spec.scheduler.kind == "pbt"
        self._attempt = Attempt(files, trial.id, context.start)
        self._algorithm: AgentAlgorithm | None = None
        self._sound = False  # whether the agent is between two calls, and so fit to be saved
        self._call_steps = 16
        self._checkpoint_due = time.monotonic() + self._spec.checkpoint_every_s

    def advance(self) -> dict[str, Any]:
        self._sound = False
        try:
            result = self._resume() if self._algorithm is None else None
            result = result or self._train()
        except (ReplacedError, StorageError):
            raise
        except Exception as error:
            text = _traceback(error)
            self._attempt.fail(text)
            return {"done": True, "error": text}
        self._sound = True
        return {**result, "checkpoint_step": self._attempt.checkpoint_step}

    def _resume(self) -> dict[str, Any] | None:
        """Returns a result if the scheduler has yet to judge the step that we resume at."""
        attempt = self._attempt
        state = attempt.resume(*_node_and_device())
        step = attempt.checkpoint_step
        undecided = step in self._decisions
        if self._is_pbt:
            attempt.lineage = attempt.lineage or [(0, self._trial.swept)]
            if undecided and (moves := read_round(self._files, step)) is not None:
                undecided = False
                if move := moves.get(self._trial.id):
                    state = attempt.adopt(move["source"]) or state
                    attempt.lineage = [*attempt.lineage, (step, move["values"])]
        self._algorithm = self._build()
        if state is not None:
            self._algorithm.set_state({"steps": step, "agent": state})
        return self._judged(step) if undecided else None

    def _build(self) -> "AgentAlgorithm":
        # Imported here, so that the driver loads neither RLlib nor torch.
        from qsweep_algos.rllib.algorithms import algorithm_class

        spec, algorithm_type = self._spec, algorithm_class(self._spec.algorithm_of(self._trial))
        settings, task = agent_arguments(
            algorithm_type.agent_type(),
            spec,
            self._trial,
            self._folder,
            self._live_values(),
            spec.resources.gpu,
        )
        return algorithm_type(algorithm_type.get_default_config().of_trial(settings, task))

    def _live_values(self) -> dict[str, float]:
        return self._attempt.lineage[-1][1] if self._attempt.lineage else {}

    def _train(self) -> dict[str, Any]:
        algorithm, attempt = self._algorithm, self._attempt
        assert algorithm is not None
        deadline = time.monotonic() + min(_RESULT_EVERY_S, self._spec.checkpoint_every_s)
        judged = False
        while algorithm.steps < self._spec.steps and not judged and time.monotonic() < deadline:
            target = next(step for step in self._report_steps if step > algorithm.steps)
            self._call(algorithm, min(self._call_steps, target - algorithm.steps))
            if algorithm.steps == target:
                values = algorithm.evaluate()["per_seed"]
                for name, value in self._live_values().items():
                    values[f"live_{name}"] = [value] * len(self._trial.seeds)
                attempt.add_row(target, values)
                judged = target in self._decisions
        attempt.notes += algorithm.agent.notes
        algorithm.agent.notes.clear()

        step, finished = algorithm.steps, algorithm.steps == self._spec.steps
        if finished or (judged and self._is_pbt) or time.monotonic() >= self._checkpoint_due:
            self._checkpoint(algorithm)
        attempt.flush(step)
        if finished:
            attempt.finish()
        return self._judged(step) if judged else {"step": step, "done": finished}

    def _call(self, algorithm: "AgentAlgorithm", steps: int) -> None:
        algorithm.steps_per_iteration = steps
        started, cpu = time.monotonic(), time.process_time()
        self._attempt.notes += algorithm.train()["notes"]
        self._attempt.train_seconds += time.process_time() - cpu
        fitting = steps * _CALL_S / max(time.monotonic() - started, 1e-6)
        self._call_steps = max(1, int(min(fitting, 8 * max(steps, self._call_steps))))

    def _judged(self, step: int) -> dict[str, Any]:
        journal = read_journal(self._files, self._trial.id)
        rows = as_record(self._files, self._trial, journal, self._spec.steps, None)
        score = search_score(self._spec.objective, rows.steps, rows.values)
        return {"step": step, "score": score, "values": list(self._live_values().items())}

    def _checkpoint(self, algorithm: "AgentAlgorithm") -> None:
        step, started = algorithm.steps, time.monotonic()
        if step == self._attempt.checkpoint_step:
            return
        # The one before the newest is kept in case that is torn. Under PBT, others may still
        # have to copy the state at either of the last two rounds.
        spare = [s for s in self._decisions if s <= step][-2:] if self._is_pbt else []
        keep = 1 if step == self._spec.steps else 2
        self._attempt.checkpoint(step, algorithm.agent.get_state(), keep, spare)
        pause = (time.monotonic() - started) / _CHECKPOINT_TIME_SHARE
        self._checkpoint_due = time.monotonic() + max(self._spec.checkpoint_every_s, pause)

    def close(self) -> None:
        if self._algorithm is None:
            return
        try:
            if self._sound:
                self._checkpoint(self._algorithm)
        except (ReplacedError, StorageError):
            traceback.print_exc()  # The trial is stopping, and its last checkpoint stands.
        finally:
            self._algorithm.stop()


def _node_and_device() -> tuple[str, str]:
    """Ray's node id tells apart several nodes on one host."""
    node = f"{socket.gethostname()} ({ray.get_runtime_context().get_node_id()[:8]})"
    gpus = ray.get_gpu_ids()
    return node, f"cuda:{gpus[0]}" if gpus else "cpu"


def _traceback(error: BaseException) -> str:
    """From the first frame that is not the platform's own."""
    frames = error.__traceback__
    while frames and frames.tb_next:
        module = frames.tb_frame.f_globals.get("__name__", "")
        if not module.startswith(("ray.", "qsweep.", "qsweep_algos.rllib.")):
            break
        frames = frames.tb_next
    return "".join(traceback.format_exception(type(error), error, frames))
