"""A bucket that is slow, and sometimes down."""

import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import stored
from deployment.kubelet import wait_for
from deployment.slow_bucket import BUCKET, slow_bucket
from harness import COMMAND, qsweep, untimed

from qsweep.store import outages
from qsweep.store.files import Files, StorageError
from qsweep.store.folder import SweepFolder
from qsweep.store.journal import trial_file

STORAGE = "s3://qsweep/slow"
BRAKE = Path("/tmp/qsweep-test-brake")
UPLOAD = """
import resource, numpy as np
from qsweep.store.files import Files
from qsweep_algos.checkpoint import write_checkpoint

def peak():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024

files = Files("s3://qsweep/slow")
replay = np.random.default_rng(0).integers(256, size=600 * 2**20, dtype=np.uint8)  # cannot shrink
files.write("warm", b"")
before = peak()
files.save("large.npz", lambda stream: write_checkpoint(stream, {"ballast": replay}, {}))
print((peak() - before) / replay.nbytes, *(f.size for f in files.listing() if "large" in f.path))
files.delete("large.npz")
"""


@pytest.fixture
def proxy(bucket, passwords, monkeypatch, tmp_path):
    with slow_bucket() as proxy:
        monkeypatch.setenv("AWS_ENDPOINT_URL", proxy.url)
        monkeypatch.setenv("AWS_DEFAULT_REGION", "us-east-1")
        for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
            monkeypatch.setenv(name, passwords[name])
        monkeypatch.chdir(tmp_path)
        yield proxy
    BRAKE.unlink(missing_ok=True)


def test_a_rewrite_that_fails_for_good_names_the_storage_and_keeps_the_old_file(proxy, monkeypatch):
    files = Files(STORAGE)
    files.write("report.html", b"old")
    monkeypatch.setattr(outages, "PATIENCE_S", 2)
    proxy.fail_for(600)
    with pytest.raises(StorageError, match=f"the storage {STORAGE} has been failing"):
        files.write("report.html", b"new")
    proxy.fail_for(0)
    assert files.read("report.html") == b"old"
    assert "DELETE" not in dict(proxy.requests)


def test_a_download_goes_on_where_an_outage_met_it(proxy):
    files = Files(STORAGE)
    files.write("digits", b"0123456789")
    with files.open("digits") as file:
        assert file.read(4) == b"0123"
        proxy.fail_for(8)
        assert file.read(4) == b"4567" and file.read() == b"89"


def test_trials_are_reused_into_a_bucket_and_within_it(proxy, tmp_path):
    first = stored.run(tmp_path)
    for storage, source in (
        ("s3://qsweep/one", first.location),
        ("s3://qsweep/two", "s3://qsweep/one/s"),
    ):
        folder, _ = stored.start(storage, reuse=source)
        (trial,) = folder.read().trials
        assert trial.status == "finished" and trial.steps.tolist() == first.report_steps
        copy = folder.files.read(trial_file(trial.trial.id, trial.checkpoint))
        assert copy == Path(first.trials[0].checkpoint).read_bytes()


def test_a_checkpoint_is_not_held_in_memory_a_second_time(proxy):
    proxy.bytes_per_s = 30e6
    added, size = subprocess.check_output([sys.executable, "-c", UPLOAD]).split()
    print(f"A checkpoint added {float(added):.1%} of its size to peak memory")
    assert int(size) > 600 * 2**20 and float(added) <= 0.15


def test_a_thousand_trials_of_an_hour_are_read_in_few_requests(proxy, tmp_path, monkeypatch):
    gammas = {"grid_search": [0.5 + n / 4000 for n in range(1000)]}
    sweep = {"steps": 1200, "evaluation": {"spacing": "linear"}, "config": {"gamma": gammas}}
    folder, start = stored.start(tmp_path / "here", objective="return", **sweep)
    attempt, _ = stored.resume(folder, start)
    for step in range(10, 1201, 10):  # A checkpoint every 30 s, and the default of 20 points.
        if step % 60 == 0:
            stored.advance(attempt, step)
        attempt.checkpoint(step, {"at": step}, keep=2)
    attempt.finish()
    folder.mark_complete(start)
    here = tmp_path / "here" / "s"
    (journal,) = (here / "trials").iterdir()
    copies = {str(path.relative_to(here)): path for path in here.rglob("*") if path.is_file()}
    copies |= {f"trials/{id}/{p.name}": p for id in folder.trials for p in journal.iterdir()}
    with monkeypatch.context() as direct, ThreadPoolExecutor(8) as pool:
        direct.setenv("AWS_ENDPOINT_URL", "http://{}:{}".format(*BUCKET))
        there = Files("s3://qsweep/thousand/s")
        list(pool.map(lambda name: there.write(name, copies[name].read_bytes()), copies))

    printed = {}
    for command in ("status", "results"):
        proxy.requests.clear()
        began = time.monotonic()
        done = qsweep(command, "s", "--storage=s3://qsweep/thousand")
        print(f"{command}: {time.monotonic() - began:.1f} s, {len(proxy.requests)} requests")
        assert done.returncode == 0, done.stderr
        assert len(proxy.requests) <= 5 * 1000
        printed[command] = done.stdout
    assert "trials: 1000 finished" in printed["status"]
    assert len(printed["results"].splitlines()) == 1 + 1000 * 2 * 20


def test_an_outage_of_three_minutes_fails_no_trial_and_changes_no_row(proxy, tmp_path):
    shutil.copy(Path(__file__).parent / "sweeps/agents.py", tmp_path)
    Path("outage.yaml").write_text(
        "algorithm: agents:Tabular\nenv: FrozenLake-v1\nseeds: 2\nsteps: 1e6\n"
        "config: {gamma: {grid_search: [0.8, 0.9]}}\ncheckpoint_every_s: 1\nmax_concurrent: 1"
    )

    def checkpointed():
        assert run.poll() is None
        folder = SweepFolder(STORAGE, "outage")
        return folder.header and folder.read().trials[0].checkpoint_step

    BRAKE.touch()
    command = [COMMAND, "run", "outage.yaml", f"--storage={STORAGE}"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as run:
        wait_for("a checkpoint", checkpointed)
        proxy.fail_for(180)
        BRAKE.unlink()
        said = run.communicate(timeout=900)[1]
    assert run.returncode == 0, said
    assert f"The storage {STORAGE}" in said and "lost its worker" not in said
    assert "MLflow is behind" not in said and "not taking results" not in said
    assert qsweep("run", "outage.yaml").returncode == 0
    there, here = (qsweep("results", "outage", *s).stdout for s in ([f"--storage={STORAGE}"], []))
    assert untimed(there) == untimed(here) and "1000000" in there
