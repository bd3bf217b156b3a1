"""What prioritised replay costs in time, and what an Atari replay takes in a checkpoint."""

import io
import statistics
from collections.abc import Iterator
from pathlib import Path

import yaml

from benchmarks.deep import DQN, rates
from benchmarks.table import Row, show
from qsweep_algos import EnvSpec, Task
from qsweep_algos.checkpoint import write_checkpoint
from qsweep_algos.deep import DeepQAgent, DeepQSettings

ATARI_100K = Path(__file__).parent.parent / "tune_configs/atari100k_loss_weights.yaml"
STEPS = 500  # of random play


def stored_bytes(game: str) -> float:
    """For each transition."""
    settings = DeepQSettings(encoder="tiny", replay_capacity=STEPS, warmup_steps=STEPS + 1)
    agent = DeepQAgent(settings, Task(EnvSpec(id=game, args={"protocol": "atari100k"})))
    agent.train(STEPS)
    replay = {key: value for key, value in agent.get_state().items() if key.startswith("replay/")}
    write_checkpoint(file := io.BytesIO(), replay, {})
    agent.close()
    return file.tell() / STEPS


def priority_row() -> Row:
    plain = DQN.but("uniform", seeds=16)
    ours, uniform = rates("cartpole", [plain.but("prioritised", priority=True), plain]).values()
    work = "Prioritised replay, CartPole, 16 seeds"
    return Row(work, f"{ours:,.0f} steps/CPU-s", f"uniform: {uniform:,.0f}", ours / uniform)


def disk_rows() -> Iterator[Row]:
    games = [env["id"] for env in yaml.safe_load(ATARI_100K.read_text("utf-8"))["env"]]
    sizes = {game: stored_bytes(game) for game in games}
    worst, mean = max(games, key=sizes.__getitem__), statistics.mean(sizes.values())
    yield Row(f"A stored replay, mean of {len(games)} games", f"{mean:,.0f} bytes a transition")
    yield Row(f"A stored replay, the largest: {worst}", f"{sizes[worst]:,.0f} bytes a transition")


def measure() -> Iterator[Row]:
    yield priority_row()
    yield from disk_rows()


if __name__ == "__main__":
    show(measure())
