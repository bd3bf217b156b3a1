"""Orders contenders, and compares each with the leader. Who may win is for the gate to say."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from qsweep.ranking.scores.baseline import Against, against
from qsweep.ranking.scores.contenders import Contender
from qsweep.ranking.scores.divergence import is_worse
from qsweep.ranking.scores.scale import Scale
from qsweep.ranking.scores.standings import COMPARED, Gap, Mark, Pair, Standing
from qsweep.stats import significance


@dataclass
class Ranking:
    scale: Scale
    standings: list[Standing]  # the best first
    looks: int = 0  # the verdicts that came before this one
    is_tested: bool = True  # False where the scores are unlike, or no independent samples
    # Those that diverged, and which the evidence does not show to be worse than the leader.
    in_doubt: list[Standing] = field(default_factory=list)
    is_past_noise: bool = False  # whether only rare outcomes keep those tied from being behind

    def marked(self, *marks: Mark) -> list[Standing]:
        return [standing for standing in self.standings if standing.mark in marks]

    @property
    def leader(self) -> Standing | None:
        first = self.standings[0] if self.standings else None
        return first if first and first.mark in COMPARED else None

    def pairs(self, *marks: Mark) -> list[Pair]:
        """The leader with each rival that has one of these marks."""
        leader = self.leader
        return [Pair(leader, s) for s in self.marked(*marks) if s is not leader] if leader else []

    def gap(self, name: str) -> Gap | None:
        """None for the leader, and for those that are not compared."""
        rival = self.by_name.get(name)
        if not (self.is_tested and self.leader and rival and rival.mark in ("tied", "behind")):
            return None
        return Pair(self.leader, rival).gap()

    def against(self, baseline: str) -> dict[str, Against]:
        """Of each other that has a score, with intervals that hold for all together."""
        base, others = self.by_name[baseline], len(self.standings) - 1
        scored = [
            s for s in self.marked(*COMPARED, "diverged") if s.contender.progress == "complete"
        ]
        found = {}
        for own in (s for s in scored if s is not base and base in scored):
            picked_from = max(each.contender.picked_from for each in (own, base))
            level = significance.level_after(self.looks) / 2 / others / picked_from
            found[own.contender.name] = against(own, base, level)
        return found

    @cached_property
    def bound(self) -> float:
        """How much better than the leader any rival may still be; NaN if there is no telling."""
        if not (rivals := self.marked("tied", "behind")):
            return math.nan
        level = significance.level_after(self.looks) / 2 / len(rivals)
        return float(np.max([0, *(p.half_width(level) - p.lead.gap for p in self.pairs("tied"))]))

    @cached_property
    def by_name(self) -> dict[str, Standing]:
        return {standing.contender.name: standing for standing in self.standings}

    @cached_property
    def by_env(self) -> dict[str, "Ranking"]:
        return self.on_each_env([standing.contender for standing in self.standings])

    def on_each_env(self, contenders: Sequence[Contender]) -> dict[str, "Ranking"]:
        """Their mean raw scores on each env, ranked on their own."""
        scale = self.scale
        return {env: rank(contenders, scale.raw(env), test=self.is_tested) for env in scale.envs}


def rank(
    contenders: Sequence[Contender], scale: Scale, *, test: bool = True, looks: int = 0
) -> Ranking:
    """Without `test`, all that have a score stay tied."""
    standings = sorted((Standing(c, scale) for c in contenders), key=Standing.order)
    ranking = Ranking(scale, standings, looks, test)
    if (leader := ranking.leader) is None:
        return ranking
    leader.mark = "leader"
    if not test:
        return ranking
    level, picked_from = significance.level_after(looks), leader.contender.picked_from
    pairs = ranking.pairs("tied")

    def told_apart(is_behind: significance.Test) -> set[int]:
        return significance.told_apart(is_behind, len(pairs), picked_from, level)

    behind = told_apart(lambda rival, level: pairs[rival].is_apart(level))
    for rival in behind:
        pairs[rival].rival.mark = "behind"
    past_noise = told_apart(lambda rival, level: pairs[rival].is_past_noise(level))
    ranking.is_past_noise = len(behind) < len(past_noise) == len(pairs)
    ranking.in_doubt = [
        standing
        for standing in ranking.marked("diverged")
        if standing.contender.progress == "complete"  # A search judges those that it pruned.
        and not is_worse(leader, standing, level / 2 / picked_from)
    ]
    return ranking
