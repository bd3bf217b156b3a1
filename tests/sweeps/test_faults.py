"""Faults around the trials: the MLflow server, the disk, the clock, and workers that keep dying."""

import os
import signal
import socket
import subprocess
import sys

import psutil
import pytest

GRID = {"gamma": {"grid_search": [0.5, 0.7, 0.9]}}


@pytest.fixture
def server(lab):
    """The address of a real `mlflow server`, and a function that starts it."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    store = lab.new_database(lab.root / "server" / "server.db")
    started = []

    def start():
        command = ["-m", "mlflow", "server", "--backend-store-uri", store, "--workers", "1"]
        started.append(
            psutil.Popen(
                [sys.executable, *command, "--host", "127.0.0.1", "--port", str(port)],
                cwd=lab.root / "server",
                env={**os.environ, "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"},
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
        )
        return started[-1].pid

    yield f"http://127.0.0.1:{port}", start
    for process in started:
        lab.kill_everything(process)


def test_training_goes_on_while_mlflow_is_down_or_frozen_and_all_arrives(lab, server):
    uri, start_server = server
    lab.write(config=GRID)
    lab.touch("hold-0.7", "hold-0.9")
    with_password = uri.replace("://", "://me:hunter2@")
    driver = lab.start("run", "s.yaml", "--tracking-uri", with_password)

    def finished(count):
        return lambda: sum(each.status == "finished" for each in lab.trials()) >= count

    lab.until(finished(1), driver)
    lab.until(lambda: "warning: MLflow" in driver.said(), driver)
    group = start_server()
    lab.until(lambda: "caught up" in driver.said(), driver)
    assert driver.said().count("warning: MLflow") == 1

    os.killpg(group, signal.SIGSTOP)
    lab.remove("hold-0.7")
    lab.until(finished(2), driver)
    lab.until(lambda: driver.said().count("warning: MLflow") == 2, driver)
    lab.remove("hold-0.9")
    lab.ends(driver)
    assert "`qsweep sync s`" in driver.said()

    os.killpg(group, signal.SIGCONT)
    lab.run("sync", "s", "--tracking-uri", with_password)
    assert {run.info.status for run in lab.mirrored(uri).values()} == {"FINISHED"}
    lab.run("sync", "s")  # into an empty store
    lab.mirrored()
    stored = [path for path in lab.root.rglob("*") if path.is_file()]
    assert not [path for path in stored if b"hunter2" in path.read_bytes()]


def test_a_full_disk_and_a_time_limit_each_stop_the_sweep_and_damage_nothing(lab):
    lab.write(config={"gamma": 0.5}, time_limit_s=3600)
    lab.touch("hold")
    driver = lab.start()
    lab.until(lambda: lab.trials() and lab.trials()[0].checkpoint_step, driver)
    lab.touch("full")
    lab.ends(driver, 1)
    assert "no space is left" in driver.said()
    assert "Traceback" not in driver.said()
    assert not list(lab.storage.rglob(".draft*"))

    lab.remove("full")
    assert "time limit" in lab.run("run", "s.yaml", "--set", "time_limit_s=1").said()
    assert lab.record().status == "interrupted"
    lab.remove("hold")
    lab.run()
    assert not lab.trials()[0].notes
    lab.assert_uninterrupted()


def test_a_leak_a_crash_and_an_exit_each_stay_with_their_trial_and_are_named(lab):
    lab.write(
        config={"gamma": {"grid_search": [0.3, 0.4, 0.5]}},
        steps=2000,
        evaluation={"points": 4, "spacing": "linear"},
        checkpoint_every_s=3600,
    )
    lab.touch("leak-0.3", "crash-0.4", "exit-0.5")
    memory = psutil.virtual_memory()  # Ray's own killer is to fire 4 GB from here.
    share = min(0.95, memory.percent / 100 + 4e9 / memory.total)
    lab.env["RAY_memory_usage_threshold"] = str(share)
    said = lab.run(code=1).said()
    leak, crash, leaving = lab.trials()
    assert f"{leak.trial.title} lost its worker (it ran out of memory, holding " in said
    assert crash.cause == "Its worker was lost 4 times, as its process crashed: Segmentation fault."
    assert 'mine.py", line' in crash.error
    assert crash.failed_between == (1500, 2000)
    assert (leaving.cause, leak.status) == (r"SystemExit: no \udcff here", "finished")
    for each in (crash, leaving):
        assert f"{each.trial.title} failed:" in said
    lab.mirrored()


def test_a_folder_that_is_deleted_midway_is_named_and_not_made_again(lab):
    lab.write(config={"gamma": 0.5})
    driver = lab.start()
    lab.until(lab.trials, driver)
    (lab.storage / "s").rename(lab.root / "elsewhere")
    assert "was deleted or moved while it ran" in lab.ends(driver, 1).said()
    assert not (lab.storage / "s").exists()
    assert not lab.leftovers()
