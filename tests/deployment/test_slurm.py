"""Sweeps on a real Slurm. `make test-slurm` runs these as root, in namespaces of their own."""

import os
import shutil
import subprocess
from pathlib import Path

import psutil
import pytest
from deployment.kubelet import wait_for
from deployment.slurm import slurm
from harness import qsweep, untimed

from qsweep.store.folder import SweepFolder

SWEEP = """
algorithm: agents:Tabular
env: FrozenLake-v1
seeds: 2
steps: 1e6
objective: q_error
config: {gamma: 0.9}
checkpoint_every_s: 1000
"""
ON_GPUS = """
algorithm: agents:Tabular
env: FrozenLake-v1
seeds: 3
seeds_per_trial: 1
steps: 1e6
objective: q_error
resources: {gpu: 1}
"""
BROKEN_WORKER = """
import os, sys

if os.getenv("SLURM_PROCID") == "1" and "start" in sys.orig_argv:
    os._exit(3)
"""
BRAKE = Path("/tmp/qsweep-slurm-brake")  # its own, since the cluster tests may run meanwhile
# As from a cold network disk: Ray's agent loads too slowly, once on the head and once on a worker.
COLD_DISK = """
import pathlib, sys, time

if any(word.endswith("dashboard/agent.py") for word in sys.orig_argv):
    warm = pathlib.Path(__file__).with_name("head" if "--head" in sys.orig_argv else "worker")
    if not warm.exists():
        warm.touch()
        time.sleep(40)
"""


@pytest.fixture
def user(tmp_path):
    if "OWN_NAMESPACES" not in os.environ:
        pytest.skip("`make test-slurm` gives these the namespaces that they need")
    folder = tmp_path / "my $weep's"
    shutil.copytree(Path(__file__).parent / "sweeps", folder)
    agents = folder / "agents.py"
    agents.write_text(agents.read_text().replace("/tmp/qsweep-test-brake", str(BRAKE)))
    (folder / "s.yaml").write_text(SWEEP)
    (tmp_path / "cold").mkdir()
    (tmp_path / "cold" / "sitecustomize.py").write_text(COLD_DISK)
    (tmp_path / "slurm").mkdir()
    with slurm(tmp_path / "slurm") as env:
        yield User(folder, env)
    BRAKE.unlink(missing_ok=True)


class User:
    def __init__(self, folder, env):
        self.folder, self._env = folder, env

    def __call__(self, *command, **options):
        return subprocess.check_output(
            command, cwd=self.folder, env=self._env, text=True, **options
        )

    def submit(self, file, *options, render=()):
        script = qsweep("slurm", "render", file, *render, cwd=self.folder)
        assert script.returncode == 0, script.stderr
        return self("sbatch", "--parsable", "--time=60", *options, input=script.stdout).strip()

    def job(self, number):
        words = self("scontrol", "show", "job", number).split()
        return dict(word.split("=", 1) for word in words if "=" in word)

    def log(self, name):
        return "".join(file.read_text() for file in self.folder.glob(f"{name}-*.log"))

    def trial(self):
        folder = SweepFolder(self.folder / "qsweep-runs", "s")
        return folder.read().trials[0] if folder.header else None

    def wait_for_training(self, job, since):
        def training():
            assert self.job(job)["JobState"] != "FAILED", self.log("s")
            return (
                (trial := self.trial()) and trial.status == "running" and len(trial.steps) > since
            )

        wait_for("training", training)

    def ended(self, job):
        wait_for("the end", lambda: self.job(job)["JobState"] in ("COMPLETED", "FAILED"))
        return self.job(job)


def test_a_requeued_job_ends_with_a_laptops_rows_beside_another_job(user, tmp_path):
    BRAKE.touch()
    job = user.submit("s.yaml", render=["--mem=6G"])
    other = user.submit("failing.yaml", f"--export=ALL,PYTHONPATH={tmp_path / 'cold'}")
    user.wait_for_training(job, 0)
    # The other job's whole life, and its end, lie beside this one's on one machine.
    assert user.ended(other)["ExitCode"] == "1:0", user.log("failing")
    assert "the user's own mistake" in user.log("failing")
    assert user.log("failing").count("Ray did not start in time") >= 2
    assert user.job(job)["JobState"] == "RUNNING" and not user.trial().checkpoint_step

    user("scontrol", "update", f"JobId={job}", "TimeLimit=3")  # It is now due its notice.
    wait_for("the requeue", lambda: user.job(job)["JobState"] == "PENDING")
    user("scontrol", "update", f"JobId={job}", "TimeLimit=60")
    assert (first := user.trial().checkpoint_step) > 0, user.log("s")

    wait_for("the second start", lambda: "resumed" in user.trial().notes)
    user("scontrol", "requeue", job)  # what pre-emption does
    wait_for("the requeue", lambda: user.job(job)["JobState"] == "PENDING")
    BRAKE.unlink()
    assert user.trial().checkpoint_step > first, user.log("s")

    end = user.ended(job)
    assert (end["ExitCode"], end["Restarts"]) == ("0:0", "2"), user.log("s")
    assert qsweep("run", "s.yaml", "--storage=laptop", cwd=user.folder).returncode == 0
    there, here = (
        qsweep("results", "s", f"--storage={storage}", cwd=user.folder).stdout
        for storage in ("qsweep-runs", "laptop")
    )
    assert untimed(there) == untimed(here) and "1000000" in there
    alive = [p.name() for p in psutil.process_iter() if p.status() != psutil.STATUS_ZOMBIE]
    assert not {"raylet", "gcs_server"} & set(alive)


def test_each_task_has_its_own_gpu_of_the_type_and_one_that_cannot_start_fails_the_job(
    user, tmp_path
):
    BRAKE.touch()
    (user.folder / "s.yaml").write_text(ON_GPUS)
    job = user.submit("s.yaml", "--export=NONE", render=["--gpu-type=a100", "--mem-per-gpu=7G"])

    def places():
        assert user.job(job)["JobState"] != "FAILED", user.log("s")
        folder = SweepFolder(user.folder / "qsweep-runs", "s")
        trials = folder.read().trials if folder.header else []
        return [each.device for each in trials if each.status == "running"]

    wait_for("a trial on each GPU", lambda: len(places()) == 3)
    assert sorted(places()) == ["cuda:1", "cuda:1", "cuda:2"]  # Each node's 0 is a V100.
    assert user.job(job)["NumNodes"] == "2"
    BRAKE.unlink()
    assert user.ended(job)["ExitCode"] == "0:0", user.log("s")

    BRAKE.touch()
    (tmp_path / "cold" / "sitecustomize.py").write_text(BROKEN_WORKER)
    broken = f"--export=ALL,PYTHONPATH={tmp_path / 'cold'}"
    job = user.submit("s.yaml", broken, render=["--set=name=t", "--max-workers=2"])
    assert user.ended(job)["JobState"] == "FAILED" and "cannot run, so the job" in user.log("t")
