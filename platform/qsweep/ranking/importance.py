"""Which settings mattered in a search, and where each is good."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from qsweep.ranking.scores.standings import COMPARED, Standing
from qsweep.ranking.settings import Setting
from qsweep.ranking.text import wording
from qsweep.stats import importance
from qsweep.stats.estimates import EXACT, Floats
from qsweep.stats.importance import Effect, Factor

_MATTERS = 0.05  # the least share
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
    standings: Sequence[Standing], settings: Sequence[Setting], method: str | None, adaptive: bool
) -> list[Importance]:
    """The most important first. Empty where too few configurations have a score."""
    known = [s for s in standings if s.mark in (*COMPARED, "pruned", "diverged")]
    if len(known) < 2 or known[0].mark not in COMPARED:
        return []
    names = [standing.contender.name for standing in known]
    present = (
        Setting(s.name, {name: s.values[name] for name in names if name in s.values}, s.drawn_from)
        for s in settings
    )
    settings = [s for s in present if len(s.levels) > 1]
    settings = [s for s in settings if s.is_continuous or len(s.levels) <= _MOST_LEVELS]
    if not settings:
        return []
    factors = [_factor(setting, names, alone=len(settings) == 1) for setting in settings]
    effects = importance.effects(factors, _scores(known), even=adaptive)
    found = [
        Importance(s.name, e.share, e.low, e.high, _good(s, f, e), method)
        for s, f, e in zip(settings, factors, effects, strict=False)
    ]
    return sorted(found, key=lambda each: -each.share)


def _factor(setting: Setting, names: Sequence[str], *, alone: bool) -> Factor:
    seldom_twice = not alone and len(setting.levels) > max(4, 0.8 * len(setting.values))
    smooth = setting.is_continuous or (setting.is_numeric and seldom_twice)
    places = {
        level: setting.place(float(level)) if smooth else index
        for index, level in enumerate(setting.levels)
    }
    values = [
        places[setting.values[name]] if name in setting.values else math.nan for name in names
    ]
    return Factor(np.array(values, dtype=float), smooth)


def _scores(standings: Sequence[Standing]) -> Floats:
    """(configurations, seeds), higher being better. A diverged one is worse than any run.

    A pruned one has no score at the last step, so then places stand for scores: it comes after
    all that went further.
    """
    scale, sound = standings[0].scale, [s for s in standings if s.mark != "diverged"]
    seeds = min(int((~np.isnan(s.scores)).all(axis=1).sum()) or 1 for s in sound)
    scores = np.array([s.scores[:seeds].mean(axis=1) for s in sound])
    if scale.is_error and scale.kind == "none":
        scores = np.log(scores.clip(0) + max(EXACT, float(np.nanmedian(scores)) / 1000))
    scores *= scale.sign
    scores = np.nan_to_num(scores, nan=np.nanmin(scores))
    if any(s.mark == "pruned" for s in sound):
        steps = np.array([s.contender.step or 0 for s in sound])
        scores = np.array([_places(steps, column) for column in scores.T]).T
    # `standings` has the diverged last.
    worst = np.full(seeds, scores.min() - (np.ptp(scores) or 1) / 10)
    return np.vstack([scores, *[worst] * (len(standings) - len(sound))])


def _places(steps: Floats, scores: Floats) -> Floats:
    _, level, counts = np.unique(
        np.c_[steps, scores], axis=0, return_inverse=True, return_counts=True
    )
    return (counts.cumsum() - counts / 2)[level.ravel()]


def _good(setting: Setting, factor: Factor, effect: Effect) -> str:
    if effect.share < _MATTERS or effect.low <= 0:
        return ""
    if not setting.is_numeric:
        good = [setting.shown(x) for x, ok in zip(setting.levels, effect.good, strict=True) if ok]
        return wording.some_of(good)
    bad = np.flatnonzero(~np.r_[False, effect.good, False]) - 1
    ends = int(bad[bad < effect.best].max()) + 1, int(bad[bad > effect.best].min()) - 1
    if factor.smooth:
        shown = [wording.number(setting.at(end / (importance.GRID - 1))) for end in ends]
    else:
        shown = [setting.shown(setting.levels[end]) for end in ends]
    return " to ".join(dict.fromkeys(shown))


def sentence(found: Sequence[Importance]) -> str:
    """For one method's settings."""
    where = f" for {found[0].method}" if found[0].method else ""
    mattered = [each for each in found if each.matters]
    if not mattered:
        return f"No setting{where} has an effect that stands out from the noise of these seeds."
    parts: list[str] = []
    for each in mattered[:_MOST_NAMED]:
        share = f"{each.share:.0%}" + " of the variation" * (not parts)
        share += f", {each.interval}" * bool(each.interval)
        parts.append(f"{each.setting} ({share}; good at {each.good})")
    if more := mattered[_MOST_NAMED:]:
        parts.append(f"{len(more)} more")
    idle = [each.setting for each in found if not each.matters]
    rest = f"; {wording.some_of(idle)} explained little of it" * bool(idle)
    return f"What mattered{where}: {wording.listed(parts)}{rest}."
