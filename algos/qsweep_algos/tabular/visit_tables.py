"""The schedules that count visits, as the tables that the kernels look them up in."""

import numpy as np

from qsweep_algos.tabular.layout import Floats, Population, slot_counts
from qsweep_algos.tabular.settings import TabularQSettings

_GROWTH = 1.5


class VisitTables:
    """They grow with the run: by its steps, or with a slot for every count, by the most visits."""

    def __init__(
        self, settings: TabularQSettings, total_steps: int | None, population: Population
    ) -> None:
        self._settings, self._total_steps, self._population = settings, total_steps, population
        self._tables: dict[str, Floats] = {}
        self._largest = 0  # the count that they reach
        self._last_step = 0  # up to which no count can pass that

    def forget(self) -> None:
        """For when the visits were replaced."""
        self._last_step = 0

    def covering(self, first_step: int, steps: int) -> dict[str, Floats]:
        """By their field in `Rule`."""
        if first_step + steps > self._last_step:
            settings = self._settings
            reached = self._most_visits() if settings.counts_visits_exactly else first_step
            if (needed := reached + steps + 1) * _GROWTH**0.5 > self._largest:
                self._largest = largest = int(needed * _GROWTH)
                exact = settings.counts_visits_exactly
                counts = np.arange(largest + 1.0).clip(1) if exact else slot_counts(largest)
                self._tables = {
                    name: schedule.at(counts, settings.gamma, self._total_steps)
                    for name, schedule in settings.kernel_schedules(by_visits=True).items()
                }
            self._last_step = first_step + self._largest - reached - 1
        return self._tables

    def _most_visits(self) -> int:
        """To any state, or more."""
        tables = (self._population.visits, self._population.other_visits)
        return sum(int(visits.sum(axis=2).max(initial=0)) for visits in tables)
