"""Replays a sweep's race from its record: the rounds so far, who is left, and what comes next."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from qsweep.ranking.scores.configurations import Configuration, gathered
from qsweep.ranking.scores.contenders import Scale
from qsweep.ranking.scores.standings import COMPARED, Gap, Ranking, Standing, diverges_less
from qsweep.ranking.verdict.search import Search
from qsweep.spec.race import RaceRound
from qsweep.stats import racing
from qsweep.stats.estimates import Floats
from qsweep.stats.racing import Outcome
from qsweep.store.record import TrialRecord


@dataclass(frozen=True)
class Round:
    number: int
    seeds: int
    level: float  # of each pair's two-sided interval
    leader: str
    scores: dict[str, float]
    gaps: dict[str, tuple[float, float, float]]  # behind the leader, with the interval's ends
    dropped: list[str]


@dataclass(frozen=True)
class RaceRanking(Ranking):
    """Each entrant on all the fresh seeds that it was judged on."""

    gaps: dict[str, Gap] = field(default_factory=dict)

    def gap(self, name: str) -> Gap | None:
        return self.gaps.get(name)


def _place(each: TrialRecord) -> RaceRound:
    assert each.trial.race is not None
    return each.trial.race


class Race:
    """An entrant that diverged or failed is taken out of every round, as if it had never run.

    So whoever it had dropped is back in, and makes up the rounds that it missed.
    """

    def __init__(self, search: Search, trials: Sequence[TrialRecord], first_look: int) -> None:
        self._search, self._trials, self.first_look = search, trials, first_look
        self._objective, until = search.record.spec.objective, search.record.spec.until
        self.places = dict(sorted({_place(t).round: _place(t) for t in trials}.items()))
        newest = self.places[max(self.places)]
        self.number = newest.number
        self.within = until.within if until else newest.within
        self.max_seeds = max(newest.seeds, until.max_seeds if until else 0)
        self.scale: Scale = search.scale.thawed(
            {t.trial.env.label: _place(t).scale for t in trials}
        )
        self._all = gathered(search.record, trials, search.prefix)
        self.entrants = sorted(self._all)

        self.rounds: list[Round] = []
        self.configurations: dict[str, Configuration] = dict(self._all)  # as far as judged
        self._standings = {name: self._standing(c) for name, c in self._all.items()}
        self.survivors = [name for name in self.entrants if not self._is_out(name)]
        self.outcome: Outcome | None = None  # None while it goes on
        self.bound = math.nan
        self._replay()

    def _standing(self, configuration: Configuration) -> Standing:
        steps = self._search.record.spec.steps
        return Standing(configuration.contender(self._objective, steps), self.scale)

    def _is_out(self, name: str) -> bool:
        return self._standings[name].mark in ("diverged", "failed", "no value")

    def _replay(self) -> None:
        for number, place in self.places.items():
            if len(self.survivors) < 2:
                break
            so_far = {name: self._through(name, number) for name in self.survivors}
            standings = {name: self._standing(c) for name, c in so_far.items() if c.trials}
            if sum(s.runs for s in standings.values()) < len(so_far) * self._runs(place) or any(
                s.mark not in COMPARED or s.contender.step != place.steps
                for s in standings.values()
            ):
                return
            self.configurations |= so_far
            self._standings |= standings
            self._judge(number)
        if len(self.survivors) < 2:
            self.outcome = "winner" if self._last_has_won() else "undecided"

    def _runs(self, place: RaceRound) -> int:
        return place.seeds * len(self.scale.envs)

    def _through(self, name: str, number: int) -> Configuration:
        whole = self._all[name]
        trials = [each for each in whole.trials if _place(each).round <= number]
        return Configuration(trials, whole.envs, name, whole.settings_label)

    def _by_seed(self, name: str) -> Floats:
        """Each seed's mean over the envs, signed so that higher is better."""
        return self.scale.sign * self._standings[name].scores.mean(axis=1)

    def _judge(self, number: int) -> None:
        names = self.survivors
        level = racing.level_of(self.first_look + number - 1, len(self.entrants))
        look = racing.judge(np.array([self._by_seed(name) for name in names]), level)
        gaps = np.array([look.gaps, look.gaps - look.half_widths, look.gaps + look.half_widths])
        self.rounds.append(
            Round(
                number,
                look.seeds,
                level,
                leader=names[look.leader],
                scores=dict(zip(names, (self.scale.sign * look.means).tolist(), strict=True)),
                gaps=dict(zip(names, map(tuple, gaps.T.tolist()), strict=True)),
                dropped=[name for name, gone in zip(names, look.dropped, strict=True) if gone],
            )
        )
        self.survivors = [name for name in names if name not in self.rounds[-1].dropped]
        self.bound = look.bound
        if number == max(self.places):
            self.outcome = look.outcome(self.within, self.max_seeds)

    def _last_has_won(self) -> bool:
        if self.rounds or not self.survivors:
            return bool(self.rounds)
        last = self._standings[self.survivors[0]]
        others = [standing for standing in self._standings.values() if standing is not last]
        return last.mark in COMPARED and diverges_less(
            last, others, racing.level_of(self.first_look, 2)
        )

    @property
    def next_round(self) -> tuple[int, int]:
        """The number of the first round not yet judged, and the seeds that it ends with."""
        if (number := len(self.rounds) + 1) in self.places:
            return number, self.places[number].seeds
        return number, racing.next_seeds(self.rounds[-1].seeds, self.max_seeds)

    @cached_property
    def ranking(self) -> RaceRanking:
        """With the candidates that could not enter. Of the dropped, the later come first."""
        left_in = {name: past for past in self.rounds for name in past.scores}
        standings = dict(self._standings)
        for name in self.entrants:
            if name in left_in and name not in self.survivors:
                standings[name].mark = "behind"
        for standing in self._search.candidates:
            standings.setdefault(standing.contender.name, standing)

        def order(standing: Standing) -> tuple[float, ...]:
            tier, *rest = standing.order()
            return tier, standing.mark == "behind", -standing.seeds * (tier == 0), *rest

        ordered = sorted(standings.values(), key=order)
        ranking = RaceRanking(self.scale, ordered)
        if leader := ranking.leader:
            may_win = self.outcome == "winner" and not self._search.doubts
            leader.mark = "winner" if may_win else "leader"
            for name, last in left_in.items():
                if name != leader.contender.name:
                    ranking.gaps[name] = self._gap(leader, name, last)
        return ranking

    def _gap(self, leader: Standing, name: str, last: Round) -> Gap:
        """On the seeds that both have, at the level of the rival's last round."""
        ours = self._by_seed(leader.contender.name)[: last.seeds]
        gap, half = map(float, racing.paired_gaps(ours, self._by_seed(name), last.level))
        return Gap(gap, gap - half, gap + half, leader.chance_over(self._standings[name]))


def race_trials(search: Search) -> list[TrialRecord]:
    return [each for each in search.record.trials if each.trial.race]


def current_race(search: Search) -> Race | None:
    """The newest race, unless the sweep has since got other entrants, envs or steps."""
    if not (stored := race_trials(search)) or not search.is_finished:
        return None
    number = max(_place(each).number for each in stored)
    trials = [each for each in stored if _place(each).number == number]
    if (
        sorted({search.prefix + each.trial.config_id for each in trials}) != search.entrants
        or {each.trial.env.label for each in trials} != set(search.scale.envs)
        or _place(trials[0]).steps != search.record.spec.steps
    ):
        return None
    earlier = {(_place(t).number, _place(t).round) for t in stored if _place(t).number < number}
    return Race(search, trials, first_look=len(earlier) + 1)
