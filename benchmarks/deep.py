"""Steps per CPU-second of the deep agents, beside other libraries and without each kernel.

Each contender is a process with one thread. They take turns of about a second, so a machine whose
speed drifts slows them all alike. A peer that is not installed is left out: ours needs no Ray.
"""

import argparse
import contextlib
import importlib.util
import json
import os
import statistics
import subprocess
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import torch

from benchmarks.table import Row, show

TURNS, TURN_SECONDS = 7, 1.0


@dataclass(frozen=True)
class Contender:
    label: str
    module: str = "qsweep_algos"
    options: dict[str, object] = field(default_factory=dict, compare=False)
    checkout: Path | None = None  # of another version of qsweep

    def but(self, label: str, **options: object) -> "Contender":
        return replace(self, label=label, options=self.options | options)


Pair = tuple[str, Contender, Contender]  # a row's title, ours, and the peer

REJAX = Contender("rejax", "rejax")
PEERS = Contender("Stable-Baselines3", "stable_baselines3"), Contender("RLlib", "ray")
DQN = Contender("our DQN")
DEEPMDP = {"algorithm": "DeepMDP", "detach_transition_target": False}  # the dearer form


def _cartpole() -> Iterator[Pair]:
    title, many = "CartPole, 16 seeds", DQN.but("our DQN on 16 seeds", seeds=16)
    on_torch = many.but("on torch", without="update")
    yield f"DQN, {title}", many, REJAX
    yield _pack("DQN")
    for peer in PEERS:
        yield f"DQN, {title}", many, peer
        yield "DQN, CartPole, 1 seed", DQN, peer
    yield f"DeepMDP, {title}", many.but("DeepMDP", **DEEPMDP), many
    yield f"The compiled update, {title}", many, on_torch
    yield f"The matrix kernel, on torch, {title}", on_torch, many.but("without", without="matrix")


def _pack(algorithm: str) -> Pair:
    ours, peer = (x.but(f"{x.label}, packed", seeds=5, step_sizes=12) for x in (DQN, REJAX))
    return f"A pack of {algorithm}, CartPole, 12 step sizes × 5 seeds", ours, peer


def _pqn() -> Iterator[Pair]:
    yield "PQN, CartPole, 16 seeds", Contender("our PQN", options={"seeds": 16}), REJAX
    yield _pack("PQN")


def _atari(game: str, *, kernels: bool) -> Iterator[Pair]:
    for peer in PEERS:
        yield f"DQN, {game}", DQN, peer
    yield f"DeepMDP, {game}", DQN.but("DeepMDP", **DEEPMDP), DQN
    if torch.cpu._is_avx512_bf16_supported():
        yield f"DQN, {game}, bf16", DQN.but("bf16", precision="bf16"), DQN
    for kernel in ("matrix", "patch") * kernels:
        yield f"The {kernel} kernel, {game}", DQN, DQN.but(f"no {kernel} kernel", without=kernel)


WORKS = {
    "cartpole": list(_cartpole()),
    "pqn": list(_pqn()),
    "pong": list(_atari("Pong", kernels=True)),
    "kung-fu": list(_atari("KungFuMaster", kernels=False)),
}


def rates(work: str, contenders: Iterable[Contender]) -> dict[Contender, float]:
    """Env steps per CPU-second: the median of each contender's turns."""
    turns: dict[Contender, list[float]] = {
        each: [] for each in contenders if importlib.util.find_spec(each.module)
    }
    with contextlib.ExitStack() as stack:
        runners = {}
        for each in list(turns) * TURNS:
            if each not in runners:
                runners[each] = stack.enter_context(_start(work, each))
            turns[each].append(_take_turn(runners[each]))
    return {each: statistics.median(values) for each, values in turns.items()}


def _start(work: str, contender: Contender) -> "subprocess.Popen[str]":
    command = [sys.executable, "-W", "ignore", "-m", "benchmarks.deep_runners"]
    command += [contender.module, work, json.dumps(contender.options)]
    env = os.environ | {"OMP_NUM_THREADS": "1", "OPENCV_FOR_THREADS_NUM": "1"}
    env |= {"RAY_ENABLE_AUTO_CONNECT": "0", "RAY_USAGE_STATS_ENABLED": "0"}
    if contender.checkout:
        env["PYTHONPATH"] = str(contender.checkout / "algos")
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


def measure(works: Iterable[str] = WORKS, against: Path | None = None) -> Iterator[Row]:
    for work in works:
        pairs = WORKS[work]
        if against:
            plain = {title: ours for title, ours, _ in pairs if title.startswith(("DQN", "Deep"))}
            pairs = pairs + [
                (title, ours, replace(ours, label=f"{ours.label}, before", checkout=against))
                for title, ours in plain.items()
            ]
        found = rates(work, (each for pair in pairs for each in pair[1:]))
        for title, ours, peer in pairs:
            rate = f"{found[ours]:,.0f} steps/CPU-s"
            if peer in found:
                ratio = found[ours] / found[peer]
                yield Row(title, rate, f"{peer.label}: {found[peer]:,.0f}", ratio)
            else:
                yield Row(title, rate, f"{peer.label}: not installed")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", nargs="+", choices=WORKS, default=list(WORKS))
    parser.add_argument("--against", type=Path, help="a checkout of another version of qsweep")
    arguments = parser.parse_args()
    if arguments.against and not (arguments.against / "algos/qsweep_algos").is_dir():
        parser.error(f"{arguments.against} is no checkout of qsweep")
    show(measure(arguments.work, arguments.against))
