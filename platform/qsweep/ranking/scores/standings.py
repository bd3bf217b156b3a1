"""One contender's scores on a scale, and how far they are ahead of another's."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from qsweep.ranking.scores.contenders import NO_RUNS, Contender
from qsweep.ranking.scores.scale import Scale
from qsweep.stats import estimates, significance
from qsweep.stats.estimates import ALPHA, Estimate, Floats
from qsweep.stats.samples import Sample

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
        self.scored_seeds = [
            [
                seed
                for seed, gone in zip(r.seeds, np.isnan(r.scores).tolist(), strict=True)
                if not gone
            ]
            for r in runs
        ]
        self.no_value = self.runs - self.diverged - sum(map(len, self.scored_seeds))
        same_seeds = all(seeds == self.scored_seeds[0] for seeds in self.scored_seeds)
        self._linked = contender.shared_streams and same_seeds
        self.mark: Mark = "tied"  # until it is told from the leader
        if self.diverged or contender.diverged_elsewhere:
            self.mark = "diverged"
        elif contender.progress != "complete":
            self.mark = contender.progress
        elif self.no_value or not all(self.scored_seeds):
            self.mark = "no value"

    @cached_property
    def mean(self) -> Estimate:
        if self.scale.aggregate == "mean":
            return self.sample.estimate.times(self.scale.sign)
        found = estimates.mean(self.scores, linked=self._linked)
        return replace(found, repeats=self.contender.repeats)

    @cached_property
    def iqm(self) -> Estimate:
        # Where it ranks, it gets the resamples that steady the third digit of its interval.
        resamples = estimates.RESAMPLES * (10 if self.scale.aggregate == "iqm" else 1)
        found = estimates.iqm(self.scores, linked=self._linked, resamples=resamples)
        return replace(found, repeats=self.contender.repeats)

    @property
    def score(self) -> Estimate:
        """The aggregate that ranks."""
        return self.iqm if self.scale.aggregate == "iqm" else self.mean

    @cached_property
    def sample(self) -> Sample:
        scale, repeats = self.scale, self.contender.repeats
        floor, ceiling = scale.floor_and_ceiling
        scores = scale.sign * self.scores
        return Sample(scores, floor, ceiling, scale.aggregate, self._linked, repeats)

    @cached_property
    def on_each_env(self) -> dict[str, "Standing"]:
        """Its raw scores, under the same aggregate."""
        scale = self.scale
        return {
            env: Standing(self.contender, scale.raw(env, scale.aggregate)) for env in scale.envs
        }

    @property
    def at_budget(self) -> int:
        """The runs whose steps to the threshold count as all that they had."""
        runs = self.contender.runs.values() if self.scale.counts_steps else ()
        return sum(int((each.scores >= each.worst).sum()) for each in runs)

    def seed_scores(self) -> Floats:
        """Every run's score on this scale."""
        return self.scores[~np.isnan(self.scores)]

    def order(self) -> tuple[float, ...]:
        """Sorts the best first. Scores at different steps are never set against each other."""
        tier = 0 if self.mark in COMPARED else _TIERS.index(self.mark)
        lost = (self.diverged or self.no_value) / max(1, self.runs)
        step = (self.contender.step or 0) if tier else 0
        values = [-self.sample.estimate.value, -self.scale.sign * self.mean.value]
        return tier, lost, -step, *(math.inf if math.isnan(v) else v for v in values)


@dataclass(frozen=True)
class Gap:
    """How far the leader is ahead of a rival, with its interval. Positive is ahead."""

    value: float
    low: float
    high: float
    probability: float  # that a run of the leader beats one of the rival


@dataclass(frozen=True)
class Pair:
    """The leader and one rival. Levels are one-sided."""

    leader: Standing
    rival: Standing

    @cached_property
    def lead(self) -> significance.Lead:
        ours, theirs = (
            each.iqm.times(each.scale.sign) if each.sample.is_pooled else each.sample.estimate
            for each in (self.leader, self.rival)
        )
        paired = self.leader.scored_seeds == self.rival.scored_seeds
        return significance.lead(ours, theirs, paired=paired)

    def margin(self, level: float, rare: float | None = None) -> float:
        """How much of the lead rare outcomes could undo. `rare` is the level for unseen ones."""
        levels = level, rare or level
        return max(self.leader.sample.fall(*levels), self.rival.sample.rise(*levels))

    @property
    def reach(self) -> float:
        return max(self.leader.sample.reach(1), self.rival.sample.reach(-1))

    def half_width(self, level: float = ALPHA / 2, rare: float | None = None) -> float:
        """Of the gap's interval; NaN for a single run."""
        return float(np.maximum(self.lead.half_width(2 * level), self.margin(level, rare)))

    def gap(self) -> Gap:
        value, half = self.lead.gap, self.half_width()
        return Gap(value, value - half, value + half, self.probability)

    @property
    def probability(self) -> float:
        """NaN for a single run, of which it could only be 0 or 1."""
        ours, theirs = self.leader.sample.scores, self.rival.sample.scores
        if min(each.runs / each.contender.repeats for each in (self.leader, self.rival)) < 2:
            return math.nan
        return significance.probability_of_improvement(ours, theirs)

    @cached_property
    def on_each_env(self) -> dict[str, "Pair"]:
        """Without the envs on which all runs of both have one score."""
        theirs = self.rival.on_each_env
        return {
            env: Pair(ours, theirs[env])
            for env, ours in self.leader.on_each_env.items()
            if ours.sample.constant != theirs[env].sample.constant
        }

    @property
    def deciding(self) -> list["Pair"]:
        """The leader must be ahead in each. Only a lead on every env holds on every scale."""
        return [*self.on_each_env.values()] or [self] if self.leader.scale.is_open else [self]

    def is_apart(self, level: float, rare: float | None = None) -> bool:
        """Whether the leader is surely ahead."""
        return self.is_past_noise(level) and all(
            pair.lead.gap > pair.margin(level, rare) for pair in self.deciding
        )

    def is_past_noise(self, level: float) -> bool:
        """Whether it would be, were there no rare outcomes."""
        return all(pair.lead.p_value <= level for pair in self.deciding)

    def envs_lost(self, level: float) -> list[str]:
        """Those on which the rival is ahead by more than noise."""
        return [
            env
            for env, pair in self.on_each_env.items()
            if Pair(pair.rival, pair.leader).lead.p_value <= level / len(self.on_each_env)
        ]
