"""How often a race against a baseline is wrong, by simulation of six methods beside it."""

from collections.abc import Callable, Iterator

import numpy as np

from benchmarks.table import Row, show
from qsweep.ranking.scores.baseline import against
from qsweep.ranking.scores.contenders import Contender, Runs
from qsweep.ranking.scores.scale import Scale
from qsweep.ranking.scores.standings import Standing
from qsweep.stats import racing
from qsweep.stats.estimates import Floats

Draw = Callable[[np.random.Generator, int], Floats]
METHODS = 6


def race(scores: Floats, within: float | None = None) -> list[tuple[str, int]]:
    """Each method's outcome and seeds. `scores` is (entrants, seeds), with the baseline first.

    A failure would score 0, as a random policy does.
    """
    scale, found = Scale("none", ("env",), 1, bounds={"env": (0, np.nan)}), {}
    left, seeds, look = list(range(1, len(scores))), racing.FIRST_SEEDS, 1
    while left:
        ran = {i: _contender(scores[i, :seeds]) for i in (0, *left)}
        scale = scale.spanning([*ran.values()])
        baseline, level = Standing(ran[0], scale), racing.level_of(look, len(scores)) / 2
        for i in list(left):
            rare = racing.guard_level(len(scores))
            judged = against(Standing(ran[i], scale), baseline, level, rare, within)
            if judged.is_final or seeds == scores.shape[1]:
                found[i] = judged.outcome, seeds
                left.remove(i)
        seeds, look = racing.next_seeds(seeds, scores.shape[1]), look + 1
    return [found[i] for i in sorted(found)]


def _contender(scores: Floats) -> Contender:
    runs = Runs(tuple(range(len(scores))), scores, np.zeros(len(scores), bool))
    return Contender("", "", {"env": runs})


def normal(mean: float) -> Draw:
    return lambda rng, seeds: rng.normal(mean, 1, seeds)


def failing(share: float) -> Draw:
    """With a mean of 5."""
    return lambda rng, seeds: rng.normal(5 / (1 - share), 0.1, seeds) * (rng.random(seeds) > share)


def outcomes(
    baseline: Draw, method: Draw, repeats: int, seeds: int = 160, within: float | None = None
) -> list[set[str]]:
    """Of each race."""
    rng, draws = np.random.default_rng(0), [baseline, *[method] * METHODS]
    fields = (np.array([draw(rng, seeds) for draw in draws]) for _ in range(repeats))
    return [{outcome for outcome, _ in race(scores, within)} for scores in fields]


def false_differences(baseline: Draw, method: Draw, repeats: int, seeds: int = 160) -> float:
    found = outcomes(baseline, method, repeats, seeds)
    return float(np.mean([bool(each & {"better", "worse"}) for each in found]))


def measure(repeats: int = 1_000) -> Iterator[Row]:
    fields = {
        "all normal": (normal(5), normal(5)),
        "all normal, and no better than a failure": (normal(0), normal(0)),
        "a tenth of the methods' runs fail": (normal(5), failing(0.1)),
        "a tenth of the baseline's runs fail": (failing(0.1), normal(5)),
    }
    for name, field in fields.items():
        wrong = false_differences(*field, repeats)
        yield Row(f"Equal means, {name}: any is called better or worse", f"{wrong:.1%}")
    found = outcomes(normal(5), normal(4.4), repeats, within=0.5)
    wrong = np.mean([bool(each & {"better", "within"}) for each in found])
    yield Row("All 0.6 worse, with a margin of 0.5: any is called otherwise", f"{wrong:.1%}")


if __name__ == "__main__":
    show(measure())
