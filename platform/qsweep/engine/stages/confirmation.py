"""Reruns the leaders, or each method's best, on seeds that played no part in choosing them."""

import itertools

from qsweep.engine.stages.base import Stage, unfinished
from qsweep.ranking.verdict.search import RankedSearch
from qsweep.spec.trial import Trial
from qsweep.spec.user_code.sources import beside
from qsweep.store.extension import point_of
from qsweep.store.record import SweepRecord

_FIRST_SEED = 1_000_000  # far from any count of seeds, so that the search can still grow


class ConfirmationStage(Stage):
    def next_trials(self, record: SweepRecord) -> list[Trial]:
        spec, stored = record.spec, [each.trial for each in record.trials]
        trials, search = unfinished(record, "confirm"), RankedSearch(record)
        if not spec.confirm_seeds or not search.to_confirm:
            return trials
        who = "each method's best" if search.compares_methods else "the leaders"
        self.announcement = f"Rerunning {who} on fresh seeds."
        unused = (seed for seed in itertools.count(_FIRST_SEED) if seed not in spec.seeds)
        fresh = list(itertools.islice(unused, spec.confirm_seeds))
        plan = self.plan()
        with beside(plan.folder, reload=False):
            for config in search.to_confirm:
                own = [trial for trial in stored if trial.config_id == config]
                for env in spec.env:
                    done = {seed for trial in own if trial.env == env for seed in trial.seeds}
                    seeds = [seed for seed in fresh if seed not in done]
                    trials += plan.trials_for(point_of(own[0]), config, env, seeds, "confirm")
        return trials
