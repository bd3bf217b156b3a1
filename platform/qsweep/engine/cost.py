"""`check --time`: what the rest of a sweep will cost."""

import contextlib
import dataclasses
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from qsweep.engine.prices import Prices, Usage
from qsweep.engine.stages.base import fresh_seeds
from qsweep.engine.stages.confirmation import ConfirmationStage, confirming_seeds
from qsweep.engine.stages.race import RaceStage, new_race
from qsweep.engine.stored_plan import preview
from qsweep.spec.file.model import Asha
from qsweep.spec.planning.plan import Plan, config_id
from qsweep.spec.trial import Phase, Trial
from qsweep.spec.user_code.sources import beside
from qsweep.store.extension import next_config_index, point_of
from qsweep.store.folder import SweepFolder
from qsweep.store.record import Header, SweepRecord
from qsweep_algos.errors import InputError

_SPREAD = 1.4  # either way, so that the ends are less than a factor of two apart


@dataclass(frozen=True)
class SweepCost:
    """The ranges are of the work that is certain. `may_add` has, by cause, the most that can come
    on top: its core-hours, GPU-hours and hours.
    """

    core_hours: tuple[float, float]
    gpu_hours: tuple[float, float]
    hours: tuple[float, float]  # on this machine
    may_add: dict[str, tuple[float, float, float]]


def cost_of(plan: Plan, folder: SweepFolder) -> SweepCost:
    folder.check_is_free()
    with plan.source.locating():
        certain, further = _Work(plan, folder).usage()
    cores, gpus, hours = ((each / _SPREAD, each * _SPREAD) for each in (certain / 3600).tolist())
    most = {why: tuple((each * _SPREAD / 3600).tolist()) for why, each in further.items()}
    return SweepCost(cores, gpus, hours, {why: each for why, each in most.items() if each[0] > 0})


def _under(header: Header, record: SweepRecord) -> SweepRecord:
    """As the next start would read it."""
    every = [*record.trials, *record.retired]
    trials = [each for each in every if not header.retires(each.trial)]
    retired = [each for each in every if header.retires(each.trial)]
    return dataclasses.replace(record, spec=header.spec, trials=trials, retired=retired)


class _Work:
    """The trials that are left, with stand-ins for those that results will decide."""

    def __init__(self, plan: Plan, folder: SweepFolder) -> None:
        self._plan, self._folder = plan, folder
        header, self._reuse, owed = preview(plan, folder)
        self._spec = header.spec
        self._owed = [*owed, *self._reuse.split(self._proposals())]
        self._search = [trial for trial in self._owed if trial.phase == "search"]
        self._record = _under(header, folder.read(ended=True)) if folder.header else None
        stored = self._record.trials if self._record else []
        self._stored = [each.trial for each in stored]
        self._prices = Prices(plan, header, {e.trial.id: e.checkpoint_step for e in stored})

    def usage(self) -> tuple[Usage, dict[str, Usage]]:
        """Of the work that is certain; and by cause, the most that results can add."""
        spec, prices, further = self._spec, self._prices, {}
        certain, longer = prices.of(search := self._trained(self._search))
        if isinstance(spec.scheduler, Asha) and search:
            early, early_longer = prices.of(search, spec.scheduler.grace_steps)
            rest, rest_longer = certain - early, longer - early_longer
            # Each method's best runs to the end.
            share = len({t.method for t in search}) / len({t.config_id for t in search})
            further["trials that ASHA lets go on"] = (1 - share) * (rest + rest_longer)
            certain, longer = early + share * rest, early_longer + share * rest_longer
        confirming, racing = self._later_stages()
        for stage in (confirming, racing):
            cost, more = prices.of(self._trained(stage))
            certain, longer = certain + cost, longer + more
        if self._owed or confirming or racing:
            certain = certain + prices.start_up()
        if spec.until and racing:
            further["the race's later rounds"] = self._later_rounds(racing, spec.until.max_seeds)
        # Learning lengthens episodes on some envs, and on others it does not. The range allows for
        # both, where it is wide enough.
        counted = np.minimum(longer / 2, certain / 4)
        if longer[0] > certain[0] / 2:
            further["evaluation episodes that grow to their cap"] = longer - counted
        return certain + counted, further

    def _trained(self, trials: list[Trial]) -> list[Trial]:
        return [trial for trial in trials if not self._reuse.found(trial)]

    def _proposals(self) -> Iterator[Trial]:
        """Random draws stand in for those that Optuna has yet to make."""
        plan, spec, stored = self._plan, self._spec, list(self._folder.trials.values())
        index = next_config_index([*stored, *self._folder.retired.values()]) + len(plan.points)
        for name, method in plan.methods.items():
            drawn = len({trial.config_id for trial in stored if trial.method == name})
            for sample in range(drawn, plan.budgets[name] if method.is_adaptive else 0):
                point = next(method.space.points(spec.search.seed, sample))
                point.method, index = name, index + 1
                with contextlib.suppress(InputError), beside(plan.folder, reload=False):
                    made = [
                        plan.trials_for(point, config_id(index), e, spec.seeds) for e in spec.env
                    ]
                    yield from (trial for trials in made for trial in trials)

    def _later_stages(self) -> tuple[list[Trial], list[Trial]]:
        """The reruns on fresh seeds, and the race's next round."""
        spec, has_methods = self._spec, len(self._spec.method_names) > 1
        if (record := self._record) and not self._search:  # Then they are known.
            stages = (stage(spec, lambda: self._plan) for stage in (ConfirmationStage, RaceStage))
            confirming, racing = (self._reuse.split(stage.next_trials(record)) for stage in stages)
            return confirming, racing
        is_tuned = max(self._plan.budgets.values()) > 1
        is_owed = spec.confirm or (not spec.until and (is_tuned or spec.test))
        top = int(bool(is_owed)) if has_methods else spec.confirm_top
        confirming, racing = ([t for t in self._owed if t.phase == p] for p in ("confirm", "race"))
        confirming += self._stand_ins(top, confirming_seeds(spec), "confirm")
        if spec.until:
            entrants = 1 if has_methods else self._plan.size.entrants
            racing += self._stand_ins(entrants, self._race_seeds, "race")
        return confirming, racing

    @cached_property
    def _race_seeds(self) -> list[int]:
        """Of the first round of a new race, which a changed search may well begin."""
        stored = *self._folder.trials.values(), *self._folder.retired.values()
        place = new_race(self._spec, stored)
        return fresh_seeds(self._spec, place.first_seed, place.seeds)

    def _later_rounds(self, racing: list[Trial], max_seeds: int) -> Usage:
        """If no entrant ever leaves. Some may have finished this round already."""
        seeds, place = self._race_seeds, racing[-1].race
        same = place and (place.number, place.round)
        done = (t for t in self._stored if t.race and (t.race.number, t.race.round) == same)
        entrants = {t.config_id: t for t in (*done, *racing) if bool(t.race) == bool(place)}
        one = [trial for like in entrants.values() for trial in self._fresh(like, seeds, "race")]
        left = max(0, max_seeds - (place.seeds if place else len(seeds)))
        return left / len(seeds) * np.add(*self._prices.of(one))

    def _stand_ins(self, count: int, seeds: Sequence[int], phase: Phase) -> list[Trial]:
        """For so many of each method's configurations: those of the most usual cost. But a method
        that has nothing new to try keeps the leaders that have had these seeds.
        """
        trials, costs = [], self._prices.by_configuration
        configurations: dict[str | None, dict[str, Trial]] = defaultdict(dict)
        for trial in (*self._stored, *self._search) if count else ():
            configurations[trial.method].setdefault(trial.config_id, trial)
        for method, own in configurations.items():
            usual = np.mean([costs[name] for name in own])
            likely = sorted(own.values(), key=lambda trial: abs(costs[trial.config_id] - usual))
            is_known = all(trial.method != method for trial in self._trained(self._search))
            made = [self._fresh(t, seeds, phase) for t in (likely if is_known else likely[:count])]
            made.sort(key=lambda each: sum(len(trial.seeds) for trial in self._trained(each)))
            trials += [trial for each in made[:count] for trial in each]
        return trials

    def _fresh(self, like: Trial, seeds: Sequence[int], phase: Phase) -> list[Trial]:
        """On those of these seeds that no stored rerun has."""
        trials, plan, name = [], self._plan, like.config_id
        rerun = [t for t in self._stored if (t.config_id, t.phase) == (name, phase) and not t.race]
        with beside(plan.folder, reload=False):
            for env in self._spec.as_tested.env:
                own = (t for t in rerun if t.env == env)
                done = {seed for trial in own for seed in trial.seeds}
                left, size = [s for s in seeds if s not in done], self._spec.most_seeds_per_trial
                for first in range(0, len(left), size):
                    trials += plan.trials_for(point_of(like), name, env, left[first:][:size], phase)
        return self._reuse.split(trials)
