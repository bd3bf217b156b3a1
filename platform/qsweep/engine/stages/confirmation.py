"""Reruns the leaders, or each method's best, on seeds that played no part in choosing them."""

from qsweep.engine.stages.base import Stage, fresh_seeds, unfinished
from qsweep.ranking.verdict.search import RankedSearch
from qsweep.spec.file.model import SweepSpec
from qsweep.spec.trial import Trial
from qsweep.spec.user_code.sources import beside
from qsweep.store.extension import point_of
from qsweep.store.record import SweepRecord

_FIRST_SEED = 1_000_000  # far from any count of seeds, so that the search can still grow


def confirming_seeds(spec: SweepSpec) -> list[int]:
    return fresh_seeds(spec, _FIRST_SEED, spec.confirm_seeds)


class ConfirmationStage(Stage):
    def next_trials(self, record: SweepRecord) -> list[Trial]:
        spec, stored = record.spec, [each.trial for each in record.trials]
        trials, search = unfinished(record, "confirm"), RankedSearch(record)
        if not spec.confirm_seeds or not search.to_confirm:
            return trials
        who = "each method's best" if search.compares_methods else "the leaders"
        self.announcement = f"{'Testing' if spec.test else 'Rerunning'} {who} on fresh seeds."
        fresh = confirming_seeds(spec)
        plan = self.plan()
        with beside(plan.folder, reload=False):
            for config in search.to_confirm:
                own = [trial for trial in stored if trial.config_id == config]
                for env in spec.as_tested.env:
                    done = {seed for trial in own if trial.env == env for seed in trial.seeds}
                    seeds = [seed for seed in fresh if seed not in done]
                    trials += plan.trials_for(point_of(own[0]), config, env, seeds, "confirm")
        return trials
