"""How often a race is right and what it costs, by simulation on scores whose truth is known."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from benchmarks.table import Row, show
from qsweep.stats import racing
from qsweep.stats.estimates import Floats

Noise = Callable[[np.random.Generator, tuple[int, int]], Floats]  # as (entrants, seeds), mean 0


def normal(rng: np.random.Generator, shape: tuple[int, int]) -> Floats:
    return rng.normal(size=shape)


def lognormal(rng: np.random.Generator, shape: tuple[int, int]) -> Floats:
    return rng.lognormal(size=shape) - np.e**0.5


def one_lognormal(rng: np.random.Generator, shape: tuple[int, int]) -> Floats:
    """The first entrant is skewed and the others are not, so the skew does not cancel in pairs."""
    return np.vstack([lognormal(rng, (1, shape[1])), normal(rng, (shape[0] - 1, shape[1]))])


def coin(rng: np.random.Generator, shape: tuple[int, int]) -> Floats:
    """A run solves the task or does not."""
    return (rng.random(shape) < 0.5) - 0.5


def failing(everyone: bool) -> Noise:
    """500 ± 3, but 0 in a tenth of the seeds: the first entrant beside a steady 450, or all."""

    def noise(rng: np.random.Generator, shape: tuple[int, int]) -> Floats:
        falls = 50 - 500 * (rng.random(shape) < 0.1)
        falls[1:] *= everyone
        return falls + rng.normal(0, 3, shape)

    return noise


def last(noise: Noise) -> Noise:
    """With the odd entrant last."""
    return lambda rng, shape: noise(rng, shape)[::-1]


@dataclass(frozen=True)
class Result:
    outcome: racing.Outcome
    survivors: list[int]
    leader: int
    runs: int
    seeds: int


def race(scores: Floats, within: float | None = None, limits: Sequence[int] = (640,)) -> Result:
    """`max_seeds` is raised to the next of `limits` whenever the race ends undecided."""
    left, seeds, runs, look = np.arange(len(scores)), 0, 0, 0
    for limit in limits:
        outcome = None
        while outcome is None:
            before, look = seeds, look + 1
            seeds = racing.next_seeds(seeds, limit) if seeds else racing.FIRST_SEEDS
            runs += len(left) * (seeds - before)
            seen = racing.judge(scores[left, :seeds], racing.level_of(look, len(scores)))
            leader, left = left[seen.leader], left[~seen.dropped]
            outcome = seen.outcome(within, limit)
        if outcome != "undecided":
            break
    assert outcome
    return Result(outcome, left.tolist(), int(leader), runs, seeds)


def races(
    means: Sequence[float],
    repeats: int,
    noise: Noise = normal,
    within: float | None = None,
    limits: Sequence[int] = (640,),
) -> list[Result]:
    rng, shape = np.random.default_rng(0), (len(means), limits[-1])
    return [race(np.c_[means] + noise(rng, shape), within, limits) for _ in range(repeats)]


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
    rng, inside = np.random.default_rng(0), 0
    for _ in range(repeats):
        search = np.c_[means] + normal(rng, (len(means), 5))
        leader = search.mean(axis=1).argmax()
        differences = np.delete(search[leader] - search, leader, axis=0)
        gaps, spreads = differences.mean(axis=1), differences.std(axis=1, ddof=1)
        cost = racing.forecast(gaps, spreads, 5, within=0.7, seeds=range(5, 10_000))
        limit = 2 * cost.seeds[1]
        runs = race(np.c_[means] + normal(rng, (len(means), limit)), 0.7, [limit]).runs
        inside += cost.runs[0] <= runs <= cost.runs[1]
    return inside / repeats


RAISED = (*range(5, 40), *range(40, 641, 40))  # by one seed at a time, and then by 40


# With the standard deviation of the odd entrant's scores. The first entrant is the one raised.
NOT_NORMAL: dict[str, tuple[Noise, float]] = {
    "0 or 1": (coin, 0.5),
    "lognormal": (lognormal, 2.16),
    "the best lognormal, the others normal": (one_lognormal, 2.16),
    "a rival lognormal, the others normal": (last(one_lognormal), 2.16),
    "all fail in a tenth of seeds": (failing(everyone=True), 150),
    "the best fails in a tenth of seeds": (failing(everyone=False), 150),
    "a rival fails in a tenth of seeds": (last(failing(everyone=False)), 150),
}


def _not_normal(name: str, noise: Noise, unit: float) -> Row:
    rates = (
        share(races([0, 0], 2000, noise), has_winner),
        share(races([0] * 20, 300, noise), has_winner),
        share(races([0.01 * unit] + [0] * 19, 300, noise), first_is_dropped),
        share(races([0.51 * unit, 0], 2000, noise, within=0.5 * unit), worse_is_within),
    )
    outcome = "a winner of 2 {:.1%}, of 20 {:.1%}; the best dropped {:.1%}; a wrong within {:.1%}"
    return Row(f"Scores that are not normal: {name}", outcome.format(*rates))


def measure() -> Iterator[Row]:
    for count, repeats in ((2, 10_000), (20, 1000)):
        once = share(races([0] * count, repeats), has_winner)
        often = share(races([0] * count, repeats // 2, limits=RAISED), has_winner)
        outcome = f"a winner {once:.1%}; with max_seeds raised 50 times {often:.1%}"
        yield Row(f"A race of {count} equals, up to 640 seeds", outcome)
    dropped = share(races([0.01] + [0] * 19, 4000), first_is_dropped)
    yield Row("One of 20 raised by 0.01 SD", f"dropped {dropped:.1%}")
    wrong = share(races([0.51, 0], 10_000, within=0.5), worse_is_within)
    yield Row("A gap of 0.51 SD, within 0.5", f"the worse one ends as the leader {wrong:.2%}")
    for name, means, within in (
        ("2 equals, within 0.5", [0.0, 0], 0.5),
        ("A gap of 1 SD", [1.0, 0], None),
        ("One of 20 raised by 1 SD", [1.0] + [0] * 19, None),
        ("12 that lie 0.5 SD apart", [-0.5 * place for place in range(12)], None),
    ):
        found = races(means, 1000, within=within)
        right = share(found, (lambda r: r.outcome == "within") if within else first_wins)
        runs, seeds = np.mean([(result.runs, result.seeds) for result in found], axis=0)
        equal = seeds * len(means)
        yield Row(
            name,
            f"right {right:.1%}, in {runs:,.0f} runs",
            f"equal seeds: {equal:,.0f}",
            equal / runs,
        )
    yield from (_not_normal(name, *case) for name, case in NOT_NORMAL.items())
    for name, means in (
        ("2 equals", [0.0, 0]),
        ("a gap of 1", [1.0, 0]),
        ("12 apart", np.arange(12) / 2),
    ):
        yield Row(f"The advised cost, {name}", f"holds {forecast_coverage(list(means), 500):.0%}")


if __name__ == "__main__":
    show(measure())
