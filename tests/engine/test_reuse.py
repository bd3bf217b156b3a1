"""`reuse` gives the rows of a sweep without it, and copies only what would be the same."""

import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import stored
from typer.testing import CliRunner

import qsweep
from qsweep.cli import app
from qsweep.engine import provenance, stored_plan
from qsweep.engine.training import Training
from qsweep.ranking.leaderboard import leaderboard
from qsweep.spec.file.document import read_document
from qsweep.spec.planning.plan import plan_sweep
from qsweep.store import disk, upgrade
from qsweep.store.files import Files
from qsweep.store.folder import SweepFolder
from qsweep.store.results import results_frame
from qsweep_algos import InputError

RELEASED = Path(__file__).parents[1] / "released"
KEYS = ["config_id", "env", "seed", "step"]
LAKE = """
import iniconfig
from gymnasium.envs.toy_text import FrozenLakeEnv

class Lake(FrozenLakeEnv):
    def __init__(self):
        super().__init__(desc=open("map.txt").read().split())
"""
MEAN = """
from qsweep_algos.deep import Target

class Mean(Target):
    def forward(self, q, target_q):
        return target_q.mean(1)
"""


def grid(*values):
    return {"gamma": 0.9, "epsilon": 1, "step_size": {"grid_search": list(values)}}


def methods(**sizes):
    own = {name: {"config": grid(*values)} for name, values in sizes.items()}
    return {"methods": own, "objective": "q_error", "steps": 400}


@pytest.fixture
def trained(monkeypatch):
    """Each run that was trained, with its step size."""
    runs, begin = [], Training.__init__

    def noting(self, worker, pack):
        runs.extend((t.config.get("step_size"), seed) for t in pack for seed in t.seeds)
        begin(self, worker, pack)

    monkeypatch.setattr(Training, "__init__", noting)
    return runs


def rows(record):
    frame = results_frame(record.trials).drop(columns="train_seconds", errors="ignore")
    return frame.sort_values(KEYS, ignore_index=True)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def copied(record):
    return [each for each in record.trials if each.origin]


def test_only_new_settings_envs_and_seeds_are_trained(tmp_path, trained, capsys):
    envs = ["FrozenLake-v1", "Taxi-v3"]
    stored.run(tmp_path, name="a", config=grid(0.1, 0.2), env=envs[0])
    before, wider = contents(tmp_path / "runs/a"), {"config": grid(0.3, 0.2), "env": envs}
    alone = stored.run(tmp_path, name="alone", seeds=3, **wider)
    trained.clear()
    record = stored.run(tmp_path, seeds=3, reuse="a", **wider)
    pd.testing.assert_frame_equal(rows(record), rows(alone))
    assert len(trained) == 12 - 2 and trained.count((0.2, 0)) == 1
    assert "Copied from a: 1 of 5 trials." in capsys.readouterr().err
    assert contents(tmp_path / "runs/a") == before

    disk.delete_sweep(SweepFolder.open(tmp_path / "runs", "a"))
    agents = (
        qsweep.load(name, storage=tmp_path / "runs").agent("c001", env=envs[0], seed=1)
        for name in ("s", "alone")
    )
    np.testing.assert_array_equal(*(agent.q_values(np.arange(16)) for agent in agents))
    longer = wider | {"seeds": 3, "steps": 80}
    record = stored.run(tmp_path, reuse="a", **longer)
    pd.testing.assert_frame_equal(rows(record), rows(stored.run(tmp_path, name="alone", **longer)))
    assert [each.starts for each in copied(record)] == [[1, 2]]


@pytest.mark.parametrize(
    ("earlier", "later", "reason"),
    [
        ({}, {"steps": 80}, "it ran for 40 steps, not 80"),
        ({}, {"evaluation": {"points": 2}}, "it was evaluated at other steps"),
        ({}, {"evaluation": stored.SWEEP["evaluation"] | {"episodes": 3}}, "`evaluation` differs"),
        ({}, {"resources": {"cpu": 2}}, "another `resources.cpu`"),
        ({"resources": {"gpu": 1}}, {}, "it ran on a GPU"),
        ({}, {"seeds": 1}, "its seeds are grouped into trials otherwise"),
        ({}, {"scheduler": "asha", "config": grid(0.1, 0.2)}, "ASHA decides here"),
        ({"defaults_of": "0.2.0", "env": "CliffWalking-v1"}, {"env": "CliffWalking-v1"}, "0.2.0"),
    ],
)
def test_check_says_why_a_near_miss_is_trained(tmp_path, earlier, later, reason):
    stored.run(tmp_path, name="a", **{"config": grid(0.1)} | earlier)
    sweep = stored.SWEEP | {"config": grid(0.1), "reuse": ["a"]} | later
    (tmp_path / "s.yaml").write_text(json.dumps(sweep))
    arguments = ["check", str(tmp_path / "s.yaml"), "--storage", str(tmp_path / "runs")]
    said = CliRunner().invoke(app, arguments).stdout
    assert "Not copied from a: 1 trial (c000)" in said and reason in said
    assert "Copied from" not in said and not (tmp_path / "runs/s").exists()


def test_pbts_members_are_not_copied(tmp_path, capsys):
    config = grid(0.1, 0.2)
    bred = stored.run(tmp_path, name="a", config=config, scheduler="pbt", evaluation={"points": 1})
    assert bred.trials[0].status == "finished"
    assert not copied(stored.run(tmp_path, config=config, reuse="a"))
    assert "PBT bred it there" in capsys.readouterr().err


@pytest.mark.parametrize("change", [None, "lake.py", "map.txt", "numpy", "iniconfig", "source"])
def test_other_files_packages_or_algorithms_are_no_match(tmp_path, monkeypatch, capsys, change):
    (tmp_path / "lake.py").write_text(LAKE)
    (tmp_path / "map.txt").write_text("SF\nFG\n")
    sweep = {"env": {"id": "lake:Lake", "max_episode_steps": 9}}
    monkeypatch.setattr(provenance, "_source_digest", lambda: "unreleased")
    stored.run(tmp_path, name="a", **sweep)
    version = provenance.metadata.version
    monkeypatch.setattr(
        provenance.metadata, "version", lambda n: "0" if n == change else version(n)
    )
    if change == "source":
        monkeypatch.setattr(provenance, "_source_digest", lambda: "edited")
    elif "." in str(change):
        (tmp_path / change).write_text((tmp_path / change).read_text() + "\n")
    record = stored.run(tmp_path, reuse="a", **sweep)
    assert len(copied(record)) == (change is None)
    if change:
        assert change.replace("source", "qsweep's algorithms") in capsys.readouterr().err
    else:  # The module comes along, and the file that was not listed stays out.
        assert list(contents(tmp_path / "runs/s/code").values()) == [LAKE.encode()]
        (tmp_path / "map.txt").write_text("SH\nFG\n")
        assert "before an edit of map.txt" in stored.run(tmp_path, reuse="a", **sweep).code_note


def test_a_copy_that_is_cut_short_anywhere_is_made_again(tmp_path, monkeypatch, trained):
    earlier, save = stored.run(tmp_path, name="a"), Files.save
    trained.clear()
    for cut in range(5):  # the start, the rows, the checkpoint, all.json and the end
        written = []

        def failing(self, name, write, cut=cut, written=written):
            if name.startswith("trials/") and (written.append(name) or len(written) > cut):
                raise KeyboardInterrupt
            save(self, name, write)

        with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
            patched.setattr(Files, "save", failing)
            stored.run(tmp_path, name=f"cut{cut}", reuse="a")
        record = stored.run(tmp_path, name=f"cut{cut}", reuse="a")
        pd.testing.assert_frame_equal(rows(record), rows(earlier))
        assert len(list(Path(record.location).rglob("*.npz"))) == 1 and not trained


def test_optuna_proposes_the_same_and_trains_only_the_further_samples(tmp_path, trained):
    sweep = {"config": {"step_size": {"uniform": [0.1, 0.9]}}, "objective": "q_error"}
    stored.run(tmp_path, name="a", search={"method": "optuna", "samples": 11}, **sweep)
    sweep["search"] = {"method": "optuna", "samples": 12}
    alone = stored.run(tmp_path, name="alone", **sweep)
    trained.clear()
    pd.testing.assert_frame_equal(rows(stored.run(tmp_path, reuse="a", **sweep)), rows(alone))
    assert len(trained) == 2


def test_fresh_seeds_that_gave_a_verdict_make_the_next_one_another_look(tmp_path, trained):
    first, second = methods(A=[0.1, 0.2], B=[0.3]), methods(A=[0.1, 0.2], C=[0.4])
    stored.run(tmp_path, name="a", **first)
    alone = stored.run(tmp_path, name="alone", **second)
    trained.clear()
    record = stored.run(tmp_path, reuse="a", **second)
    pd.testing.assert_frame_equal(rows(record), rows(alone))
    assert {size for size, _ in trained} == {0.4}
    assert {each.trial.phase for each in copied(record)} == {"search", "confirm"}
    assert (alone.looks, record.looks) == (0, 1)
    assert stored.run(tmp_path, name="third", reuse="s", **methods(A=[0.1], D=[0.5])).looks == 2
    assert stored.run(tmp_path, name="same", reuse="a", **first).looks == 0


def test_a_race_pays_for_entrants_that_were_left_out_after_its_seeds_were_seen(tmp_path, trained):
    until = {"until": {"max_seeds": 5}}
    stored.run(tmp_path, name="a", **methods(A=[0.1], B=[0.2], C=[0.3], D=[0.4]), **until)
    more = methods(A=[0.1], B=[0.2], C=[0.3], D=[0.4], E=[0.5]) | until
    alone = stored.run(tmp_path, name="alone", **more)
    trained.clear()
    record = stored.run(tmp_path, reuse="a", **more)
    pd.testing.assert_frame_equal(rows(record), rows(alone))
    assert leaderboard(record).race.rounds == leaderboard(alone).race.rounds
    assert {size for size, _ in trained} == {0.5}

    for name, source in (("picked", "a"), ("again", "picked")):
        picked = stored.run(tmp_path, name=name, reuse=source, **methods(A=[0.1], D=[0.4]), **until)
        # The first round has half of the 5%, and any of the 6 pairs might have been picked.
        assert leaderboard(picked).race.rounds[0].level == pytest.approx(0.025 / 6)


@pytest.mark.parametrize(
    ("path", "copies", "reason"),
    [
        ("format-1/tabular", 1, "`defaults_of` is 0.2.0 there"),
        ("format-2/agents", 1, "`epsilon` was"),
        ("format-2/race", 9, ""),
        ("format-3/retired", 9, ""),
        ("format-3/packed", 0, "it did not finish there"),
    ],
)
def test_what_a_release_stored_is_copied_where_it_is_the_same(
    tmp_path, capsys, path, copies, reason
):
    shutil.copytree((RELEASED / path).parent, tmp_path, dirs_exist_ok=True)
    source = tmp_path / Path(path).name
    for file in source.glob("plans/*.json"):  # as if no library had been upgraded since
        plan = json.loads(file.read_text())
        for name in ("numpy", "numba", "torch", "gymnasium", "ale-py", "ray"):
            (plan["header"] or {"provenance": {}})["provenance"][name] = (
                provenance.metadata.version(name)
            )
        file.write_text(json.dumps(plan))
    before = contents(source)
    sweep = dict.fromkeys(stored.SWEEP) | read_document(source.with_suffix(".yaml"), ()).data
    record = stored.run(tmp_path, **sweep | {"name": "s", "reuse": f"./{source.name}"})
    assert len(copied(record)) == copies and reason in capsys.readouterr().err
    assert contents(source) == before
    if copies:
        alone = stored.run(tmp_path, **sweep | {"name": "alone"})
        pd.testing.assert_frame_equal(rows(record), rows(alone), rtol=1e-2, check_like=True)
        assert copied(record)[0].versions["qsweep"] == [f"0.{path[7]}.0"]


RELEASE = {"qsweep": ["0.3.0"], "source": ["8d90adfff425"]}


@pytest.mark.parametrize(
    ("config", "on_gpu", "is_same"),
    [
        ({"noisy": True, "atoms": 11}, False, True),
        ({}, True, False),
        ({"temperature": 0.1}, False, False),
        ({"munchausen": True}, False, False),
        ({"target": {"class": "own:Mean"}}, False, False),
        ({"losses": {"mico": {"class": "mico", "weight": 0.1}}}, False, False),
        ({"reward_loss_weight": 0.01}, False, False),
    ],
)
def test_networks_that_now_round_otherwise_are_no_match(tmp_path, config, on_gpu, is_same):
    (tmp_path / "own.py").write_text(MEAN)
    algorithm = "DeepMDP" if "reward_loss_weight" in config else "DeepQ"
    sweep = {"algorithm": algorithm, "env": "CartPole-v1", "steps": 40, "config": config}
    (tmp_path / "s.yaml").write_text(json.dumps(sweep))
    ran = SimpleNamespace(trial=plan_sweep(tmp_path / "s.yaml").trials[0], versions=RELEASE)
    assert upgrade.trains_as_released(ran, on_gpu, ()) == is_same


@pytest.mark.parametrize("imported", ["Task", "deep", "DeepQConfig"])
def test_nor_is_an_agent_that_may_have_built_one(tmp_path, monkeypatch, imported):
    sarsa = (RELEASED.parents[1] / "tune_configs/own_agent.py").read_text()
    (tmp_path / "own.py").write_text(
        f"{sarsa}\ndef f():\n    from qsweep_algos import {imported}\n"
    )
    sweep, now = {"algorithm": "own:Sarsa", "config": {"step_size": 0.1}}, stored_plan.provenance
    with monkeypatch.context() as patched:
        then = {name: value for name, (value,) in RELEASE.items()}
        patched.setattr(stored_plan, "provenance", lambda plan: now(plan) | then)
        stored.run(tmp_path, name="a", **sweep)
    assert len(copied(stored.run(tmp_path, reuse="a", **sweep))) == (imported == "Task")


@pytest.mark.parametrize(("name", "said"), [("frist", "Did you mean"), ("first", "itself")])
def test_a_wrong_name_is_refused_before_anything_is_stored(tmp_path, name, said):
    stored.run(tmp_path, name="first")
    before = contents(tmp_path / "runs")
    with pytest.raises(InputError, match=said):
        qsweep.run(stored.SWEEP | {"name": "first", "reuse": name}, storage=tmp_path / "runs")
    assert contents(tmp_path / "runs") == before


def test_a_real_run_copies_in_every_stage_and_mirrors_the_copies(lab):
    sweep = {"algorithm": "mine:TabularQ", "until": {"max_seeds": 5}, "max_concurrent": 1}
    stored.run(lab.folder, name="a", **methods(A=[0.1], B=[0.2]), **sweep)
    sweep |= methods(A=[0.1], B=[0.2], C=[0.3])
    lab.work_done()
    lab.write(**stored.SWEEP | sweep | {"reuse": ["runs/a"]})
    run = lab.run()
    assert "Copied from a: 2 of 3 trials." in run.said() and "Starting s in" in run.said()
    assert "Copied from a, and not trained: 8 of 12 trials." in run.printed()
    assert sum(lab.work_done().values()) == (2 + 5) * 400
    lab.assert_uninterrupted()
    whence = [each.data.tags.get("copied_from") for each in lab.mirrored().values()]
    assert whence.count("a") == 8
