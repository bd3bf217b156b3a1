"""What was written against a release keeps working. Never regenerate the files beside this one."""

import json
from pathlib import Path

import pytest
from released.surface import surface

from qsweep.spec.plan import plan_sweep

HERE = Path(__file__).parent
# None means the same folder, unless $QSWEEP_STORAGE names another, which `compare` had overlooked.
CORRECTED = {"qsweep.compare(storage='qsweep-runs')"}


def test_public_names_arguments_defaults_and_flags_remain():
    promised = set((HERE / "0.1.0.txt").read_text().splitlines())
    assert promised - set(surface()) == CORRECTED


@pytest.mark.parametrize("file", sorted(HERE.glob("sweep_files/*.yaml")), ids=lambda f: f.stem)
def test_a_released_sweep_file_plans_the_same_work(file):
    count, first = json.loads((HERE / "sweep_files/plans.json").read_text())[file.stem]
    plan = plan_sweep(file)
    assert len(plan.trials) == count
    for trial in plan.trials[:1]:
        assert [trial.config_id, trial.label, trial.env.label, list(trial.seeds)] == first[:4]
        assert {key: trial.resolved[key] for key in first[4]} == first[4]
