"""Results of different versions of the user's code are never pooled in silence."""

import json
import shutil
from pathlib import Path

import pytest
from harness import qsweep as command
from stored import run

import qsweep
from qsweep.engine.stored_plan import edits_of
from qsweep.ranking.leaderboard import leaderboard
from qsweep.spec.planning.plan import plan_sweep
from qsweep.spec.user_code.sources import user_files
from qsweep.store.folder import SweepFolder
from qsweep_algos import InputError

ENV = """
import importlib, os
import gymnasium as gym
from helper import PAY

class Paid(gym.Env):
    observation_space = action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        from pack.lazy import PAY as LAZY
        computed = importlib.import_module("dyna" + "mic").PAY
        with open("data/pay.csv") as table, open("steps.log", "a") as log:
            os.write(log.fileno(), b".")
            pay = PAY + LAZY + computed + float(table.read())
        return 1, pay + self.np_random.random() / 100, True, False, {}

if "Paid-v0" in gym.registry:
    del gym.registry["Paid-v0"]
gym.register("Paid-v0", Paid)
"""
PAYS_NINE = "        return 1, PAY, True, False, {}"
AGENT = """
from qsweep_algos.tabular.agent import TabularQAgent

class Mine(TabularQAgent):
    def train(self, steps):
        assert self.settings.gamma != {broken}
        super().train(steps)
"""
FILES = {
    "paid.py": ENV,
    "helper.py": "PAY = 1",
    "pack/__init__.py": "",
    "pack/lazy.py": "from .deeper import PAY",
    "pack/deeper.py": "PAY = 1",
    "pack/unused.py": "",
    "dynamic.py": "PAY = 1",
    "data/pay.csv": "1",
    "plots.py": "import helper",
    "my_agent.py": AGENT.format(broken=None),
}
USED = set(FILES) - {"pack/unused.py", "plots.py", "my_agent.py"}


def sweep(*gammas, **more):
    evaluation = {"points": 1, "episodes": 1}
    config = {"gamma": {"grid_search": gammas}}
    return {"env": "paid:Paid-v0", "steps": 4, "evaluation": evaluation, "config": config, **more}


def returns(record):
    return [round(each.values["return"][-1].mean()) for each in record.trials]


@pytest.fixture
def folder(tmp_path):
    for name, text in FILES.items():
        (tmp_path / "mine" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "mine" / name).write_text(text)
    return tmp_path / "mine"


def edit(path):
    path.write_text(path.read_text().replace("1", "100"))


@pytest.mark.parametrize("name", ["helper.py", "pack/deeper.py", "dynamic.py", "data/pay.csv"])
def test_an_edit_is_named_and_no_winner_is_until_the_stale_trial_is_redone(folder, capsys, name):
    assert set(run(folder, **sweep(0.5)).trials[0].code) == USED
    edit(folder / name)
    mixed = run(folder, **sweep(0.5, 0.6))
    assert f"warning: {name} changed since 1 of 1 trial ran" in capsys.readouterr().err
    assert (returns(mixed), mixed.edited_files) == ([4, 103], [name])
    board = leaderboard(mixed)
    assert board.winner is None
    assert any(name in note and "--redo-stale" in note for note in board.warnings)

    redone = run(folder, "redo", **sweep(0.5, 0.6))
    assert (returns(redone), redone.edited_files, redone.code_note) == ([103, 103], [], None)
    assert redone.trials[1].times.tolist() == mixed.trials[1].times.tolist()


def test_a_file_that_no_trial_uses_may_change(folder):
    run(folder, **sweep(0.5))
    for name in ("plots.py", "pack/unused.py", "steps.log"):
        (folder / name).write_text("changed = 1")
    assert run(folder, **sweep(0.5, 0.6)).code_note is None


def test_a_finished_sweep_names_an_edit_and_remembers_that_it_was_accepted(folder):
    run(folder, **sweep(0.5))
    (folder / "helper.py").write_text("PAY = 1  # a remark")
    outdated = run(folder, **sweep(0.5))
    assert (outdated.edited_files, outdated.looks) == ([], 0)
    assert "1 of 1 trials ran before an edit of helper.py" in outdated.code_note
    assert run(folder, "accept", **sweep(0.5)).code_note is None
    assert run(folder, **sweep(0.5, 0.6)).code_note is None
    edit(folder / "helper.py")
    assert run(folder, **sweep(0.5, 0.6, 0.7)).edited_files == ["helper.py"]
    assert run(folder, "accept", **sweep(0.5, 0.6, 0.7)).code_note is None
    with pytest.raises(InputError, match="not both"):
        edits_of(redo_stale=True, accept_edits=True)


def test_one_trial_that_went_on_after_an_edit_ran_two_versions(folder):
    run(folder, **sweep(0.5))
    edit(folder / "helper.py")
    longer = run(folder, **sweep(0.5, steps=8))
    assert (len(longer.trials[0].code["helper.py"]), longer.edited_files) == (2, ["helper.py"])


def test_mending_a_trial_that_had_stored_nothing_leaves_no_note(folder):
    (folder / "my_agent.py").write_text(AGENT.format(broken=0.5))
    assert run(folder, **sweep(0.5, algorithm="my_agent:Mine")).status == "failed"
    (folder / "my_agent.py").write_text(AGENT.format(broken=None))
    mended = run(folder, **sweep(0.5, algorithm="my_agent:Mine"))
    assert (mended.status, mended.code_note) == ("finished", None)


def test_an_edit_of_one_method_redoes_that_method_alone(folder):
    methods = {"Mine": {"algorithm": "my_agent:Mine"}, "Plain": {}}
    keys = sweep(0.5, 0.6, methods=methods)
    before = {each.trial.id: each for each in run(folder, **keys).trials}
    assert {each.trial.phase for each in before.values()} == {"search", "confirm"}
    (folder / "my_agent.py").write_text(AGENT.format(broken=0.1))
    after = run(folder, "redo", **keys)
    assert (after.status, after.code_note, after.looks) == ("finished", None, 0)
    assert len(after.trials) == len(before)
    for each in after.trials:
        is_kept = each.times.tolist() == before[each.trial.id].times.tolist()
        assert is_kept == (each.trial.method == "Plain")


def test_a_trial_that_was_pruned_against_stale_ones_gets_another_chance(folder):
    keys = {"scheduler": {"kind": "asha", "grace_steps": 2}}
    run(folder, **sweep(0.5, **keys))
    edit(folder / "helper.py")
    newer = run(folder, **sweep(0.5, 0.6, **keys)).trials[1].trial.id
    SweepFolder(folder / "runs", "s").mark_pruned(newer)
    redone = run(folder, "redo", **sweep(0.5, 0.6, **keys))
    assert [each.status for each in redone.trials] == ["finished", "finished"]


def test_a_script_is_known_by_its_helpers_and_the_files_that_it_is_given(folder):
    (folder / "train.py").write_text(
        "import json, os\nfrom pack import lazy\nprint('hello')\n"
        "print(json.dumps({'step': 4, 'return': lazy.PAY}), "
        "file=open(os.environ['QSWEEP_METRICS'], 'a'))"
    )
    words = ["python", "train.py", "{seed}", "{gamma}", "--table=data/pay.csv"]
    keys = sweep(0.5, algorithm=None, command=words, env="CartPole-v1", seeds=1)
    (trial,) = run(folder, **keys).trials
    packaged = {"pack/__init__.py", "pack/lazy.py", "pack/deeper.py"}
    assert set(trial.code) == {"train.py", "data/pay.csv", *packaged}
    assert (trial.status, trial.checkpoint) == ("finished", None)
    assert Path(trial.kept["output.txt"]).read_text() == "hello\n"
    assert set(user_files(plan_sweep(folder / "s.yaml", ["files=data"]))) >= set(trial.code)
    edit(folder / "pack/deeper.py")
    assert returns(run(folder, "redo", **keys)) == [100]


def test_a_colleague_plays_the_folder_with_the_code_that_trained_it(folder, tmp_path):
    (folder / "helper.py").write_text("import os\nPAY = 1\nprint('chat')\nos.write(1, b'chat')")
    run(folder, **sweep(0.5, files=["data/"]))
    shutil.move(folder / "runs/s", tmp_path / "from a friend")
    shutil.rmtree(folder)
    (tmp_path / "helper.py").write_text("PAY = 1000")
    played = command("evaluate", "./from a friend", "--json", cwd=tmp_path)
    assert played.returncode == 0, played.stderr
    assert round(json.loads(played.stdout)["return"]) == 4


def test_a_notebook_gets_each_sweeps_own_version_of_a_module(tmp_path):
    def write(folder, action):
        folder.mkdir(exist_ok=True)
        acting = f"    def act(self, states, member=0):\n        return [{action}]\n"
        (folder / "my_agent.py").write_text(AGENT.format(broken=None) + acting)

    def acts(folder):
        return qsweep.load("s", storage=folder / "runs").agent().act([0])

    one, other = tmp_path / "one", tmp_path / "other"
    for action, folder in enumerate((one, other)):
        write(folder, action)
        run(folder, algorithm="my_agent:Mine")
    assert [acts(one), acts(other), acts(one)] == [[0], [1], [0]]

    plan_sweep(one / "s.yaml")
    (one / "my_agent.py").write_text("class Renamed: ...")
    with pytest.raises(InputError, match="my_agent has no 'Mine'"):
        plan_sweep(one / "s.yaml")
    assert acts(one) == [0]


def test_an_id_goes_with_the_module_that_registered_it(folder, tmp_path):
    run(folder, **sweep(0.5))
    (tmp_path / "paid.py").write_text(ENV.partition("        from pack")[0] + PAYS_NINE)
    (tmp_path / "helper.py").write_text("PAY = 9")
    assert returns(run(tmp_path, **sweep(0.5, env="paid:Paid"))) == [9]


def test_a_trial_of_format_1_is_of_unknown_code_and_not_stale():
    record = SweepFolder.open(Path(__file__).parents[1] / "released/format-1", "tabular").read()
    assert [each.code for each in record.trials] == [{}, {}]
    assert (record.edited_files, record.code_note, record.looks) == ([], None, 0)
