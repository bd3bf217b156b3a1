"""A race that asks of each method whether it is better or worse than the baseline."""

import math
from dataclasses import astuple
from functools import cached_property

from qsweep.ranking.scores.standings import COMPARED, Standing
from qsweep.ranking.verdict.gate import has_one_seed, rivals_in_doubt
from qsweep.ranking.verdict.race import Race, RaceRanking, Round
from qsweep.stats.racing import SEEDS_TO_TRUST_A_TIE, Outcome


class BaselineRace(Race):
    """A method leaves once that is known, whichever way. The baseline runs to the end.

    Each round's `leader` is the baseline, and its `gaps` are the others' scores less that one's.
    """

    def _replay(self) -> None:
        method = self._search.record.spec.baseline
        found = (each.contender for each in self._search.candidates)
        self.baseline = next((each.name for each in found if each.method == method), "")
        super()._replay()

    def _judge(self, number: int, seeds: int) -> None:
        gaps, settled = {self.baseline: (0.0, 0.0, 0.0)}, []
        for name in (name for name in self.survivors if name != self.baseline):
            found = self._against(name, self.baseline, number)
            gaps[name] = astuple(found.gap)[:3] if found.gap else (math.nan,) * 3
            is_copied = any(has_one_seed(self._whole[each]) for each in (name, self.baseline))
            settled += [name] * (found.is_final or (is_copied and seeds >= SEEDS_TO_TRUST_A_TIE))
        self.rounds.append(Round(number, seeds, self._level(number), self.baseline, gaps, settled))
        self.survivors = [name for name in self.survivors if name not in settled]

    def _is_hopeless(self) -> bool:
        return self.baseline not in self.survivors

    def _outcome(self) -> Outcome | None:
        """Whether there is also a winner, the gate sees from the ranking."""
        if not self.rounds or self._is_hopeless():
            return "undecided"
        if len(self.survivors) > 1 and self.rounds[-1].seeds < self.max_seeds:
            return None
        is_close = self.within is not None and self.ranking.bound <= self.within
        return "within" if is_close and not rivals_in_doubt(self.ranking) else "undecided"

    @cached_property
    def ranking(self) -> RaceRanking:
        """One is behind if another beat it in a round that both ran."""
        standings = self._final_standings()
        against = {name: self.against(name) for name in standings}
        beaten = {n for own in against.values() for n, x in own.items() if x.outcome == "worse"}
        sound = {name for name, standing in standings.items() if standing.mark in COMPARED}
        for name in sound & beaten if sound - beaten else ():
            standings[name].mark = "behind"

        def order(standing: Standing) -> tuple[float, ...]:
            tier, *rest = standing.order()
            return tier, standing.mark == "behind", *rest

        ranking = RaceRanking(self.scale, sorted(standings.values(), key=order), race=self)
        diverged = ranking.marked("diverged")
        ranking.in_doubt = [each for each in diverged if each.contender.name not in beaten]
        if leader := ranking.leader:
            leader.mark = "leader"
            found = against[leader.contender.name]
            gaps = [found[n].gap for n in sound - beaten if n in found]
            ends = [gap.high if self.scale.sign > 0 else -gap.low for gap in gaps if gap]
            ranking.bound = max([0.0, *ends]) if self.rounds else math.nan
        return ranking
