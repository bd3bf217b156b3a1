"""Orders contenders, and compares each with the leader."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from qsweep.ranking.scores.contenders import NO_RUNS, Contender, Scale
from qsweep.stats import estimates, significance
from qsweep.stats.estimates import ALPHA, Estimate, Floats

Mark = Literal[
    "winner",
    "leader",
    "tied",
    "behind",
    "not chosen",  # another configuration stands for its method
    "unfinished",
    "pruned",
    "no value",
    "diverged",
    "failed",
]
IN_THE_RUNNING: tuple[Mark, ...] = ("winner", "leader", "tied")
COMPARED: tuple[Mark, ...] = (*IN_THE_RUNNING, "behind")
_TIERS: tuple[Mark, ...] = ("tied", "unfinished", "pruned", "no value", "diverged", "failed")


@dataclass(frozen=True)
class Gap:
    """How far the leader is ahead of a rival, with its interval. Positive is ahead."""

    value: float
    low: float
    high: float
    probability: float  # that a run of the leader beats one of the rival


class Standing:
    """One contender's scores on a scale, and where they leave it."""

    def __init__(self, contender: Contender, scale: Scale) -> None:
        self.contender, self.scale = contender, scale
        self.scores = scale.table(contender)
        runs = [contender.runs.get(env, NO_RUNS) for env in scale.envs]
        self.seeds = max(len(r.seeds) for r in runs)
        self.fewest_seeds = min(len(r.seeds) for r in runs)  # on any env
        self.runs = sum(len(r.seeds) for r in runs)
        self.diverged = sum(int(r.diverged.sum()) for r in runs)
        self.no_value = self.runs - self.diverged - int((~np.isnan(self.scores)).sum())
        self._scored_seeds = [
            [
                seed
                for seed, gone in zip(r.seeds, np.isnan(r.scores).tolist(), strict=True)
                if not gone
            ]
            for r in runs
        ]
        same_seeds = all(seeds == self._scored_seeds[0] for seeds in self._scored_seeds)
        self._linked = contender.shared_streams and same_seeds
        self.mark: Mark = "tied"  # until it is told from the leader
        if self.diverged:
            self.mark = "diverged"
        elif contender.progress != "complete":
            self.mark = contender.progress
        elif self.no_value or not all(self._scored_seeds):
            self.mark = "no value"

    @cached_property
    def mean(self) -> Estimate:
        return estimates.mean(self.scores, linked=self._linked)

    @cached_property
    def iqm(self) -> Estimate:
        # Where it ranks, it gets the resamples that steady the third digit of its interval.
        resamples = estimates.RESAMPLES * (10 if self.scale.statistic == "iqm" else 1)
        return estimates.iqm(self.scores, linked=self._linked, resamples=resamples)

    @property
    def score(self) -> Estimate:
        """The statistic that ranks."""
        return self.iqm if self.scale.statistic == "iqm" else self.mean

    def lead_over(self, rival: "Standing") -> significance.Lead:
        sign = self.scale.sign
        if self.scale.statistic == "iqm":
            ours, theirs = self.iqm.times(sign), rival.iqm.times(sign)
        else:
            raised = significance.without_disasters(sign * rival.scores, sign * self.scores)
            ours, theirs = self.mean.times(sign), estimates.mean(raised, linked=rival._linked)
        return significance.lead(ours, theirs, paired=self._scored_seeds == rival._scored_seeds)

    def difference(self, rival: "Standing") -> significance.Lead:
        """As `lead_over`, but on the scores as they are: what to quote rather than to test."""
        ours, theirs = (each.score.times(self.scale.sign) for each in (self, rival))
        return significance.lead(ours, theirs, paired=self._scored_seeds == rival._scored_seeds)

    def chance_over(self, rival: "Standing") -> float:
        """NaN for a single run, of which it could only be 0 or 1."""
        sign = self.scale.sign
        if min(self.runs, rival.runs) < 2:
            return math.nan
        return significance.probability_of_improvement(sign * self.scores, sign * rival.scores)

    def seed_scores(self) -> Floats:
        """Every run's score on this scale."""
        return self.scores[~np.isnan(self.scores)]

    def order(self) -> tuple[float, ...]:
        """Sorts the best first. Scores at different steps are never set against each other."""
        tier = 0 if self.mark in COMPARED else _TIERS.index(self.mark)
        lost = (self.diverged or self.no_value) / max(1, self.runs)
        step = (self.contender.step or 0) if tier else 0
        values = [-self.scale.sign * estimate.value for estimate in (self.score, self.mean)]
        return tier, lost, -step, *(math.inf if math.isnan(v) else v for v in values)


@dataclass(frozen=True)
class Ranking:
    scale: Scale
    standings: list[Standing]  # the best first
    looks: int = 0  # the verdicts that came before this one

    def marked(self, *marks: Mark) -> list[Standing]:
        return [standing for standing in self.standings if standing.mark in marks]

    @property
    def leader(self) -> Standing | None:
        first = self.standings[0] if self.standings else None
        return first if first and first.mark in COMPARED else None

    @property
    def winner(self) -> Standing | None:
        return self.leader if self.leader and self.leader.mark == "winner" else None

    def gap(self, name: str) -> Gap | None:
        """None for the leader, and for those that are not compared."""
        rival = self.by_name.get(name)
        if self.leader is None or rival is None or rival.mark not in ("tied", "behind"):
            return None
        lead = self.leader.difference(rival)
        half = lead.half_width()
        return Gap(lead.gap, lead.gap - half, lead.gap + half, self.leader.chance_over(rival))

    @cached_property
    def bound(self) -> float:
        """How much better than the leader any rival may still be; NaN if there is no telling."""
        if self.leader is None or not (rivals := self.marked("tied", "behind")):
            return math.nan
        level = significance.level_after(self.looks) / len(rivals)
        leads = [self.leader.difference(rival) for rival in self.marked("tied")]
        return float(np.max([0, *(lead.half_width(level) - lead.gap for lead in leads)]))

    @cached_property
    def by_name(self) -> dict[str, Standing]:
        return {standing.contender.name: standing for standing in self.standings}

    @cached_property
    def by_env(self) -> dict[str, "Ranking"]:
        """The raw scores on each env, ranked on their own."""
        return ranked_by_env([standing.contender for standing in self.standings], self.scale)


def ranked_by_env(contenders: Sequence[Contender], scale: Scale) -> dict[str, Ranking]:
    return {env: rank(contenders, scale.raw(env), may_win=False) for env in scale.envs}


def rank(
    contenders: Sequence[Contender],
    scale: Scale,
    *,
    may_win: bool = True,
    separate: bool = True,
    looks: int = 0,
) -> Ranking:
    """Scores that are no `separate` samples, as those of PBT's members, are never told apart."""
    standings = sorted((Standing(c, scale) for c in contenders), key=Standing.order)
    ranking = Ranking(scale, standings, looks)
    if (leader := ranking.leader) is None:
        return ranking
    leader.mark = "leader"
    level = significance.level_after(looks)
    if not (rivals := ranking.marked("tied")):
        if may_win and diverges_less(leader, standings[1:], level):
            leader.mark = "winner"
        return ranking
    if not separate:
        return ranking
    p_values = [leader.lead_over(rival).p_value for rival in rivals]
    apart = significance.told_apart(p_values, leader.contender.picked_from, level)
    for rival, behind in zip(rivals, apart, strict=True):
        rival.mark = "behind" if behind else "tied"
    if may_win and apart.all():
        leader.mark = "winner"
    return ranking


def diverges_less(survivor: Standing, others: Sequence[Standing], level: float = ALPHA) -> bool:
    """Whether the only contender left standing is so by more than luck."""
    if not others or survivor.seeds < 2:
        return False
    p_values = [
        significance.divergence_p_value(survivor.runs, other.runs, other.diverged)
        for other in others
    ]
    return bool(significance.told_apart(p_values, survivor.contender.picked_from, level).all())
