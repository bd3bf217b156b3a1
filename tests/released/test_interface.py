"""What was written against a release keeps working. Never regenerate the files beside this one."""

import json
import re
from pathlib import Path

import pytest
from released.surface import surface

from qsweep.spec.planning.plan import plan_sweep

HERE = Path(__file__).parent
# Defaults that were wrong. A stored sweep keeps the ones that it ran with.
SINCE_0_2_0 = {
    # On Atari these drowned the Q loss.
    "DeepMDPSettings.reward_loss_weight=Constant(count=None, kind='constant', value=1.0)",
    "DeepMDPSettings.transition_loss_weight=Constant(count=None, kind='constant', value=0.01)",
    "DeepMDPSettings.detach_transition_target=False",
    # ±10 clipped Q on most envs. It is now fitted, and still ±10 on Atari.
    *(
        f"{kind}Settings.{end}"
        for kind in ("DeepQ", "DeepMDP")
        for end in ("v_min=-10.0", "v_max=10.0")
    ),
}
CORRECTED = SINCE_0_2_0 | {
    # None means the same folder, unless $QSWEEP_STORAGE names another, which it had overlooked.
    "qsweep.compare(storage='qsweep-runs')",
    # Its model on images could not express actions. None is still taken, with its old meaning.
    "DeepMDPSettings.transition_model=None",
}
# The release stored None for these, and chose while building the agent. Trials store the choice.
CHOSEN_LATE = {"clip_rewards", "encoder", "hidden", "transition_model"}


@pytest.mark.parametrize(
    ("release", "corrected"), [("0.1.0", CORRECTED), ("0.2.0", SINCE_0_2_0), ("0.3.0", set())]
)
def test_public_names_arguments_defaults_and_flags_remain(release, corrected):
    promised = set((HERE / f"{release}.txt").read_text().splitlines())
    assert promised - set(surface()) == corrected


@pytest.mark.parametrize("file", sorted(HERE.glob("sweep_files/*.yaml")), ids=lambda f: f.stem)
def test_a_released_sweep_file_plans_the_same_work(file):
    count, first = json.loads((HERE / "sweep_files/plans.json").read_text())[file.stem]
    plan = plan_sweep(file)
    assert len(plan.trials) == count
    for trial in plan.trials[:1]:
        assert [trial.config_id, trial.label, trial.env.label, list(trial.seeds)] == first[:4]
        fixed = {k: v for k, v in first[4].items() if v is not None or k not in CHOSEN_LATE}
        for key in re.findall(r"DeepMDPSettings.(\w+)", str(SINCE_0_2_0)) - trial.config.keys():
            fixed.pop(key, None)
        assert {key: trial.resolved[key] for key in fixed} == fixed
