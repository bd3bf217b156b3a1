"""What training asks of a GPU, counted on a pretend one. These are no timings."""

import contextlib
from collections.abc import Iterator

from benchmarks.pretend_gpu import pretend_gpu
from benchmarks.table import Row, show
from qsweep_algos import EnvSpec, Task
from qsweep_algos.catalog import built_in_agent
from qsweep_algos.deep.doctor import ATARI

PONG = EnvSpec(id="ALE/Pong-v5", args={"protocol": "atari100k"})
# None of these changes a count. With ε = 0, every step acts through the network.
BRIEF = {"warmup_steps": 2, "batch_size": 2, "replay_capacity": 50, "epsilon": 0}
STEPS_TO_CAPTURE = 6


def counts(algorithm: str, seeds: int, **changes: object) -> dict[str, int]:
    """Of one step of all the seeds, with its update."""
    kind = built_in_agent(algorithm)
    settings = kind.settings_type.from_config(ATARI | BRIEF | changes)
    task = Task(PONG, tuple(range(seeds)), 100, gpu=1)
    with pretend_gpu() as gpu, contextlib.closing(kind(settings, task)) as agent:
        agent.train(STEPS_TO_CAPTURE)
        gpu.counts.clear()
        agent.train(1)
    return dict(gpu.counts)


def twin_counts(algorithm: str, steps: int, **config: object) -> dict[str, int]:
    """Of so many steps of all the seeds, with their updates."""
    kind = built_in_agent(algorithm)
    task = Task(EnvSpec(id="CartPole-v1"), (0, 1), 10**6, gpu=1)
    with pretend_gpu() as gpu:
        agent = kind(kind.settings_type.from_config(config), task)
        agent.train(4 * steps)
        gpu.counts.clear()
        agent.train(steps)
    return dict(gpu.counts)


def measure() -> Iterator[Row]:
    text = "{graphs} graphs of {captured} operations, {operations} more outside, syncs: {syncs}"
    for algorithm in "DeepQ", "DeepMDP":
        for seeds in 1, 5:
            work = f"{algorithm}, {seeds} seed{'s' * (seeds > 1)}, a step on a pretend GPU"
            yield Row(work, text.format_map(counts(algorithm, seeds)))
    found = twin_counts("DeepQ", 32, warmup_steps=0)
    yield Row("DeepQ on CartPole, 32 steps and 8 updates", text.format_map(found))
    found = twin_counts("PQN", 512)
    yield Row("PQN on CartPole, a rollout of 512 steps and 16 updates", text.format_map(found))


if __name__ == "__main__":
    show(measure())
