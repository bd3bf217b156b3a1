"""One contender set against the baseline. Whether that may be said is for the gate to decide."""

from dataclasses import dataclass
from typing import Literal

from qsweep.ranking.scores.divergence import as_failures, is_worse
from qsweep.ranking.scores.standings import Gap, Pair, Standing
from qsweep.stats.racing import SEEDS_TO_TRUST_A_TIE

Result = Literal["better", "worse", "within", "undecided"]


@dataclass(frozen=True)
class Against:
    """The gap is the contender's score less the baseline's, whichever way is better."""

    outcome: Result = "undecided"
    gap: Gap | None = None
    is_hopeless: bool = False  # whether more seeds would leave it undecided

    @property
    def is_final(self) -> bool:
        return self.outcome != "undecided" or self.is_hopeless


def against(
    own: Standing,
    baseline: Standing,
    level: float,
    rare: float | None = None,
    within: float | None = None,
) -> Against:
    """Levels are one-sided, as for a `Pair`. One that diverged is never the better of the two."""
    broken = [each for each in (own, baseline) if each.contender.has_diverged]
    if len(broken) == 2 or not (own.fewest_seeds and baseline.fewest_seeds):
        return Against(is_hopeless=True)
    ahead, behind = Pair(own, baseline), Pair(baseline, own)
    if own in broken:
        behind = as_failures(baseline, own)
        ahead = Pair(behind.rival, behind.leader)
    elif broken:
        ahead = as_failures(own, baseline)
        behind = Pair(ahead.rival, ahead.leader)
    lead, sign = ahead.lead, own.scale.sign
    low, high = lead.gap - ahead.half_width(level, rare), lead.gap + behind.half_width(level, rare)
    ends = (low, high) if sign > 0 else (0.0 - high, 0.0 - low)
    gap = Gap(sign * lead.gap + 0.0, *ends, ahead.probability)

    def beats(one: Standing, other: Standing, pair: Pair) -> bool:
        if other in broken:
            return is_worse(one, other, level, rare)
        return pair.is_apart(level, rare)

    is_better, is_behind = beats(own, baseline, ahead), beats(baseline, own, behind)
    if is_better or is_behind:
        if (own if is_better else baseline) in broken:
            return Against("undecided", gap, is_hopeless=True)
        return Against("better" if is_better else "worse", gap)
    if own.scale.is_open:
        return Against("undecided", gap, bool(ahead.envs_lost(level) and behind.envs_lost(level)))
    is_trusted = lead.variance > 0 or lead.runs >= SEEDS_TO_TRUST_A_TIE
    if all(each.at_budget == each.runs for each in (own, baseline)):
        return Against("undecided", gap, is_hopeless=is_trusted)
    if within is not None and is_trusted and not broken and -within <= low and high <= within:
        return Against("within", gap)
    return Against("undecided", gap)
