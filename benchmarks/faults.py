"""Kills sweeps at random moments, and compares what they store with an unpacked run left alone.

`--kills` are shared among the sweeps, and spread at random over the rows that each stores. One that
finds nothing to kill is not counted. The seed fixes targets and moments, not the machine's pace.
"""

import argparse
import contextlib
import json
import math
import os
import random
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import psutil

import qsweep
from benchmarks.command import QSWEEP
from qsweep.store.folder import SweepFolder
from qsweep.tracking.uris import PRIVATE

_COMMON = {
    "seeds": 4,
    "checkpoint_every_s": 0.2,  # so that many kills fall in or near a write
    "evaluation": {"points": 100, "spacing": "linear", "episodes": 2},
}
SWEEPS = [
    {
        **_COMMON,
        "algorithm": "TabularQ",
        "env": ["FrozenLake8x8-v1", "Taxi-v3"],
        "steps": 4e7,
        "config": {"step_size": {"grid_search": [0.1, {"kind": "polynomial", "power": 0.8}]}},
    },
    {
        **_COMMON,
        "algorithm": "DeepMDP",
        "env": "CartPole-v1",
        "steps": 6e3,
        "evaluation": _COMMON["evaluation"] | {"points": 40},
        "config": {
            "replay_capacity": 5000,
            "step_size": {"grid_search": [3e-4, 1e-3]},
            "transition_loss_weight": {"grid_search": [0, 0.1, 1]},
            "hooks": {"reset": {"class": "reset", "period_steps": 1500}},
        },
        "test": {"env": "Acrobot-v1", "steps": 5e3},
    },
    {
        **_COMMON,
        "algorithm": "TabularQ",
        "env": "FrozenLake-v1",
        "steps": 2e6,
        "objective": "q_error",
        "evaluation": {"points": 10, "episodes": 2},
        "config": {"step_size": {"grid_search": [0.01, 0.012, 0.05, 0.5]}},
        "until": {"max_seeds": 40},
    },
    {
        **_COMMON,
        "env": "FrozenLake-v1",
        "steps": 1e6,
        "objective": "q_error",
        "evaluation": {"points": 10, "episodes": 2},
        "algorithm": "TabularQ",
        "methods": {
            "Constant": {"config": {"step_size": {"grid_search": [0.02, 0.5]}}},
            "Nearly": {"config": {"step_size": {"grid_search": [0.021, 0.2]}}},
            "Double": {"config": {"variant": "double"}},
        },
        "until": {"max_seeds": 40},
    },
]
TARGETS = ("the driver", "everything", "a worker", "Tune's process")
KEYS = ["config_id", "env", "seed", "step"]


def _start(file: Path, name: str) -> psutil.Popen:
    command = [QSWEEP, "run", file, "--set", f"name={name}"]
    with (file.parent / "log").open("a") as log:
        return psutil.Popen(command, cwd=file.parent, stdout=log, stderr=log)


def _named(driver: psutil.Process, title: str) -> list[psutil.Process]:
    found = []
    with contextlib.suppress(psutil.Error):
        for process in driver.children(recursive=True):
            if title in " ".join(process.cmdline()):
                found.append(process)
    return found


def _kill(driver: psutil.Popen, target: str, rng: random.Random) -> bool:
    """Whether there was anything to kill."""
    workers = _named(driver, "ray::")
    workers = [worker for worker in workers if worker not in _named(driver, "Agent")]
    victims = {
        "the driver": [driver],
        "everything": [driver, *_named(driver, "")],
        "a worker": rng.sample(workers, min(1, len(workers))),
        "Tune's process": _named(driver, "engine.tuning"),
    }[target]
    for victim in victims:
        with contextlib.suppress(psutil.NoSuchProcess):
            victim.kill()
    return bool(victims)


def _rows(folder: SweepFolder) -> int:
    folder.refresh()
    trials = folder.read().trials if folder.header else []
    return sum(len(each.steps) for each in trials)


def _run_with_kills(
    file: Path, name: str, moments: list[float], rng: random.Random, kills: Counter[str]
) -> None:
    """A moment is a count of stored rows. One kill in five comes instead in the next start-up."""
    driver, folder = _start(file, name), SweepFolder(file.parent / "qsweep-runs", name)
    for moment in moments:
        early = rng.random() < 0.2
        while not early and driver.poll() is None and _rows(folder) < moment:
            time.sleep(0.2)
        with contextlib.suppress(psutil.TimeoutExpired):
            driver.wait(rng.random() * (8 if early else 0.3))
        target = rng.choice(TARGETS)
        if driver.poll() is None and _kill(driver, target, rng):
            kills[target] += 1
            folder.refresh()
            phase = next((each.phase for each in reversed(folder.trials.values())), "start")
            print(f"{kills.total()}: {target}, in the {phase} of {name}", file=sys.stderr)
            if target != "a worker":
                driver.wait()
                driver = _start(file, name)
    if code := driver.wait():
        sys.exit(f"{name} ended with code {code}:\n{(file.parent / 'log').read_text()}")


def _faults(storage: Path, name: str, reference: str) -> Counter[str]:
    from mlflow import MlflowClient

    killed, alone = (qsweep.load(each, storage=storage) for each in (name, reference))
    ours, right = (each.results().drop(columns="train_seconds") for each in (killed, alone))
    faults = Counter(rows=len(right), repeated=int(ours.duplicated(KEYS).sum()))
    faults["lost"] = len(right) - len(right[KEYS].merge(ours[KEYS].drop_duplicates()))
    faults["differing"] = len(ours) - len(ours.merge(right))
    faults["other verdicts"] = killed.verdict() != alone.verdict()

    client = MlflowClient(f"sqlite:///{storage}/mlflow.db")
    runs = client.search_runs([client.get_experiment_by_name(name).experiment_id])
    trials = SweepFolder.open(storage, name).read().trials
    faults["wrong in MLflow"] = abs(len(runs) - len(trials) - 1)
    faults["wrong in MLflow"] += sum(run.info.status != "FINISHED" for run in runs)
    ids = {run.data.tags["qsweep.trial_id"]: run.info.run_id for run in runs}
    for each in trials:
        points = client.get_metric_history(ids[each.trial.id], "return")
        means = zip(each.steps, each.values["return"].mean(axis=1), strict=True)
        mirrored = sorted((point.step, round(point.value, 9)) for point in points)
        faults["wrong in MLflow"] += mirrored != [(step, round(mean, 9)) for step, mean in means]
    return faults


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--race", action="store_true", help="Only the sweeps that end in a race.")
    parser.add_argument("--deep", action="store_true", help="Only the sweep of DeepMDP.")
    options = parser.parse_args()
    os.environ.update(PRIVATE)
    rng, kills, faults = random.Random(options.seed), Counter[str](), Counter[str]()
    sweeps = [sweep for sweep in SWEEPS if "until" in sweep or not options.race]
    sweeps = [sweep for sweep in sweeps if sweep["algorithm"] == "DeepMDP" or not options.deep]
    with tempfile.TemporaryDirectory() as folder:
        file, storage = Path(folder, "sweep.yaml"), Path(folder, "qsweep-runs")
        for number, sweep in enumerate(sweeps):
            killed, alone = f"killed-{number}", f"alone-{number}"
            file.write_text(json.dumps(sweep | {"max_pack": 1}))
            _run_with_kills(file, alone, [], rng, kills)
            file.write_text(json.dumps(sweep))
            rows = _rows(SweepFolder(storage, alone))
            count = math.ceil((options.kills - kills.total()) / (len(sweeps) - number))
            moments = sorted(rng.uniform(0, rows) for _ in range(count))
            _run_with_kills(file, killed, moments, rng, kills)
            faults.update(_faults(storage, killed, alone))
            print(f"So far: {dict(faults)}", file=sys.stderr)
    print(f"{kills.total()} kills in {len(sweeps)} sweeps: {dict(kills)}\n{dict(faults)}")
    sys.exit(faults.total() > faults["rows"])


if __name__ == "__main__":
    main()
