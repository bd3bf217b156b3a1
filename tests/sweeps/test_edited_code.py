"""An edit of the user's code, as the terminal, the report and MLflow tell it."""

import html
import json
import shutil
import subprocess

import stored
from harness import COMMAND

ENV = """
import gymnasium as gym
from helper import PAY

class Paid(gym.Env):
    observation_space = action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        return 1, PAY + self.np_random.random() / 100, True, False, {}
"""
NOTE = "The trials ran different versions of helper.py"


def sweep(*gammas):
    evaluation = {"points": 1, "episodes": 1}
    keys = {"env": "paid:Paid", "seeds": 8, "evaluation": evaluation, "max_concurrent": 1}
    return keys | {"config": {"gamma": {"grid_search": gammas}}}


def test_equal_configurations_do_not_win_by_an_edit_and_both_flags_clear_the_note(lab):
    def told():
        texts = (lab.storage / "s/report.html").read_text(), str(lab.mirrored()["sweep"].data.tags)
        return [NOTE in " ".join(html.unescape(text).replace("\\n", " ").split()) for text in texts]

    def returns():
        return [round(each.values["return"].mean()) for each in lab.trials()]

    (lab.folder / "paid.py").write_text(ENV)
    (lab.folder / "helper.py").write_text("PAY = 1")
    stored.run(lab.folder, **sweep(0.5))
    shutil.move(lab.folder / "runs/s", lab.storage)
    (lab.folder / "helper.py").write_text("PAY = 1000")
    (lab.folder / "s.yaml").write_text(json.dumps(stored.SWEEP | sweep(0.5, 0.6)))
    mixed = lab.run()
    assert "warning: helper.py changed since 1 of 1 trial ran" in mixed.said()
    assert NOTE in " ".join(mixed.printed().split())
    assert " wins" not in mixed.printed()
    assert (returns(), told()) == ([1, 1000], [True, True])

    kept = shutil.copytree(lab.storage, lab.root / "kept")
    assert NOTE not in lab.run("run", "s.yaml", "--accept-edits").printed()
    assert (returns(), told()) == ([1, 1000], [False, False])
    shutil.rmtree(lab.storage / "s")
    shutil.move(kept / "s", lab.storage)

    # Its reader leaves after one line, and it must finish all the same.
    line = f"set -o pipefail; '{COMMAND}' run s.yaml --redo-stale 2>&1 | head -1"
    first = subprocess.check_output(["bash", "-c", line], cwd=lab.folder, env=lab.env, text=True)
    assert first == "helper.py changed since 1 of 2 trials ran. Running it again.\n"
    assert (returns(), told()) == ([1000, 1000], [False, False])
