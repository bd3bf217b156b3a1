"""A user's folder, in which real sweeps run as real processes."""

import contextlib
import json
import shutil
import subprocess
import time
from collections import Counter
from pathlib import Path

import numpy as np
import psutil
import pytest
from harness import COMMAND
from mlflow import MlflowClient

from qsweep.spec.planning.agent_arguments import task_of
from qsweep.spec.user_code.sources import beside
from qsweep.store.folder import SweepFolder
from qsweep_algos.catalog import agent_class

FILES = Path(__file__).parent / "sweeps/files"
PATIENCE_S = 600


class Lab:
    def __init__(self, root, empty_database, environment):
        self.root, self.folder, self.storage = root, root / "my sweeps", root / "the runs"
        for name in ("my sweeps", "home", "guard"):
            (root / name).mkdir()
        shutil.copy(FILES / "mine.py", self.folder)
        shutil.copy(FILES / "sitecustomize.py", root / "guard")
        self.new_database = empty_database
        self.uri = f"sqlite:///{self.storage}/mlflow.db"
        # Without the tests' own switches: the product must turn the outbound defaults off.
        ours = ("RAY_", "MLFLOW_", "PYTEST_", "CI", "DO_NOT_TRACK")
        self.env = {key: value for key, value in environment.items() if not key.startswith(ours)}
        self.env |= {
            "HOME": str(root / "home"),
            "MPLCONFIGDIR": str(root.parent / "matplotlib"),
            "PYTHONPATH": str(root / "guard"),
            "OUTSIDE_CONTACTS": str(root / "contacts"),
            "QSWEEP_STORAGE": str(self.storage),
        }
        self.started = []

    def write(self, **keys):
        sweep = {
            "algorithm": "mine:TabularQ",
            "env": "FrozenLake-v1",
            "seeds": 3,
            "steps": 10**6,
            "objective": "q_error",
            "evaluation": {"points": 8, "episodes": 2},
            "checkpoint_every_s": 0.5,
            "max_concurrent": 1,
        }
        (self.folder / "s.yaml").write_text(json.dumps(sweep | keys))

    def touch(self, *names):
        for name in names:
            (self.folder / name).touch()

    def remove(self, *names):
        for name in names:
            (self.folder / name).unlink()

    def start(self, *args, cwd=None):
        log = self.root / f"log-{len(self.started)}"
        with log.with_suffix(".out").open("w") as out, log.open("w") as err:
            command = [COMMAND, *map(str, args or ("run", self.folder / "s.yaml"))]
            process = psutil.Popen(
                command, cwd=cwd or self.folder, env=self.env, stdout=out, stderr=err
            )
        process.said, process.printed = log.read_text, log.with_suffix(".out").read_text
        self.started.append(process)
        return process

    def run(self, *args, cwd=None, code=0):
        return self.ends(self.start(*args, cwd=cwd), code)

    def ends(self, process, code=0):
        with contextlib.suppress(psutil.TimeoutExpired):
            process.wait(PATIENCE_S)
        assert process.poll() == code, process.said()
        return process

    def until(self, condition, process, every_s=0.2):
        deadline = time.monotonic() + PATIENCE_S
        while not (result := condition()):
            assert process.poll() is None, process.said()
            assert time.monotonic() < deadline, process.said()
            time.sleep(every_s)
        return result

    def kill_everything(self, process):
        family = [process, *process.children(recursive=True)]
        for member in family:
            with contextlib.suppress(psutil.NoSuchProcess):
                member.suspend()
        for member in family:
            with contextlib.suppress(psutil.NoSuchProcess):
                member.kill()
        process.wait()

    def leftovers(self):
        """Live processes that this lab's commands started, however they are related now."""
        found = []
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                if process.environ().get("OUTSIDE_CONTACTS") == self.env["OUTSIDE_CONTACTS"]:
                    found.append(process)
        return found

    def trials(self):
        folder = SweepFolder(self.storage, "s")
        return folder.read().trials if folder.header else []

    def record(self):
        return SweepFolder.open(self.storage, "s").read()

    def work_done(self):
        """Seeds × steps since the last call, by discount."""
        work, done = self.folder / "work", Counter()
        for line in work.read_text().splitlines() if work.exists() else ():
            done[float(line.split()[0])] += int(line.split()[1])
        work.unlink(missing_ok=True)
        return done

    def assert_uninterrupted(self):
        """Every row equals what a bare agent gives, with no Ray, journal or checkpoint between."""
        record = self.record()
        name = record.spec.algorithm.removeprefix("mine:")
        assert record.trials
        with beside(self.folder):
            for each in record.trials:
                agent_type, trial = agent_class(name), each.trial
                settings = agent_type.settings_type.from_config(trial.config)
                agent = agent_type(settings, task_of(record.spec, trial.env, trial.seeds))
                expected = record.report_steps[
                    : len(each.steps) if each.status == "pruned" else None
                ]
                assert each.steps.tolist() == expected
                for row, steps in enumerate(np.diff(each.steps, prepend=0)):
                    agent.train(int(steps))
                    for metric, values in agent.evaluate().items():
                        np.testing.assert_array_equal(each.values[metric][row], values, metric)

    def leaderboard_rows(self):
        """Each one's status in MLflow and its configuration, the first rank first."""
        client = MlflowClient(self.uri)
        found = client.get_experiment_by_name("s leaderboard")
        runs = client.search_runs([found.experiment_id], order_by=["metrics.rank"]) if found else []
        return [(run.info.status, run.data.tags["config_id"]) for run in runs]

    def mirrored(self, uri=None):
        """Checks that MLflow equals the journal, and returns its runs by trial."""
        client, record = MlflowClient(uri or self.uri), self.record()
        found = client.search_runs([client.get_experiment_by_name("s").experiment_id])
        runs = {run.data.tags["qsweep.trial_id"]: run for run in found}
        begun = [each for each in record.trials if each.status != "pending"]
        assert len(found) == len(runs) == len(begun) + 1
        assert all(run.info.status != "RUNNING" for run in found)
        metric = record.spec.objective.metric
        for each in begun:
            run = runs[each.trial.id]
            assert run.data.tags["mlflow.parentRunId"] == runs["sweep"].info.run_id
            points = sorted(
                client.get_metric_history(run.info.run_id, metric), key=lambda p: p.step
            )
            assert [point.step for point in points] == each.steps.tolist()
            if points:
                assert [p.value for p in points] == pytest.approx(each.values[metric].mean(axis=1))
        return runs


@pytest.fixture
def bare_lab(tmp_path, empty_database, ray_environment):
    lab = Lab(tmp_path, empty_database, ray_environment)
    yield lab
    for process in lab.started:
        if process.poll() is None:
            lab.kill_everything(process)
    for process in lab.leftovers():
        with contextlib.suppress(psutil.NoSuchProcess, subprocess.SubprocessError):
            process.kill()
    contacts = tmp_path / "contacts"
    assert not contacts.exists(), contacts.read_text()


@pytest.fixture
def lab(bare_lab):
    bare_lab.new_database(bare_lab.storage / "mlflow.db")
    return bare_lab
