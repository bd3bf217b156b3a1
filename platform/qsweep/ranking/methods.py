"""A sweep's methods: each one's best configuration, and what it took to find it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from qsweep.ranking.board import Row
from qsweep.ranking.scores.standings import COMPARED, Standing
from qsweep.ranking.settings import Setting, swept_settings
from qsweep.ranking.text import wording
from qsweep.ranking.verdict.search import RankedSearch


@dataclass(frozen=True)
class TunedMethod:
    name: str
    row: Row  # of its best configuration
    configurations: int  # These three are its tuning budget: what the search spent on it.
    runs: int
    env_steps: int
    sensitivity: float | None
    settings: list[Setting]


def methods_of(search: RankedSearch, rows: Sequence[Row]) -> list[TunedMethod]:
    """In the order of the rows."""
    found: dict[str, TunedMethod] = {}
    for row in rows:
        if row.method is None or row.method in found:
            continue
        standings = search.by_method[row.method]
        own = {s.contender.name: search.configurations[s.contender.name] for s in standings}
        begun = [t for configuration in own.values() for t in configuration.trials if len(t.steps)]
        found[row.method] = TunedMethod(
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


def budget_note(methods: Sequence[TunedMethod]) -> list[str]:
    if len({method.configurations for method in methods}) < 2:
        return []
    budgets = [f"{method.name} {method.configurations:,}" for method in methods]
    return [
        f"The methods' tuning budgets differ. Configurations tried: {wording.some_of(budgets, 8)}. "
        "A method that was tuned less may do better with more."
    ]
