"""`qsweep run`: holds the lock, starts Tune and the MLflow mirror, and shows the outcome."""

import contextlib
import dataclasses
import importlib
import math
import os
import queue
import signal
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from qsweep.child import Child, Message
from qsweep.engine import ray_start
from qsweep.engine.capacity import gpu_pack_bytes, pack_bytes, slots, this_machine, trial_need
from qsweep.engine.packs import PackPlanner
from qsweep.engine.progress import SweepProgress
from qsweep.engine.reuse import earlier_sweeps
from qsweep.engine.stages.search import trials_to_propose
from qsweep.engine.stored_plan import Edits, prepare
from qsweep.errors import SweepError
from qsweep.messages import say
from qsweep.ranking.text.wording import count
from qsweep.ranking.verdict.foresight import notes_before_training
from qsweep.report.outputs import write_outputs
from qsweep.spec.planning.plan import Plan
from qsweep.spec.planning.resuming import try_resuming
from qsweep.spec.user_code.sources import user_files
from qsweep.store import lock, outages
from qsweep.store.files import StorageError
from qsweep.store.folder import SweepFolder
from qsweep.store.record import SweepRecord
from qsweep.tracking.client import MirrorClient, start_mirror
from qsweep.tracking.uris import tracking_uri_for
from qsweep_algos.errors import InputError

_STARTS = 3


@dataclass
class RunResult:
    record: SweepRecord
    signal: int | None  # that interrupted the run


def run_sweep(
    planning: Callable[[], Plan],
    storage: str | Path,
    tracking_uri: str | None,
    address: str | None,
    show: Callable[[SweepRecord], None] = lambda _: None,
    edits: Edits = None,
) -> RunResult:
    """`show` gets the results as soon as they are known, before the report and MLflow are done."""
    address = None if address == "local" else address
    with (  # They load Ray and MLflow on other cores meanwhile, and start nothing until told.
        contextlib.closing(_start_engine(address)) as engine,
        contextlib.closing(start_mirror()) as mirror,
    ):
        return _run(planning(), storage, tracking_uri, address, show, edits, (engine, mirror))


def _start_engine(address: str | None) -> Child:
    return Child("qsweep.engine.tuning", ray_start.environment(address))


def _run(
    plan: Plan,
    storage: str | Path,
    tracking_uri: str | None,
    address: str | None,
    show: Callable[[SweepRecord], None],
    edits: Edits,
    children: tuple[Child, Child],
) -> RunResult:
    engine, mirror = children
    folder = SweepFolder(storage, plan.spec.name)
    folder.check_is_free()
    tracking_uri_for(folder, tracking_uri)  # refuses a bad one before anything is written
    with plan.source.locating():
        order = _order(plan, address)
        earlier_sweeps(plan.spec, folder, plan.folder)
    for note in (*notes_before_training(plan), *try_resuming(plan)):
        say(f"note: {note}")
    events: queue.SimpleQueue[Message] = queue.SimpleQueue()
    with (
        lock.locked(folder.files, say, lambda: events.put({"lost": True})) as start,
        _signals_to(events),
    ):
        folder.refresh()
        for damage in folder.damage:
            say(f"warning: {damage}")
        record = prepare(plan, folder, start, tracking_uri, edits, lambda: not events.empty())
        driver = _Driver(folder, events, MirrorClient(mirror, folder, tracking_uri, say))
        with contextlib.closing(driver.mirror):
            if record.status == "finished":
                say(f"{folder.name} is already finished: there is nothing to run.")
            else:
                order |= {"start": start, "packings": _packings(plan, record)}
                driver.tune(engine, record, order)
                record = folder.read(ended=True)
            driver.conclude(record, show)
    return RunResult(record, driver.signal)


def _order(plan: Plan, address: str | None) -> Message:
    """What Tune's process is told, with the checks that need no Ray."""
    spec = plan.spec
    need = trial_need(spec.resources, plan.memory_bytes)
    order: Message = {"need": dataclasses.asdict(need), "address": address}
    if address:
        if spec.scheduler.kind == "pbt" and spec.max_concurrent:
            raise InputError("on a cluster, PBT takes no `max_concurrent`", ("max_concurrent",))
        return order | {"files": {name: str(path) for name, path in user_files(plan).items()}}
    supply = this_machine(need)
    room = slots(need, [supply], "this machine")
    if room < dataclasses.replace(supply, memory=1e18).holds(need):  # Memory is what limits it.
        say(f"Trials run {room} at a time: each needs {need}, and this machine has {supply}.")
    room = min(room, spec.max_concurrent or room)
    spare = pack_bytes(supply, room)
    if need.gpu:
        cores = min(int(supply.cpu), len(os.sched_getaffinity(0))) // room
        order |= {"gpu_bytes": gpu_pack_bytes(need), "cores": cores}
    # Ray is given room for that many and no more, which also spares it idle workers.
    supply = dataclasses.replace(
        supply, cpu=math.ceil(room * need.cpu), memory=(room + 0.5) * need.memory
    )
    return order | {"supply": dataclasses.asdict(supply), "pack_bytes": spare}


def _packings(plan: Plan, record: SweepRecord) -> Message:
    """Asked here, where planning has loaded the agents already."""
    planner = PackPlanner(record.spec, plan.folder)
    for each in record.trials:
        if not each.is_settled:
            planner.packing(each.trial)
    return planner.known


def _remaining(record: SweepRecord) -> int:
    return sum(not each.is_settled for each in record.trials)


@contextlib.contextmanager
def _signals_to(events: "queue.SimpleQueue[Message]") -> Iterator[None]:
    received: list[int] = []

    def handle(number: int, _: object) -> None:
        if received:
            outages.stop_waiting()
        received.append(number)
        events.put({"signal": number})

    on_main = threading.current_thread() is threading.main_thread()
    previous = {
        number: signal.signal(number, handle)
        for number in ((signal.SIGINT, signal.SIGTERM) if on_main else ())
    }
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


class _Driver:
    def __init__(
        self, folder: SweepFolder, events: "queue.SimpleQueue[Message]", mirror: MirrorClient
    ) -> None:
        self._folder, self._events, self.mirror = folder, events, mirror
        self.signal: int | None = None
        self._failure: Exception | None = None
        self._stopping = False

    def tune(self, engine: Child, record: SweepRecord, order: Message) -> None:
        folder = self._folder
        self._announce(record)
        self.mirror.begin()
        order |= {"storage": folder.storage.location, "name": folder.name}
        with SweepProgress(record, len(record.trials) + trials_to_propose(record)) as progress:
            for attempt in range(_STARTS):
                engine = _start_engine(order["address"]) if attempt else engine
                try:
                    engine.hear(self._events.put)
                    engine.send(order)
                    importlib.import_module("qsweep.report.sections")  # while Ray starts
                    code = self._follow(engine, progress)
                finally:
                    log = engine.close(ray_start.LOGS)
                if code != ray_start.TIMED_OUT or self._stopping:
                    break
                say("Ray did not start in time, which happens on an overloaded machine.")
        if isinstance(self._failure, StorageError):
            outages.stop_waiting()  # It has been waited for already.
        try:
            self._check_claim(order["start"])
        except lock.DeletedError:
            raise
        except (StorageError, OSError) as error:
            raise self._failure or StorageError(str(error)) from None
        with contextlib.suppress(StorageError):  # A full disk has been reported already.
            folder.files.write(f"logs/{order['start']:06}.log", log.encode())
        if code and not self._stopping:
            tail = "\n".join(log.splitlines()[-15:])
            self._failure = SweepError(f"Tune ended with code {code}. Its last lines:\n{tail}")

    def _check_claim(self, start: int) -> None:
        if not lock.still_held(self._folder.files, start):
            raise SweepError("another driver has taken this sweep over")

    def _announce(self, record: SweepRecord) -> None:
        spec, left = record.spec, count(_remaining(record) + trials_to_propose(record), "trial")
        size = f"{count(len(spec.seeds), 'seed')} × {count(spec.steps, 'step')}"
        own = (each for each in record.trials if not each.origin)
        if any(each.status != "pending" or len(each.steps) for each in own):
            say(f"Resuming {spec.name} in {record.location}: {left} to go, for {size}.")
        else:
            say(f"Starting {spec.name} in {record.location}: {left}, for {size}.")

    def _follow(self, engine: Child, progress: SweepProgress) -> int:
        limit = self._folder.current.spec.time_limit_s
        deadline = time.monotonic() + (limit or math.inf)
        while True:
            if time.monotonic() > deadline and not self._stopping:
                self._stop(engine, f"The time limit of {limit:g} s is reached.")
            try:
                event = self._events.get(timeout=0.5)
            except queue.Empty:
                continue
            match event:
                case {"exit": code}:
                    return code
                case {"trial": trial_id}:
                    progress.update(event, self._folder.trials[trial_id])
                    self.mirror.changed(trial_id, event.get("checkpoint_step"), event["done"])
                case {"added": trial_ids, "done": done}:
                    self._folder.refresh()
                    progress.add([self._folder.trials[each] for each in trial_ids], done)
                    for trial_id in done:
                        self.mirror.changed(trial_id, None, True)
                case {"say": text}:
                    say(text)
                case {"signal": number} if self.signal is None:
                    self.signal = number
                    self._stop(engine, "Interrupted (again to stop at once).")
                case {"signal": signal.SIGINT}:
                    return 0
                case {"refused": text}:
                    self._failure = InputError(text)
                case {"fatal": text}:
                    self._failure = StorageError(
                        f"{text}\nNothing stored is lost. Run again to go on."
                    )
                case {"lost": True}:
                    return 1

    def _stop(self, engine: Child, reason: str) -> None:
        say(f"{reason} Saving checkpoints.")
        self._stopping = True
        engine.terminate()

    def conclude(self, record: SweepRecord, show: Callable[[SweepRecord], None]) -> None:
        verdict = None
        try:
            if self._failure:
                raise self._failure
            if any(len(each.steps) for each in record.trials):
                show(record)
                verdict = write_outputs(self._folder, record)
                say(f"Report: {self._folder.files.locate('report.html')}")
        finally:
            self.mirror.finish(verdict, self._interrupted)
        if record.status != "finished":
            again = "retry the failed trials" if record.status == "failed" else "go on"
            say(f"Run the same command again to {again}.")

    def _interrupted(self) -> bool:
        while not self._events.empty():
            if number := self._events.get().get("signal"):
                self.signal = self.signal or number
                return True
        return False
