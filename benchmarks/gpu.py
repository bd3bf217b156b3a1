"""The goals for a GPU, which this needs: `python -m benchmarks.gpu [PART ...]`.

`sweeps` goes through `qsweep run`, start, evaluation and checkpoints included, and takes a quarter
of an hour at the goal's rate. The peers are not run: their figures are those of docs/gpu.md.
"""

import argparse
import dataclasses
import json
import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import torch

from benchmarks.table import Row, show
from qsweep_algos import EnvSpec, Task
from qsweep_algos.catalog import built_in_agent
from qsweep_algos.deep.doctor import ATARI

GAMES = """Pong Breakout KungFuMaster MsPacman RoadRunner Boxing Qbert Seaquest Freeway CrazyClimber
Assault Krull Alien""".split()  # noqa: SIM905
SEEDS, STEPS, SECONDS, TWIN_SEEDS = 5, 100_000, 20.0, (16, 512)
DRQ = ATARI | {"precision": "bf16"}
_PROTOCOL = {"protocol": "atari100k"}
_REJAX = {"DeepQ": (751e3, 8.8e6), "PQN": (6.9e6, 86e6)}
_AS_REJAX = {
    "DeepQ": {"replay_capacity": 2_000, "warmup_steps": 100, "double": False, "hidden": [64, 64]},
    "PQN": {"lanes": 32, "rollout_steps": 25, "epochs": 2, "hidden": [64, 64]},
}


def _rate(agent: Any, chunk: int) -> float:
    """Steps a second over all members, once the warm-up is over and the graphs are captured."""
    agent.train(getattr(agent.settings, "warmup_steps", 0))
    for _ in range(8):
        agent.train(chunk)
    torch.cuda.synchronize()
    began, steps = time.perf_counter(), 0
    while not steps or time.perf_counter() - began < SECONDS:
        agent.train(chunk)
        steps += chunk
    torch.cuda.synchronize()
    return steps * len(agent.task.seeds) / (time.perf_counter() - began)


def _games(algorithm: str, **changes: Any) -> float:
    kind, cores = built_in_agent(algorithm), len(os.sched_getaffinity(0))
    settings = kind.settings_type.from_config(DRQ | changes)
    task = Task(EnvSpec(id=""), tuple(range(SEEDS)), STEPS, threads=cores, gpu=1)
    envs = (EnvSpec(id=f"ALE/{game}-v5", args=_PROTOCOL) for game in GAMES)
    trials = [(settings, dataclasses.replace(task, env=env)) for env in envs]
    with closing(kind.of_trials(trials)) as agent:
        return _rate(agent, 16)


def atari() -> Iterator[Row]:
    work, plain = f"{len(GAMES)} games × {SEEDS} seeds of `drq`", _games("DeepQ")
    yield Row(f"{work}, training alone", f"{plain:,.0f} steps/s")
    model = _games("DeepMDP")
    yield Row("The same with DeepMDP. Goal: 0.5×", f"{model:,.0f}", "The above", model / plain)
    # With so many updates the emulator hardly shows. Unpadded, as the peer's network is.
    burst = {"steps_per_update": 1 / 16, "updates_per_burst": 16, "padded": False}
    each = 1e6 / 16 / _games("DeepQ", **burst, warmup_steps=10)
    yield Row("One member's update. Goal: 1×", f"{each:.0f} µs", "JAX vmap: 108", 108 / each)


def cartpole() -> Iterator[Row]:
    for algorithm, config in _AS_REJAX.items():
        kind = built_in_agent(algorithm)
        for seeds, peer in zip(TWIN_SEEDS, _REJAX[algorithm], strict=True):
            task = Task(EnvSpec(id="CartPole-v1"), tuple(range(seeds)), 10**9, gpu=1)
            with closing(kind(kind.settings_type.from_config(config), task)) as agent:
                rate = _rate(agent, 800)
            work = f"{algorithm} on CartPole, {seeds} seeds. Goal with 512: 0.3×"
            yield Row(work, f"{rate:,.0f} steps/s", f"rejax: {peer:,.0f}", rate / peer)


def sweeps() -> Iterator[Row]:
    from benchmarks.command import cost_of
    from qsweep import load

    keys = {"name": "gpu", "algorithm": "DeepQ", "seeds": SEEDS, "steps": STEPS, "config": DRQ}
    keys |= {"env": [{"id": f"ALE/{game}-v5"} | _PROTOCOL for game in GAMES]}
    keys |= {"resources": {"gpu": 1}, "evaluation": {"points": 1, "episodes": 10}}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "sweep.yaml").write_text(json.dumps(keys))
        seconds = cost_of("run", "sweep.yaml", "--storage", folder, cwd=folder).wall_s
        rows = load("gpu", storage=folder).results()
    rate = len(GAMES) * SEEDS * STEPS / seconds
    yield Row("`qsweep run` on those games", f"{rate:,.0f} steps/s", "Goal: 7,200", rate / 7_200)
    scores = rows[rows["env"].str.contains("Boxing") & (rows["step"] == STEPS)]["return"]
    yield Row(
        "Its score on Boxing", f"{scores.mean():.1f} ± {scores.std():.1f}", "DrQ(ε): 9.0 ± 3.1"
    )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (atari, cartpole, sweeps)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="|".join(parts))
    show(row for name in parser.parse_args().parts or parts for row in parts[name]())
