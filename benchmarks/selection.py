"""How often the statistics are right, by simulation on scores whose truth is known."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from benchmarks.table import Row, show
from qsweep.ranking.scores.contenders import Contender, Runs
from qsweep.ranking.scores.ranking import Ranking, rank
from qsweep.ranking.scores.scale import scale_for
from qsweep.ranking.verdict.gate import verdict_on
from qsweep.spec.file.model import Objective
from qsweep.stats import estimates
from qsweep.stats.estimates import Estimate, Floats
from qsweep.stats.samples import Aggregate

Draw = Callable[[np.random.Generator], Floats]


def coverage(statistic: Callable[[Floats], Estimate], draw: Draw, repeats: int) -> float:
    """The share of intervals that hold 0. `draw` gives (runs, tasks)."""
    rng = np.random.default_rng(0)
    intervals = np.array([statistic(draw(rng)).interval for _ in range(repeats)])
    return float(np.mean((intervals[:, 1] <= 0) & (intervals[:, 2] >= 0)))


def single_look(scores: Floats, aggregate: Aggregate = "mean", env: str = "env") -> Ranking:
    """Of configurations "0", "1", ..., from their scores as (configurations, seeds)."""
    seeds, healthy = tuple(range(scores.shape[1])), np.zeros(scores.shape[1], dtype=bool)
    runs = [{env: Runs(seeds, own, healthy)} for own in scores]
    contenders = [Contender(str(i), str(i), own) for i, own in enumerate(runs)]
    objective = Objective(metric="score", mode="max", aggregate=aggregate)
    return rank(contenders, scale_for(objective, [env], contenders))


def winner_of(ranking: Ranking) -> str | None:
    has_won = verdict_on(ranking, []).outcome == "winner"
    return ranking.standings[0].contender.name if has_won else None


def rankings(means: Sequence[float], seeds: int, repeats: int) -> Iterator[Ranking]:
    """Of normal scores, with a standard deviation of 1."""
    rng = np.random.default_rng(0)
    for _ in range(repeats):
        yield single_look(rng.normal(np.c_[means], 1, (len(means), seeds)))


def winners(means: Sequence[float], seeds: int, repeats: int) -> list[str | None]:
    return [winner_of(r) for r in rankings(means, seeds, repeats)]


def _plain_bootstrap_coverage(seeds: int, repeats: int) -> float:
    rng = np.random.default_rng(0)
    weights = rng.multinomial(seeds, np.full(seeds, 1 / seeds), size=1000) / seeds
    low, high = np.quantile(weights @ rng.normal(size=(seeds, repeats)), [0.025, 0.975], axis=0)
    return float(np.mean((low <= 0) & (high >= 0)))


def _suite(rng: np.random.Generator, seeds: int, envs: int, shared: float = 0) -> Floats:
    """Envs whose means lie evenly about 0. `shared` is a seed's correlation across them."""
    noise = shared**0.5 * rng.normal(size=(seeds, 1)) + (1 - shared) ** 0.5 * rng.normal(
        size=(seeds, envs)
    )
    return noise + np.linspace(-1, 1, envs)


def _coverage_rows() -> Iterator[Row]:
    cases: list[tuple[str, Draw, int, str]] = [
        (
            f"{seeds} normal seeds",
            lambda rng, seeds=seeds: rng.normal(size=(seeds, 1)),  # type: ignore[misc]
            5000,
            f"percentile bootstrap of the mean: {_plain_bootstrap_coverage(seeds, 5000):.1%}",
        )
        for seeds in (5, 10)
    ]
    cases += [
        ("3 seeds on 26 envs", lambda rng: _suite(rng, 3, 26), 2000, ""),
        ("5 seeds on 4 envs, correlated at 0.9", lambda rng: _suite(rng, 5, 4, 0.9), 2000, ""),
    ]
    for name, draw, repeats, peer in cases:
        mean = coverage(lambda scores: estimates.mean(scores, linked=True), draw, repeats)
        iqm = coverage(lambda scores: estimates.iqm(scores, linked=True), draw, repeats)
        yield Row(f"Coverage of 95% intervals, {name}", f"mean {mean:.1%}, IQM {iqm:.1%}", peer)
    skewed = coverage(estimates.mean, lambda rng: rng.lognormal(size=(5, 1)) - np.e**0.5, 5000)
    yield Row("Coverage of 95% intervals, 5 lognormal seeds", f"mean {skewed:.1%}")


def measure() -> Iterator[Row]:
    yield from _coverage_rows()
    for count, seeds, repeats in ((20, 5, 2000), (20, 10, 2000), (2, 5, 10_000)):
        found = [
            (winner_of(r) is not None, r.by_name["0"].mark == "behind")
            for r in rankings([0] * count, seeds, repeats)
        ]
        claimed, dropped = np.mean(found, axis=0)
        outcome = f"a winner {claimed:.1%}; a given one marked behind {dropped:.1%}"
        yield Row(f"{count} equal configurations, {seeds} seeds", outcome)
    for lift, seeds in ((3, 10), (3, 5), (1, 10)):
        named = winners([lift] + [0] * 19, seeds, 1000).count("0") / 1000
        yield Row(f"One of 20 raised by {lift} SD, {seeds} seeds", f"named the winner {named:.1%}")


if __name__ == "__main__":
    show(measure())
