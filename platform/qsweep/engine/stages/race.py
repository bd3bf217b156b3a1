"""`until`: races the configurations, or each method's best, on ever more fresh seeds."""

import math
from collections.abc import Iterable

from qsweep.engine.stages.base import Stage, fresh_seeds, unfinished
from qsweep.ranking.scores.scale import Scale
from qsweep.ranking.text import wording
from qsweep.ranking.verdict.current_race import current_race
from qsweep.ranking.verdict.reasons import may_be_tested
from qsweep.ranking.verdict.search import RankedSearch
from qsweep.spec.file.model import SweepSpec
from qsweep.spec.file.race import RaceRound
from qsweep.spec.trial import Trial
from qsweep.spec.user_code.sources import beside
from qsweep.stats.racing import FIRST_SEEDS
from qsweep.store.extension import point_of
from qsweep.store.record import SweepRecord
from qsweep_algos.fields import MAX_SEEDS

_FIRST_SEED = 2_000_000  # beyond those of `confirm`
_TRIALS_A_ROUND = 64  # enough to fill a cluster. More would only cost a laptop their overhead.
_SMALL_BYTES = 50 * 10**6  # what a trial may take beyond its plan, out of the worker's allowance


def new_race(spec: SweepSpec, stored: Iterable[Trial]) -> RaceRound:
    """The first round of one that began now, after these trials."""
    assert spec.until
    number = max((trial.race.number for trial in stored if trial.race), default=0) + 1
    return RaceRound(
        number=number,
        round=1,
        seeds=min(max(FIRST_SEEDS, len(spec.seeds)), spec.until.max_seeds),
        # Room for a whole race, and for the search's own seeds, which it steps over.
        first_seed=_FIRST_SEED + 2 * MAX_SEEDS * (number - 1),
        steps=spec.as_tested.steps,
    )


class RaceStage(Stage):
    def next_trials(self, record: SweepRecord) -> list[Trial]:
        owed, until = unfinished(record, "race"), record.spec.until
        # A round is judged whole, so what comes next cannot depend on when a kill came.
        waiting = any(
            each.trial.race and not each.is_settled and each.status != "failed"
            for each in record.trials
        )
        if waiting or not (until or any(each.trial.race for each in record.trials)):
            return owed
        search = RankedSearch(record)
        if not search.has_run_its_trials or not may_be_tested(search.reasons):
            return owed
        race = current_race(search)
        if race is None:
            if not (until and search.will_race):
                return owed
            scale = search.fresh_scale([])
            place = new_race(record.spec, (e.trial for e in (*record.trials, *record.retired)))
            place = place.model_copy(update={"aggregate": scale.aggregate})
            return owed + self._round(search, search.entrants, place, scale)
        if race.outcome:
            return owed
        number, seeds = race.next_round
        place = race.places[1].model_copy(update={"round": number, "seeds": seeds})
        return owed + self._round(search, race.survivors, place, race.scale)

    def _round(
        self, search: RankedSearch, names: list[str], place: RaceRound, scale: Scale
    ) -> list[Trial]:
        """The trials that bring each of these up to the round's seeds."""
        record, spec = search.record, search.record.spec
        fresh = fresh_seeds(spec, place.first_seed, place.seeds)
        done = {
            (each.trial.config_id, each.trial.env.label, seed)
            for each in record.trials
            if each.trial.race
            for seed in each.trial.seeds
        }
        work = [
            (like, [seed for seed in fresh if (name, like.env.label, seed) not in done])
            for name in names
            for like in _on_each_env(search, name)
        ]
        size = _seeds_per_trial(record, work)
        within = spec.until.within if spec.until else place.within
        plan, trials = self.plan(), []
        with beside(plan.folder, reload=False):
            for like, seeds in work:
                frozen = scale.frozen(like.env.label)
                stored = {"race": place.model_copy(update={"scale": frozen, "within": within})}
                for first in range(0, len(seeds), size):
                    group = seeds[first : first + size]
                    made = plan.trials_for(point_of(like), like.config_id, like.env, group, "race")
                    trials += [trial.model_copy(update=stored) for trial in made]
        left = [search.configurations[name].first.method or name for name in names]
        self.announcement = (
            f"Race, round {place.round}: {wording.count(place.seeds, 'fresh seed')} each for "
            f"{wording.some_of(left if search.compares_methods else names, 8)}."
        )
        return trials


def _on_each_env(search: RankedSearch, name: str) -> list[Trial]:
    """A trial of this configuration for each env of the race, to make others like."""
    own, test = search.configurations[name], search.record.spec.test
    if test and test.env:
        return [own.first.model_copy(update={"env": env}) for env in test.env]
    return [trials[0].trial for trials in own.by_env.values()]


def _seeds_per_trial(record: SweepRecord, work: list[tuple[Trial, list[int]]]) -> int:
    """As in the search; more where a round would have very many trials, and seeds are small."""
    spec = record.spec
    if spec.seeds_per_trial:
        return spec.most_seeds_per_trial
    runs = sum(len(seeds) for _, seeds in work)
    wanted = math.ceil(runs / max(_TRIALS_A_ROUND, spec.max_concurrent or 0))
    seed_bytes = max(like.memory_bytes / len(like.seeds) for like, _ in work)
    return max(spec.most_seeds_per_trial, min(wanted, int(_SMALL_BYTES / max(1, seed_bytes))))
