"""A race on real Ray, between methods whose true scores are known."""

import json
import random
import time

import pytest
import simulated

from qsweep.ranking.leaderboard import leaderboard
from qsweep.store.results import results_frame

# The variances that `a` and `b` give are 16 and 4. Tuned's best and Twin are truly equal.
MADE_UP = """
import pathlib, time
import numpy as np
from qsweep_algos import seeding
from qsweep_algos.agent import Agent, Settings

def score(config, seed):
    noise = seeding.generator(seed, str([config[key] for key in ("a", "b", "idle")])).normal()
    return 8 * config["a"] + 4 * config["b"] + noise

class Knobs(Settings):
    a: int
    b: int
    idle: int

class Additive(Agent):
    settings_type = Knobs
    def train(self, steps):
        while 2_000_010 in self.task.seeds and pathlib.Path(__file__).with_name("hold").exists():
            time.sleep(0.1)
    def evaluate(self):
        return {"return": np.array([score(dict(self.settings), s) for s in self.task.seeds])}
    def act(self, observations, member=0):
        return np.zeros(len(observations), int)
    def get_state(self):
        return {}
    def set_state(self, state):
        pass
"""
BOTH = {"grid_search": [0, 1]}
SWEEP = {
    "algorithm": "made_up:Additive",
    "seeds": 5,
    "steps": 40,
    "objective": "return",
    "evaluation": {"points": 1},
    "config": {},
    "methods": {
        "Tuned": {"config": {"a": BOTH, "b": BOTH, "idle": BOTH}},
        "Twin": {"config": {"a": 1, "b": 1, "idle": 2}},
        "Worse": {"config": {"a": 0, "b": 1, "idle": 3}},
    },
    "until": {"max_seeds": 160, "within": 0.5},
}


def test_a_race_killed_at_random_ends_as_one_left_alone(lab, tmp_path, monkeypatch):
    (lab.folder / "made_up.py").write_text(MADE_UP)
    lab.write(**SWEEP)
    lab.touch("hold")  # so that it cannot get past round 3 before the kill
    driver = lab.start()
    lab.until(
        lambda: "Race, round 2: 10 fresh seeds each for Tuned, Twin." in driver.said(), driver
    )
    time.sleep(random.Random(0).uniform(0, 3))
    lab.kill_everything(driver)
    assert "of the race, 2 of 3 are left" in leaderboard(lab.record()).sentence

    lab.remove("hold")
    printed = lab.run().printed()
    monkeypatch.syspath_prepend(lab.folder)
    from made_up import score

    record = lab.record()
    alone = simulated.run(tmp_path / "alone", lambda t, seed: score(t.config, seed), **SWEEP)
    keys = ["method", "config_id", "phase", "seed", "return"]
    assert results_frame(record.trials)[keys].equals(results_frame(alone.trials)[keys])
    board = leaderboard(record)
    assert board.race.rounds == leaderboard(alone).race.rounds and board.sentence in printed

    status = json.loads(lab.run("status", "s", "--json").printed())
    assert (status["status"], status["outcome"], status["winner"]) == ("finished", "within", None)
    assert status["leader"] in ("Tuned", "Twin") and 0 <= status["bound"] <= 0.5
    assert status["runs"] == 10 * 5 + 5 + 2 * board.race.rounds[-1].seeds
    shares = {each.setting: each.share for each in board.importance}
    assert shares == pytest.approx({"a": 0.8, "b": 0.2, "idle": 0}, abs=0.1)
