"""Real scripts, run as a trial runs them but without Ray."""

import json
import os
import pickle
import signal
import subprocess
import sys
import textwrap
import time
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil
import pytest

from qsweep_algos import EnvSpec, InputError, Task
from qsweep_algos.script import counting
from qsweep_algos.script.agent import ScriptAgent
from qsweep_algos.script.reports import Reports, ScriptError
from qsweep_algos.script.settings import ScriptSettings

HERE = Path(__file__).parent
REPORT = """
import json, os, sys
def report(step, value, name="return"):
    with open(os.environ["QSWEEP_METRICS"], "a") as file:
        print(json.dumps({"step": step, name: value}), file=file)
"""


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path / "my scripts").mkdir()
    return folder


def arguments(folder, source="", more=(), steps=30, env=None, **settings):
    (folder / "train.py").write_text(REPORT + textwrap.dedent(source))
    task = Task(env or EnvSpec(id="CartPole-v1"), (4,), steps, folder=folder)
    return ScriptSettings(**{"command": ["python", "train.py", *more], **settings}), task


def run(settings, task, points=3):
    with closing(ScriptAgent(settings, task)) as agent:
        rows = []
        for _ in range(points):
            agent.train(task.total_steps // points)
            rows.append(agent.evaluate())
    return agent, {name: [row[name].item() for row in rows] for name in rows[0]}


@pytest.mark.parametrize(
    ("reports", "expected", "more", "note"),
    [
        ([(0, 1), (10, 3), (30, 5), (31, 99)], [3, 4, 5], {}, None),
        ([(15, 4), (25, 6), (29, 7), (60, 99)], [np.nan, 5, 7], {}, "past the sweep's 30 steps"),
        ([(5, 4), (9, 6)], [6, np.nan, np.nan], {"return_last_step": [9] * 3}, None),
        ([(5, np.nan), (10, 2), (16, np.nan), (30, 3)], [2, 2.5, 3], {}, None),
        ([(10, 1), (29, 1), (30, np.nan)], [1, 1, 1], {"diverged": [0, 0, 1]}, None),
    ],
)
def test_its_reports_are_a_curve(folder, reports, expected, more, note):
    source = f"for each in json.loads({json.dumps(reports)!r}): report(*each)"
    agent, values = run(*arguments(folder, source))
    np.testing.assert_equal(values, {"return": expected, "diverged": [0, 0, 0]} | more)
    assert [note in text for text in agent.notes] == ([True] if note else [])


def test_numbers_switches_files_and_variables_come_as_parsers_expect(folder):
    (folder / "conf").mkdir()
    (folder / "conf/table.csv").write_text("1,2")
    values = {"buffer": 1e4, "sizes": [64.0, 0.5], "on": True, "off": False}
    more = ["{buffer}", "{sizes}", "{on: --on | --no-on}", "{off: --off |}", "{on: --mode a | }"]
    more += ["--fire={off: True | False}", "+data=conf/table.csv"]
    source = """
    report(30, 1)
    print(json.dumps([*sys.argv[1:], os.environ["RUN"], open("conf/table.csv").read()]))
    """
    settings, task = arguments(folder, source, more, values=values, environment={"RUN": "r{seed}"})
    assert json.loads(run(settings, replace(task, files=("conf/",)))[0].output()) == [
        *("10000", "64", "0.5", "--on", "--mode", "a", "--fire=False"),
        *(f"+data={folder}/conf/table.csv", "r4", "1,2"),
    ]
    assert (folder / "conf/table.csv").exists()


def test_what_lies_outside_is_found_from_a_workers_copy_of_the_folder(folder, tmp_path):
    (tmp_path / "far.py").write_text(REPORT + "report(30, 7)")
    (copy := tmp_path / "worker" / "copy").mkdir(parents=True)
    settings, task = arguments(folder, command=["python", "../far.py"])
    assert run(settings, replace(task, folder=copy, origin=folder), 1)[1]["return"] == [7]


@pytest.mark.parametrize(
    ("reports", "message"),
    [
        ("for i in range(200): report(0, i)", "every 'return' at step 0"),
        ("for i in range(12): report(i, i)", "by one at each report.*steps_per_count"),
        ("for i in [*range(1, 9), *range(1, 5)]: report(100 * i, i)", "after 800 comes 100"),
        ("for i in range(30): report(400 * i, i)", "has reached step.*steps_per_count"),
    ],
)
def test_steps_that_are_no_env_steps_fail_it_while_it_runs(folder, monkeypatch, reports, message):
    monkeypatch.setattr(counting, "PATIENCE_S", 0.1)
    source = f"{reports}\nimport time; time.sleep(600)"
    with pytest.raises(ScriptError, match=message):
        run(*arguments(folder, source, ["{steps}"], steps=3000))


def test_steps_per_count_rescales_them(folder):
    source = "for i in range(1, 31): report(i, i)"
    values = run(*arguments(folder, source, steps=3000, steps_per_count={"return": 100}))[1]
    assert values["return"] == [10, 20, 30]


def test_a_worker_that_reports_late_counts_all_the_same(folder):
    source = """
    import time
    for value in 300, 100:
        for step in range(3, 31, 3): report(step, value)
        time.sleep(0.4)
    """
    assert run(*arguments(folder, source))[1]["return"] == [200] * 3


def test_values_reach_it_as_arguments_and_no_shell_reads_them(folder):
    (folder / "table.csv").touch()
    (folder / "runs").mkdir()
    (folder / "helper.py").touch()
    (folder / "resource.py").touch()  # which must not hide Python's own from us
    text = f"$(touch {folder}/x); `id` * 'é' {{seed}}"
    values = {"text": text, "net": {"rate": 1e-5, "deep": True}, "sizes": [64, 32], "flag": []}
    more = ["{env}", "--seed={seed}", "{steps}", "{text}", "{net.rate}", "{net.deep}", "{sizes}"]
    more += ["{flag}", "--table=table.csv", "runs", "{{a}}", "{env.size}", "{logdir}"]
    source = "import helper; report(30, 1); print(json.dumps([*sys.argv[1:], os.getcwd()]))"
    env = EnvSpec(id="Any", args={"size": 3})
    settings, task = arguments(folder, source, more, env=env, values=values)
    *given, logdir, cwd = json.loads(run(settings, task)[0].output())
    assert given == [
        *("Any", "--seed=4", "30", text, "1e-05", "true", "64", "32"),
        *(f"--table={folder}/table.csv", "runs", "{a}", "3"),
    ]
    assert logdir == cwd and not Path(logdir).exists() and not (folder / "x").exists()


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"more": ["{step_sze}"], "values": {"step_size": 1}}, "Did you mean 'step_size'"),
        ({"values": {"gamma": 1}}, "config.gamma would not reach the script"),
        ({"more": ["{a.b}"], "values": {"a": {"b": 1, "c": 2}}}, "config.a.c would not"),
        ({"values": {"seed": 1}}, "qsweep fills in"),
        ({"env": EnvSpec(id="X", args={"size": 3})}, r"add \"\{env.size\}\""),
        ({"command": ["python", "trian.py"]}, "no trian.py beside"),
        ({"command": ["python train.py"]}, "no program"),
        ({"command": ["train.py"]}, "needs `python` first"),
        ({"more": ["{a: -a | -b}"], "values": {"a": 1}}, "takes true or false, not 1"),
        ({"python": "venv/bin/python"}, "venv/bin/python is no Python"),
        ({"environment": {"CUDA_VISIBLE_DEVICES": "0"}}, "gives each trial its own GPU"),
        ({"metrics": {"diverged": "x"}}, "qsweep's own"),
    ],
)
def test_what_could_not_work_is_refused_before_it_runs(folder, given, message):
    with pytest.raises(InputError, match=message):
        ScriptAgent.describe(*arguments(folder, **given))


def test_a_command_without_a_seed_is_pointed_out(folder):
    (note,) = ScriptAgent.describe(*arguments(folder, more=["{env}", "{steps}"])).notes
    assert "no {seed}" in note


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (
            "report(30, 1); os.write(2, b'bad \\xff\\n'); sys.exit(3)",
            r"exit code 3.*\n  bad \ufffd",
        ),
        ("import signal; os.kill(os.getpid(), signal.SIGKILL)", "killed.*exit code -9"),
        ("report(5, 1, 'reward'); report(5, 1, 'loss')", "never reported 'return'.*loss, reward"),
        ("print('no writer')", r"(?s)no TensorBoard file.*no writer"),
        (
            "open('events.out.tfevents.1', 'w')",
            "a TensorBoard file, with no scalar.*its own interpreter",
        ),
        ("report(64, 1)", "only after the sweep's 30 steps, up to step 64"),
        ("open(os.environ['QSWEEP_METRICS'], 'a').write('{\"return\": 1}')", "must be JSON such"),
    ],
)
def test_a_failure_says_what_happened(folder, source, message):
    with pytest.raises(ScriptError, match=message):
        run(*arguments(folder, source))


def test_a_flood_of_output_is_kept_by_its_ends(folder):
    source = "print('first'); print('x' * 30_000_000); print('last'); report(30, 1)"
    output = run(*arguments(folder, source))[0].output()
    assert output.startswith("first") and output.endswith("last\n")
    assert len(output) < 2**20 + 100 and "28,951,436 bytes left out" in output


def test_event_files_are_read_while_they_grow_in_both_of_torchs_styles(tmp_path):
    from torch.utils.tensorboard import SummaryWriter

    with SummaryWriter(tmp_path / "whole") as writer:
        writer.add_text("return", "text")
        writer.add_histogram("return", np.arange(9))
        writer.add_scalar("return", 1.5, 10)
        writer.add_scalar("return", 0.0, 20, new_style=True)
        writer.add_scalar("return", 0.1, 30, new_style=True, double_precision=True)
    (whole,) = (tmp_path / "whole").iterdir()
    (growing := tmp_path / "run" / "deep" / whole.name).parent.mkdir(parents=True)
    reports, found, data = Reports(tmp_path / "run"), [], whole.read_bytes()
    for size in [*range(0, len(data), 7), len(data)]:
        growing.write_bytes(data[:size])
        found += reports.news(ended=False)
    expected = [("deep", "return", *each) for each in [(10, 1.5), (20, 0), (30, 0.1)]]
    assert [report[:4] for report in found] == expected


FAMILY = """
import subprocess, time
sleeper = [sys.executable, "-c", "import time; time.sleep(600)"]
started = f"subprocess.Popen({sleeper}, start_new_session=True, stdout=2)"
daemon = f"import subprocess; print({started}.pid)"
orphan = int(subprocess.check_output([sys.executable, "-c", daemon]))
with open(sys.argv[1], "w") as file:
    json.dump([os.getcwd(), os.getpid(), subprocess.Popen(sleeper).pid, orphan], file)
report(30, 1)
time.sleep(float(sys.argv[2]))
"""
WORKER = """
import pickle, sys, time
from qsweep_algos.script.agent import ScriptAgent
agent = ScriptAgent(*pickle.loads(bytes.fromhex(sys.argv[1])))
while not agent.reach:
    agent.wait(0.1)
print(flush=True)
time.sleep(600)
"""


@pytest.mark.parametrize("ending", ["the script ends", "close", "the worker is killed"])
def test_no_process_and_no_folder_is_left_behind(folder, ending):
    given = arguments(folder, FAMILY, [f"{folder}/pids", "0" if "ends" in ending else "600"])
    if "killed" in ending:
        command = [sys.executable, "-c", WORKER, pickle.dumps(given).hex()]
        with subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True) as worker:
            worker.stdout.readline()
            for child in psutil.Process(worker.pid).children():  # as Ray does
                child.kill()
            os.killpg(worker.pid, signal.SIGKILL)
    else:
        with closing(ScriptAgent(*given)) as agent:
            while not agent.wait(0.1) and ("ends" in ending or not agent.reach):
                pass
    logdir, *pids = json.loads((folder / "pids").read_text())
    deadline = time.monotonic() + 60 * ("killed" in ending)
    while Path(logdir).exists() and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not Path(logdir).exists() and not any(map(psutil.pid_exists, pids))
