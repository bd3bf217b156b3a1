"""Whole sweeps of made-up scores: equal methods, and settings of known weight."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from benchmarks.table import Row, show
from qsweep.ranking.leaderboard import leaderboard
from qsweep.ranking.verdict.search import RankedSearch
from qsweep.spec.file.model import SweepSpec
from qsweep.spec.trial import Trial
from qsweep.stats.estimates import Floats
from qsweep.store.record import SweepRecord, TrialRecord
from qsweep_algos.envs.spec import EnvSpec
from qsweep_algos.metrics import RETURN

_ENV = EnvSpec(id="E-v0")
SHARES = {"a": 0.6, "b": 0.3, "c": 0.1, "idle": 0.0}


def _trial(name: str, scores: Floats, first_seed: int = 0, **keys: Any) -> TrialRecord:
    seeds = tuple(range(first_seed, first_seed + len(scores)))
    keys = {"swept": {}, "config": {}, "resolved": {}, "algorithm": "TabularQ"} | keys
    trial = Trial(id=name, config_id=name, label=name, env=_ENV, seeds=seeds, **keys)
    values = {"return": scores[None], "diverged": np.zeros((1, len(scores)))}
    return TrialRecord(trial, "finished", np.array([1]), values)


def _record(trials: list[TrialRecord], **keys: Any) -> SweepRecord:
    document = {"name": "made-up", "algorithm": "TabularQ", "env": _ENV.id, "steps": 1, **keys}
    spec = SweepSpec.model_validate({**document, "objective": {"metric": "return", "mode": "max"}})
    return SweepRecord("", spec, document, "", "", [1], {"return": RETURN}, {}, "finished", trials)


def equal_methods(repeats: int, seeds: int = 5) -> tuple[float, float]:
    """One is tuned over 20 configurations and one over 1. How often there is a winner, and how
    often the search's own seeds put the tuned one ahead.
    """
    rng, owners = np.random.default_rng(0), ["tuned"] * 20 + ["plain"]
    named = flattered = 0
    for _ in range(repeats):
        trials = [_trial(f"c{i}", rng.normal(size=seeds), method=m) for i, m in enumerate(owners)]
        record = _record(trials, methods={"tuned": {}, "plain": {}})
        search = RankedSearch(record)
        flattered += search.candidates[0].contender.name != "c20"
        for name in search.to_confirm:
            method = owners[int(name[1:])]
            trials.append(_trial(name, rng.normal(size=seeds), 100, method=method, phase="confirm"))
        named += leaderboard(record).winner is not None
    return named / repeats, flattered / repeats


def importances(search: str, rng: np.random.Generator, noise: float = 0.5) -> Mapping[str, float]:
    """The score is a slope in a, a hump in b and a step in c, with the variances of `SHARES`."""
    if search == "grid":
        axes = np.meshgrid(*[np.linspace(0, 1, 4)] * 2, [0.25, 0.75], np.linspace(0, 1, 3))
        points = np.array([axis.ravel() for axis in axes]).T
    else:
        points = rng.random((40, 4))
        if search == "optuna":  # After ten at random, they crowd around the best values.
            points[10:, :2] = rng.beta([4, 6], [1.2, 6], (30, 2))
    a, b, c = points[:, 0], -((points[:, 1] - 0.5) ** 2), points[:, 2] > 0.5
    spreads = (a.std(), b.std(), 0.5) if search == "grid" else (12**-0.5, 180**-0.5, 0.5)
    means = np.sqrt([0.6, 0.3, 0.1]) / spreads @ np.array([a, b, c])
    trials = []
    for index, (point, mean) in enumerate(zip(points.tolist(), means, strict=True)):
        swept = dict(zip(SHARES, point, strict=True))
        draws = {} if search == "grid" else {key: swept[key] for key in ("a", "b", "idle")}
        settings = swept | {"c": "on" if swept["c"] > 0.5 else "off"}
        trials.append(_trial(f"c{index}", rng.normal(mean, noise, 5), swept=settings, draws=draws))
    frame = leaderboard(_record(trials, search=search)).importance_frame
    return dict(zip(frame.setting, frame.importance, strict=True))


def measure() -> Iterator[Row]:
    named, flattered = equal_methods(4000)
    peer = f"on the search's seeds the tuned one leads {flattered:.0%}"
    yield Row("Equal methods, tuned over 20 and over 1", f"a winner {named:.1%}", peer)
    rng = np.random.default_rng(0)
    for search in ("grid", "random", "optuna"):
        found = [importances(search, rng) for _ in range(200)]
        errors = np.abs([[each[name] - SHARES[name] for name in SHARES] for each in found])
        outcome = (
            f"all within 0.1 in {np.mean(errors.max(axis=1) <= 0.1):.1%}; mean error "
            f"{errors[:, :3].mean():.3f}; the idle setting at most {errors[:, 3].max():.3f}"
        )
        yield Row(f"Importances of an additive score, {search}", outcome)


if __name__ == "__main__":
    show(measure())
