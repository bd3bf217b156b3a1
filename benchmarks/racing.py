"""What a race costs, and how often it is right, by simulation on normal scores."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from benchmarks.selection import single_look
from benchmarks.table import Row, show
from qsweep.ranking.verdict.advice import rivals_seen
from qsweep.stats import racing
from qsweep.stats.estimates import Floats
from qsweep.stats.samples import Aggregate, Sample

ABOVE_FLOOR = 5  # where normal scores lie, in standard deviations above a failure's 0


class Unguarded(Sample):
    """For a race by the t test alone, to show what the guard costs and what it prevents."""

    def fall(self, level: float, unseen: float) -> float:
        return 0

    rise = fall


@dataclass(frozen=True)
class Result:
    outcome: racing.Outcome
    survivors: list[int]
    leader: int
    runs: int
    seeds: int


def race(
    scores: Floats,
    within: float | None = None,
    limits: Sequence[int] = (640,),
    *,
    searched: ArrayLike = (),
    aggregate: Aggregate = "mean",
    kind: type[Sample] = Sample,
) -> Result:
    """`scores` is (entrants, seeds), and `searched` the runs that went before.

    `max_seeds` is raised to the next of `limits` whenever the race ends undecided. As in a sweep,
    all rounds are judged anew when a run has moved the floor or the ceiling.
    """
    rounds, ran = [racing.FIRST_SEEDS], np.full(len(scores), racing.FIRST_SEEDS)
    limit, *later = limits
    while True:
        seen = np.r_[scores[np.arange(scores.shape[1]) < ran[:, None]], np.ravel(searched)]
        ends, left = np.array([[min(0, seen.min())], [seen.max()]]), np.arange(len(scores))
        for number, seeds in enumerate(rounds, 1):
            if len(left) == 1 or (ran[left] < seeds).any():
                break
            field = [kind(scores[i, :seeds, None], *ends, aggregate) for i in left]
            look = racing.judge(field, racing.level_of(number, len(scores)))
            leader, left, judged = left[look.leader], left[~look.dropped], seeds
        if len(left) > 1 and judged < rounds[-1]:  # Some are back, and make up a round.
            ran[left] = ran[left].clip(seeds)
            continue
        outcome = racing.outcome(len(left), look.bound, within, judged >= limit)
        if outcome == "undecided" and later:
            outcome, limit = None, later.pop(0)
        if outcome:
            return Result(outcome, left.tolist(), int(leader), int(ran.sum()), judged)
        rounds.append(racing.next_seeds(judged, limit))
        ran[left] = rounds[-1]


def races(
    means: Sequence[float],
    repeats: int,
    within: float | None = None,
    limits: Sequence[int] = (640,),
    kind: type[Sample] = Sample,
) -> list[Result]:
    """Of normal scores with a standard deviation of 1. A mean of 0 lies at `ABOVE_FLOOR`."""
    rng, centres = np.random.default_rng(0), np.c_[means] + ABOVE_FLOOR
    draws = (rng.normal(centres, 1, (len(means), 5 + limits[-1])) for _ in range(repeats))
    return [race(x[:, 5:], within, limits, searched=x[:, :5], kind=kind) for x in draws]


def share(results: Sequence[Result], test: Callable[[Result], bool]) -> float:
    return float(np.mean([test(result) for result in results]))


def has_winner(result: Result) -> bool:
    return result.outcome == "winner"


def first_wins(result: Result) -> bool:
    return result.survivors == [0]


def first_is_dropped(result: Result) -> bool:
    return 0 not in result.survivors


def worse_is_within(result: Result) -> bool:
    return result.outcome == "within" and result.leader != 0


def forecast_coverage(means: Sequence[float], repeats: int) -> float:
    """How often a race's cost lies in the range that was forecast from 5 other seeds."""
    rng, centres, inside = np.random.default_rng(0), np.c_[means] + ABOVE_FLOOR, 0
    for _ in range(repeats):
        search = rng.normal(centres, 1, (len(means), 5))
        seen = rivals_seen(single_look(search).pairs("tied", "behind"))
        cost = racing.forecast(seen, within=0.7, seeds=range(5, 10_000))
        limit = 2 * cost.seeds[1]
        scores = rng.normal(centres, 1, (len(means), limit))
        inside += cost.runs[0] <= race(scores, 0.7, [limit], searched=search).runs <= cost.runs[1]
    return inside / repeats


RAISED = (*range(5, 15), *range(40, 641, 120))  # by one seed at a time, and then by 120


def _cost(name: str, means: Sequence[float], within: float | None, repeats: int) -> Row:
    found, plain = (races(means, repeats, within, kind=kind) for kind in (Sample, Unguarded))
    right = share(found, (lambda r: r.outcome == "within") if within else first_wins)
    runs, fewer = (np.mean([result.runs for result in each]) for each in (found, plain))
    peer = f"the t test alone: {fewer:,.0f} runs"
    return Row(name, f"right {right:.1%}, in {runs:,.0f} runs", peer, runs / fewer)


def measure() -> Iterator[Row]:
    yield _cost("2 equals, within 0.5 SD", [0, 0], 0.5, 2000)
    for gap in (0.5, 1, 2):
        yield _cost(f"A gap of {gap} SD", [gap, 0], None, 2000)
    yield _cost("One of 20 raised by 1 SD", [1] + [0] * 19, None, 500)
    yield _cost("12 that lie 0.5 SD apart", 2.75 - np.arange(12) / 2, None, 500)
    often = share(races([0, 0], 1000, limits=RAISED), has_winner)
    yield Row(f"2 equals, with max_seeds raised {len(RAISED) - 1} times", f"a winner {often:.1%}")
    dropped = share(races([0.01] + [0] * 19, 500), first_is_dropped)
    yield Row("One of 20 raised by 0.01 SD", f"dropped {dropped:.1%}")
    wrong = share(races([0.51, 0], 4000, within=0.5), worse_is_within)
    yield Row("A gap of 0.51 SD, within 0.5", f"the worse one ends as the leader {wrong:.2%}")
    for name, means in (
        ("2 equals", [0.0, 0]),
        ("a gap of 1", [1.0, 0]),
        ("12 apart", np.arange(12) / 2),
    ):
        yield Row(f"The advised cost, {name}", f"holds {forecast_coverage(list(means), 300):.0%}")


if __name__ == "__main__":
    show(measure())
