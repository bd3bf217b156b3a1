"""Replays a sweep's race from its record: the rounds so far, who is left, and what comes next."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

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
from qsweep.store.record import TrialRecord

Interval = tuple[float, float, float]  # a value and its ends


@dataclass(frozen=True)
class Round:
    number: int
    seeds: int
    level: float  # of each pair's two-sided t interval
    leader: str
    gaps: dict[str, Interval]  # of each who ran in it, behind the leader
    dropped: list[str]
    is_past_noise: bool  # whether only rare outcomes kept the others in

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

    def gap(self, name: str) -> Gap | None:
        return self.gaps.get(name)


def _place(each: TrialRecord) -> RaceRound:
    assert each.trial.race is not None
    return each.trial.race


class Race:
    """Every round is judged by all that is known now: the worst and best runs, and who diverged.

    One that has diverged drops nobody, and one that failed is out as if it had never run. Whoever
    is thereby back in makes up the rounds that it missed.
    """

    def __init__(
        self, search: RankedSearch, trials: Sequence[TrialRecord], scale: Scale, first_look: int
    ) -> None:
        self._search, self.first_look = search, first_look
        until = search.record.spec.until
        self.places = dict(sorted({_place(t).round: _place(t) for t in trials}.items()))
        newest = self.places[max(self.places)]
        self.number = newest.number
        self.within = until.within if until else newest.within
        self.max_seeds = max(newest.seeds, until.max_seeds if until else 0)
        self._all = gathered(search.record, trials, search.prefix)
        self.entrants = sorted({*self._all, *search.entrants})
        # One that was taken out of the file since has had its share of the 5% all the same.
        left = (
            t for t in search.record.retired if t.trial.race and t.trial.race.number == self.number
        )
        self.field = len(self.entrants) + len({each.trial.config_id for each in left})
        self._whole = {name: search.on_fresh_seeds(c) for name, c in self._all.items()}
        self.scale = scale.spanning(self.contenders)

        self.rounds: list[Round] = []
        self.configurations: dict[str, Configuration] = dict(self._all)  # as far as judged
        self._standings = {name: Standing(c, self.scale) for name, c in self._whole.items()}
        self.survivors = [name for name in self.entrants if not self._is_out(name)]
        self.outcome: Outcome | None = None  # None while it goes on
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
        return replace(whole, trials=[t for t in whole.trials if _place(t).round <= number])

    def _standing(self, configuration: Configuration) -> Standing:
        return Standing(self._search.on_fresh_seeds(configuration), self.scale)

    def _judge(self, number: int, seeds: int) -> None:
        level = racing.level_of(self.first_look + number - 1, self.field)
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

    @cached_property
    def ranking(self) -> RaceRanking:
        """With the candidates that did not enter. Of the dropped, the later come first."""
        left_in = {name: past for past in self.rounds for name in past.gaps}
        standings = dict(self._standings)
        for name, whole in self._whole.items():
            if whole.has_diverged or self._is_out(name):
                standings[name] = Standing(whole, self.scale)
            elif name in left_in and name not in self.survivors:
                standings[name].mark = "behind"
        for standing in self._search.candidates:
            standings.setdefault(standing.contender.name, standing)

        def order(standing: Standing) -> tuple[float, ...]:
            tier, *rest = standing.order()
            return tier, standing.mark == "behind", -standing.seeds * (tier == 0), *rest

        ranking = RaceRanking(self.scale, sorted(standings.values(), key=order))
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


def race_trials(search: RankedSearch) -> list[TrialRecord]:
    return [each for each in search.record.trials if each.trial.race]


def current_race(search: RankedSearch) -> Race | None:
    """The newest race, unless the sweep has since got other entrants, envs, steps or weights."""
    if not (stored := race_trials(search)) or not search.is_finished:
        return None
    number = max(_place(each).number for each in stored)
    trials = [each for each in stored if _place(each).number == number]
    frozen, place = {t.trial.env.label: _place(t).scale for t in trials}, _place(trials[0])
    ran = {search.prefix + each.trial.config_id for each in trials}
    diverged = {standing.contender.name for standing in search.ranking.marked("diverged")}
    if (
        ran - diverged != set(search.entrants) - diverged
        or set(frozen) != set(search.scale.envs)
        or place.steps != search.record.spec.steps
        or place.aggregate not in (None, search.scale.aggregate)
        or (scale := search.scale.thawed(frozen)) is None
    ):
        return None
    places = (each.trial.race for each in (*stored, *search.record.retired))
    earlier = {(each.number, each.round) for each in places if each and each.number < number}
    return Race(search, trials, scale, first_look=len(earlier) + 1)
