"""Whether a contender that diverged in some runs is worse than the leader. It never wins."""

from dataclasses import replace

import numpy as np

from qsweep.ranking.scores.contenders import NO_RUNS, Runs
from qsweep.ranking.scores.standings import Pair, Standing
from qsweep.stats import significance


def as_failures(leader: Standing, diverged: Standing) -> Pair:
    """The two, with each diverged run counted as a failure. No third contender has a say."""
    scale = replace(leader.scale, bounds=leader.scale.known).spanning([leader.contender])
    sign, runs = scale.raw_sign, {}
    for env in scale.envs:
        own = diverged.contender.runs.get(env, NO_RUNS)
        scores, floor = sign * own.scores, sign * scale.bounds[env][0]
        if len(left := scores[~np.isnan(scores)]):
            # Not their worst, which may be about to overflow and would swamp any test.
            floor = min(floor, float(np.median(left)))
        runs[env] = Runs(own.seeds, sign * np.fmax(scores, floor), np.zeros(len(scores), bool))
    mended = replace(diverged.contender, runs=runs, diverged_elsewhere=0)
    scale = scale.spanning([leader.contender, mended])
    return Pair(Standing(leader.contender, scale), Standing(mended, scale))


def is_worse(leader: Standing, diverged: Standing, level: float, rare: float | None = None) -> bool:
    """Surely behind, or else behind and surely more prone to diverge. The level is one-sided."""
    if not diverged.fewest_seeds:
        return False
    pair = as_failures(leader, diverged)
    p_value = significance.divergence_p_value(leader.runs, diverged.runs, diverged.diverged)
    is_prone = leader.seeds > 1 and p_value <= level
    if is_prone and all(each.lead.gap >= 0 for each in pair.deciding):
        return True
    return pair.is_apart(level, rare)
