"""Scripts through the real plan, trials, store and gate, without Ray."""

import json
import sys
import sysconfig
import venv
from pathlib import Path

import pytest
from stored import run

from qsweep.cluster.bundle import pack
from qsweep.cluster.sizing import size_workers
from qsweep.engine.capacity import trial_need
from qsweep.ranking.leaderboard import leaderboard
from qsweep.report.method import method_blocks
from qsweep.spec.planning.plan import plan_sweep
from qsweep_algos import InputError

SCRIPT = """
import json, os, sys
level, last = {level}, {last}
with open(os.environ["QSWEEP_METRICS"], "a") as file:
    for step in range(5, last + 1, 5):
        print(json.dumps({{"step": step, "return": level + step + int(sys.argv[1])}}), file=file)
print(*sys.argv[2:])
"""
COMMAND = ["python", "train.py", "{seed}"]
KEYS = {"algorithm": None, "command": COMMAND, "config": {}, "seeds": 1}


def script(folder, name="train.py", level="0", last=40):
    (folder / name).write_text(SCRIPT.format(level=level, last=last))


def planned(folder, **keys):
    script(folder)
    (folder / "s.yaml").write_text(json.dumps(KEYS | {"env": "CartPole-v1", "steps": 40} | keys))
    return plan_sweep(folder / "s.yaml")


def test_a_script_that_stops_early_has_not_diverged_and_gets_no_verdict(tmp_path):
    script(tmp_path)
    script(tmp_path, "short.py", "900", last=20)
    methods = {"Whole": {}, "Short": {"command": ["python", "short.py", "{seed}"]}}
    board = leaderboard(run(tmp_path, **KEYS | {"methods": methods, "seeds": 2}))
    assert board.winner is None and "steps" in [reason.kind for reason in board.verdict.reasons]
    assert "Short at 20" in board.sentence and "diverged" not in {row.mark for row in board.rows}


def test_a_switch_is_labelled_by_its_value_and_one_that_is_ignored_is_pointed_out(tmp_path):
    script(tmp_path)
    keys = {"command": [*COMMAND, "{double: --double |}", 1e4]}
    record = run(tmp_path, **KEYS | keys | {"config": {"double": {"grid_search": [True, False]}}})
    printed = {t.trial.label: Path(t.kept["output.txt"]).read_text() for t in record.trials}
    assert printed == {"double=true": "--double 10000\n", "double=false": "10000\n"}
    assert any("`double`, so it may ignore" in note for note in leaderboard(record).warnings)


def test_it_runs_in_its_own_python_whose_versions_are_recorded(tmp_path):
    venv.create(tmp_path / "theirs", symlinks=True)
    packages = Path(sysconfig.get_path("purelib", vars={"base": tmp_path / "theirs"}))
    (packages / "gymnasium-0.29.1.dist-info").mkdir()
    (packages / "gymnasium-0.29.1.dist-info/METADATA").write_text("Version: 0.29.1")
    (packages / "gymnasium.py").write_text("LEVEL = 29")
    (folder := tmp_path / "sweep").mkdir()
    script(folder, level="__import__('gymnasium').LEVEL + int(os.environ['BONUS'])")
    record = run(folder, **KEYS, python="../theirs/bin/python", environment={"BONUS": 100})
    (trial,) = record.trials
    assert trial.values["return"][-1] == 169 and list(trial.code) == ["train.py"]
    assert trial.versions["gymnasium"] == ["0.29.1"] and "torch" not in trial.versions
    assert "gymnasium 0.29.1" in str(method_blocks(record, leaderboard(record)))


@pytest.mark.parametrize("edited", ["train.py", "helper.py", "reward.json"])
def test_an_edit_of_what_it_ran_or_read_outside_the_folder_is_seen(tmp_path, edited):
    (tmp_path / "reward.json").write_text("1")
    (tmp_path / "log.txt").touch()
    (tmp_path / "helper.py").write_text(
        "import pathlib\nhere = pathlib.Path(__file__).parent\n"
        "(here / 'log.txt').write_text((here / 'log.txt').read_text() + 'ran')\n"
        "LEVEL = int((here / 'reward.json').read_text())"
    )
    script(tmp_path, level="__import__('helper').LEVEL")
    (folder := tmp_path / "sweeps").mkdir()
    keys = KEYS | {"command": ["python", "../train.py", "{seed}"]}
    run(folder, **keys)
    with (tmp_path / edited).open("a") as file:
        print(file=file)
    record = run(folder, **keys | {"seeds": 2})
    assert [Path(name).name for name in record.edited_files] == [edited]
    assert "code" in [reason.kind for reason in leaderboard(record).verdict.reasons]
    with pytest.raises(InputError, match=r"\.\./train.py would not reach the cluster"):
        pack(plan_sweep(folder / "s.yaml"), None, None)


def test_hydras_folder_reaches_a_cluster_once_it_is_listed(tmp_path):
    (tmp_path / "conf").mkdir()
    (tmp_path / "conf/config.yaml").touch()
    (tmp_path / "app.py").write_text('@hydra.main(config_path="conf")\ndef main(config): ...')
    with pytest.raises(InputError, match=r"files: \[conf/config.yaml\]"):
        pack(planned(tmp_path, command=["python", "app.py"]), None, None)
    plan = planned(tmp_path, command=["python", "app.py"], files="conf/")
    assert "conf/config.yaml" in pack(plan, None, None).files


def test_memory_sizes_it_here_and_on_a_cluster(tmp_path):
    plan = planned(tmp_path, resources={"memory": "8GiB"}, seeds=4)
    assert trial_need(plan.spec.resources, plan.memory_bytes).memory == 8 * 2**30
    workers = size_workers(plan, 8)
    assert (workers.count, workers.trials, workers.memory_mib) == (4, 1, 9 * 1024)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"resources": {"memory": 8}}, "with its unit"),
        ({"environment": {"WANDB_API_KEY": "abc123"}}, "holds a secret"),
        ({"methods": {"A": {"environment": {"HF_TOKEN": "abc123"}}}}, "holds a secret"),
        ({"methods": {"A": {"algorithm": "DeepQ", "python": sys.executable}}}, "of a `command`"),
        ({"command": [*COMMAND, {"a": "--a | --no-a"}]}, r'Write "\{a: --a \| --no-a\}"'),
    ],
)
def test_mistakes_are_named(tmp_path, keys, message):
    with pytest.raises(InputError, match=message):
        planned(tmp_path, **keys)


def test_a_sweep_that_an_earlier_release_stored_keeps_its_arguments_and_its_points(tmp_path):
    script(tmp_path)
    keys = KEYS | {"command": [*COMMAND, 1e3, "{size}", "a=train.py"], "config": {"size": 1e4}}
    run(tmp_path, **keys, defaults_of="0.2.0")
    for file in (tmp_path / "runs/s/plans").glob("*.json"):
        plan = json.loads(file.read_text())
        if header := plan["header"]:
            del header["spec"]["defaults_of"], header["document"]["defaults_of"]
        file.write_text(json.dumps(plan))
    _, added = run(tmp_path, **keys | {"seeds": 2}).trials
    assert Path(added.kept["output.txt"]).read_text() == "1000.0 10000.0 a=train.py\n"
    assert added.values["return"].ravel().tolist() == [8.5, 18.5, 28.5, 38.5]
