"""Which settings mattered in a search, and where each is good."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from qsweep.ranking.scores.standings import COMPARED, Standing
from qsweep.ranking.settings import Setting
from qsweep.ranking.text import wording
from qsweep.ranking.verdict.search import RankedSearch
from qsweep.stats import importance
from qsweep.stats.estimates import EXACT, Floats
from qsweep.stats.importance import Effect, Factor

_MATTERS = 0.05  # the least share
_INTERPLAY = 0.15  # the share of it from which a setting that does little alone may yet matter
_MOST_NAMED = 4
_MOST_LEVELS = 200  # of a setting that is no number; more are as good as names


@dataclass(frozen=True)
class Importance:
    setting: str
    share: float  # of the variation in the score between configurations
    low: float
    high: float
    good: str  # its good values or range; empty if it does not matter
    method: str | None = None

    @property
    def interval(self) -> str:
        return "" if math.isnan(self.low) else f"{self.low:.0%} to {self.high:.0%}"

    @property
    def matters(self) -> bool:
        return bool(self.good)


def importances(
    search: RankedSearch, settings: Sequence[Setting], method: str | None
) -> list[Importance]:
    """The most important first. Empty where too few configurations have a score."""
    standings, kind = search.by_method.get(method, []), search.record.spec.search.method
    known = [s for s in standings if s.mark in (*COMPARED, "pruned", "diverged")]
    if len(known) < 2 or known[0].mark not in COMPARED:
        return []
    names = [standing.contender.name for standing in known]
    present = (
        replace(s, values={name: s.values[name] for name in names if name in s.values})
        for s in settings
    )
    settings = [s for s in present if len(s.levels) > 1]
    settings = [s for s in settings if s.is_continuous or len(s.levels) <= _MOST_LEVELS]
    if not settings:
        return []
    factors = [_factor(setting, names, alone=len(settings) == 1) for setting in settings]
    # Pruning is decided once for all seeds, so their spread says nothing of its doubt.
    is_grid = kind == "grid" and not any(s.mark == "pruned" for s in known)
    effects = importance.effects(
        factors, _scores(known, search), even=kind == "optuna", is_grid=is_grid
    )
    found = [
        Importance(s.name, e.share, e.low, e.high, _good(s, f, e), method)
        for s, f, e in zip(settings, factors, effects, strict=False)
    ]
    return sorted(found, key=lambda each: -each.share)


def _factor(setting: Setting, names: Sequence[str], *, alone: bool) -> Factor:
    seldom_twice = not alone and len(setting.levels) > max(4, 0.8 * len(setting.values))
    smooth = setting.is_continuous or (setting.is_numeric and seldom_twice)
    places = {
        level: setting.whole_range.place(float(level)) if smooth else index
        for index, level in enumerate(setting.levels)
    }
    values = [
        places[setting.values[name]] if name in setting.values else math.nan for name in names
    ]
    return Factor(np.array(values, dtype=float), smooth)


def _scores(standings: Sequence[Standing], search: RankedSearch) -> Floats:
    """(configurations, seeds), higher being better. A diverged one is worse than any run.

    A pruned one has no score at the last step. Its score where it stopped is stretched and shifted
    as it takes to give those that went on from there their later mean and spread.
    """
    sound = [s for s in standings if s.mark != "diverged"]
    seeds = min(int((~np.isnan(s.scores)).all(axis=1).sum()) or 1 for s in sound)
    scores = _by_seed(sound, seeds)
    ends = np.array([s.contender.step or 0 if s.mark == "pruned" else math.inf for s in sound])
    for step in np.unique(ends[np.isfinite(ends)])[::-1]:
        there = [s for s, end in zip(sound, ends, strict=True) if end >= step]
        early = _by_seed([search.standing_at(s.contender.name, int(step)) for s in there], seeds)
        went_on = ends[ends >= step] > step
        before, after = early[went_on], scores[ends > step]  # Two means may be equal by chance.
        stretch = after.std() / before.std() if min(np.ptp(before), np.ptp(after)) > 0 else 1
        scores[ends == step] = after.mean() + stretch * (early[~went_on] - before.mean())
    # `standings` has the diverged last.
    worst = np.full(seeds, scores.min() - (np.ptp(scores) or 1) / 10)
    return np.vstack([scores, *[worst] * (len(standings) - len(sound))])


def _by_seed(standings: Sequence[Standing], seeds: int) -> Floats:
    scale, scores = standings[0].scale, np.full((len(standings), seeds), np.nan)
    for own, standing in zip(scores, standings, strict=True):
        own[: len(standing.scores)] = standing.scores[:seeds].mean(axis=1)
    if np.isnan(scores).all():
        return np.zeros_like(scores)
    if scale.is_error and scale.kind == "none":
        scores = np.log(scores.clip(0) + max(EXACT, float(np.nanmedian(scores)) / 1000))
    scores *= scale.sign
    return np.nan_to_num(scores, nan=np.nanmin(scores))


def _good(setting: Setting, factor: Factor, effect: Effect) -> str:
    if effect.share < _MATTERS or effect.low <= 0:
        return ""
    if not setting.is_numeric:
        good = [setting.shown(x) for x, ok in zip(setting.levels, effect.good, strict=True) if ok]
        return wording.some_of(good)
    bad = np.flatnonzero(~np.r_[False, effect.good, False]) - 1
    ends = int(bad[bad < effect.best].max()) + 1, int(bad[bad > effect.best].min()) - 1
    places = [end / (importance.GRID - 1) for end in ends]
    if not factor.smooth:
        shown = [setting.shown(setting.levels[end]) for end in ends]
    elif setting.sampled:
        values = [*map(setting.whole_range.at, places)]
        shown = [*map(wording.number, np.clip(values, setting.numbers[0], setting.numbers[-1]))]
    else:  # Of a list, those that were tried within the range, or else the nearest to it.
        tried = np.round(
            [setting.whole_range.place(x) * (importance.GRID - 1) for x in setting.numbers]
        )
        outside = np.abs(tried - tried.clip(*ends))
        nearest = np.flatnonzero(outside == outside.min())
        shown = [setting.shown(setting.numbers[end]) for end in nearest[[0, -1]]]
    return " to ".join(dict.fromkeys(shown))


def sentences(by_method: Mapping[str | None, Sequence[Importance]]) -> list[str]:
    """One for each method where a setting mattered, and one for all the others."""
    mattered = {method: any(i.matters for i in own) for method, own in by_method.items() if own}
    lines = [_sentence(by_method[method]) for method, some in mattered.items() if some]
    if idle := [method or "" for method, some in mattered.items() if not some]:
        where = f" for {wording.listed(idle)}" * any(idle)
        lines.append(
            f"No setting{where} has an effect that stands out from the noise of these seeds."
        )
    return lines


def _sentence(found: Sequence[Importance]) -> str:
    where = f" for {found[0].method}" if found[0].method else ""
    mattered = [each for each in found if each.matters]
    parts: list[str] = []
    for each in mattered[:_MOST_NAMED]:
        share = f"{each.share:.0%}" + " of the variation" * (not parts)
        share += f", {each.interval}" * bool(each.interval)
        parts.append(f"{each.setting} ({share}; good at {each.good})")
    if more := mattered[_MOST_NAMED:]:
        parts.append(f"{len(more)} more")
    others = [each for each in found if not each.matters]
    idle = [each.setting for each in others if each.share < _MATTERS]
    unclear = [each.setting for each in others if each.share >= _MATTERS]
    together = 1 - sum(each.share for each in found)
    rest = f"; these seeds leave {wording.some_of(unclear)} unclear" * bool(unclear)
    if idle:
        rest += f"; {wording.some_of(idle)} explained little of it"
        rest += f" alone, but {together:.0%} comes of settings acting together" * (
            together >= _INTERPLAY
        )
    return f"What mattered{where}: {wording.listed(parts)}{rest}."
