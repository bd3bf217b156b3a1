"""The same name with another file: refused with the difference, or only the new work is planned."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from stored import start

from qsweep.engine.stages.search import samples_left
from qsweep.spec.planning.agent_arguments import agent_arguments
from qsweep.spec.planning.plan import plan_sweep
from qsweep.store.extension import extend, point_of
from qsweep.store.folder import SweepFolder
from qsweep_algos import InputError


def work(folder):
    return [(t.config_id, t.config["gamma"], t.env.id, t.seeds) for t in folder.trials.values()]


def test_more_seeds_grid_points_and_envs_add_only_what_is_missing(tmp_path):
    start(tmp_path)
    grid = {"gamma": {"grid_search": [0.5, 0.9]}}
    folder, _ = start(tmp_path, seeds=3, config=grid, env=["FrozenLake-v1", "Taxi-v3"])
    assert sorted(work(folder)) == [
        ("c000", 0.9, "FrozenLake-v1", (0, 1)),
        ("c000", 0.9, "FrozenLake-v1", (2,)),
        ("c000", 0.9, "Taxi-v3", (0, 1, 2)),
        ("c001", 0.5, "FrozenLake-v1", (0, 1, 2)),
        ("c001", 0.5, "Taxi-v3", (0, 1, 2)),
    ]
    assert {t.label for t in folder.trials.values() if t.config_id == "c000"} == {"gamma=0.9"}


def test_more_steps_keep_the_old_report_steps_and_the_rungs(tmp_path):
    first, _ = start(tmp_path, scheduler="asha")
    folder, _ = start(tmp_path, scheduler="asha", steps=100)
    assert folder.current.report_steps == [*first.current.report_steps, 45, 50, 75, 100]
    assert folder.current.spec.scheduler == first.current.spec.scheduler
    assert len(folder.trials) == 1


def test_a_method_that_is_added_is_the_only_new_work(tmp_path):
    first, _ = start(tmp_path, evaluation={"points": 4})
    soft = {"algorithm": "SoftQ"}
    start(tmp_path, evaluation={"points": 4}, methods={"Soft": soft, "Q": {}})
    methods = {"Deep": {"algorithm": "DeepQ"}, "Soft": soft, "Q": {}, "Twin": {}}
    folder, _ = start(tmp_path, evaluation={"points": 4}, methods=methods)
    assert [(t.config_id, t.method, t.algorithm) for t in folder.trials.values()] == [
        ("c000", "Q", "TabularQ"),
        ("c001", "Soft", "SoftQ"),
        ("c002", "Deep", "DeepQ"),
        ("c003", "Twin", "TabularQ"),
    ]
    assert next(iter(folder.trials)) == next(iter(first.trials))
    assert folder.current.report_steps == first.current.report_steps  # DeepQ's would be linear


def test_a_grid_may_gain_a_method_that_optuna_tunes(tmp_path):
    grid = {"config": {"gamma": {"grid_search": [0.5, 0.9]}}}
    first, _ = start(tmp_path, **grid)
    methods = {"Old": grid, "New": {"config": {"epsilon": {"uniform": [0.1, 1]}}}}
    folder, _ = start(tmp_path, methods=methods, search={"method": "optuna", "samples": 5})
    assert list(folder.trials) == list(first.trials)
    assert samples_left(folder.read()) == 5


GRID = {"config": {"gamma": {"grid_search": [0.5, 0.9]}}}


def test_until_may_come_grow_and_go_without_a_new_trial_of_the_search(tmp_path):
    first, _ = start(tmp_path, **GRID)
    for until in ({"max_seeds": 16}, {"max_seeds": 64, "within": 0.1}, None):
        folder, _ = start(tmp_path, **GRID, until=until)
        assert folder.trials == first.trials
        assert (folder.current.spec.until and folder.current.spec.until.max_seeds) == (
            until and until["max_seeds"]
        )


def test_a_table_of_scales_may_gain_a_new_envs_entry(tmp_path):
    table = {"FrozenLake-v1": [0, 1], "Taxi-v3": [-200, 8]}
    objective = {"metric": "return", "normalise": table}
    start(tmp_path, objective=objective)
    assert len(start(tmp_path, objective=objective, env=list(table))[0].trials) == 2


RELEASED = Path(__file__).parents[1] / "released" / "format-1"


def test_a_released_default_stays_in_every_trial_that_is_added(tmp_path):
    shutil.copytree(RELEASED / "images", tmp_path / "images")
    folder = SweepFolder(tmp_path, "images")
    old = list(folder.trials.values())
    grown = ["seeds=2", "config.gamma={grid_search: [0.99, 0.5]}", "methods={A: , B: }"]
    plan = plan_sweep(RELEASED / "images.yaml", grown)
    assert {trial.resolved["transition_model"] for trial in plan.trials} == {"conv_per_action"}
    changed = {trial.id: trial for trial in extend(plan, folder).trials}
    renamed = changed.pop(old[0].id)
    added = [
        *changed.values(),
        *plan.trials_for(point_of(renamed), "c000", renamed.env, [9], "race"),
    ]
    agent_type = plan.methods["A"].agent_type
    assert len(added) == 5
    for trial in added:
        settings, _ = agent_arguments(agent_type, plan.spec, trial, tmp_path, {})
        assert settings.transition_model == trial.resolved["transition_model"] == "conv1"


SCRIPT = {"algorithm": None, "config": {}, "command": ["python", "-c", "", "{seed}"]}
TWO = {"methods": {"A": {}, "B": {"config": {"epsilon": 0.5}}}}
SUITE = {"objective": {"metric": "return", "normalise": "none"}, "scheduler": "asha"}
RAMP = {"config": {"gamma": 0.9, "step_size": {"kind": "linear"}}}


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        ({}, {"config": {"gamma": 0.5}}, "config.gamma: 0.9 -> 0.5"),
        ({}, {"steps": 20}, "fewer steps"),
        ({}, {"seeds": [1, 2]}, "seed was removed"),
        ({}, {"env": "Taxi-v3"}, 'env: "FrozenLake-v1" -> "Taxi-v3"'),
        ({}, {"objective": "regret"}, "`objective` changed"),
        (RAMP, {**RAMP, "steps": 80}, "`step_size` ends with the run"),
        ({"scheduler": "asha"}, {"scheduler": "asha", "seeds": 3}, "on the old seeds"),
        (SUITE, SUITE | {"env": ["FrozenLake-v1", "Taxi-v3"]}, "on the old envs"),
        (TWO, {"methods": {"A": {}, "C": TWO["methods"]["B"]}}, "the method B was renamed"),
        (TWO, {"methods": {"C": {"algorithm": "SoftQ"}}}, "none of its configurations is left"),
        (GRID | {"scheduler": "asha"}, {"scheduler": "asha"}, "changed or removed"),
        (TWO, {"methods": {"A": {}, "B": {}}}, "for the method B, a configuration was changed"),
        (TWO, TWO | {"algorithm": "SoftQ"}, "for the method A, `algorithm` changed"),
        ({}, TWO | {"config": {"gamma": 0.5}}, "no method goes on from what has run"),
        (SCRIPT, SCRIPT | {"steps": 80}, "a script cannot go on"),
        (SCRIPT, SCRIPT | {"command": [*SCRIPT["command"], "-x"]}, "`command` changed"),
    ],
)
def test_any_other_change_is_refused_and_changes_nothing(tmp_path, first, second, message):
    folder, _ = start(tmp_path, **first)
    with pytest.raises(InputError, match=message):
        start(tmp_path, **second)
    assert len(folder.files.names("plans")) == 1


def test_a_changed_table_is_refused(tmp_path):
    path = tmp_path / "mdp.npz"
    env = {"id": "qsweep/Table-v0", "path": str(path)}
    np.savez(path, P=np.ones((1, 2, 1)), R=np.ones((1, 2)))
    start(tmp_path, env=env)
    np.savez(path, P=np.ones((1, 2, 1)), R=np.zeros((1, 2)))
    with pytest.raises(InputError, match=r"mdp\.npz changed"):
        start(tmp_path, env=env)
