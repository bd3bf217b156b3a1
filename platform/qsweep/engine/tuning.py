"""The process that runs Tune. Every start builds a new `Tuner` for what the journal lacks."""

import functools
import logging
import os
import signal
import threading
import traceback
from pathlib import Path
from typing import Any
from unittest import mock

import ray
from ray import tune
from ray.tune.experiment import Trial as TuneTrial
from ray.tune.schedulers import TrialScheduler
from ray.tune.search import ConcurrencyLimiter

from qsweep.child import Message, listen, tell
from qsweep.engine import ray_start
from qsweep.engine.capacity import Amounts
from qsweep.engine.searcher import TrialQueue
from qsweep.engine.trial import Site, SweepTrial
from qsweep.spec.document import Document
from qsweep.spec.model import Asha, Pbt
from qsweep.spec.plan import Plan
from qsweep.spec.trial import Trial
from qsweep.store.attempt import Attempt
from qsweep.store.files import StorageError
from qsweep.store.folder import SweepFolder
from qsweep.store.record import TrialRecord
from qsweep_algos.errors import InputError

_RETRIES = 3  # of a trial that loses its worker, since its last new checkpoint
_AUTOSCALING_DEMAND = 200  # trials that wait in Ray, where an autoscaler sees them
_stop = threading.Event()


class _Stopper(tune.Stopper):
    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        return False

    def stop_all(self) -> bool:
        return _stop.is_set()


class _Reporter(tune.Callback):
    def __init__(self, folder: SweepFolder, start: int) -> None:
        self._files, self._start = folder.files, start

    def on_trial_result(  # type: ignore[override]
        self, trial: TuneTrial, result: dict[str, Any], **_: Any
    ) -> None:
        if result.get("checkpoint_step", 0) > trial.last_result.get("checkpoint_step", 0):
            trial.run_metadata.num_failures = 0
        if "fatal" in result:
            tell(fatal=result["fatal"])
            _stop.set()
        elif "step" in result or "error" in result:
            keys = ("step", "checkpoint_step", "done", "error")
            tell(trial=trial.config["id"], **{key: result[key] for key in keys if key in result})

    def on_trial_recover(self, trial: TuneTrial, **_: Any) -> None:  # type: ignore[override]
        if not _stop.is_set():
            tell(say=f"{trial.config['id']} lost its worker, and goes on from its checkpoint.")

    def on_trial_error(self, trial: TuneTrial, **_: Any) -> None:  # type: ignore[override]
        if not _stop.is_set():
            causes = Path(trial.error_file).read_text("utf-8")
            last = causes.rpartition("Failure #")[2].partition("\n")[2].strip()
            error = f"{last}\nIts worker was lost {_RETRIES + 1} times."
            Attempt(self._files, trial.config["id"], self._start).fail(error)
            tell(trial=trial.config["id"], done=True, error=error)


class _Engine:
    def __init__(self, order: Message) -> None:
        self._folder, self._start = SweepFolder(order["storage"], order["name"]), order["start"]
        self._spec, self._need = self._folder.current.spec, Amounts(**order["need"])
        user_files = None
        if order["address"]:
            self._slots = ray_start.join(
                order["address"], self._need, self._folder.files, self._start
            )
            self._waiting = _AUTOSCALING_DEMAND
            user_files = {name: Path(path).read_bytes() for name, path in order["files"].items()}
        else:
            supply = Amounts(**order["supply"])
            try:
                ray_start.start_here(supply)
            except Exception as error:  # Ray gives this no type of its own.
                if "timed out during startup" not in str(error):
                    raise
                traceback.print_exc()
                os._exit(ray_start.TIMED_OUT)
            self._slots, self._waiting = supply.holds(self._need), 1
        self._site = Site(
            self._folder.files.location, self._start, self._folder.current, user_files
        )

    @functools.cached_property
    def _plan(self) -> Plan:
        header = self._folder.current
        return Plan(Document(header.document, header.text, Path(header.folder)))

    def run(self) -> None:
        stored = self._folder.read().trials
        remaining = [each.trial for each in stored if each.status not in ("finished", "pruned")]
        self._search([trial for trial in remaining if trial.phase == "search"], stored)
        if self._spec.confirm and not _stop.is_set():
            from qsweep.engine.confirmation import confirmation_trials

            if added := confirmation_trials(self._plan, self._folder.read(ended=True)):
                self._folder.add_plan(self._start, added)
                tell(added=[trial.id for trial in added])
                tell(say="Rerunning the leaders on fresh seeds.")
            remaining += added
        confirming = [trial for trial in remaining if trial.phase == "confirm"]
        if confirming and not _stop.is_set():
            self._fit(TrialQueue(confirming), None, self._slots + self._waiting)
        if not _stop.is_set():
            self._folder.mark_complete(self._start)

    def _search(self, trials: list[Trial], stored: list[TrialRecord]) -> None:
        from qsweep.engine import schedulers

        queue, at_once = TrialQueue(trials), self._slots + self._waiting
        if self._spec.search.method == "optuna":
            from qsweep.engine.tpe import Tpe

            tpe = Tpe(self._plan, self._folder, self._start)
            trials = trials or tpe.propose()
            # No proposal is made before a slot is free, so that each uses all results so far.
            queue, at_once = TrialQueue(trials, tpe.propose), self._slots
        if not trials:
            return
        match self._spec.scheduler:
            case Asha() as options:
                self._fit(queue, schedulers.JournaledAsha(options, self._folder, stored), at_once)
            case Pbt() as options:
                pbt = schedulers.JournaledPbt(options, self._folder, self._plan.space)
                self._fit(queue, pbt, len(trials))
            case _:
                self._fit(queue, None, at_once)

    def _fit(self, queue: TrialQueue, scheduler: TrialScheduler | None, at_once: int) -> None:
        if self._spec.scheduler.kind != "pbt":  # whose whole population must be in Tune at once
            at_once = self._spec.max_concurrent or at_once
        need = {"CPU": self._need.cpu, "GPU": self._need.gpu, "memory": self._need.memory}
        trainable = tune.with_parameters(SweepTrial, site=self._site)
        tune.Tuner(
            tune.with_resources(trainable, tune.PlacementGroupFactory([need])),
            tune_config=tune.TuneConfig(
                search_alg=ConcurrencyLimiter(queue, at_once),
                scheduler=scheduler,
                num_samples=-1,
                reuse_actors=True,
                trial_dirname_creator=lambda trial: trial.trial_id,
            ),
            run_config=tune.RunConfig(
                storage_path=str(Path("tune").absolute()),
                stop=_Stopper(),
                callbacks=[_Reporter(self._folder, self._start)],
                failure_config=tune.FailureConfig(max_failures=_RETRIES),
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
                verbose=0,
            ),
        ).fit()


def main() -> None:
    order = listen().get()
    # To count callbacks for its usage statistics, Tune would import MLflow, Comet and W&B.
    mock.patch("ray.air._internal.usage.tag_callbacks").start()
    for complainer in ("ray.tune.analysis", "ray.tune.search"):  # of files that we do not keep
        logging.getLogger(complainer).setLevel(logging.ERROR)
    try:
        engine = _Engine(order)
        signal.signal(signal.SIGTERM, lambda *_: _stop.set())  # after Ray has set its own
        engine.run()
    except InputError as error:
        tell(refused=str(error))
    except StorageError as error:
        tell(fatal=str(error))
    if order["address"]:
        ray.shutdown()
    os._exit(0)  # The driver ends a local Ray, much sooner than Ray's own shutdown does.
