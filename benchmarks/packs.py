"""Sweeps of schedules and loss weights through `qsweep run`, in packs and without them.

The peer is another checkout's `qsweep`, or else this one with `max_pack: 1`. Both run each sweep
from nothing to its report, after a short run that compiles their kernels.
"""

import argparse
import json
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from benchmarks.command import QSWEEP, Cost, cost_of
from benchmarks.table import Row, show

_EXAMPLES = Path(__file__).parents[1] / "tune_configs"
_RATES = {"step_size": {"grid_search": [round(1e-4 * 1.3**n, 6) for n in range(12)]}}
_FOUR_RATES = {"step_size": {"grid_search": [2e-4, 5e-4, 1e-3, 2e-3]}}
_WEIGHTS = {"grid_search": [0.01, 0.1, 1]}
_LOSS = {"losses": {"inverse": {"class": "own_loss:InverseDynamics", "weight": _WEIGHTS}}}
# All are given, so that both versions do the same work whatever their defaults.
_MODEL = {"reward_loss_weight": 1, "gradient_penalty_weight": 0.01}
_MODEL_WEIGHTS = _MODEL | {"transition_loss_weight": _WEIGHTS}
_PONG = {"warmup_steps": 400, "replay_capacity": 5_000, "batch_size": 32}


@dataclass(frozen=True)
class Sweep:
    title: str
    keys: dict[str, Any]
    only_ours: dict[str, Any] = field(default_factory=dict)  # settings that the peer goes without


def _pole(config: dict[str, Any], steps: int, algorithm: str = "DeepQ") -> dict[str, Any]:
    return {"algorithm": algorithm, "env": "CartPole-v1", "steps": steps, "config": config}


SWEEPS = {
    "loss": Sweep("12 × 5 seeds of DQN with a user's loss", _pole(_FOUR_RATES | _LOSS, 30_000)),
    "dqn": Sweep("12 × 5 seeds of DQN", _pole(_RATES, 25_000)),
    "target": Sweep(
        "12 × 5 seeds of DQN with a user's target, against plain DQN",
        _pole(_RATES, 25_000),
        {"target": "own_parts:Mellowmax"},
    ),
    "deepmdp": Sweep(
        "12 × 5 seeds of DeepMDP", _pole(_FOUR_RATES | _MODEL_WEIGHTS, 15_000, "DeepMDP")
    ),
    "one": Sweep("1 × 5 seeds of DQN", _pole({}, 50_000)),
    "pong": Sweep(
        "2 × 1 seed of DQN on Pong",
        _pole(_PONG | {"step_size": {"grid_search": [1e-4, 2e-4]}}, 1_500)
        | {"env": "ALE/Pong-v5", "seeds": 1, "evaluation": {"points": 1, "episodes": 1}},
    ),
}


def _cost(command: Path, keys: dict[str, Any]) -> Cost:
    with tempfile.TemporaryDirectory() as folder:
        for module in "own_loss.py", "own_parts.py":
            shutil.copy(_EXAMPLES / module, folder)
        Path(folder, "sweep.yaml").write_text(json.dumps(keys))
        return cost_of("run", "sweep.yaml", cwd=folder, command=command)


def _compile(command: Path) -> None:
    """One worker, and one method for each kind of kernel."""
    methods = {"Compiled": {}, "Torch": {"config": {"dueling": True}}}
    keys = _pole({"warmup_steps": 10}, 20) | {"methods": methods, "seeds": 2, "max_concurrent": 1}
    _cost(command, keys | {"evaluation": {"points": 1}})


def measure(
    names: Iterable[str] = SWEEPS, against: Path | None = None, share: float = 1, warm: bool = False
) -> Iterator[Row]:
    peers: dict[str, Cost] = {}
    for command in () if warm else {QSWEEP, against or QSWEEP}:
        _compile(command)
    for sweep in (SWEEPS[name] for name in names):
        keys = sweep.keys | {"steps": round(sweep.keys["steps"] * share)}
        ours = _cost(QSWEEP, keys | {"config": keys["config"] | sweep.only_ours})
        if (work := json.dumps(keys)) not in peers:
            peers[work] = _cost(against, keys) if against else _cost(QSWEEP, keys | {"max_pack": 1})
        peer, name = peers[work], "the other version" if against else "unpacked"
        for unit, own, other in (
            ("s", ours.wall_s, peer.wall_s),
            ("CPU-s", ours.cpu_s, peer.cpu_s),
        ):
            yield Row(sweep.title, f"{own:.0f} {unit}", f"{name}: {other:.0f}", other / own)
        print(f"CPU-s: {dict(ours.cpu_s_by_part)}, {dict(peer.cpu_s_by_part)}", file=sys.stderr)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--against", type=Path, help="the `qsweep` command of another checkout")
    parser.add_argument("--rows", nargs="+", choices=SWEEPS, default=list(SWEEPS))
    parser.add_argument("--share", type=float, default=1, help="of each sweep's steps")
    parser.add_argument("--warm", action="store_true", help="the kernels are compiled already")
    options = parser.parse_args()
    against = options.against and options.against.absolute()
    show(measure(options.rows, against, options.share, options.warm))
