"""The shipped examples, as a user meets them."""

import re

import numpy as np
import stored
from harness import ROOT
from harness import qsweep as command

import qsweep
from qsweep.report.terminal import print_leaderboard
from qsweep.spec.planning.agent_arguments import task_of
from qsweep.spec.planning.plan import plan_sweep
from qsweep.spec.user_code.sources import beside
from qsweep_algos.deep import DeepQAgent, DeepQSettings

TINY = [
    *("steps=60", "seeds=2", "config.warmup_steps=20", "evaluation={points: 2, episodes: 1}"),
    *(f"methods.{name}.config.step_size=1e-3" for name in ("DQN", "DeepMDP", "Mine")),
    *("methods.DeepMDP.config.transition_loss_weight=1", "max_concurrent=1"),
]


def test_it_is_written_checked_and_run(tmp_path, capsys):
    assert command("init", "own_loss", cwd=tmp_path).stdout.split() == [
        "own_loss.py",
        "own_loss.yaml",
    ]
    print_leaderboard(stored.run_file(tmp_path / "own_loss.yaml", tmp_path / "runs", TINY))
    assert "Mine" in capsys.readouterr().out
    rows = qsweep.load("own-loss", storage=tmp_path / "runs").results()
    assert set(rows["method"]) == {"DQN", "DeepMDP", "Mine"}
    assert set(rows[np.isfinite(rows["inverse_loss"])]["method"]) == {"Mine"}

    source = tmp_path / "own_loss.py"
    source.write_text(source.read_text().replace('"none"', '"mean"'))
    refusal = command("check", "own_loss.yaml", cwd=tmp_path)
    assert refusal.returncode == 2
    assert "must return one loss for each sample" in " ".join(refusal.stderr.split())


def test_each_part_on_the_manuals_page_is_the_shipped_one_and_changes_the_run():
    source, page = ROOT / "tune_configs/own_parts.py", ROOT / "docs/own-parts.md"
    blocks = re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)
    assert len(blocks) == 4 and all(block in source.read_text() for block in blocks)
    changes = [
        "config.warmup_steps=20",
        "config.step_size=0.01",
        "methods.Shrink.config.hooks.shrink.period_steps=50",
    ]
    plan, endings = plan_sweep(source.with_suffix(".yaml"), changes), set()
    for trial in plan.trials:
        with beside(source.parent):
            agent = DeepQAgent(DeepQSettings(**trial.config), task_of(plan.spec, trial.env, (0,)))
        agent.train(60)
        endings.add(agent.q_values([[0, 0, 0, 0]]).tobytes())
    assert len(endings) == 5
