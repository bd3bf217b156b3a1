"""The process that runs Tune. Every start builds a new `Tuner` for what the journal lacks."""

import functools
import logging
import os
import signal
import threading
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

import ray
from ray import tune
from ray.tune.schedulers import TrialScheduler
from ray.tune.search import ConcurrencyLimiter

from qsweep.child import Message, listen, tell
from qsweep.engine import ray_private, ray_start
from qsweep.engine.asha import JournaledAsha
from qsweep.engine.capacity import Amounts, pack_bytes
from qsweep.engine.packs import PackPlanner
from qsweep.engine.pbt import JournaledPbt
from qsweep.engine.reporter import RETRIES, Reporter
from qsweep.engine.reuse import Reuse
from qsweep.engine.searcher import TrialQueue
from qsweep.engine.stages import Stage, stages_of
from qsweep.engine.stages.search import samples_left
from qsweep.engine.trial import SweepTrial, TrialContext
from qsweep.spec.file.document import Document
from qsweep.spec.file.model import Asha, Pbt
from qsweep.spec.planning.plan import Plan
from qsweep.spec.trial import Trial
from qsweep.store.files import StorageError
from qsweep.store.folder import SweepFolder
from qsweep.store.outages import expect_answers
from qsweep.store.record import SweepRecord
from qsweep_algos.errors import InputError

_AUTOSCALING_DEMAND = 200  # trials that wait in Ray, where an autoscaler sees them
_stop = threading.Event()


class _Stopper(tune.Stopper):
    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        return False

    def stop_all(self) -> bool:
        return _stop.is_set()


class _Engine:
    def __init__(self, order: Message) -> None:
        self._folder, self._start = SweepFolder(order["storage"], order["name"]), order["start"]
        self._spec, self._need = self._folder.current.spec, Amounts(**order["need"])
        self._on_cluster, user_files = bool(order["address"]), None
        user_folder, room = Path(self._folder.current.folder), order.get("pack_bytes", 0)
        known, gpu_bytes = order["packings"], order.get("gpu_bytes")
        self._planner = PackPlanner(self._spec, user_folder, room, known, gpu_bytes)
        if order["address"]:
            self._slots = ray_start.join(
                order["address"], self._need, self._folder.files, self._start
            )
            self._waiting, self._grows = _AUTOSCALING_DEMAND, ray_start.autoscales()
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
            self._slots, self._waiting, self._grows = supply.holds(self._need), 1, False
        self._context = TrialContext(
            self._folder.files.location,
            self._start,
            self._folder.current,
            Path.cwd(),
            user_files,
            order.get("cores", 0),
        )
        self._record = self._folder.read(ended=True)
        self._stages = stages_of(self._spec, lambda: self._plan)
        self._reuse = Reuse(self._folder, self._folder.current, _stop.is_set)
        self._tried: set[str] = set()  # at this start
        self._reporter = Reporter(self._folder, self._start, Path.cwd(), _stop)

    @functools.cached_property
    def _plan(self) -> Plan:
        header = self._folder.current
        plan = Plan(Document(header.document, header.text, Path(header.folder)))
        plan.inherit(self._folder.trials.values())
        return plan

    def run(self) -> None:
        while trials := self._next_round():
            self._run(self._stages[0], trials)
        if not _stop.is_set():
            self._folder.mark_complete(self._start)

    def _next_round(self, *, plain_only: bool = False) -> list[Trial]:
        """Of the first stage that still owes trials, which then stands first in `_stages`."""
        while self._stages and not _stop.is_set():
            stage = self._stages[0]
            if plain_only and (stage.is_adaptive or self._scheduler_of(stage)):
                break
            if trials := self._take(stage, stage.next_trials, None):
                return trials
            del self._stages[0]
        return []

    def _scheduler_of(self, stage: Stage) -> Asha | Pbt | None:
        options = self._spec.scheduler
        return options if stage.is_scheduled and isinstance(options, Asha | Pbt) else None

    def _take(
        self, stage: Stage, ask: Callable[[SweepRecord], list[Trial]], live_start: int | None
    ) -> list[Trial]:
        """Stores those that are new, and returns those that this start has not tried."""
        while not _stop.is_set():
            busy = self._reporter.busy if live_start else ()
            self._record = self._folder.reread(self._record, live_start, busy)
            asked = [trial for trial in ask(self._record) if trial.id not in self._tried]
            owed = [trial for trial in asked if trial.id in self._folder.trials]
            added = self._reuse.split(t for t in asked if t.id not in self._folder.trials)
            self._tried.update(trial.id for trial in (*asked, *added))
            if not added:
                return owed
            done = self._add(stage, added)
            if trials := [trial for trial in (*owed, *added) if trial.id not in done]:
                return trials
        return []

    def _add(self, stage: Stage, added: list[Trial]) -> list[str]:
        """Returns the ids of those that need no training."""
        self._folder.add_plan(self._start, added)
        # One that --redo-stale dropped, and that was not stale itself, finds its journal.
        again = [trial.id for trial in added if trial.id in self._folder.dropped]
        done = [each for each in again if self._folder.read_trial(each, None).is_settled]
        done += self._reuse.copy(self._start, (trial for trial in added if trial.id not in done))
        tell(added=[trial.id for trial in added], done=done)
        for text in filter(None, (stage.announcement, *self._reuse.lines(added))):
            tell(say=text)
        return done

    def _at_once(self, stage: Stage) -> int:
        """Follows the cluster as it grows and shrinks."""
        if self._on_cluster:
            nodes = [(node, node.holds(self._need)) for node in ray_start.nodes().values()]
            self._slots = max(1, sum(places for _, places in nodes))
            rooms = [pack_bytes(node, places) for node, places in nodes if places]
            self._planner.memory_bytes = min(rooms, default=0)
        # No proposal is made before a slot is free, so that each uses all results so far,
        # but for one that asks an autoscaler for more.
        waiting = int(self._grows) if stage.is_adaptive else self._waiting
        return self._spec.max_concurrent or self._slots + waiting

    def _places(self, stage: Stage) -> int:
        """How many packs could run at once, with those that an autoscaler would find room for."""
        at_once = self._at_once(stage)
        return at_once if self._grows else min(at_once, self._slots)

    def _run(self, stage: Stage, trials: list[Trial]) -> None:
        at_once, options = functools.partial(self._at_once, stage), self._scheduler_of(stage)
        places = functools.partial(self._places, stage)
        if stage.is_adaptive:
            propose = functools.partial(self._take, stage, stage.propose, self._start)
            queue = TrialQueue(trials, self._planner, places, propose)
            queue.suggestions = self._planner.suggestions(self._plan, places())
        elif options:
            queue = TrialQueue(trials, self._planner, places)
        else:  # Later rounds go to the same Tuner, and so to workers that are already up.
            next_round = functools.partial(self._next_round, plain_only=True)
            queue = TrialQueue(trials, self._planner, places, next_round=next_round)
        # ASHA's trials save when their worker lets go of them. A cluster has other uses for it.
        spare = 0 if self._on_cluster or isinstance(options, Asha) else self._slots
        with ray_private.keeping_workers(spare):
            match options:
                case Asha():
                    asha = JournaledAsha(options, self._folder, self._record.trials, queue)
                    self._fit(queue, asha, at_once)
                case Pbt():
                    pbt = JournaledPbt(options, self._folder, self._plan.space)
                    self._fit(queue, pbt, lambda: len(trials))  # All must be in Tune at once.
                case None:
                    self._fit(queue, None, at_once)
        if stage.is_adaptive and not _stop.is_set() and samples_left(self._record):
            tell(say="The search ends early: it finds no other configuration that is valid.")

    def _fit(
        self, queue: TrialQueue, scheduler: TrialScheduler | None, at_once: Callable[[], int]
    ) -> None:
        limiter = ConcurrencyLimiter(queue, at_once())
        self._reporter.now_and_then = lambda: setattr(limiter, "max_concurrent", at_once())
        need = {"CPU": self._need.cpu, "GPU": self._need.gpu, "memory": self._need.memory}
        trainable = tune.with_parameters(SweepTrial, context=self._context)
        tune.Tuner(
            tune.with_resources(trainable, tune.PlacementGroupFactory([need])),
            tune_config=tune.TuneConfig(
                search_alg=limiter,
                scheduler=scheduler,
                num_samples=-1,
                reuse_actors=True,
                trial_dirname_creator=lambda trial: trial.trial_id,
            ),
            run_config=tune.RunConfig(
                storage_path=str(Path("tune").absolute()),
                stop=_Stopper(),
                callbacks=[self._reporter],
                failure_config=tune.FailureConfig(max_failures=RETRIES),
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
                verbose=0,
            ),
        ).fit()


def main() -> None:
    order = listen().get()
    expect_answers()
    ray_private.stop_counting_callbacks()
    ray_private.survive_any_lost_worker()
    for complainer in ("ray.tune.analysis", "ray.tune.search"):  # of files that we do not keep
        logging.getLogger(complainer).setLevel(logging.ERROR)
    try:
        engine = _Engine(order)
        signal.signal(signal.SIGTERM, lambda *_: _stop.set())  # after Ray has set its own
        engine.run()
    except Exception as error:
        # Tune wraps what it meets in a searcher, a scheduler or a callback.
        chain = (error, error.__cause__ or error.__context__)
        known = next((each for each in chain if isinstance(each, InputError | StorageError)), None)
        if known is None:
            raise
        tell(**{"refused" if isinstance(known, InputError) else "fatal": str(known)})
    if order["address"]:
        ray.shutdown()
    os._exit(0)  # The driver ends a local Ray, much sooner than Ray's own shutdown does.
