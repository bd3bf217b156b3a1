"""A sweep's search, ranked: what every later stage chooses from."""

from dataclasses import dataclass
from functools import cached_property

from qsweep.ranking.scores.configurations import Configuration, configurations, env_labels, horizon
from qsweep.ranking.scores.contenders import Scale, scale_for
from qsweep.ranking.scores.standings import COMPARED, Ranking, Standing, rank
from qsweep.ranking.verdict.gate import Doubt, doubts_of
from qsweep.store.record import SweepRecord


@dataclass(frozen=True)
class Search:
    record: SweepRecord
    prefix: str = ""  # before each configuration's id, as a comparison names them

    @cached_property
    def configurations(self) -> dict[str, Configuration]:
        return configurations(self.record, "search", self.prefix)

    @cached_property
    def step(self) -> int:
        """At which the configurations are compared."""
        return horizon(self.configurations, self.record.spec.objective)

    @cached_property
    def is_finished(self) -> bool:
        """Whether it has nothing left to run. Optuna's later samples have no trial yet."""
        spec, found = self.record.spec, self.configurations.values()
        if spec.search.method == "optuna" and self.record.status in ("running", "interrupted"):
            # A search can end short of its samples. Then the newest trial is a later stage's.
            newest = self.record.trials[-1].trial.phase if found else "search"
            if newest == "search" and any(map(self._owes_samples, spec.method_names)):
                return False
        return self.has_run_its_trials

    @cached_property
    def has_run_its_trials(self) -> bool:
        return all(c.is_done(self.record.spec.steps) for c in self.configurations.values())

    def _owes_samples(self, method: str | None) -> bool:
        drawn = [c.first for c in self.configurations.values() if c.first.method == method]
        runs_once = method is not None and bool(drawn) and not drawn[0].draws
        return not runs_once and len(drawn) < (self.record.spec.search.samples or 0)

    @property
    def is_evolved(self) -> bool:
        return self.record.spec.scheduler.kind == "pbt"

    @property
    def compares_methods(self) -> bool:
        return len(self.record.spec.method_names) > 1

    @property
    def tunes_methods(self) -> bool:
        """Whether some method's best is picked from several, and so flattered by these seeds."""
        methods = {configuration.first.method for configuration in self.configurations.values()}
        return self.compares_methods and len(self.configurations) > len(methods)

    @cached_property
    def doubts(self) -> list[Doubt]:
        return doubts_of([self.record], self.record.spec.objective.metric, self.configurations)

    @cached_property
    def ranking(self) -> Ranking:
        record, objective = self.record, self.record.spec.objective
        contenders = [c.contender(objective, self.step) for c in self.configurations.values()]
        is_error = objective.metric in record.metrics and record.metrics[objective.metric].log_scale
        scale = scale_for(objective, env_labels(record), contenders, is_error=is_error)
        may_win = self.is_finished and not (self.is_evolved or self.doubts or self.tunes_methods)
        return rank(
            contenders, scale, may_win=may_win, separate=not self.is_evolved, looks=record.looks
        )

    @property
    def scale(self) -> Scale:
        return self.ranking.scale

    @cached_property
    def by_method(self) -> dict[str | None, list[Standing]]:
        """The best first."""
        found: dict[str | None, list[Standing]] = {}
        for name, standing in self.ranking.by_name.items():
            found.setdefault(self.configurations[name].first.method, []).append(standing)
        return found

    @property
    def candidates(self) -> list[Standing]:
        """What the verdict is between: each method's best, or else every configuration."""
        if self.compares_methods:
            return [standings[0] for standings in self.by_method.values()]
        return self.ranking.standings

    @property
    def entrants(self) -> list[str]:
        """The candidates that have a score on every seed."""
        return sorted(s.contender.name for s in self.candidates if s.mark in COMPARED)

    @property
    def to_confirm(self) -> list[str]:
        """Those to run again on one set of fresh seeds."""
        spec = self.record.spec
        if self.compares_methods:
            will_race = spec.until and len(self.entrants) > 1
            return self.entrants if spec.confirm or (self.tunes_methods and not will_race) else []
        return self.leaders(spec.confirm.top) if spec.confirm else []

    def leaders(self, count: int) -> list[str]:
        return [s.contender.name for s in self.ranking.marked(*COMPARED, "pruned")[:count]]
