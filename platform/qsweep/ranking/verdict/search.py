"""A sweep's search, ranked: what every later stage chooses from."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from qsweep.ranking.scores.configurations import Configuration, configurations, env_labels, horizon
from qsweep.ranking.scores.contenders import Contender
from qsweep.ranking.scores.divergence import as_failures, is_worse
from qsweep.ranking.scores.ranking import Ranking, rank
from qsweep.ranking.scores.scale import Scale, scale_for
from qsweep.ranking.scores.standings import COMPARED, Standing
from qsweep.ranking.verdict.gate import reasons_against
from qsweep.ranking.verdict.reasons import Reason, may_be_tested
from qsweep.stats.significance import level_after
from qsweep.store.record import SweepRecord


@dataclass(frozen=True)
class RankedSearch:
    record: SweepRecord
    prefix: str = ""  # before each configuration's id, as a comparison names them
    baseline: str | None = None  # a method or a contender, that the verdict is to be against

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
    def contenders(self) -> list[Contender]:
        objective = self.record.spec.objective
        return [c.contender(objective, self.step) for c in self.configurations.values()]

    def on_fresh_seeds(self, rerun: Configuration) -> Contender:
        """The scores are theirs alone, but a divergence in the search is not forgotten."""
        spec, searched = self.record.spec, self.ranking.by_name[rerun.name]
        contender = rerun.contender(spec.objective, spec.as_tested.steps)
        return replace(contender, diverged_elsewhere=searched.diverged)

    def beside_fresh(self, others: Iterable[Standing]) -> list[Contender]:
        """Those that got no fresh seeds. Under `test` their scores are of something else."""
        if not self.record.spec.test:
            return [standing.contender for standing in others]
        return [replace(s.contender, runs={}) for s in others if s.mark != "diverged"]

    @cached_property
    def reasons(self) -> list[Reason]:
        """Those against any verdict, on whichever seeds."""
        return reasons_against(self.contenders, self.record.spec.objective, [self.record])

    @cached_property
    def ranking(self) -> Ranking:
        record, contenders = self.record, self.contenders
        scale = scale_for(record.spec.objective, env_labels(record), contenders, [record])
        ranking = rank(contenders, scale, test=may_be_tested(self.reasons), looks=record.looks)
        if ranking.leader and ranking.is_tested:
            pruned = (s for s in ranking.marked("diverged") if s.contender.progress == "pruned")
            ranking.in_doubt += [s for s in pruned if not self._was_worse(ranking.leader, s)]
        return ranking

    def _was_worse(self, leader: Standing, pruned: Standing) -> bool:
        return is_worse(*self._side_by_side(leader, pruned), level_after(self.record.looks) / 2)

    def _side_by_side(self, one: Standing, diverged: Standing) -> tuple[Standing, Standing]:
        """ASHA stops whatever diverges, however well it does. So look at where it stopped."""
        if diverged.contender.progress != "pruned":
            return one, diverged
        objective, step = self.record.spec.objective, diverged.contender.step or self.step
        ours, theirs = (self.configurations[each.contender.name] for each in (one, diverged))
        return (
            Standing(ours.contender(objective, step), one.scale),
            Standing(theirs.contender(objective, step), one.scale),
        )

    def standing_at(self, name: str, step: int) -> Standing:
        """A configuration's scores as they were then, whatever became of it."""
        own = self.configurations[name]
        unstopped = replace(own, trials=[replace(t, status="running") for t in own.trials])
        return Standing(unstopped.contender(self.record.spec.objective, step), self.scale)

    @property
    def scale(self) -> Scale:
        return self.ranking.scale

    @property
    def holds_envs_out(self) -> bool:
        return env_labels(self.record, fresh=True) != self.scale.envs

    def fresh_scale(self, contenders: Sequence[Contender]) -> Scale:
        """For these, on fresh seeds. Of envs that are held out, the search can say nothing."""
        record = self.record
        if not self.holds_envs_out:
            return self.scale.spanning(contenders)
        return scale_for(
            record.spec.objective, env_labels(record, fresh=True), contenders, [record]
        )

    @cached_property
    def by_method(self) -> dict[str | None, list[Standing]]:
        """The best first."""
        found: dict[str | None, list[Standing]] = {}
        for name, standing in self.ranking.by_name.items():
            found.setdefault(self.configurations[name].first.method, []).append(standing)
        return found

    @cached_property
    def candidates(self) -> list[Standing]:
        """What the verdict is between: every configuration, or each method's best.

        One that would be its method's best, but for diverging in some runs, stands beside it.
        """
        if not self.compares_methods:
            return self.ranking.standings
        found = []
        for best, *others in self.by_method.values():
            diverged = [s for s in others if s in self.ranking.in_doubt]
            is_sound = best.mark in COMPARED
            found += [
                best,
                *(s for s in diverged if not is_sound or as_failures(best, s).lead.gap < 0),
            ]
        return found

    def passed_over(self, deciding: Ranking) -> list[Contender]:
        """Those that may be their method's best, though divergence left another to stand for it.

        Either they diverged, and score more even so; or the other did, on the deciding seeds.
        """
        broken, found = {s.contender.name for s in deciding.marked("diverged")}, []
        for best, *others in self.by_method.values():
            for other in others:
                if other.mark in COMPARED:
                    is_untried = other.contender.name not in deciding.by_name
                    found += [other.contender] * (is_untried and best.contender.name in broken)
                elif other.mark == "diverged" and other.fewest_seeds and best.fewest_seeds:
                    found += [other.contender] * self._scores_more(other, best)
        return found

    def _scores_more(self, diverged: Standing, best: Standing) -> bool:
        """With each diverged run as a failure. The best may have diverged too."""
        if (leader := self.ranking.leader) is None:
            return False
        theirs, ours = (as_failures(leader, s).lead.gap for s in self._side_by_side(best, diverged))
        return ours < theirs

    @property
    def sound(self) -> list[str]:
        """The candidates that have a score on every seed."""
        return sorted(s.contender.name for s in self.candidates if s.mark in COMPARED)

    @property
    def entrants(self) -> list[str]:
        """Of a race: also those that diverged, until they are shown to be worse."""
        return sorted(self.sound + self._in_doubt)

    @property
    def _in_doubt(self) -> list[str]:
        """To be worse than the leader in tuning says nothing of a test, or of the baseline."""
        spec, diverged = self.record.spec, self.ranking.in_doubt
        if self.compares_methods and (spec.test or spec.baseline):
            diverged = self.ranking.marked("diverged")
        return [s.contender.name for s in diverged if s in self.candidates]

    @property
    def finalists(self) -> list[str]:
        """Of methods that get one set of fresh seeds."""
        spec = self.record.spec
        return self.entrants if spec.test or spec.baseline else self.sound

    @property
    def will_race(self) -> bool:
        """No race begins that could give no verdict."""
        is_barred = self.reasons or any(s.mark == "no value" for s in self.candidates)
        return bool(self.record.spec.until) and len(self.entrants) > 1 and not is_barred

    @property
    def to_confirm(self) -> list[str]:
        """Those to run again on one set of fresh seeds."""
        spec = self.record.spec
        has_race = spec.until and len(self.entrants) > 1
        if self.compares_methods:
            is_owed = spec.confirm or ((self.tunes_methods or spec.test) and not has_race)
            return self.finalists if is_owed else []
        top = spec.confirm_top or int(bool(spec.test) and not has_race)
        return self.leaders(top) + (self._in_doubt if top and spec.test else [])

    def leaders(self, count: int) -> list[str]:
        return [s.contender.name for s in self.ranking.marked(*COMPARED, "pruned")[:count]]
