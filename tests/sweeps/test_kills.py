"""Run the same command again and it carries on, and the record is right."""

import signal
from pathlib import Path

import psutil

from qsweep.ranking.leaderboard import leaderboard

GRID = {"gamma": {"grid_search": [0.5, 0.7, 0.9]}}


def checkpoint_step(lab, index):
    trials = lab.trials()
    return trials[index].checkpoint_step if trials else 0


def test_kills_of_the_driver_a_worker_and_everything_change_no_row(lab):
    lab.write(config=GRID)
    lab.touch("hold-0.7")
    early = lab.start()
    lab.until(lab.trials, early)
    lab.kill_everything(early)  # before Ray is up

    driver = lab.start()
    lab.until(lambda: checkpoint_step(lab, 1), driver)
    psutil.Process(int((lab.folder / "pid-0.7").read_text())).kill()
    lab.until(lambda: "lost its worker" in driver.said(), driver)
    reached = checkpoint_step(lab, 1)
    lab.until(lambda: checkpoint_step(lab, 1) > reached + 1000, driver)
    family = driver.children(recursive=True)
    driver.kill()
    assert not psutil.wait_procs(family, timeout=60)[1]
    assert [each.status for each in lab.trials()] == ["finished", "killed", "pending"]

    newest = Path(lab.trials()[1].checkpoint)
    newest.write_bytes(newest.read_bytes()[:100])
    lab.remove("hold-0.7")
    lab.work_done()
    last = lab.run()
    work = lab.work_done()
    assert 0.5 not in work
    assert 0 < work[0.7] < work[0.9] == 3 * 10**6
    assert f"{newest.name} is torn" in " ".join(last.printed().split())
    assert len(list(lab.storage.rglob("*.npz"))) == 3
    lab.assert_uninterrupted()
    lab.mirrored()


def test_a_deep_pack_that_crashes_raises_and_is_stopped_by_sigterm_ends_bit_identical(lab):
    config = {"hidden": [16], "batch_size": 8, "warmup_steps": 100, "replay_capacity": 500}
    values = {"grid_search": [0.001, 0.002, 0.003, 0.004]}
    config["step_size"] = {"kind": "custom", "function": "mine:rate", "value": values}
    lab.write(
        algorithm="DeepMDP",
        env="CartPole-v1",
        objective="return",
        seeds=2,
        steps=4000,
        config=config,
    )
    lab.touch("hold-0.003", "crash-0.001", "raise-0.002")
    driver = lab.start()
    lab.until(lambda: "failed:" in driver.said(), driver)
    lab.until(lambda: checkpoint_step(lab, 2) > 200, driver)
    driver.terminate()
    said = lab.ends(driver, 143).said()
    assert not lab.leftovers()
    assert "lost its worker (its process crashed: Segmentation fault). It is split" in said
    assert "my own mistake. It is split" in said
    assert [each.status for each in lab.trials()][:2] == ["finished", "failed"]
    assert lab.mirrored()[lab.trials()[2].trial.id].info.status == "KILLED"
    lab.remove("hold-0.003", "raise-0.002")
    lab.run()
    lab.assert_uninterrupted()
    lab.mirrored()


def test_failures_are_shown_once_ctrl_c_saves_and_a_rerun_retries_only_what_is_left(lab):
    lab.write(config={"gamma": {"grid_search": [0.3, 0.4, 0.5, 0.7]}}, checkpoint_every_s=3600)
    lab.touch("raise-0.3", "raise-0.4", "hold-0.7")
    driver = lab.start()
    lab.until(lambda: lab.trials() and len(lab.trials()[3].steps), driver)
    lab.until(lambda: ("RUNNING", "c003") in lab.leaderboard_rows(), driver, every_s=1)
    driver.send_signal(signal.SIGINT)
    lab.ends(driver, 130)
    rows = lab.leaderboard_rows()
    assert ("KILLED", "c003") in rows and rows[0][1] == leaderboard(lab.record()).best
    assert not lab.leftovers()
    assert driver.said().count("Traceback") == 1
    assert "mine.py" in driver.said()
    runs = lab.mirrored()
    statuses = [runs[each.trial.id].info.status for each in lab.trials()]
    assert statuses == ["FAILED", "FAILED", "FINISHED", "KILLED"]

    work = lab.work_done()
    assert checkpoint_step(lab, 3) * 3 == work[0.7]  # no step was lost
    assert lab.trials()[3].status == "stopped"
    lab.remove("raise-0.3", "hold-0.7")
    lab.run(code=1)
    assert lab.work_done() == {0.3: 3 * 10**6, 0.4: 48, 0.7: 3 * 10**6 - work[0.7]}
    assert [each.status for each in lab.trials()] == ["finished", "failed", "finished", "finished"]
    assert lab.mirrored()["sweep"].info.status == "FAILED"
