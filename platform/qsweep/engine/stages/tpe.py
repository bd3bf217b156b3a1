"""Optuna's TPE, with the journal as its only memory, so that a kill loses none of it."""

import functools
import warnings
from collections import defaultdict
from typing import Any

import numpy as np
import optuna
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import TrialState

from qsweep.ranking.scores import search_score
from qsweep.spec.model import Objective
from qsweep.spec.plan import Plan, config_id
from qsweep.spec.sources import beside
from qsweep.spec.space import Domain
from qsweep.spec.trial import Trial
from qsweep.store.extension import next_config_index
from qsweep.store.record import SweepRecord, TrialRecord
from qsweep_algos import seeding
from qsweep_algos.errors import InputError

_TRIES = 200  # for a configuration that is valid and new


def propose(plan: Plan, record: SweepRecord) -> list[Trial]:
    """The trials of one more configuration; none if no other can be found that is valid."""
    spec, stored = record.spec, [each.trial for each in record.trials]
    index = next_config_index(stored)
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    seed = seeding.integer(spec.search.seed, "optuna", index)
    with warnings.catch_warnings(action="ignore"):  # that the constant liar is experimental
        sampler = optuna.samplers.TPESampler(seed=seed, constant_liar=True)
    study = optuna.create_study(direction="maximize", sampler=sampler)
    study.add_trials(_history(plan, record))
    for attempt in range(_TRIES):
        if attempt == _TRIES // 10:  # TPE keeps returning to what has been run
            study.sampler = optuna.samplers.RandomSampler(seed)
        asked = study.ask()
        point = plan.space.draw(functools.partial(_ask, asked))
        study.tell(asked, state=TrialState.FAIL)
        try:
            with beside(plan.folder):
                trials = plan.trials_for(point, config_id(index), spec.env[0], spec.seeds)
        except InputError:
            continue  # values that are each valid, but not together
        if all(
            trial.config != point.config and trial.resolved != trials[0].resolved
            for trial in stored
        ):
            return trials
    return []


def _ask(asked: optuna.Trial, domain: Domain) -> float:
    if domain.is_list:
        return asked.suggest_categorical(domain.name, range(len(domain.values)))
    low, high = domain.ends()
    if domain.kind == "randint":
        return asked.suggest_int(domain.name, int(low), int(high))
    return asked.suggest_float(domain.name, low, high, log=domain.kind == "loguniform")


def _history(plan: Plan, record: SweepRecord) -> list[optuna.trial.FrozenTrial]:
    distributions = {domain.name: _distribution(domain) for domain in plan.space.domains}
    groups = defaultdict(list)
    for each in record.trials:
        if each.trial.phase == "search":
            groups[each.trial.config_id].append(each)
    history = []
    for group in groups.values():
        draws = group[0].trial.draws
        own = {name: distributions[name] for name in draws}
        params = {
            name: value if isinstance(own[name], FloatDistribution) else int(value)
            for name, value in draws.items()
        }
        outcome = _outcome(record.spec.objective, group)
        history.append(optuna.trial.create_trial(params=params, distributions=own, **outcome))
    return history


def _outcome(objective: Objective, records: list[TrialRecord]) -> dict[str, Any]:
    def score() -> float:
        values = {name: np.hstack([r.values[name] for r in records]) for name in records[0].values}
        return search_score(objective, records[0].steps, values)

    statuses = {record.status for record in records}
    if statuses == {"finished"}:
        return {"value": score()}
    if statuses == {"pruned"}:  # TPE ranks these by how far they got, below all finished ones
        reached = {int(records[0].steps[-1]): score()}
        return {"state": TrialState.PRUNED, "intermediate_values": reached}
    return {"state": TrialState.PRUNED if "failed" in statuses else TrialState.RUNNING}


def _distribution(domain: Domain) -> optuna.distributions.BaseDistribution:
    if domain.is_list:
        return CategoricalDistribution(range(len(domain.values)))
    low, high = domain.ends()
    if domain.kind == "randint":
        return IntDistribution(int(low), int(high))
    return FloatDistribution(low, high, log=domain.kind == "loguniform")
