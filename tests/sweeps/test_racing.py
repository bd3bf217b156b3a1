"""A race on real Ray."""

import json

import simulated

from qsweep.ranking.leaderboard import leaderboard
from qsweep.store.results import results_frame
from qsweep_algos.agent import Task
from qsweep_algos.tabular.agent import TabularQAgent

HELD = """
import pathlib, time
from qsweep_algos.tabular.agent import TabularQAgent

class TabularQ(TabularQAgent):
    def train(self, steps):
        here = pathlib.Path(__file__).parent
        while self.task.seeds[0] == 2_000_005 and self.settings.step_size.value == 0.1:
            if not (here / "hold").exists():
                break
            (here / "held").touch()
            time.sleep(0.1)
        super().train(steps)
"""
SWEEP = {
    "env": "FrozenLake-v1",
    "seeds": 5,
    "steps": 50_000,
    "objective": "q_error",
    "evaluation": {"points": 1, "episodes": 1},
    "config": {"gamma": 0.9, "epsilon": 1},
    "methods": {
        "Tuned": {"config": {"step_size": {"grid_search": [0.1, 0.9]}}},
        "Close": {"config": {"step_size": 0.105}},
        "Slow": {"config": {"step_size": 1e-4}},
    },
    "until": {"max_seeds": 20},
}


def q_error(trial, seed):
    settings = TabularQAgent.settings_type.from_config(trial.config)
    agent = TabularQAgent(settings, Task(trial.env, (seed,), SWEEP["steps"]))
    agent.train(SWEEP["steps"])
    return float(agent.evaluate()["q_error"][0])


def test_a_race_killed_midway_ends_as_one_left_alone(lab, tmp_path):
    (lab.folder / "held.py").write_text(HELD)
    lab.write(algorithm="held:TabularQ", **SWEEP)
    lab.touch("hold")
    driver = lab.start()
    lab.until((lab.folder / "held").exists, driver)
    lab.kill_everything(driver)
    assert "Race, round 2: 10 fresh seeds each for Tuned, Close." in driver.said()
    assert "after round 1 of the race, 2 of 3 are left" in leaderboard(lab.record()).sentence

    lab.remove("hold")
    printed = lab.run().printed()
    record, alone = lab.record(), simulated.run(tmp_path / "alone", q_error, **SWEEP)
    keys = ["method", "config_id", "phase", "seed", "q_error"]
    assert results_frame(record.trials)[keys].equals(results_frame(alone.trials)[keys])
    board = leaderboard(alone)
    assert leaderboard(record).race.rounds == board.race.rounds and board.sentence in printed
    status = json.loads(lab.run("status", "s", "--json").printed())
    assert status.items() >= board.status_json().items() and status["status"] == "finished"
