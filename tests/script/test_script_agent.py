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
from pathlib import Path

import numpy as np
import psutil
import pytest

from qsweep_algos import EnvSpec, InputError, Task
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
    ("reports", "expected", "diverged", "note"),
    [
        ([(0, 1), (10, 3), (11, 7), (30, 5), (31, 99)], [2, 7, 5], 0, None),
        ([(15, 4), (29, 6), (60, 99)], [np.nan, 4, 6], 0, "past the sweep's 30 steps"),
        ([(1, 4), (2, 6)], [5, 5, 5], 0, "is from step 2, and the later points repeat it"),
        ([(5, np.nan), (15, 2), (16, np.nan), (30, 3)], [np.nan, 2, 3], 0, None),
        ([(5, 1), (29, 2), (30, np.nan)], [1, 1, 2], 1, None),
    ],
)
def test_a_point_is_the_mean_since_the_last(folder, reports, expected, diverged, note):
    source = f"for each in json.loads({json.dumps(reports)!r}): report(*each)"
    agent, values = run(*arguments(folder, source))
    np.testing.assert_equal(values["return"], expected)
    assert values["diverged"] == [0, 0, diverged]
    assert [note in text for text in agent.notes] == ([True] if note else [])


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
    assert found == [("deep", "return", *each) for each in [(10, 1.5), (20, 0), (30, 0.1)]]


def test_one_tag_in_two_folders_is_never_pooled(folder):
    source = """
    from tensorboardX import SummaryWriter
    for value, name in enumerate(["train", "eval"]):
        with SummaryWriter(f"logs/{name}") as writer:
            writer.add_scalar("return", value, 30)
    """
    settings, task = arguments(folder, source, metrics={"a": "eval/return", "b": "return"})
    with pytest.raises(ScriptError, match="write eval/return or train/return"):
        run(settings, task, 1)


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
agent.train(1)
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
            agent.train(30 if "ends" in ending else 1)
    logdir, *pids = json.loads((folder / "pids").read_text())
    deadline = time.monotonic() + 60 * ("killed" in ending)
    while Path(logdir).exists() and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not Path(logdir).exists() and not any(map(psutil.pid_exists, pids))
