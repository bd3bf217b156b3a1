"""An exported sweep repeats the stored one elsewhere, and tells nothing of its author."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
import stored
from packaging.requirements import Requirement

import qsweep
from qsweep.spec.file.document import read_document
from qsweep.spec.file.model import SweepSpec
from qsweep.spec.planning.agent_arguments import agent_arguments
from qsweep.spec.planning.plan import plan_sweep
from qsweep.spec.user_code.sources import beside
from qsweep.store.folder import SweepFolder
from qsweep.store.results import results_frame
from qsweep_algos import InputError
from qsweep_algos.envs.spec import EnvSpec
from qsweep_algos.mdp import model_of, save_mdp

RELEASED = Path(__file__).parent / "released"
LAKE = """
import iniconfig
from gymnasium.envs.toy_text import FrozenLakeEnv

class Lake(FrozenLakeEnv):
    def __init__(self, log=None):
        open("token.txt").read()
        super().__init__(desc=open("maps/small.txt").read().split())
"""


def written(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.suffix != ".pyc")
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def rerun(file):
    return stored.run(file.parent, **dict.fromkeys(stored.SWEEP) | read_document(file, ()).data)


def rows(record):
    return results_frame(record.trials).drop(columns=["env", "train_seconds"], errors="ignore")


def test_a_race_of_own_files_repeats_as_it_ran_though_they_were_edited_since(tmp_path):
    home, out = tmp_path / "my home", tmp_path / "out"
    (home / "maps").mkdir(parents=True)
    files = {"lake.py": LAKE, "maps/small.txt": "SF\nFG\n", "token.txt": "hunter2", "other.py": ""}
    for name, text in files.items():
        (home / name).write_text(text)
    record = stored.run(
        home,
        env={"id": "lake:Lake", "max_episode_steps": 9, "log": f"{home}/log.txt"},
        files=["maps"],
        objective="q_error",
        search={"method": "random", "samples": 2},
        methods={"A": {"config": {"lr": {"uniform": [0.1, 0.5]}}}, "B": {"algorithm": "SoftQ"}},
        until={"max_seeds": 5},
    )
    (home / "lake.py").write_text("raise SystemExit")
    (home / "maps/small.txt").write_text("SH\nFG\n")
    (home / "maps/new.txt").touch()

    found = written(qsweep.load(record.location).export(out).parent)
    assert found.keys() == {"sweep.yaml", "requirements.txt", "lake.py", "maps/small.txt"}
    assert not any(word.encode() in b"".join(found.values()) for word in (tmp_path.name, "hunter2"))
    assert b"token.txt (f52fbd32b2b3)" in found["sweep.yaml"]  # sha256("hunter2")
    lines = [line.partition("#")[0] for line in found["requirements.txt"].decode().splitlines()]
    pins = {pin.name: str(pin.specifier) for pin in map(Requirement, filter(None, lines))}
    assert {"torch", "iniconfig"} <= pins.keys() and "+" not in pins["torch"]
    assert "qsweep" not in pins and b"# First install qsweep 0." in found["requirements.txt"]
    assert pins["numpy"] == f"=={record.provenance['numpy']}"

    shutil.rmtree(home)
    (out / "token.txt").touch()
    pd.testing.assert_frame_equal(rows(rerun(out / "sweep.yaml")), rows(record), check_exact=True)


@pytest.mark.parametrize("file", sorted(RELEASED.glob("format-*/*.yaml")), ids=lambda f: f.stem)
def test_what_a_release_stored_is_planned_with_its_own_defaults(tmp_path, monkeypatch, file):
    monkeypatch.chdir(tmp_path)
    sweep = SweepFolder.open(file.parent, file.stem)
    exported = qsweep.load(sweep.files.location).export("out")
    plan, spec = plan_sweep(exported), sweep.current.spec
    own = {"name", "config", "methods"}
    assert plan.spec.model_dump(exclude=own) == spec.model_dump(exclude=own)
    assert plan.spec.defaults_of == (None if file.parent.name == "format-3" else "0.2.0")
    assert plan.document.keys() >= {k for k in SweepSpec.model_fields if getattr(spec, k)}
    searched = [trial for trial in sweep.trials.values() if trial.phase == "search"]
    for then, now in zip(searched, plan.trials, strict=True):
        kind = plan.methods[now.method].agent_type
        with beside(plan.folder):
            settings, task = agent_arguments(kind, spec, then, plan.folder, {})
            ran = settings.model_dump(mode="json") | kind.describe(settings, task).resolved
        assert (now.resolved, now.swept, now.seeds) == (ran, then.swept, then.seeds)
        assert now.config.keys() == now.resolved.keys()  # No setting is left to a default.


@pytest.mark.parametrize(
    "config",
    [
        {"preset": {"grid_search": ["rainbow", "drq"]}, "shift_pixels": 0, "brightness_noise": 0},
        {"lr": {"kind": "linear", "start": 1e-3, "end": 0}},
        {"grid_search": [{"munchausen": True}, {"n_step": 3, "priority": True}]},
        {
            "target_tau": 0.1,
            "exploration": {"class": "boltzmann"},
            "hooks": {"d": {"class": "dormant"}},
        },
    ],
)
def test_defaults_that_follow_from_other_settings_come_out_as_they_were(tmp_path, config):
    keys = {"algorithm": "DeepQ", "env": "CartPole-v1", "config": config}
    sweep, _ = stored.start(tmp_path, **keys)
    plan = plan_sweep(qsweep.load("s", storage=tmp_path).export(tmp_path / "out"))
    then = [(trial.label, trial.resolved) for trial in sweep.trials.values()]
    assert [(trial.label, trial.resolved) for trial in plan.trials] == then


def test_a_table_from_elsewhere_comes_along(tmp_path):
    (tmp_path / "home").mkdir()
    save_mdp(model_of(EnvSpec(id="FrozenLake-v1")), tmp_path / "lake.npz")
    record = stored.run(
        tmp_path / "home", env={"id": "qsweep/Table-v0", "path": f"{tmp_path}/lake.npz"}
    )
    file = qsweep.load(record.location).export(tmp_path / "out")
    (tmp_path / "lake.npz").unlink()
    assert tmp_path.name not in file.read_text()
    pd.testing.assert_frame_equal(rows(rerun(file)), rows(record), check_exact=True)


def test_an_old_scripts_secret_and_paths_are_left_to_fill_in(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("WANDB_API_KEY", "0123456789abcdef")
    Path("train.sh").write_text(
        f"#!/bin/sh\nrun 0123456789abcdef {tmp_path}/a /home/ann/b /etc/c\n"
    )
    Path("train.sh").chmod(0o755)
    keys = {"algorithm": None, "config": {}, "metrics": {"return": "/home/run/return"}}
    stored.start(tmp_path / "runs", command=["./train.sh", "{seed}", "MORE"], **keys)
    more = [
        "--api-key",
        "s3cr3t-value",
        "--data=/home/ann/set.csv",
        "~/out/x",
        "/usr/bin/env",
        "a/b",
    ]
    (plan,) = (tmp_path / "runs/s/plans").iterdir()
    plan.write_text(plan.read_text().replace('"MORE"', json.dumps(more)[1:-1]))

    data = read_document(qsweep.load("s", storage="runs").export("out"), ()).data
    hidden = ["--api-key", "***", "--data=/path/to/set.csv", "/path/to/x", "/usr/bin/env", "a/b"]
    assert data["command"][2:] == hidden and data["metrics"] == keys["metrics"]
    assert Path("out/train.sh").stat().st_mode & 0o100
    assert Path("out/train.sh").read_text() == "#!/bin/sh\nrun *** a /path/to/b /etc/c\n"


def test_nothing_is_overwritten_and_no_mix_of_versions_is_exported(tmp_path):
    (tmp_path / "lake.py").write_text("from gymnasium.envs.toy_text import FrozenLakeEnv as Lake\n")
    env = {"id": "lake:Lake", "max_episode_steps": 9}
    sweep, before = qsweep.load(stored.run(tmp_path, env=env).location), written(tmp_path)
    with pytest.raises(InputError, match=r"has lake\.py already"):
        sweep.export(tmp_path)
    assert written(tmp_path) == before

    (tmp_path / "lake.py").write_text((tmp_path / "lake.py").read_text() + "# edited\n")
    stored.run(tmp_path, env=env, seeds=3)
    with pytest.raises(InputError, match=r"different versions of lake\.py"):
        sweep.export(tmp_path / "out")
