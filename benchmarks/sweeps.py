"""What a sweep costs around its learning, and how that grows. Run it on an idle machine.

Each run is tune_configs/step_sizes.yaml with changes.
"""

import argparse
import itertools
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from benchmarks.command import Cost, cost_of
from benchmarks.table import Row, show
from qsweep.shipped import shipped
from qsweep.spec.planning.plan import plan_sweep
from qsweep.store.folder import SweepFolder

SWEEP = shipped("tune_configs") / "step_sizes.yaml"
MANY = 500
REPEATS = 3


def _run(
    folder: str, name: str, *overrides: str, checkout: Path | None = None
) -> tuple[Cost, float]:
    """The sweep with changes: its cost, and the CPU time of its learning."""
    settings = [word for each in (f"name={name}", *overrides) for word in ("--set", each)]
    cost = cost_of("run", SWEEP, *settings, cwd=folder, checkout=checkout)
    trials = SweepFolder.open(f"{folder}/qsweep-runs", name).read().trials
    return cost, sum(trial.train_seconds for trial in trials)


def _grid(key: str, count: int) -> str:
    return f"config.{key}={{grid_search: {[(i + 1) / count for i in range(count)]}}}"


def _growth(folder: str, name: str, run: Cost) -> list[Cost]:
    return [run, *(cost_of(command, name, cwd=folder) for command in ("results", "report"))]


def _plain(checkouts: list[Path | None]) -> list[tuple[Cost, float]]:
    """For each, the run with the median overhead. They take turns, and each run has a new store."""
    runs: list[list[tuple[Cost, float]]] = [[] for _ in checkouts]
    for _, (own, checkout) in itertools.product(range(REPEATS), zip(runs, checkouts, strict=True)):
        with tempfile.TemporaryDirectory() as folder:
            own.append(_run(folder, "plain", checkout=checkout))
    return [sorted(own, key=_overhead)[REPEATS // 2] for own in runs]


def _overhead(run: tuple[Cost, float]) -> float:
    return run[0].cpu_s - run[1]


def _in_parts(run: tuple[Cost, float]) -> str:
    parts = run[0].cpu_s_by_part - Counter({"the workers": run[1]})
    shares = ", ".join(f"{part} {seconds:.1f}" for part, seconds in parts.most_common())
    return f"{_overhead(run):.1f}: {shares}"


def measure(against: Path | None = None) -> Iterator[Row]:
    spec = plan_sweep(SWEEP).spec
    ours, *others = _plain([None, against] if against else [None])
    cost, learning = ours
    yield Row("As it is", f"{cost.wall_s:.0f} s, with {learning:.1f} CPU-s of learning")
    peer = (_in_parts(others[0]), _overhead(ours) / _overhead(others[0])) if others else ()
    yield Row("As it is: CPU-s that are not learning", _in_parts(ours), *peer)

    with tempfile.TemporaryDirectory() as folder:
        # Each further CPU-second of learning takes half a second on two cores.
        steps = round(spec.steps * (1 + 2 * max(0, 60 - cost.wall_s) / learning))
        cost, learning = _run(folder, "minute", f"steps={steps}")
        share = f"{learning / cost.cpu_s:.0%} of {cost.cpu_s:.0f} CPU-s, in {cost.wall_s:.0f} s"
        yield Row("A minute-long sweep: the share that goes to learning", share)

        grid = _grid("step_size", MANY // len(spec.env))
        cost, learning = _run(folder, "many", "steps=1e4", grid)
        each = f"{cost.wall_s / MANY:.2f} s, {(cost.cpu_s - learning) / MANY:.2f} CPU-s"
        yield Row(f"{MANY} trials of 32 seeds: all but the learning, for each trial", each)
        sizes = cost.driver_bytes
        early, late = sizes[len(sizes) // 4] / 1e6, sizes[-2] / 1e6
        yield Row(
            f"{MANY} trials: the driver's three processes, a quarter in and at the end",
            f"{early:.0f} MB, {late:.0f} MB",
        )

        # From a tenth of its steps, where what is not learning shows the most.
        tenth = f"steps={spec.steps // 10}"
        base = _growth(folder, "base", _run(folder, "base", tenth)[0])
        for name, changes in {
            "trials": [tenth, _grid("epsilon", 10)],
            "seeds": [tenth, f"seeds={10 * len(spec.seeds)}"],
            "steps": [],
        }.items():
            grown = _growth(folder, name, _run(folder, name, *changes)[0])
            pairs = list(zip(grown, base, strict=True))
            time = ", ".join(f"{a.cpu_s / b.cpu_s:.1f}×" for a, b in pairs)
            memory = ", ".join(f"{a.peak_bytes / b.peak_bytes:.1f}×" for a, b in pairs)
            work = f"Ten times the {name}: `run`, `results`, `report`"
            yield Row(work, f"CPU time {time}; memory {memory}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--short", action="store_true", help="only the sweep as it is")
    parser.add_argument("--against", type=Path, help="a checkout of another version of qsweep")
    arguments = parser.parse_args()
    if arguments.against and not (arguments.against / "platform/qsweep").is_dir():
        parser.error(f"{arguments.against} is no checkout of qsweep")
    rows = measure(arguments.against and arguments.against.resolve())
    show(itertools.islice(rows, 2 if arguments.short else None))
