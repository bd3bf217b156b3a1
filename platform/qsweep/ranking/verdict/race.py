"""Replays a sweep's race from its record: the rounds so far, who is left, and what comes next."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from qsweep.ranking.scores.baseline import Against, against
from qsweep.ranking.scores.configurations import Configuration, gathered
from qsweep.ranking.scores.contenders import Contender
from qsweep.ranking.scores.divergence import as_failures, is_worse
from qsweep.ranking.scores.ranking import Ranking
from qsweep.ranking.scores.scale import Scale
from qsweep.ranking.scores.standings import COMPARED, Gap, Pair, Standing
from qsweep.ranking.verdict.gate import has_one_seed
from qsweep.ranking.verdict.search import RankedSearch
from qsweep.spec.file.race import RaceRound
from qsweep.stats import racing
from qsweep.stats.racing import Outcome
from qsweep.store.record import TrialRecord, entrants_left_behind

Interval = tuple[float, float, float]  # a value and its ends


@dataclass(frozen=True)
class Round:
    number: int
    seeds: int
    level: float  # of each pair's two-sided t interval
    leader: str
    gaps: dict[str, Interval]  # of each who ran in it, behind the leader
    dropped: list[str]
    is_past_noise: bool = False  # whether only rare outcomes kept the others in

    @property
    def bound(self) -> float:
        """How much better than the leader a survivor may still be."""
        return max(
            0, *(-low for name, (_, low, _) in self.gaps.items() if name not in self.dropped)
        )


@dataclass
class RaceRanking(Ranking):
    """Each entrant on all the fresh seeds that it was judged on."""

    gaps: dict[str, Gap] = field(default_factory=dict)
    bound: float = math.nan
    race: "Race | None" = None

    def against(self, baseline: str) -> dict[str, Against]:
        return self.race.against(baseline) if self.race else {}

    def gap(self, name: str) -> Gap | None:
        return self.gaps.get(name)


def place_of(each: TrialRecord) -> RaceRound:
    assert each.trial.race is not None
    return each.trial.race


class Race:
    """Every round is judged by all that is known now: the worst and best runs, and who diverged.

    One that has diverged drops nobody, and one that failed is out as if it had never run. Whoever
    is thereby back in makes up the rounds that it missed.
    """

    baseline = ""  # that it is run against

    def __init__(
        self, search: RankedSearch, trials: Sequence[TrialRecord], scale: Scale, first_look: int
    ) -> None:
        self._search, self.first_look = search, first_look
        until = search.record.spec.until
        self.places = dict(sorted({place_of(t).round: place_of(t) for t in trials}.items()))
        newest = self.places[max(self.places)]
        self.number = newest.number
        self.within = until.within if until else newest.within
        self.max_seeds = max(newest.seeds, until.max_seeds if until else 0)
        self._all = gathered(search.record, trials, search.prefix)
        self.entrants = sorted({*self._all, *search.entrants})
        # One that was taken out of the file since has had its share of the 5% all the same.
        left = (
            t for t in search.record.retired if t.trial.race and place_of(t).number == self.number
        )
        self.field = len({*self.entrants, *(search.prefix + t.trial.config_id for t in left)})
        # After `reuse`, who races may have been chosen on these seeds. So every pair has a share.
        if behind := entrants_left_behind(trials):
            self.field = 1 + math.comb(self.field + behind, 2)
        self._whole = {name: search.on_fresh_seeds(c) for name, c in self._all.items()}
        self.scale = scale.spanning(self.contenders)

        self.rounds: list[Round] = []
        self.configurations: dict[str, Configuration] = dict(self._all)  # as far as judged
        self._standings = {name: Standing(c, self.scale) for name, c in self._whole.items()}
        self.survivors = [name for name in self.entrants if not self._is_out(name)]
        self.outcome: Outcome | None = None  # None while it goes on
        self._then: dict[tuple[str, int], Standing] = {}
        self._replay()

    def _is_out(self, name: str) -> bool:
        standing = self._standings.get(name)
        return bool(standing and (standing.contender.progress == "failed" or standing.no_value))

    def _has_diverged(self, name: str) -> bool:
        return self._whole[name].has_diverged

    def _replay(self) -> None:
        for number, place in self.places.items():
            if len(self.survivors) < 2 or self._is_hopeless():
                break
            if not set(self.survivors) <= set(self._all):
                return
            so_far = {name: self._through(name, number) for name in self.survivors}
            standings = {name: self._standing(c) for name, c in so_far.items() if c.trials}
            runs = len(so_far) * place.seeds * len(self.scale.envs)
            if sum(s.runs for s in standings.values()) < runs or any(
                s.contender.progress != "complete" for s in standings.values()
            ):
                return
            if all(map(self._has_diverged, self.survivors)):
                break
            self.configurations |= so_far
            self._standings |= standings
            self._judge(number, place.seeds)
        self.outcome = self._outcome()

    def _through(self, name: str, number: int) -> Configuration:
        whole = self._all[name]
        return replace(whole, trials=[t for t in whole.trials if place_of(t).round <= number])

    def _standing(self, configuration: Configuration) -> Standing:
        return Standing(self._search.on_fresh_seeds(configuration), self.scale)

    def _level(self, number: int) -> float:
        return racing.level_of(self.first_look + number - 1, self.field)

    def against(self, baseline: str) -> dict[str, Against]:
        """Of each who ran beside it: by the first round that settled it, or else their last."""
        found: dict[str, Against] = {}
        for past in (past for past in self.rounds if baseline in past.gaps):
            for name in past.gaps:
                if name != baseline and not found.get(name, Against()).is_final:
                    found[name] = self._against(name, baseline, past.number)
        return found

    def _against(self, name: str, baseline: str, number: int) -> Against:
        for each in (each for each in (name, baseline) if (each, number) not in self._then):
            then = self._search.on_fresh_seeds(self._through(each, number))
            then = replace(then, diverged_elsewhere=self._has_diverged(each))
            self._then[each, number] = Standing(then, self.scale)
        pair = self._then[name, number], self._then[baseline, number]
        return against(*pair, self._level(number) / 2, racing.guard_level(self.field), self.within)

    def _judge(self, number: int, seeds: int) -> None:
        level = self._level(number)
        names = [name for name in self.survivors if not self._has_diverged(name)]
        field = [self._standings[name] for name in names]
        envs = self.scale.envs if self.scale.is_open else ()
        tasks = [[standing.on_each_env[env].sample for standing in field] for env in envs]
        look = racing.judge([standing.sample for standing in field], level, tasks)
        leader, rare = field[look.leader], racing.guard_level(len(self.survivors))
        halves = zip(names, look.gaps.tolist(), look.half_widths.tolist(), strict=True)
        gaps = {name: (gap, gap - half, gap + half) for name, gap, half in halves}
        dropped = [name for name, gone in zip(names, look.dropped, strict=True) if gone]
        tied = [Pair(leader, field[i]) for i in np.flatnonzero(~look.dropped) if i != look.leader]
        for name in filter(self._has_diverged, self.survivors):
            pair = as_failures(leader, self._standings[name])
            gap, half = pair.lead.gap, np.nan_to_num(pair.half_width(level / 2, rare), nan=math.inf)
            gaps[name] = (gap, gap - half, gap + half)
            dropped += [name] * is_worse(leader, self._standings[name], level / 2, rare)
        is_past_noise = bool(tied) and all(pair.is_past_noise(level / 2) for pair in tied)
        self.rounds.append(
            Round(number, seeds, level, names[look.leader], gaps, dropped, is_past_noise)
        )
        self.survivors = [name for name in self.survivors if name not in dropped]

    def _rivals(self) -> list[str]:
        """The survivors besides the last round's leader, and any of its own method."""
        leader, found = self.rounds[-1].leader, self._search.configurations
        own = found[leader].first.method if self._search.compares_methods else None
        others = (name for name in self.survivors if name != leader)
        return [name for name in others if not own or found[name].first.method != own]

    def _is_hopeless(self) -> bool:
        """Whether the last round showed what no more seeds can mend. The gate says what."""
        if not self.rounds or not (rivals := self._rivals()):
            return False
        last, leader = self.rounds[-1], self._standings[self.rounds[-1].leader]
        copied = any(has_one_seed(self._whole[name]) for name in self.survivors)
        if copied and last.seeds >= racing.SEEDS_TO_TRUST_A_TIE:
            return True
        if any(last.gaps[name][2] < -(self.within or 0) for name in rivals):  # one that diverged
            return True
        if not self.scale.is_open:
            return False
        pairs = [Pair(leader, self._standings[n]) for n in rivals if not self._has_diverged(n)]
        leads_everywhere = all(each.lead.gap > 0 for pair in pairs for each in pair.deciding)
        is_close = self.within is not None and last.bound <= self.within and not leads_everywhere
        return is_close or any(pair.envs_lost(last.level / 2) for pair in pairs)

    def _outcome(self) -> Outcome | None:
        if not self.rounds or self._is_hopeless():
            return "undecided"
        last, within = self.rounds[-1], None if self.scale.is_open else self.within
        is_spent = last.seeds >= self.max_seeds
        return racing.outcome(len(self._rivals()) + 1, last.bound, within, is_spent)

    @property
    def next_round(self) -> tuple[int, int]:
        """The number of the first round not yet judged, and the seeds that it ends with."""
        if (number := len(self.rounds) + 1) in self.places:
            return number, self.places[number].seeds
        return number, racing.next_seeds(self.rounds[-1].seeds, self.max_seeds)

    @property
    def contenders(self) -> list[Contender]:
        return list(self._whole.values())

    def _final_standings(self) -> dict[str, Standing]:
        """With the candidates that did not enter."""
        standings = dict(self._standings)
        for name, whole in self._whole.items():
            if whole.has_diverged or self._is_out(name):
                standings[name] = Standing(whole, self.scale)
        others = [s for s in self._search.candidates if s.contender.name not in standings]
        if self._search.record.spec.test:
            others = [Standing(each, self.scale) for each in self._search.beside_fresh(others)]
        return standings | {standing.contender.name: standing for standing in others}

    @cached_property
    def ranking(self) -> RaceRanking:
        """Of the dropped, the later come first."""
        left_in = {name: past for past in self.rounds for name in past.gaps}
        standings = self._final_standings()
        for name in left_in.keys() - self.survivors:
            if standings[name].mark in COMPARED:
                standings[name].mark = "behind"

        def order(standing: Standing) -> tuple[float, ...]:
            tier, *rest = standing.order()
            return tier, standing.mark == "behind", -standing.seeds * (tier == 0), *rest

        ranking = RaceRanking(self.scale, sorted(standings.values(), key=order), race=self)
        left = (standings[name] for name in self.survivors)
        ranking.in_doubt = [standing for standing in left if standing.mark == "diverged"]
        if leader := ranking.leader:
            leader.mark = "leader"
        if leader and self.rounds:
            ranking.bound = self.rounds[-1].bound
            ranking.is_past_noise = self.rounds[-1].is_past_noise
            for name, last in left_in.items():
                if standings[name] is not leader and standings[name].mark in COMPARED:
                    ranking.gaps[name] = self._gap(leader, standings[name], last)
        return ranking

    def _gap(self, leader: Standing, rival: Standing, last: Round) -> Gap:
        """On the seeds that both have, at the levels of the rival's last round."""
        then = self._standing(self._through(leader.contender.name, last.number))
        rare = racing.guard_level(len(last.gaps))
        gap, *widths = racing.paired_gaps([then.sample, rival.sample], [0], last.level, rare)
        value, half = float(gap[0, 1]), float(np.maximum(*widths)[0, 1])
        return Gap(value, value - half, value + half, Pair(leader, rival).probability)
