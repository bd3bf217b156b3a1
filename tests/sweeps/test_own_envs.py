"""The shipped wrappers example and untidy envs, in real trials that start from another folder."""

import json
import shutil

import yaml
from envs import quirks


def test_wrapped_and_untidy_envs_give_their_right_scores(bare_lab):
    lab = bare_lab
    lab.run("init", "wrappers")
    shutil.copy(quirks.__file__, lab.folder / "my_envs.py")
    (lab.folder / "pay.csv").write_text("5")
    example = yaml.safe_load((lab.folder / "wrappers.yaml").read_text())
    envs = [example["env"], {"id": "my_envs:ReadsPay", "max_episode_steps": 20}, "my_envs:Marathon"]
    config = example["config"] | {"step_size": 0.5, "epsilon": 1}
    small = {"name": "s", "seeds": 2, "steps": 300, "evaluation": {"points": 1, "episodes": 2}}
    lab.write(**example | small | {"env": envs, "config": config, "objective": "return"})
    done = lab.run(cwd=lab.root)

    *lakes, paid, long = (each.values for each in lab.trials())
    assert [(lake["regret"] > 0).all() for lake in lakes] == [True, True]
    assert (paid["return"].tolist(), long["return"].tolist()) == ([[5, 5]], [[1_200, 1_200]])
    assert "evaluation.max_episode_steps" not in done.printed() + done.said()
    assert "paying" not in done.printed()
    played = lab.run("evaluate", "s", "--env", "my_envs:ReadsPay", "--json", cwd=lab.root)
    assert json.loads(played.printed())["return"] == 5
