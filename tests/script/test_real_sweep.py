"""The shipped agent, schedule and script, and two scripts more, as the methods of a real sweep."""

import contextlib
import re
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest
import yaml

from qsweep.cli.prepare import init
from qsweep_algos.script.curve import Curve
from qsweep_algos.script.reports import Report

HERE = Path(__file__).parent
STEPS, ARGUMENTS = 600, ["{env}", "{seed}", "{steps}"]


def example(name):
    """As a method, at the first point of its grid."""
    init(name)
    file = yaml.safe_load(Path(f"{name}.yaml").read_text())
    method = {key: file[key] for key in ("algorithm", "command", "metrics") if key in file}
    first = file["config"]["step_size"]["grid_search"][0]
    return method | {"config": file["config"] | {"step_size": first}}


def printed_curve(output, step_pattern, value_pattern):
    steps, values = (np.array(re.findall(p, output), float) for p in (step_pattern, value_pattern))
    reports = [Report("", "r", *each) for each in zip(steps, values, strict=True)]
    return [Curve(reports, "r", 1, STEPS).at(step) for step in (STEPS // 2, STEPS)]


def test_it_survives_a_failure_and_ctrl_c_and_records_what_the_scripts_printed(lab):
    with contextlib.chdir(lab.folder):
        methods = {name: example(name) for name in ("own_agent", "own_schedule", "own_script")}
    for name, tag in {"sb3_dqn": "eval/mean_reward", "plain": "eval/return"}.items():
        shutil.copy(HERE / f"{name}.py", lab.folder)
        methods[name] = {
            "command": ["python", f"{name}.py", *ARGUMENTS],
            "metrics": {"return": tag},
        }
    lab.write(
        methods=methods,
        env="coin:Coin-v0",
        seeds=2,
        steps=STEPS,
        objective="return",
        evaluation={"points": 2, "episodes": 2, "spacing": "linear"},
    )
    shutil.copy(HERE / "coin.py", lab.folder)

    def by_method(name):
        return [each for each in lab.trials() if each.trial.method == name]

    lab.touch("trouble")
    driver = lab.start()
    lab.until(lambda: any(p.name() == "sleep" for p in lab.leftovers()), driver, every_s=1)
    driver.send_signal(signal.SIGINT)
    lab.ends(driver, 130)
    assert not lab.leftovers()
    assert [each.status for each in lab.trials()] == ["finished"] * 6 + ["failed", "stopped"]
    assert re.search(r"(?s)exit code 7.*the simulator has no licence", driver.said())
    finished = [each.times.tolist() for each in lab.trials()[:6]]

    lab.remove("trouble")
    printed = " ".join(lab.run().printed().split())
    assert [each.times.tolist() for each in lab.trials()[:6]] == finished
    assert (lab.folder / "started").read_text().split() == ["0", "1", "0", "1"]

    assert [each.values["return"].ravel().tolist() for each in by_method("plain")] == [
        [3, 6],
        [4, 7],
    ]
    for name, patterns in {
        "own_script": (r"step (\d+): ", r": return (\S+)"),
        "sb3_dqn": (r"Eval num_timesteps=(\d+)", r"episode_reward=(\S+)"),
    }.items():
        curves = [each.values["return"].ravel().tolist() for each in by_method(name)]
        outputs = [Path(each.kept["output.txt"]).read_text() for each in by_method(name)]
        assert all(each.train_seconds for each in by_method(name))
        for curve, output in zip(curves, outputs, strict=True):
            assert curve == pytest.approx(printed_curve(output, *patterns), abs=0.01)
    assert len({each.values["return"].tobytes() for each in by_method("own_script")}) == 2
    lab.mirrored()

    page = (lab.storage / "s/report.html").read_text("utf-8")
    for text in (printed, page):
        assert "the returns are of unlike episodes" in text
    assert "<svg" in page
