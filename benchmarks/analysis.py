"""The leaderboard and the report at 24 trials of 32 seeds, and at ten and a hundred times that."""

import time
import tracemalloc
from collections.abc import Iterator

import numpy as np

from benchmarks.table import Row, show
from qsweep.ranking.leaderboard import leaderboard
from qsweep.report.sections import report_page
from qsweep.spec.file.model import SweepSpec
from qsweep.spec.trial import Trial
from qsweep.store.record import SweepRecord, TrialRecord
from qsweep_algos.metrics import Q_ERROR, REGRET, RETURN, TRAIN_RETURN

METRICS = {"q_error": Q_ERROR, "regret": REGRET, "return": RETURN, "train_return": TRAIN_RETURN}


def _record(configurations: int = 12, seeds: int = 32, points: int = 20) -> SweepRecord:
    """Made-up scores in the shape of step_sizes.yaml's: analysis takes as long on them."""
    rng = np.random.default_rng(0)
    steps = np.geomspace(1e4, 2e6, points).round().astype(np.int64)
    objective = {"metric": "q_error", "mode": "min"}
    document = {"name": "bench", "algorithm": "TabularQ", "env": ["A-v0", "B-v0"]}
    document |= {"seeds": seeds, "steps": int(steps[-1]), "objective": objective}
    spec, trials = SweepSpec.model_validate(document), []
    for index, power in enumerate(np.linspace(0.5, 1, configurations).tolist()):
        swept = {"power": power}
        for env in spec.env:
            trial = Trial(
                id=f"{index}-{env.id}",
                config_id=f"c{index:03}",
                label=f"power={power:.4g}",
                algorithm="TabularQ",
                env=env,
                seeds=spec.seeds,
                config=swept,
                resolved=swept,
                swept=swept,
            )
            trend = steps[:, None] ** (-power / 2)
            values = {name: trend * rng.lognormal(0, 0.3, (points, seeds)) for name in METRICS}
            values["diverged"] = np.zeros((points, seeds))
            trials.append(TrialRecord(trial, "finished", steps, values))
    return SweepRecord("", spec, document, "", "", steps.tolist(), METRICS, {}, "finished", trials)


def _analyse(record: SweepRecord) -> None:
    board = leaderboard(record)
    board.frame.to_csv()
    report_page(record, board).html()


def measure() -> Iterator[Row]:
    _analyse(_record(2, 2, 2))  # Fonts load once.
    for name, size in {
        "24 trials of 32 seeds": {},
        "10 times its trials": {"configurations": 120},
        "100 times its trials": {"configurations": 1200},
        "10 times its seeds": {"seeds": 320},
        "10 times its evaluation points": {"points": 200},
    }.items():
        record, start = _record(**size), time.process_time()
        _analyse(record)
        seconds = time.process_time() - start
        tracemalloc.start()
        _analyse(record)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        yield Row(f"Leaderboard and report, {name}", f"{seconds:.1f} CPU-s, {peak / 1e6:.0f} MB")


if __name__ == "__main__":
    show(measure())
