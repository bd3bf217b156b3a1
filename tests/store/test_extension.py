"""The same name with another file: refused with the difference, or only the new work is planned."""

import numpy as np
import pytest
from stored import start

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
