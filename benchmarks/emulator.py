"""What our training and evaluation loops cost on top of Atari's emulator, apart from the network.

The peer is the bare `AtariVectorEnv`, with 5 lanes on one thread. Both
play at random, and take turns. CPU time counts the emulator's threads.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Any

import numpy as np

from benchmarks.table import Row, show
from qsweep_algos import EnvSpec, Evaluation, Task
from qsweep_algos.deep import DeepQAgent, DeepQSettings
from qsweep_algos.deep.architecture import Architecture
from qsweep_algos.deep.collector import Collector
from qsweep_algos.deep.replay import Replay
from qsweep_algos.envs.atari import Rules
from qsweep_algos.evaluation import Evaluator
from qsweep_algos.nn import device

SEEDS = tuple(range(5))
TURN_STEPS = 400  # of each seed
NO_LEARNING = DeepQSettings(warmup_steps=10**9, replay_capacity=10_000)

Turn = Callable[[], int]
"""Plays for a while, and gives the steps that it took."""


def bare(game: str) -> Turn:
    emulator, random = Rules.of().emulator(game.lower(), len(SEEDS)), np.random.default_rng(0)
    emulator.reset(seed=0)

    def turn() -> int:
        for actions in random.integers(4, size=(TURN_STEPS, len(SEEDS))):
            emulator.step(actions)
        return TURN_STEPS * len(SEEDS)

    return turn


def compare(work: str, game: str, ours: Turn, turns: int) -> Row:
    contenders, totals = (ours, bare(game)), np.zeros((2, 2))
    for _ in range(turns):
        for total, turn in zip(totals, contenders, strict=True):
            started = time.process_time()
            total += turn(), time.process_time() - started
    rate, peer = totals[:, 0] / totals[:, 1]
    return Row(
        f"{game}, {work}", f"{rate:,.0f} steps/CPU-s", f"AtariVectorEnv: {peer:,.0f}", rate / peer
    )


def training(game: str) -> Iterator[Row]:
    task, random = Task(EnvSpec(id=f"ALE/{game}-v5"), SEEDS), np.random.default_rng(0)

    def by_agent() -> int:
        agent.train(TURN_STEPS)
        return TURN_STEPS * len(SEEDS)

    def by_collector() -> int:
        for actions in random.integers(4, size=(TURN_STEPS, len(SEEDS))):
            collector.step(actions)
        return TURN_STEPS * len(SEEDS)

    with closing(DeepQAgent(NO_LEARNING, task)) as agent:
        agent.train(2)  # loads the compiled code
        yield compare("5 seeds into DeepQ's replay, in turn as on a CPU", game, by_agent, 4)
    architecture = Architecture(NO_LEARNING, task)
    replay = Replay(len(SEEDS), 10_000, architecture.packer, device.choose(0))
    with closing(Collector(architecture, SEEDS, replay)) as collector:
        yield compare("5 seeds on one emulator, as with a GPU", game, by_collector, 4)


def evaluation(game: str, episodes: int, turns: int) -> Row:
    """Each turn evaluates one seed. Seeding the lanes counts, and making them the first time."""
    task, random = Task(EnvSpec(id=f"ALE/{game}-v5")), np.random.default_rng(0)
    packer, seeds, steps = Architecture(NO_LEARNING, task).packer, iter(range(turns)), 0

    def policy(lanes: list[int], observations: Any) -> list[int]:
        nonlocal steps
        steps += len(packer.pack(observations))
        return list(random.integers(4, size=len(lanes)))

    def turn() -> int:
        before = steps
        evaluator.returns(lambda: policy, [next(seeds)], 0)
        return steps - before

    with closing(Evaluator(task.env, Evaluation(episodes=episodes))) as evaluator:
        return compare(f"{episodes} evaluation games of a seed", game, turn, turns)


def measure() -> Iterator[Row]:
    yield from training("Pong")
    yield evaluation("Pong", 10, 2)
    yield evaluation("Pong", 100, 1)
    yield evaluation("Breakout", 100, 1)  # Its random games are so short that seeding tells most.


if __name__ == "__main__":
    show(measure())
