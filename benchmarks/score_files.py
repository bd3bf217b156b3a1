"""The memory and time that `qsweep compare` takes on a score file near its limit, and a tenth."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.command import cost_of
from benchmarks.table import Row, show


def _write(path: Path, methods: int, envs: int, seeds: int, steps: int) -> None:
    rng = np.random.default_rng(0)
    with path.open("w") as file:
        file.write("method,env,seed,score" + ",step" * (steps > 1) + "\n")
        for method, env, step in np.ndindex(methods, envs, steps):
            end = f",{step}000\n" if steps > 1 else "\n"
            scores = enumerate(rng.normal(500 + method, 100, seeds).tolist())
            file.writelines(f"M{method},Env{env}-v0,{i},{x:.2f}{end}" for i, x in scores)


def measure() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "scores.csv")
        for shape in ((2, 10, 10_000, 1), (2, 10, 95_000, 1), (5, 26, 10, 1300)):
            _write(path, *shape)
            cost = cost_of("compare", path, "--json", cwd=folder)
            what = "{} methods × {} envs × {:,} seeds × {:,} steps".format(*shape)
            size = f"{path.stat().st_size / 1e6:.0f} MB"
            yield Row(
                f"compare, {size}: {what}",
                f"{cost.peak_bytes / 1e6:.0f} MB, {cost.cpu_s:.0f} CPU-s",
            )


if __name__ == "__main__":
    show(measure())
