"""A sweep's methods: each one's best configuration, and what it took to find it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from qsweep.ranking.board import Row
from qsweep.ranking.scores.configurations import Configuration
from qsweep.ranking.scores.standings import COMPARED, Standing
from qsweep.ranking.settings import Setting, swept_settings
from qsweep.ranking.text import wording
from qsweep.ranking.verdict.search import Search
from qsweep_algos.metrics import reported_as

_EVALUATION = re.compile("eval|test|valid", re.IGNORECASE)
_TRAINING = re.compile("train|rollout|charts/episodic", re.IGNORECASE)


@dataclass(frozen=True)
class Method:
    name: str
    row: Row  # of its best configuration
    configurations: int  # These three are its tuning budget: what the search spent on it.
    runs: int
    env_steps: int
    sensitivity: float | None
    settings: list[Setting]


def methods_of(search: Search, rows: Sequence[Row]) -> list[Method]:
    """In the order of the rows."""
    found: dict[str, Method] = {}
    for row in rows:
        if row.method is None or row.method in found:
            continue
        standings = search.by_method[row.method]
        own = {s.contender.name: search.configurations[s.contender.name] for s in standings}
        begun = [t for configuration in own.values() for t in configuration.trials if len(t.steps)]
        found[row.method] = Method(
            row.method,
            row,
            configurations=len(own),
            runs=sum(len(t.trial.seeds) for t in begun),
            env_steps=sum(len(t.trial.seeds) * int(t.steps[-1]) for t in begun),
            sensitivity=sensitivity(standings),
            settings=swept_settings(search.record.spec, dict(sorted(own.items()))),
        )
    return list(found.values())


def sensitivity(standings: Sequence[Standing]) -> float | None:
    """The mean score when tuned for each env, less that with one setting for all envs.

    After Adkins et al. (2024). None without several envs and several configurations.
    """
    compared = [standing for standing in standings if standing.mark in COMPARED]
    if len(compared) < 2 or len(compared[0].scale.envs) < 2:
        return None
    means = compared[0].scale.sign * np.array([np.nanmean(s.scores, axis=0) for s in compared])
    return max(0.0, float(means.max(axis=0).mean() - means.mean(axis=1).max()))


def budget_note(methods: Sequence[Method]) -> list[str]:
    if len({method.configurations for method in methods}) < 2:
        return []
    budgets = [f"{method.name} {method.configurations:,}" for method in methods]
    return [
        f"The methods' tuning budgets differ. Configurations tried: {wording.some_of(budgets, 8)}. "
        "A method that was tuned less may do better with more."
    ]


def returns_note(metric: str, compared: Mapping[str, Configuration]) -> list[str]:
    """Our agents' `return` is of evaluation episodes. Only its name tells what a script's is."""
    kinds: dict[str, list[str]] = {}
    for name, configuration in compared.items() if metric == "return" else ():
        if (tag := reported_as(metric, configuration.first.resolved)) is None:
            kind, shown = "evaluation returns", name
        elif _EVALUATION.search(tag):
            kind, shown = "evaluation returns", f"{name} ({tag})"
        else:
            sure = _TRAINING.search(tag)
            kind = "training returns" if sure else "what may be training returns"
            shown = f"{name} ({tag})"
        kinds.setdefault(kind, []).append(shown)
    if len(kinds) < 2:
        return []
    parts = [f"{kind} from {wording.some_of(names)}" for kind, names in kinds.items()]
    return [
        f"These are unlike returns: {wording.listed(parts)}. Training episodes explore and lag "
        "behind the policy, so they usually score lower."
    ]
