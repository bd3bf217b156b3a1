"""Optuna's TPE, with the journal as its only memory, so that a kill loses none of it."""

import functools
import warnings
from collections import defaultdict
from typing import Any

import optuna
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import TrialState

from qsweep.engine.stages.scoring import configuration_score, reached
from qsweep.spec.file.model import SweepSpec
from qsweep.spec.file.space import Domain, Space
from qsweep.spec.planning.plan import Plan, config_id
from qsweep.spec.trial import Trial
from qsweep.spec.user_code.sources import beside
from qsweep.store.extension import next_config_index
from qsweep.store.record import SweepRecord, TrialRecord
from qsweep_algos import seeding
from qsweep_algos.errors import InputError

_TRIES = 200  # for a configuration that is valid and new


def propose(plan: Plan, record: SweepRecord, method: str | None) -> list[Trial]:
    """The trials of one more configuration; none if no other can be found that is valid."""
    spec, space = record.spec, plan.methods[method].space
    config = config_id(
        next_config_index([each.trial for each in (*record.trials, *record.retired)])
    )
    groups = defaultdict(list)
    for each in record.trials:
        if each.trial.phase == "search" and each.trial.method == method:
            groups[each.trial.config_id].append(each)
    stored = [group[0].trial for group in groups.values()]
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    seed = seeding.integer(spec.search.seed, "optuna", len(groups))
    with warnings.catch_warnings(action="ignore"):  # that the constant liar is experimental
        sampler = optuna.samplers.TPESampler(seed=seed, constant_liar=True)
    study = optuna.create_study(direction="maximize", sampler=sampler)
    study.add_trials(_history(spec, space, list(groups.values())))
    for attempt in range(_TRIES):
        if attempt == _TRIES // 10:  # TPE keeps returning to what has been run
            study.sampler = optuna.samplers.RandomSampler(seed)
        asked = study.ask()
        point = space.draw(functools.partial(_ask, asked))
        point.method = method
        study.tell(asked, state=TrialState.FAIL)
        try:
            with beside(plan.folder, reload=False):
                trials = [
                    t for e in spec.env for t in plan.trials_for(point, config, e, spec.seeds)
                ]
        except InputError:
            continue  # values that are each valid, but not together
        if all(
            trial.config != point.config and trial.settings != trials[0].settings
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


def _history(
    spec: SweepSpec, space: Space, groups: list[list[TrialRecord]]
) -> list[optuna.trial.FrozenTrial]:
    distributions = {domain.name: _distribution(domain) for domain in space.domains}
    history = []
    for group in groups:
        draws = group[0].trial.draws
        own = {name: distributions[name] for name in draws}
        params = {
            name: value if isinstance(own[name], FloatDistribution) else int(value)
            for name, value in draws.items()
        }
        outcome = _outcome(spec, group)
        history.append(optuna.trial.create_trial(params=params, distributions=own, **outcome))
    return history


def _outcome(spec: SweepSpec, records: list[TrialRecord]) -> dict[str, Any]:
    statuses, step = {record.status for record in records}, reached(records)
    if statuses == {"finished"}:
        return {"value": configuration_score(spec, records, step)}
    if "pruned" in statuses and step:  # TPE ranks these by how far they got, below finished ones
        scores = {step: configuration_score(spec, records, step)}
        return {"state": TrialState.PRUNED, "intermediate_values": scores}
    return {"state": TrialState.PRUNED if "failed" in statuses else TrialState.RUNNING}


def _distribution(domain: Domain) -> optuna.distributions.BaseDistribution:
    if domain.is_list:
        return CategoricalDistribution(range(len(domain.values)))
    low, high = domain.ends()
    if domain.kind == "randint":
        return IntDistribution(int(low), int(high))
    return FloatDistribution(low, high, log=domain.kind == "loguniform")
