"""Reruns the leaders on seeds that played no part in choosing them."""

import itertools

from qsweep.ranking.leaderboard import leaderboard
from qsweep.spec.plan import Plan
from qsweep.spec.sources import beside
from qsweep.spec.trial import Trial
from qsweep.store.extension import point_of
from qsweep.store.record import SweepRecord

_FIRST_SEED = 1_000_000  # far from any count of seeds, so that the search can still grow


def confirmation_trials(plan: Plan, record: SweepRecord) -> list[Trial]:
    """Those that are not stored yet."""
    spec, stored = record.spec, [each.trial for each in record.trials]
    if spec.confirm is None:
        return []
    unused = (seed for seed in itertools.count(_FIRST_SEED) if seed not in spec.seeds)
    fresh = list(itertools.islice(unused, spec.confirm.seeds or max(2, len(spec.seeds))))
    trials = []
    with beside(plan.folder):
        for config in leaderboard(record).leaders(spec.confirm.top):
            own = [trial for trial in stored if trial.config_id == config]
            for env in spec.env:
                done = {seed for trial in own if trial.env == env for seed in trial.seeds}
                seeds = [seed for seed in fresh if seed not in done]
                trials += plan.trials_for(point_of(own[0]), config, env, seeds, "confirm")
    return trials
