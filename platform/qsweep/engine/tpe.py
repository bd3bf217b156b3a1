"""Optuna's TPE, with the journal as its only memory, so that a kill loses none of it."""

import warnings
from collections import defaultdict
from typing import Any

import numpy as np
import optuna
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import TrialState

from qsweep.child import tell
from qsweep.ranking.scores import search_score
from qsweep.spec.plan import Plan, config_id
from qsweep.spec.sources import beside
from qsweep.spec.space import Domain
from qsweep.spec.trial import Trial
from qsweep.store.extension import next_config_index
from qsweep.store.folder import SweepFolder
from qsweep.store.record import TrialRecord
from qsweep_algos import seeding
from qsweep_algos.errors import InputError

_TRIES = 200  # for a configuration that is valid and new


class Tpe:
    def __init__(self, plan: Plan, folder: SweepFolder, start: int) -> None:
        self._plan, self._folder, self._start = plan, folder, start
        self._distributions = {domain.name: _distribution(domain) for domain in plan.space.domains}
        self._settled: dict[str, optuna.trial.FrozenTrial] = {}

    def propose(self) -> list[Trial]:
        plan, folder = self._plan, self._folder
        spec, stored = folder.current.spec, list(folder.trials.values())
        index = next_config_index(stored)
        if index >= (spec.search.samples or 0):
            return []
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        seed = seeding.integer(spec.search.seed, "optuna", index)
        with warnings.catch_warnings(action="ignore"):  # that the constant liar is experimental
            sampler = optuna.samplers.TPESampler(seed=seed, constant_liar=True)
        study = optuna.create_study(direction="maximize", sampler=sampler)
        study.add_trials(self._history(stored))
        for attempt in range(_TRIES):
            if attempt == _TRIES // 10:  # TPE keeps returning to what has been run
                study.sampler = optuna.samplers.RandomSampler(seed)
            asked = study.ask()
            point = plan.space.draw(lambda domain, asked=asked: self._ask(asked, domain))  # type: ignore[misc]
            study.tell(asked, state=TrialState.FAIL)
            try:
                with beside(plan.folder):
                    trials = plan.trials_for(point, config_id(index), spec.env[0], spec.seeds)
            except InputError:
                continue  # values that are each valid, but not together
            if all(trial.resolved != trials[0].resolved for trial in stored):
                folder.add_plan(self._start, trials)
                tell(added=[trial.id for trial in trials])
                return trials
        tell(say=f"The search ends at {index} configurations: it finds no other that is valid.")
        return []

    def _ask(self, asked: optuna.Trial, domain: Domain) -> float:
        if domain.is_list:
            return asked.suggest_categorical(domain.name, range(len(domain.values)))
        low, high = domain.ends()
        if domain.kind == "randint":
            return asked.suggest_int(domain.name, int(low), int(high))
        return asked.suggest_float(domain.name, low, high, log=domain.kind == "loguniform")

    def _history(self, stored: list[Trial]) -> list[optuna.trial.FrozenTrial]:
        groups = defaultdict(list)
        for trial in stored:
            if trial.phase == "search":
                groups[trial.config_id].append(trial)
        return [self._settled.get(config) or self._judge(group) for config, group in groups.items()]

    def _judge(self, group: list[Trial]) -> optuna.trial.FrozenTrial:
        records = [self._folder.read_trial(trial.id, self._start) for trial in group]
        statuses = {record.status for record in records}
        outcome: dict[str, Any]
        if statuses == {"finished"}:
            outcome = {"value": self._score(records)}
        elif statuses == {"pruned"}:  # TPE ranks these by how far they got, below all finished ones
            reached = {int(records[0].steps[-1]): self._score(records)}
            outcome = {"state": TrialState.PRUNED, "intermediate_values": reached}
        elif "failed" in statuses:
            outcome = {"state": TrialState.PRUNED}
        else:
            outcome = {"state": TrialState.RUNNING}
        draws = group[0].draws
        distributions = {name: self._distributions[name] for name in draws}
        params = {
            name: value if isinstance(distributions[name], FloatDistribution) else int(value)
            for name, value in draws.items()
        }
        frozen = optuna.trial.create_trial(params=params, distributions=distributions, **outcome)
        if statuses <= {"finished", "pruned"}:
            self._settled[group[0].config_id] = frozen
        return frozen

    def _score(self, records: list[TrialRecord]) -> float:
        values = {name: np.hstack([r.values[name] for r in records]) for name in records[0].values}
        return search_score(self._folder.current.spec.objective, records[0].steps, values)


def _distribution(domain: Domain) -> optuna.distributions.BaseDistribution:
    if domain.is_list:
        return CategoricalDistribution(range(len(domain.values)))
    low, high = domain.ends()
    if domain.kind == "randint":
        return IntDistribution(int(low), int(high))
    return FloatDistribution(low, high, log=domain.kind == "loguniform")
