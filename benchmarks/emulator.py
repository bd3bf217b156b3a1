"""What our training and evaluation loops cost on top of Atari's emulator, apart from the network.

The peer is the bare `AtariVectorEnv`, with 5 lanes on one thread. Both
play at random, and take turns. CPU time counts the emulator's threads.
"""

import time
from collections.abc import Iterator
from contextlib import closing
from typing import Any

import numpy as np

from benchmarks.table import Row, show
from qsweep_algos import EnvSpec, Evaluation, Task
from qsweep_algos.deep import DeepQAgent, DeepQSettings
from qsweep_algos.deep.dqn.plan import DQNPlan
from qsweep_algos.deep.members import Members
from qsweep_algos.deep.replay.collector import Collector
from qsweep_algos.deep.replay.frames import Replay
from qsweep_algos.envs.atari.game import GameRules
from qsweep_algos.evaluation import Evaluator

SEEDS = tuple(range(5))
TRAINING_STEPS, TURN_STEPS, PEER_STEPS = 4_000, 100, 50  # of each seed
NO_LEARNING = DeepQSettings(warmup_steps=10**9, replay_capacity=10_000)


class Peer:
    """Takes a turn after every so many of our steps, so that a drifting machine slows both."""

    def __init__(self, game: str) -> None:
        self._game, self._emulator = game, GameRules.of().emulator(game.lower(), len(SEEDS))
        self._emulator.reset(seed=0)
        self._random = np.random.default_rng(0)
        self._our_steps = self._turns = 0
        self._seconds, self._began = 0.0, time.process_time()

    def follow(self, steps: int) -> None:
        self._our_steps += steps
        if self._our_steps >= (self._turns + 1) * TURN_STEPS * len(SEEDS):
            started = time.process_time()
            for actions in self._random.integers(4, size=(PEER_STEPS, len(SEEDS))):
                self._emulator.step(actions)
            self._seconds += time.process_time() - started
            self._turns += 1

    def row(self, work: str) -> Row:
        ours = self._our_steps / (time.process_time() - self._began - self._seconds)
        peer = self._turns * PEER_STEPS * len(SEEDS) / self._seconds
        rates = f"{ours:,.0f} steps/CPU-s", f"AtariVectorEnv: {peer:,.0f}"
        return Row(f"{self._game}, {work}", *rates, ours / peer)


def training(game: str) -> Iterator[Row]:
    task, random = Task(EnvSpec(id=f"ALE/{game}-v5"), SEEDS), np.random.default_rng(0)
    with closing(DeepQAgent(NO_LEARNING, task)) as agent:
        agent.train(2)  # loads the compiled code
        peer = Peer(game)
        for _ in range(TRAINING_STEPS // TURN_STEPS):
            agent.train(TURN_STEPS)
            peer.follow(TURN_STEPS * len(SEEDS))
        yield peer.row("5 seeds into DeepQ's replay, in turn as on a CPU")
    plan = DQNPlan(NO_LEARNING, task)
    replay = Replay(len(SEEDS), 10_000, plan.packer)
    with closing(Collector(Members([plan] * len(SEEDS), SEEDS, plan), replay)) as collector:
        peer = Peer(game)
        for actions in random.integers(4, size=(TRAINING_STEPS, len(SEEDS))):
            collector.step(actions)
            peer.follow(len(SEEDS))
        yield peer.row("5 seeds on one emulator, as with a GPU")


def evaluation(game: str, episodes: int) -> Iterator[Row]:
    """Seeding the lanes counts both times, and making them the first."""
    task, random = Task(EnvSpec(id=f"ALE/{game}-v5")), np.random.default_rng(0)
    packer = DQNPlan(NO_LEARNING, task).packer

    def policy(lanes: list[int], observations: Any) -> list[int]:
        peer.follow(len(packer.pack(observations)))
        return list(random.integers(4, size=len(lanes)))

    with closing(Evaluator(task.env, Evaluation(episodes=episodes))) as evaluator:
        for step, which in enumerate(("a trial's first", "a later")):
            peer = Peer(game)
            evaluator.returns(lambda: policy, [0], step)
            yield peer.row(f"{which} evaluation of {episodes} games")


def measure() -> Iterator[Row]:
    yield from training("Pong")
    yield from evaluation("Pong", 10)
    yield from evaluation("Pong", 100)
    yield from evaluation("Breakout", 100)  # Its random games are so short that seeding tells most.


if __name__ == "__main__":
    show(measure())
