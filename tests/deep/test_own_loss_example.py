"""The shipped example, as a user meets it."""

import numpy as np

import qsweep

TINY = [
    *("steps=60", "seeds=2", "config.warmup_steps=20", "evaluation={points: 2, episodes: 1}"),
    *(f"methods.{name}.config.step_size=1e-3" for name in ("DQN", "DeepMDP", "Mine")),
    *("methods.DeepMDP.config.transition_loss_weight=1", "max_concurrent=1"),
]


def test_it_is_written_checked_and_run(lab):
    assert lab.run("init", "own_loss").printed().split() == ["own_loss.py", "own_loss.yaml"]
    done = lab.run("run", "own_loss.yaml", *(f"--set={change}" for change in TINY))
    assert "Mine" in done.printed()
    rows = qsweep.load("own-loss", storage=lab.storage).results()
    assert set(rows["method"]) == {"DQN", "DeepMDP", "Mine"}
    assert set(rows[np.isfinite(rows["inverse_loss"])]["method"]) == {"Mine"}

    source = lab.folder / "own_loss.py"
    source.write_text(source.read_text().replace('"none"', '"mean"'))
    refusal = lab.run("check", "own_loss.yaml", "--set=name=other", code=2).said()
    assert "must return one loss for each sample" in " ".join(refusal.split())
