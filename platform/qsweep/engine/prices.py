"""What trials cost on this machine: in the packs that they would form, with all around them."""

import functools
import heapq
import json
import os
import random
import subprocess
import sys
import time
from collections import defaultdict
from operator import attrgetter

import numpy as np
from numpy.typing import NDArray

from qsweep.engine.capacity import gpu_pack_bytes, pack_bytes, slots, this_machine, trial_need
from qsweep.engine.packs import Pack, PackPlanner
from qsweep.engine.timing import Seconds, Timing, timed
from qsweep.spec.planning.plan import Plan
from qsweep.spec.planning.steps import decision_steps
from qsweep.spec.trial import Trial
from qsweep.store.journal import evaluated_at, last_step
from qsweep.store.record import Header
from qsweep_algos.catalog import WITHOUT_TORCH

Usage = NDArray[np.float64]  # seconds of a core, of a GPU, and by the clock

_TIMING_S = 15  # for each method and stage. A pack that is not reached is priced by its like.
# All that is not learning, as multiples of what importing Tune takes. See benchmarks/costs.py.
_START, _WORKER, _TORCH, _TRIAL, _POINT = 6.0, 1.7, 1.5, 0.05, 0.003
_WHILE_TRAINING = 1.06  # checkpoints, the journal, and Ray's own processes


class Prices:
    """`reached` has the step that each stored trial goes on from."""

    def __init__(self, plan: Plan, header: Header, reached: dict[str, int]) -> None:
        self._plan, self._header, self._reached = plan, header, reached
        self._spec = spec = header.spec
        machine = this_machine(need := trial_need(spec.resources, plan.memory_bytes))
        room = slots(need, [machine], "this machine")
        self._cores, self._places = machine.cpu, min(room, spec.max_concurrent or room)
        memory = pack_bytes(machine, self._places)
        self._planner = PackPlanner(spec, plan.folder, memory, None, gpu_pack_bytes(need))
        self._timed: dict[str, tuple[Pack, Timing]] = {}  # by the kind of pack
        self._workers = 0
        self.by_configuration: dict[str, float] = defaultdict(float)  # its search's CPU time

    def of(self, trials: list[Trial], until: int | None = None) -> tuple[Usage, Usage]:
        """Of one stage, or of its first steps; and what longer evaluation episodes could add."""
        packs = self._packs(trials)
        self._time(packs)
        self._workers = max(self._workers, min(len(packs), self._places))
        costs = [self._of_pack(pack, until) for pack in packs]
        for pack, (cost, _) in zip(packs, costs, strict=True):
            for trial in pack:
                if trial.phase == "search" and until is None:
                    self.by_configuration[trial.config_id] += cost[0] / len(pack)
        plain = self._usage([cost for cost, _ in costs])
        return plain, self._usage([cost + longer for cost, longer in costs]) - plain

    def start_up(self) -> Usage:
        """With the report and MLflow, for as many workers as the stages so far have needed."""
        torch = _TORCH * (not set(self._spec.algorithms) <= WITHOUT_TORCH)
        cpu = _START + torch + (_WORKER + torch) * self._workers
        # MLflow starts beside the rest, where there is a core for it.
        in_turn = 0.7 * _START + torch + (_WORKER + torch) * bool(self._workers)
        return _import_seconds() * np.array([cpu, 0, max(in_turn, cpu / self._cores)])

    def _packs(self, trials: list[Trial]) -> list[Pack]:
        """Optuna's come a few configurations at a time."""
        turns, at_once = defaultdict(list), self._planner.suggestions(self._plan, self._places)
        numbers: dict[str, int] = {}
        for trial in trials:
            is_proposed = trial.phase == "search" and self._plan.methods[trial.method].is_adaptive
            number = numbers.setdefault(trial.config_id, len(numbers))
            size = at_once * self._places if at_once > 1 else 1
            turns[number // size if is_proposed else -1].append(trial)
        return [pack for own in turns.values() for pack in self._planner.packs(own, self._places)]

    def _kind(self, pack: Pack) -> str:
        packing, envs = self._planner.packing(pack[0]), sorted({t.env.label for t in pack})
        work = packing.key if packing else [pack[0].algorithm, pack[0].resolved]
        return json.dumps([work, envs, pack[0].steps, _seeds(pack)], sort_keys=True)

    def _time(self, packs: list[Pack]) -> None:
        """In a mixed order, or the time might all go to one end of a grid."""
        spent: dict[str | None, float] = defaultdict(float)
        for pack in random.Random(0).sample(packs, len(packs)):
            if (kind := self._kind(pack)) not in self._timed and spent[pack[0].method] < _TIMING_S:
                began = time.monotonic()
                self._timed[kind] = pack, timed(self._plan, pack)
                spent[pack[0].method] += time.monotonic() - began

    def _of_pack(self, pack: Pack, until: int | None) -> tuple[Seconds, Seconds]:
        trial, kind = pack[0], self._kind(pack)
        like = [self._timed[kind]] if kind in self._timed else []
        like = like or list(self._timed.values())
        for trait in map(attrgetter, ("method", "steps", "env")):
            like = [each for each in like if trait(each[0][0]) == trait(trial)] or like
        first = min(self._reached.get(each.id, 0) for each in pack)
        last = max(first, until or last_step(self._spec, trial))
        points = sum(first < step <= last for step in evaluated_at(self._header, trial))
        # Under a scheduler, a trial may be built again at each decision.
        decisions = decision_steps(self._spec, self._header.report_steps)
        builds = 1 + sum(first < step < last for step in decisions) * (trial.phase == "search")
        own, longer = [], []
        for other, timing in like:
            share = _seeds(pack) / _seeds(other)
            work = builds * timing.setup + timing.training(first, last) + points * timing.evaluation
            own.append(share * work * _WHILE_TRAINING)
            longer.append(share * points * timing.longer)
        around = _import_seconds() * len(pack) * (builds * _TRIAL + points * _POINT)
        return np.mean(own, axis=0) + around, np.mean(longer, axis=0)

    def _usage(self, costs: list[Seconds]) -> Usage:
        """Each pack takes the first place that is free."""
        cpu, held = np.sum(costs, axis=0) if costs else (0.0, 0.0)
        ends = [0.0] * self._places
        for _, clock in costs:
            heapq.heapreplace(ends, ends[0] + clock)
        return np.array([cpu, self._spec.resources.gpu * held, max(*ends, cpu / self._cores)])


def _seeds(pack: Pack) -> int:
    return sum(len(trial.seeds) for trial in pack)


@functools.cache
def _import_seconds() -> float:
    """A measure of how fast this machine runs Python."""
    before = os.times()
    subprocess.run([sys.executable, "-P", "-c", "import ray.tune"], check=True, capture_output=True)
    return sum(os.times()[2:4]) - sum(before[2:4])
