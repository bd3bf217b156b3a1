"""Which of the user's files are copied into a sweep and sent to a cluster, and which never are."""

import json
import shutil

import pytest
from stored import SWEEP, forget_modules, run

import qsweep
from qsweep.cli.plan_text import plan_lines
from qsweep.cluster.bundle import pack
from qsweep.spec.planning.plan import plan_sweep
from qsweep_algos import InputError

AGENT = """
import os
from qsweep_algos.tabular.agent import TabularQAgent

class Mine(TabularQAgent):
    def __init__(self, settings, task):
        super().__init__(settings, task)
        self.bonus = open("data/bonus.txt").read() if os.path.exists("data/bonus.txt") else None

    def train(self, steps):
        open("credentials.json").close()
        super().train(steps)
"""
FILES = {
    "mine.py": AGENT,
    "train.sh": """echo '{"step": 40, "return": 1}' > "$QSWEEP_METRICS" """,
    "credentials.json": "{}",
    "keys.sh": "export KEY=1",
    ".env.prod": "KEY=2",
    "data/bonus.txt": "7",
    "conf/a.yaml": "a: 1",
    "conf/deep/b.yaml": "b: 1",
    "conf/.env": "KEY=3",
}
MINE = {"algorithm": "mine:Mine"}
COMMAND = ["sh", "train.sh", "{seed}", "--env-file", ".env.prod", "keys.sh"]
SCRIPT = {"algorithm": None, "config": None, "seeds": 1, "command": COMMAND}


@pytest.fixture
def folder(tmp_path):
    for name, text in FILES.items():
        (tmp_path / "mine" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "mine" / name).write_text(text)
    yield tmp_path / "mine"
    forget_modules(tmp_path)


def copied(folder):
    texts = {path.read_text() for path in folder.glob("runs/s/code/*")}
    return {name for name, text in FILES.items() if text in texts}


def planned(folder, **keys):
    (folder / "s.yaml").write_text(json.dumps(SWEEP | keys))
    return plan_sweep(folder / "s.yaml")


@pytest.mark.parametrize(
    ("keys", "code", "data"),
    [
        (MINE, {"mine.py"}, {"credentials.json", "data/bonus.txt"}),
        (SCRIPT, {"train.sh"}, {".env.prod", "keys.sh"}),
        (
            SCRIPT | {"files": ["conf/"]},
            {"train.sh", "conf/a.yaml", "conf/deep/b.yaml"},
            {".env.prod", "keys.sh"},
        ),
    ],
)
def test_only_code_and_listed_files_are_copied_and_the_others_have_digests(
    folder, keys, code, data
):
    (trial,) = run(folder, **keys).trials
    assert (trial.status, copied(folder), set(trial.code)) == ("finished", code, code | data)


def test_a_methods_files_are_its_own_and_an_edit_of_one_makes_it_stale(folder):
    methods = {"A": {"files": ["conf/deep"]}, "B": {"config": {"epsilon": 0.5}}}
    keys = {"files": "conf/a.yaml", "methods": methods}
    seen = {each.trial.method: set(each.code) for each in run(folder, **keys).trials}
    assert seen == {"A": {"conf/a.yaml", "conf/deep/b.yaml"}, "B": {"conf/a.yaml"}}
    (folder / "conf/deep/b.yaml").write_text("b: 20")
    assert "1 of 2 trials ran before an edit of conf/deep/b.yaml" in run(folder, **keys).code_note


@pytest.mark.parametrize("name", ["absent.csv", "../mine", "/etc", ".", "conf/../.."])
def test_only_what_lies_below_the_sweep_file_can_be_listed(folder, name):
    with pytest.raises(InputError, match=r"s\.yaml:1: files: "):
        planned(folder, files=[name])


def test_check_lists_what_is_copied_and_what_is_not(folder):
    assert list(plan_lines(planned(folder, **SCRIPT, files=["conf/deep"])))[-2:] == [
        "Copied into the sweep, for whoever is handed it: conf/deep/b.yaml, train.sh",
        "Known by digest alone, unless listed under `files`: .env.prod, keys.sh",
    ]


def test_a_cluster_is_sent_a_data_file_only_if_it_is_listed(folder):
    with pytest.raises(InputError, match=r"write `files: \[\.env\.prod, keys\.sh\]`"):
        pack(planned(folder, **SCRIPT), None, None)
    command = [*COMMAND[:4], str(folder / ".env.prod"), "keys.sh"]
    plan = planned(folder, **SCRIPT | {"command": command}, files=["keys.sh", "conf/deep/"])
    assert set(pack(plan, None, None).files) == {
        "s.yaml",
        "train.sh",
        "keys.sh",
        "conf/deep/b.yaml",
    }


def test_a_colleague_is_told_of_a_data_file_that_playing_needs(folder, tmp_path, monkeypatch):
    def handed_on(name):
        shutil.copytree(folder / "runs/s", tmp_path / name)
        away = folder.rename(tmp_path / "away")
        try:
            return qsweep.load(name, storage=tmp_path).agent()
        finally:
            away.rename(folder)

    monkeypatch.chdir(tmp_path)
    before = run(folder, **MINE).trials[0].times.tolist()
    with pytest.raises(InputError, match=r"bonus\.txt is missing.*`files: \[data/bonus\.txt\]`"):
        handed_on("first")
    assert run(folder, **MINE, files=["data/bonus.txt"]).trials[0].times.tolist() == before
    assert handed_on("second").bonus == "7"  # and the credentials are not missed
    assert copied(folder) == {"mine.py", "data/bonus.txt"}


def test_an_edited_data_file_never_stands_in_for_the_one_that_was_read(folder):
    run(folder, **MINE)
    (folder / "data/bonus.txt").write_text("800")
    with pytest.raises(InputError, match=r"bonus\.txt is another version"):
        qsweep.load("s", storage=folder / "runs").agent()
