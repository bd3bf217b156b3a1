"""How often a verdict is wrong on scores that are equal or misleading, and on real ones.

    python -m benchmarks.verdicts [SCORES.csv]

The file, if given, has many runs of two methods on each env, as `compare` reads them.
"""

import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

from benchmarks.racing import Unguarded, race
from benchmarks.selection import single_look, winner_of
from benchmarks.table import Row, show
from qsweep.stats.estimates import Floats
from qsweep.stats.samples import Aggregate, Sample


@dataclass(frozen=True)
class Entrant:
    draw: Callable[[np.random.Generator, int], Floats]
    mean: float

    @cached_property
    def iqm(self) -> float:
        return float(stats.trim_mean(self.draw(np.random.default_rng(0), 2_000_000), 0.25))


def normal(mean: float, sd: float) -> Entrant:
    return Entrant(lambda rng, n: rng.normal(mean, sd, n), mean)


def lognormal(sigma: float) -> Entrant:
    return Entrant(lambda rng, n: 100 * rng.lognormal(-(sigma**2) / 2, sigma, n), 100)


def sometimes(rate: float, rare: float, usual: float = 500) -> Entrant:
    def draw(rng: np.random.Generator, n: int) -> Floats:
        return np.where(rng.random(n) < rate, rare, rng.normal(usual, 3, n))

    return Entrant(draw, rate * rare + (1 - rate) * usual)


@dataclass(frozen=True)
class Field:
    odd: Entrant
    steady: Entrant  # each of the others
    within: float | None = None

    def draw(self, rng: np.random.Generator, entrants: int, seeds: int) -> Floats:
        return np.array([each.draw(rng, seeds) for each in self._all(entrants)])

    def lead(self, chosen: int, entrants: int, aggregate: Aggregate) -> float:
        """How far it is truly ahead of the best of the others."""
        truths = [getattr(each, aggregate) for each in self._all(entrants)]
        return round(truths.pop(chosen) - max(truths), 6)

    def _all(self, entrants: int) -> list[Entrant]:
        return [self.odd] + [self.steady] * (entrants - 1)


_PLAIN = normal(100, 20)
FIELDS = {
    "Equal and normal": Field(_PLAIN, _PLAIN),
    **{
        f"Equal means; one fails in {rate:.0%}": Field(
            sometimes(rate, 0), normal(500 * (1 - rate), 3)
        )
        for rate in (0.2, 0.1, 0.05, 0.02)
    },
    "Equal means; one is lognormal": Field(lognormal(1), normal(100, 60)),
    "One fails in 10% and is 40 worse; within 30": Field(sometimes(0.1, 0), normal(490, 3), 30),
    "500 in a quarter and else 10, against 60": Field(sometimes(0.25, 500, 10), normal(60, 10)),
    "Equal IQMs; one fails in 35%": Field(sometimes(0.35, 0), normal(400, 3)),
    "Equal means; lognormal against a far steadier one": Field(lognormal(1), _PLAIN),
}


def wrong_looks(
    field: Field, entrants: int, aggregate: Aggregate, seeds: int, repeats: int
) -> list[bool]:
    """For each look that names a wrong winner, whether the odd entrant had shown a high score."""
    rng, wrong = np.random.default_rng(0), []
    for _ in range(repeats):
        scores = field.draw(rng, entrants, seeds)
        winner = winner_of(single_look(scores, aggregate))
        if winner and field.lead(int(winner), entrants, aggregate) <= 0:
            wrong.append(bool(scores[0].max() > scores[1:].max()))
    return wrong


def wrong_races(
    field: Field,
    entrants: int,
    aggregate: Aggregate,
    repeats: int,
    most: int = 640,
    kind: type[Sample] = Sample,
) -> list[bool]:
    """Likewise, with a false "close enough". Each race follows a search on 5 seeds."""
    rng, wrong = np.random.default_rng(0), []
    for _ in range(repeats):
        scores = field.draw(rng, entrants, 5 + most)
        searched, fresh = scores[:, :5], scores[:, 5:]
        end = race(fresh, field.within, [most], searched=searched, aggregate=aggregate, kind=kind)
        lead, ran = field.lead(end.leader, entrants, aggregate), scores[:, : 5 + end.seeds]
        if {"winner": lead <= 0, "within": -lead > (field.within or 0)}.get(end.outcome):
            wrong.append(bool(ran[0].max() > ran[1:].max()))
    return wrong


def contradictions(path: Path, aggregate: Aggregate, repeats: int) -> pd.DataFrame:
    """By env: how often 5 seeds name a winner, and one that all the runs rank second."""
    rng, found = np.random.default_rng(0), {}
    for env, rows in pd.read_csv(path).groupby("env"):
        runs = [own.to_numpy() for _, own in rows.groupby("method").score]
        best = str(np.argmax([stats.trim_mean(own, 0.25 * (aggregate == "iqm")) for own in runs]))
        draws = (np.array([rng.choice(own, 5, False) for own in runs]) for _ in range(repeats))
        winners = [winner_of(single_look(draw, aggregate, str(env))) for draw in draws]
        found[env] = [
            np.mean([w is not None for w in winners]),
            np.mean([w not in (None, best) for w in winners]),
        ]
    return pd.DataFrame(found, index=["named", "wrong"]).T


def _rate(wrong: list[bool], repeats: int) -> str:
    shown = f" ({sum(wrong) / repeats:.1%} after a high score)" * (len(wrong) > 0.05 * repeats)
    return f"{len(wrong) / repeats:.1%}{shown}"


def measure() -> Iterator[Row]:
    for name, field in FIELDS.items():
        for entrants, repeats, raced in ((2, 2000, 1000), (20, 200, 100)):
            for aggregate in ("mean", "iqm"):
                looks = (wrong_looks(field, entrants, aggregate, n, repeats) for n in (5, 10, 30))
                rates = [_rate(wrong, repeats) for wrong in looks]
                races = _rate(wrong_races(field, entrants, aggregate, raced), raced)
                peer = ""
                if entrants == 2 and aggregate == "mean":
                    plain = wrong_races(field, 2, aggregate, 500, kind=Unguarded)
                    peer = f"races by the t test alone: {len(plain) / 500:.0%}"
                outcome = f"5, 10 and 30 seeds: {', '.join(rates)}; races: {races}"
                yield Row(f"{name}; {entrants} entrants, by {aggregate}", outcome, peer)


def measure_real(path: Path) -> Iterator[Row]:
    for aggregate in ("mean", "iqm"):
        found = contradictions(path, aggregate, 400)
        outcome = (
            f"a winner {found.named.mean():.1%}, the wrong one {found.wrong.mean():.2%}; "
            f"at most {found.wrong.max():.1%}, on {found.wrong.idxmax()}"
        )
        yield Row(f"5 real seeds on one env, by {aggregate}", outcome)


if __name__ == "__main__":
    show(measure_real(Path(sys.argv[1])) if sys.argv[1:] else measure())
