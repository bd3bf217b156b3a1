"""Holds three unlike sweeps' true cost to the range that `qsweep check --time` gives.

Each takes about two core-minutes. On a busy machine, --cpu-only leaves out the time by the clock.
"""

import argparse
import json
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import qsweep
from benchmarks.command import cost_of
from benchmarks.table import Row, show

SWEEPS: dict[str, dict[str, Any]] = {
    "Many tables on two envs": {
        "algorithm": "TabularQ",
        "env": ["FrozenLake-v1", "Taxi-v3"],
        "seeds": 16,
        "steps": 5_000_000,
        "objective": "q_error",
        "search": {"method": "random", "samples": 16},
        "config": {"gamma": 0.95, "step_size": {"loguniform": [0.01, 0.5]}},
    },
    "Packed networks, tested for longer": {
        "env": "CartPole-v1",
        "seeds": 4,
        "steps": 50_000,
        "test": {"steps": 100_000},
        "config": {"step_size": {"grid_search": [5e-4, 1e-3, 2e-3, 4e-3]}},
        "methods": {"DQN": {"algorithm": "DeepQ"}, "PQN": {"algorithm": "PQN"}},
    },
    "Atari, half of it warm-up": {
        "algorithm": "DeepQ",
        "env": "ALE/Pong-v5",
        "seeds": 1,
        "steps": 10_000,
        "evaluation": {"points": 2, "episodes": 2},
        "config": {
            "encoder": "small",
            "warmup_steps": 5_000,
            "replay_capacity": 10_000,
            "n_step": {"grid_search": [1, 3]},
        },
    },
}


def _compared(title: str) -> Iterator[tuple[str, float, float, float]]:
    """The true seconds, and the ends of their range: of CPU time, and by the clock."""
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "sweep.yaml")
        file.write_text(json.dumps(SWEEPS[title]))
        told = qsweep.cost(file, storage=f"{folder}/runs")
        true = cost_of("run", file, "--storage", "runs", cwd=folder)
    yield "CPU time", true.cpu_s, 3600 * told.core_hours[0], 3600 * told.core_hours[1]
    yield "by the clock", true.wall_s, 3600 * told.hours[0], 3600 * told.hours[1]


def measure(missed: list[str] | None = None, cpu_only: bool = False) -> Iterator[Row]:
    for title in SWEEPS:
        for what, true, low, high in list(_compared(title))[: 1 if cpu_only else 2]:
            if missed is not None and not low <= true <= high <= 2 * low:
                missed.append(f"{title}: {what}")
            yield Row(f"{title}: {what}", f"{true:.0f} s, told {low:.0f} to {high:.0f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cpu-only", action="store_true")
    outside: list[str] = []
    show(measure(outside, parser.parse_args().cpu_only))
    sys.exit(f"Outside the range: {'; '.join(outside)}" if outside else 0)
