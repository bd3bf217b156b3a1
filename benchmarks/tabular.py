"""Q-learning on FrozenLake8x8 through `qsweep run`, beside a Gymnasium loop and JAX.

Steady state is the difference between a long run and a short one, in the CPU time of every process
that the command starts: the driver, Ray's services and the worker.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.command import cost_of
from benchmarks.table import Row, show
from benchmarks.tabular_peers import ENV, EPSILON, GAMMA, POWER, SEEDS
from qsweep_algos.agent import Agent, Task
from qsweep_algos.catalog import built_in_agent
from qsweep_algos.envs.spec import EnvSpec

CONFIG = {"gamma": GAMMA, "epsilon": EPSILON, "step_size": {"kind": "polynomial", "power": POWER}}
SHORT_STEPS, LONG_STEPS = 10**6, 150 * 10**6
WARMUP_STEPS, TURN_STEPS, TURNS = 10**6, 10**5, 20


def command_seconds(steps: int) -> float:
    sweep = {"algorithm": "TabularQ", "env": ENV, "seeds": SEEDS, "steps": steps, "config": CONFIG}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "speed.yaml").write_text(json.dumps(sweep))
        return cost_of("run", "speed.yaml", cwd=folder).cpu_s


def warm_agent(algorithm: str, **changes: object) -> Agent:
    kind = built_in_agent(algorithm)
    agent = kind(kind.settings_type(**CONFIG | changes), Task(EnvSpec(id=ENV), tuple(range(SEEDS))))
    agent.train(WARMUP_STEPS)  # compiles, and gets past the ties of an empty table
    return agent


def rate_of(agent: Agent, steps: int) -> float:
    began = time.process_time()
    agent.train(steps)
    return SEEDS * steps / (time.process_time() - began)


def peer_rate(name: str) -> float:
    """In a process of its own on one core, so that JAX spends nothing on idle threads."""
    core = max(os.sched_getaffinity(0))
    command = ["taskset", "-c", str(core), sys.executable, "-m", "benchmarks.tabular_peers", name]
    return float(subprocess.check_output(command).split()[0])


def measure() -> Iterator[Row]:
    def peers() -> tuple[float, float]:
        return peer_rate("loop"), max(peer_rate("jax"), peer_rate("jax-bulk"))

    alone = rate_of(warm_agent("TabularQ"), 8 * 10**6)  # first, so that neither command compiles
    before = peers()
    extra_seconds = command_seconds(LONG_STEPS) - command_seconds(SHORT_STEPS)
    # A shared machine's speed drifts, so the peers run on both sides of us.
    loop, jax = ((a + b) / 2 for a, b in zip(before, peers(), strict=True))
    ours = SEEDS * (LONG_STEPS - SHORT_STEPS) / extra_seconds

    def row(work: str, rate: float, peer: str = "", peers_rate: float = 0) -> Row:
        return Row(
            work, f"{rate / 1e6:.0f}M steps/CPU-s", peer, rate / peers_rate if peer else None
        )

    work, jax_label = (
        f"Q-learning, FrozenLake8x8, {SEEDS} seeds",
        f"JAX vmap and scan: {jax / 1e6:.1f}M",
    )
    yield row(f"{work}, `qsweep run`", ours, f"Gymnasium and NumPy: {loop / 1e3:.0f}k", loop)
    yield row(f"{work}, `qsweep run`", ours, jax_label, jax)
    yield row(f"{work}, the agent alone", alone, jax_label, jax)
    yield from variants()


def power_law(n: Any) -> Any:
    return n**-POWER


def variants() -> Iterator[Row]:
    """Each takes short turns with plain Q-learning, so that the machine's drift falls on both."""
    own = {"kind": "custom", "function": "benchmarks.tabular:power_law"}
    for work, algorithm, changes in [
        ("Double Q", "TabularQ", {"variant": "double"}),
        ("Soft Q", "SoftQ", {"form": "kl", "temperature": 0.01}),
        ("A custom step size, by visits", "TabularQ", {"step_size": own}),
        ("A custom step size, by steps", "TabularQ", {"step_size": own | {"count": "steps"}}),
    ]:
        agents = warm_agent(algorithm, **changes), warm_agent("TabularQ")
        turns = [[rate_of(agent, TURN_STEPS) for agent in agents] for _ in range(TURNS)]
        rate, plain = map(statistics.harmonic_mean, zip(*turns, strict=True))
        yield Row(
            f"{work}, the agent alone",
            f"{rate / 1e6:.0f}M steps/CPU-s",
            f"Our plain Q-learning: {plain / 1e6:.0f}M",
            rate / plain,
        )


if __name__ == "__main__":
    show(measure())
