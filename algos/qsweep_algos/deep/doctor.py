"""Checks a machine, and its GPU if it has one: `python -m qsweep_algos.deep.doctor`.

It needs only torch, Numba, NumPy, SciPy, pydantic, Gymnasium and ale-py: a bare GPU host will do.
"""

import argparse
import contextlib
import dataclasses
import importlib.metadata
import os
import platform
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from qsweep_algos.agent import Task
from qsweep_algos.deep.agent import NetworkAgent
from qsweep_algos.deep.device_checks import check_loops
from qsweep_algos.deep.dqn.agent import DeepMDPAgent, DeepQAgent
from qsweep_algos.deep.pqn.agent import PQNAgent
from qsweep_algos.envs.spec import EnvSpec
from qsweep_algos.nn import device
from qsweep_algos.nn.cuda import launching

Say = Callable[[str], None]

_PACKAGES = ("qsweep", "torch", "triton", "numpy", "numba", "gymnasium", "ale-py", "ray", "mlflow")
_PIXELS = EnvSpec(id="qsweep/DonutWorld-v0")
_BRIEF = {"warmup_steps": 40, "steps_per_update": 1, "batch_size": 16, "target_period_steps": 4}
_CHECKS: dict[str, tuple[type[NetworkAgent], EnvSpec, dict[str, Any]]] = {
    "DeepQ, CartPole": (DeepQAgent, EnvSpec(id="CartPole-v1"), _BRIEF),
    "Rainbow, pixels": (DeepQAgent, _PIXELS, _BRIEF | {"preset": "rainbow", "replay_capacity": 99}),
    "DeepMDP, pixels": (DeepMDPAgent, _PIXELS, _BRIEF | {"shift_pixels": 1, "replay_capacity": 99}),
    "PQN, pixels": (PQNAgent, _PIXELS, {"lanes": 4, "rollout_steps": 3, "minibatches": 2}),
}
_CHECK_STEPS = 48
_TOLERANCE = 0.05  # of how far training moved Q: Adam magnifies the rounding of tiny gradients
# One of the agents of tune_configs/atari100k_loss_weights.yaml.
ATARI = {"preset": "drq", "replay_capacity": 100_000}
_ATARI_SEEDS, _ATARI_GAMES, _ATARI_STEPS = 5, 26, 100_000
_PONG = EnvSpec(id="ALE/Pong-v5", args={"protocol": "atari100k"})


def examine(say: Say, atari_seconds: float = 0) -> bool:
    """Returns whether every check passed."""
    _describe_machine(say)
    gpu = float(torch.cuda.is_available())
    passed = [check(say, name) for name in _CHECKS if gpu]
    if gpu:
        passed += check_loops(say), check_kernels(say)
    else:
        say("GPU: none that torch can use, so there is nothing to check against the CPU")
    if atari_seconds:
        _time_atari(say, gpu, atari_seconds)
    return all(passed)


def _describe_machine(say: Say) -> None:
    say(f"Python {platform.python_version()} on {platform.platform()}")
    for package in _PACKAGES:
        try:
            say(f"{package} {importlib.metadata.version(package)}")
        except importlib.metadata.PackageNotFoundError:
            say(f"{package}: not installed")
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    say(f"CPU: {_cores()} cores, {memory / 2**30:.1f} GiB of memory")
    for number in range(torch.cuda.device_count()):
        gpu = torch.cuda.get_device_properties(number)
        size = f"{gpu.total_memory / 2**30:.0f} GiB"
        say(f"GPU {number}: {gpu.name}, {size}, CUDA {torch.version.cuda}")


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def check(say: Say, name: str) -> bool:
    """Trains on the CPU and twice on the GPU, with random actions, so all see the same data."""
    kind, env, config = _CHECKS[name]
    settings, task = kind.settings_type.from_config(config | {"epsilon": 1}), Task(env, (0, 1), 999)
    with env.make() as made:
        observations = [made.reset(seed=seed)[0] for seed in range(8)]
    q = []
    for gpu in 0.0, 1.0, 1.0:
        with contextlib.closing(kind(settings, dataclasses.replace(task, gpu=gpu))) as agent:
            untrained = agent.q_values(observations, 1)
            agent.train(_CHECK_STEPS)
            q.append(agent.q_values(observations, 1))
            if len(q) == 3:
                rate = _rate(agent, 1.0)
    gap = np.abs(q[1] - q[0]).max() / np.abs(q[0] - untrained).max()
    repeats = np.array_equal(q[1], q[2])
    passed = bool(gap <= _TOLERANCE and repeats)
    say(
        f"{'ok' if passed else 'FAILED'}: {name}. The GPU's Q differs from the CPU's by {gap:.2%} "
        f"of what was learnt, and {'repeats' if repeats else 'does not repeat'} to the bit. "
        f"{rate:,.0f} steps a second"
    )
    return passed


def check_kernels(say: Say, env: EnvSpec = _PONG) -> bool:
    """An agent holds each kernel to torch before its first use. This reports on all of those."""
    if why := launching.why_no_kernels(device.choose(1.0)):
        say(f"note: qsweep's kernels are off, so torch does their work, more slowly: {why}")
        return True
    for precision in "fp32", "bf16":
        config = ATARI | _BRIEF | {"replay_capacity": 99, "precision": precision}
        settings, task = DeepMDPAgent.settings_type.from_config(config), Task(env, (0,), gpu=1.0)
        with contextlib.closing(DeepMDPAgent(settings, task)) as agent:
            agent.train(agent.settings.warmup_steps + 1)
    for kernel, fault in launching.faults.items():
        say(f"FAILED: {kernel}. Runs will use torch for it. {fault}" if fault else f"ok: {kernel}")
    return not any(launching.faults.values())


def _rate(agent: NetworkAgent, seconds: float) -> float:
    """Over all its seeds."""
    began, steps, chunk = time.perf_counter(), 0, 1
    while not steps or time.perf_counter() - began < seconds:
        agent.train(chunk)
        steps, chunk = steps + chunk, min(2 * chunk, 64)
    if agent.task.gpu:
        torch.cuda.synchronize()
    return steps * len(agent.task.seeds) / (time.perf_counter() - began)


def _time_atari(say: Say, gpu: float, seconds: float) -> None:
    threads = min(_ATARI_SEEDS, _cores())
    task = Task(_PONG, tuple(range(_ATARI_SEEDS)), _ATARI_STEPS, threads=threads, gpu=gpu)
    kinds: tuple[type[DeepQAgent], ...] = DeepQAgent, DeepMDPAgent
    runs = [(k, p) for k in kinds for p in ("fp32", "bf16")[: 1 + bool(gpu)]]
    for kind, precision in runs:
        settings = kind.settings_type.from_config(ATARI | {"precision": precision})
        with contextlib.closing(kind(settings, task)) as agent:
            agent.train(agent.settings.warmup_steps + 4)  # past the graphs' capture
            rate = _rate(agent, seconds / len(runs))
            minutes = _ATARI_GAMES * _ATARI_SEEDS * _ATARI_STEPS / rate / 60
            say(
                f"{kind.__name__.removesuffix('Agent')}, Pong, {_ATARI_SEEDS} seeds, {precision}, "
                f"on the {'GPU' if gpu else 'CPU'}: {rate:,.0f} steps a second. Training on Atari "
                f"100k's {_ATARI_GAMES} games, one at a time, would take {minutes:,.0f} minutes"
            )
            for note in agent.notes:
                say(f"note: {note}")


def main() -> None:
    parser = argparse.ArgumentParser(description="Checks this machine, and times Atari on it.")
    parser.add_argument("--atari-seconds", type=float, default=300, help="0 leaves Atari out")
    passed = examine(lambda line: print(line, flush=True), parser.parse_args().atari_seconds)
    sys.exit(not passed)


if __name__ == "__main__":
    main()
