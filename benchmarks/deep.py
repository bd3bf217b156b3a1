"""DQN on CartPole and Atari, beside Stable-Baselines3 and RLlib's own; and DeepMDP's extra cost.

Each contender is a process with one thread. They take turns of about a second, so a machine whose
speed drifts slows them all alike. A peer that is not installed is left out: ours needs no Ray.
"""

import contextlib
import importlib.util
import json
import os
import statistics
import subprocess
import sys
from collections.abc import Iterator

import torch

from benchmarks.table import Row, show

TURNS, TURN_SECONDS = 7, 1.0
PEERS = {"Stable-Baselines3": ("sb3", "stable_baselines3"), "RLlib": ("rllib", "ray")}


def rates(work: str, ours: dict[str, dict[str, object]], *, peers: bool = True) -> dict[str, float]:
    """Env steps per CPU-second: the median of each contender's turns."""
    arguments = {
        name: ["qsweep", work, *(f"{key}={json.dumps(value)}" for key, value in options.items())]
        for name, options in ours.items()
    }
    for name, (library, module) in PEERS.items():
        if peers and importlib.util.find_spec(module):
            arguments[name] = [library, work]
    turns: dict[str, list[float]] = {name: [] for name in arguments}
    with contextlib.ExitStack() as stack:
        runners = {}
        for name in list(arguments) * TURNS:
            if name not in runners:
                runners[name] = stack.enter_context(_start(arguments[name]))
            turns[name].append(_take_turn(runners[name]))
    return {name: statistics.median(values) for name, values in turns.items()}


def _start(arguments: list[str]) -> "subprocess.Popen[str]":
    command = [sys.executable, "-W", "ignore", "-m", "benchmarks.deep_runners", *arguments]
    env = os.environ | {"OMP_NUM_THREADS": "1", "OPENCV_FOR_THREADS_NUM": "1"}
    env |= {"RAY_ENABLE_AUTO_CONNECT": "0", "RAY_USAGE_STATS_ENABLED": "0"}
    return subprocess.Popen(
        command, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    )


def _take_turn(runner: "subprocess.Popen[str]") -> float:
    assert runner.stdin and runner.stdout
    print(TURN_SECONDS, file=runner.stdin, flush=True)
    for line in runner.stdout:
        if line.startswith("rate "):
            return float(line.split()[1])
    raise subprocess.CalledProcessError(runner.wait(), runner.args)


def _rows(title: str, work: str, plain: dict[str, dict[str, object]], like: str) -> Iterator[Row]:
    """Each of `plain` beside the peers, then DeepMDP beside the one that it is `like`."""
    measured = rates(work, plain | {"DeepMDP": plain[like] | {"algorithm": "DeepMDP"}})

    def row(work: str, name: str, peer: str, rival: str) -> Row:
        ours = f"{measured[name]:,.0f} steps/CPU-s"
        if rival not in measured:
            return Row(work, ours, f"{peer}: not installed")
        return Row(work, ours, f"{peer}: {measured[rival]:,.0f}", measured[name] / measured[rival])

    for name in plain:
        for peer in PEERS:
            yield row(f"DQN, {title}, {name}", name, peer, peer)
    yield row(f"DeepMDP, {title}, {like}", "DeepMDP", "our DQN", like)


def kernel_rows() -> Iterator[Row]:
    """What each hand-written kernel gains. One that gains less than 1.2 times is not worth it."""
    for title, work, options, kernels in (
        ("CartPole, 16 seeds", "cartpole", {"seeds": 16}, ["matrix"]),
        ("Pong", "pong", {}, ["matrix", "patch"]),
    ):
        found = rates(work, {k: options | {"without": k} for k in ["", *kernels]}, peers=False)
        for kernel in kernels:
            ours, without = f"{found['']:,.0f} steps/CPU-s", f"without it: {found[kernel]:,.0f}"
            yield Row(f"The {kernel} kernel, {title}", ours, without, found[""] / found[kernel])


def measure() -> Iterator[Row]:
    yield from kernel_rows()
    yield from _rows("CartPole", "cartpole", {"1 seed": {}, "16 seeds": {"seeds": 16}}, "16 seeds")
    precisions = ["fp32", "bf16"] if torch.cpu._is_avx512_bf16_supported() else ["fp32"]
    yield from _rows("Pong", "pong", {name: {"precision": name} for name in precisions}, "fp32")
    yield from _rows("KungFuMaster", "kung-fu", {"fp32": {}}, "fp32")


if __name__ == "__main__":
    show(measure())
