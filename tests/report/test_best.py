"""best.yaml is planned from where it lies, as `qsweep run` would."""

from played import played

from qsweep.report.outputs import write_outputs
from qsweep.spec.planning.plan import plan_sweep


def test_each_method_of_a_race_is_repeated_with_its_own_best_settings(tmp_path):
    soft = {"algorithm": "SoftQ", "config": {"temperature": {"grid_search": [0.1, 0.2]}}}
    folder = played(
        tmp_path,
        lambda trial: 100 * trial.swept.get("temperature", 0),
        methods={"Hard": None, "Soft": soft},
        until={"max_seeds": 5},
    )
    write_outputs(folder, folder.read())
    plan = plan_sweep(tmp_path / "s" / "best.yaml")
    hard, trial = plan.trials
    assert (hard.method, hard.algorithm, hard.config) == ("Hard", "TabularQ", {"gamma": 0.9})
    assert (trial.method, trial.algorithm, trial.seeds) == ("Soft", "SoftQ", (0, 1))
    assert trial.config == {"gamma": 0.9, "temperature": 0.2} and plan.spec.until is None
    assert "Soft (temperature=0.2): 2 configurations, 4 runs, 160 env steps" in plan.text
