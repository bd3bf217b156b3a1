"""Whole sweeps of made-up scores: equal methods, and settings of known weight."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import optuna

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
    return TrialRecord(trial, "finished", np.array([2]), values)


def _record(trials: list[TrialRecord], **keys: Any) -> SweepRecord:
    document = {"name": "made-up", "algorithm": "TabularQ", "env": _ENV.id, "steps": 2, **keys}
    spec = SweepSpec.model_validate({**document, "objective": {"metric": "return", "mode": "max"}})
    return SweepRecord(
        "", spec, document, "", "", [1, 2], {"return": RETURN}, {}, "finished", trials
    )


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


def _true_means(points: Floats, spreads: Sequence[float]) -> Floats:
    """A slope in a, a hump in b and a step in c, with the variances of `SHARES`."""
    a, b, c = points[:, 0], -((points[:, 1] - 0.5) ** 2), points[:, 2] > 0.5
    return np.sqrt([0.6, 0.3, 0.1]) / spreads @ np.array([a, b, c])


def _searched(search: str, rng: np.random.Generator, noise: float) -> tuple[Floats, Floats, Floats]:
    """The configurations, their true means, and the luck of each one's 5 seeds."""
    if search == "grid":
        axes = np.meshgrid(*[np.linspace(0, 1, 4)] * 2, [0.25, 0.75], np.linspace(0, 1, 3))
        points = np.array([axis.ravel() for axis in axes]).T
        spreads = points[:, 0].std(), ((points[:, 1] - 0.5) ** 2).std(), 0.5
        return points, _true_means(points, spreads), rng.normal(0, noise, (len(points), 5))
    points, luck = rng.random((40, 4)), rng.normal(0, noise, (40, 5))
    spreads = 12**-0.5, 180**-0.5, 0.5
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    sampler = optuna.samplers.TPESampler(seed=int(rng.integers(2**31)))
    study = optuna.create_study(direction="maximize", sampler=sampler)
    for point, own in zip(points, luck, strict=True) if search == "optuna" else ():
        asked = study.ask()
        point[[0, 1, 3]] = [asked.suggest_float(name, 0, 1) for name in ("a", "b", "idle")]
        point[2] = asked.suggest_categorical("c", (0.25, 0.75))
        study.tell(asked, _true_means(point[None], spreads)[0] + own.mean())
    return points, _true_means(points, spreads), luck


def importances(
    search: str, rng: np.random.Generator, noise: float = 0.5, *, asha: bool = False
) -> Floats:
    """The share and the ends of its interval, for each of `SHARES`.

    `asha` prunes those outside the best third so far halfway, when scores are lower and closer.
    """
    points, means, luck = _searched(search, rng, noise)
    scores = means[:, None] + luck
    early = (means[:, None] + rng.normal(0, noise, luck.shape)) / 2 - 3
    seen, trials = early.mean(axis=1), []
    for index, point in enumerate(points.tolist()):
        swept = dict(zip(SHARES, point, strict=True))
        draws = {} if search == "grid" else {key: swept[key] for key in ("a", "b", "idle")}
        settings = swept | {"c": "on" if swept["c"] > 0.5 else "off"}
        trial = _trial(f"c{index}", scores[index], swept=settings, draws=draws)
        is_pruned = asha and seen[index] < np.quantile(seen[: index + 1], 2 / 3)
        curves = np.array([early[index], scores[index]])[: 2 - is_pruned]
        trial.steps = np.arange(len(curves)) + 1
        trial.status = "pruned" if is_pruned else "finished"
        trial.values = {"return": curves, "diverged": np.zeros_like(curves)}
        trials.append(trial)
    config = {key: {"uniform": [0, 1]} for key in draws}
    frame = leaderboard(_record(trials, search=search, config=config)).importance_frame
    return frame.set_index("setting").loc[[*SHARES]].to_numpy()


def covered(found: Floats) -> Floats:
    """For each setting, how often its interval holds its share. `found` is of many sweeps."""
    truth = np.array([*SHARES.values()])
    return ((found[..., 1] <= truth) & (truth <= found[..., 2])).mean(axis=0)


def measure() -> Iterator[Row]:
    named, flattered = equal_methods(4000)
    peer = f"on the search's seeds the tuned one leads {flattered:.0%}"
    yield Row("Equal methods, tuned over 20 and over 1", f"a winner {named:.1%}", peer)
    rng = np.random.default_rng(0)
    for asha, search in itertools.product((False, True), ("grid", "random", "optuna")):
        found = np.array([importances(search, rng, asha=asha) for _ in range(200)])
        errors = np.abs(found[..., 0] - [*SHARES.values()])
        outcome = (
            f"all within 0.1 in {np.mean(errors.max(axis=1) <= 0.1):.1%}; mean error "
            f"{errors[:, :3].mean():.3f}; the idle setting at most {errors[:, 3].max():.3f}; "
            f"intervals {np.diff(found[:, :3, 1:]).mean():.2f} wide hold {covered(found).round(3)}"
        )
        yield Row(f"Importances of an additive score, {search}{' under ASHA' * asha}", outcome)


if __name__ == "__main__":
    show(measure())
