"""`check --time` counts the work that a sweep does. benchmarks/costs.py holds it to the clock."""

import json

import numpy as np
import pytest
import stored
from typer.testing import CliRunner

import qsweep
from qsweep.cli import app
from qsweep.engine import prices, timing
from qsweep.spec.planning.plan import plan_sweep
from qsweep.store.journal import last_step
from qsweep_algos import InputError

GRID = {"gamma": 0.9, "step_size": {"grid_search": [0.1, 0.2, 0.3]}}
METHODS = {"methods": {"A": {"config": GRID}, "B": {"config": {"step_size": 0.5}}}}
BASE = {"objective": "q_error", "max_concurrent": 1, "steps": 90}
# Its clock moves by a millisecond for each step, and after the warm-up by nine more, which are all
# spent at the end of a rollout.
CLOCKED = """
import numpy as np
from qsweep_algos import Agent, Settings

NOW = [0.0]

class Warm(Settings):
    warmup_steps: int = 30_000
    fails: bool = False
    rollout_size: int = 1

class Clocked(Agent):
    settings_type, steps = Warm, 0
    def train(self, steps):
        assert not self.settings.fails or self.steps < 50, "my own mistake"
        for self.steps in range(self.steps + 1, self.steps + steps + 1):
            size, is_warm = self.settings.rollout_size, self.steps >= self.settings.warmup_steps
            NOW[0] += 0.001 + 0.009 * size * (is_warm and self.steps % size == 0)
    def evaluate(self):
        NOW[0] += 5
        return {"return": np.zeros(len(self.task.seeds))}
    def act(self, observations, member=0):
        return np.zeros(len(observations), int)
    def get_state(self):
        return {}
    def set_state(self, state):
        pass
"""


@pytest.fixture
def no_overhead(monkeypatch):
    monkeypatch.setattr(prices, "_import_seconds", lambda: 0.0)
    monkeypatch.setattr(prices, "_WHILE_TRAINING", 1)


@pytest.fixture
def told(tmp_path, monkeypatch, no_overhead):
    """The steps of a sweep, summed over runs, that are certain; and those that may come on top."""

    def an_hour_a_step(plan, pack):
        seeds = sum(len(trial.seeds) for trial in pack)
        return timing.Timing(np.zeros(2), np.full(2, 3600.0 * seeds))

    def steps(**keys):
        cost = qsweep.cost(stored.SWEEP | BASE | keys, storage=tmp_path / "runs")
        low, high = cost.core_hours
        assert high <= 2 * low
        more = sum(hours for hours, _, _ in cost.may_add.values()) / 1.4
        return round((low * high) ** 0.5), round(more)

    monkeypatch.setattr(prices, "timed", an_hour_a_step)
    return steps


def trained(record):
    own = (each.trial for each in record.trials if not each.origin)
    return sum(len(trial.seeds) * last_step(record.spec, trial) for trial in own)


@pytest.mark.parametrize(
    "keys",
    [
        {"config": GRID, "env": ["FrozenLake-v1", "Taxi-v3"], "confirm": {"top": 2, "seeds": 3}},
        METHODS,
        METHODS | {"test": {"env": ["Taxi-v3", "FrozenLake8x8-v1"], "steps": 200}},
        {"config": GRID, "test": {"steps": 200}},
        METHODS | {"until": {"max_seeds": 5}},
        {"config": GRID, "scheduler": "pbt"},
        {
            "config": {"step_size": {"uniform": [0, 1]}},
            "search": {"method": "optuna", "samples": 3},
        },
    ],
)
def test_it_counts_the_steps_that_a_run_then_trains_and_none_afterwards(tmp_path, told, keys):
    before = told(**keys)
    assert not (tmp_path / "runs").exists()
    assert before == (trained(stored.run(tmp_path, **BASE | keys)), 0)
    assert told(**keys) == (0, 0)


def test_stored_and_copied_trials_cost_nothing(tmp_path, told):
    stored.run(tmp_path, name="a", **BASE | METHODS)
    more = {"methods": METHODS["methods"] | {"C": {"config": {"step_size": 0.7}}}}
    assert told(name="a", **more) == told(reuse="a", **more) == (2 * 2 * 90, 0)
    assert trained(stored.run(tmp_path, reuse="a", **BASE | more)) == 2 * 2 * 90
    stored.run(tmp_path, name="b", config=GRID, **BASE)
    assert told(name="b", config=GRID, steps=100) == (3 * 2 * 10, 0)


@pytest.mark.parametrize("later", [{}, {"until": {"max_seeds": 5}}], ids=str)
def test_a_longer_test_is_paid_for_in_full(tmp_path, told, later):
    stored.run(tmp_path, **BASE | METHODS | later, test={"steps": 100})
    seeds = 5 if later else 2
    assert told(**METHODS | later, test={"steps": 200}) == (2 * seeds * 200, 0)


def test_a_new_method_pays_for_a_whole_new_race(tmp_path, told):
    until = {"until": {"max_seeds": 5}}
    before = trained(stored.run(tmp_path, **BASE | METHODS | until))
    more = {"methods": METHODS["methods"] | {"C": {"config": {"step_size": 0.7}}}} | until
    assert told(**more) == (trained(stored.run(tmp_path, **BASE | more)) - before, 0)


def test_a_round_that_was_cut_short_may_still_be_followed_by_whole_ones(
    tmp_path, told, monkeypatch
):
    methods = {name: {"config": {"step_size": n / 10}} for n, name in enumerate("ABC", 1)}
    sweep = {"methods": methods, "seeds": 5, "max_pack": 1, "until": {"max_seeds": 40}}
    train = stored.train

    def all_but_the_last(worker, pack):
        if pack[0].race and pack[0].method == "C":
            raise KeyboardInterrupt
        train(worker, pack)

    monkeypatch.setattr(stored, "train", all_but_the_last)
    with pytest.raises(KeyboardInterrupt):
        stored.run(tmp_path, **BASE | sweep)
    assert told(**sweep) == (5 * 90, 3 * 35 * 90)
    del methods["C"]  # What is left is the second round, of two entrants.
    assert told(**sweep) == (2 * 5 * 90, 2 * 30 * 90)


def test_a_race_and_asha_give_what_is_certain_and_the_most_on_top(told):
    assert told(config=GRID, until={"max_seeds": 40}) == (3 * (2 + 5) * 90, 3 * 35 * 90)
    # All run for 10 steps, and one to the end.
    assert told(config=GRID, scheduler="asha") == (2 * (3 * 10 + 80), 2 * 2 * 80)


def test_a_warm_up_and_evaluations_are_scaled_from_a_moment(tmp_path, monkeypatch, no_overhead):
    (tmp_path / "clocked.py").write_text(CLOCKED)
    monkeypatch.syspath_prepend(tmp_path)
    import clocked

    monkeypatch.setattr(timing, "running_seconds", lambda: clocked.NOW[0])
    sweep = {"name": "s", "algorithm": "clocked:Clocked", "env": "Taxi-v3", "steps": 100_000}
    low, high = qsweep.cost(sweep, storage=tmp_path).core_hours
    assert 3600 * (low * high) ** 0.5 == pytest.approx(30 + 700 + 20 * 5, rel=1e-3)
    assert clocked.NOW[0] < 50
    in_bouts = qsweep.cost(sweep | {"config": {"rollout_size": 2000}}, storage=tmp_path)
    assert in_bouts.core_hours == pytest.approx((low, high), rel=1e-3)
    with pytest.raises(InputError, match=r"c000 .* could not be timed: .*my own mistake"):
        qsweep.cost(sweep | {"config": {"fails": True}}, storage=tmp_path)


def test_a_script_is_stopped_once_its_pace_shows(tmp_path, monkeypatch):
    (tmp_path / "slow.py").write_text(
        "import itertools, json, os, time\n"
        "for step in itertools.count(10, 10):\n"
        "    time.sleep(0.02)\n"
        "    with open(os.environ['QSWEEP_METRICS'], 'a') as out:\n"
        "        print(json.dumps({'step': step, 'return': step}), file=out)\n"
    )
    sweep = {"command": ["python", "slow.py", "{seed}"], "env": "Taxi-v3", "steps": 10**6}
    (tmp_path / "s.yaml").write_text(json.dumps(sweep))
    monkeypatch.setattr(timing, "_SCRIPT_S", 1)
    plan = plan_sweep(tmp_path / "s.yaml")
    cpu, clock = timing.timed(plan, plan.trials[:1]).training(0, 10**6)
    assert clock > 1000 and cpu < clock / 2  # It sleeps for 2,000 s.


def test_a_script_that_is_timed_whole_is_timed_again_for_a_longer_test(tmp_path, no_overhead):
    (tmp_path / "quick.py").write_text(
        "import json, os, sys\n"
        "print(sys.argv[1], file=open(sys.argv[2], 'a'))\n"
        "with open(os.environ['QSWEEP_METRICS'], 'a') as out:\n"
        "    print(json.dumps({'step': int(sys.argv[1]), 'return': 1}), file=out)\n"
    )
    command = ["python", "quick.py", "{steps}", str(tmp_path / "ran"), "{seed}"]
    sweep = {"command": command, "env": "Taxi-v3", "steps": 10, "test": {"steps": 500}}
    (tmp_path / "s.yaml").write_text(json.dumps(sweep))
    qsweep.cost(tmp_path / "s.yaml", storage=tmp_path / "runs")
    assert (tmp_path / "ran").read_text().split() == ["10", "500"]


def test_the_command_times_packs_of_networks_and_stores_nothing(tmp_path):
    config = {"hidden": [8], "step_size": {"grid_search": [1e-3, 2e-3]}}
    sweep = {"algorithm": "DeepQ", "env": "CartPole-v1", "steps": 200, "config": config}
    (tmp_path / "s.yaml").write_text(json.dumps(sweep | {"until": {"max_seeds": 20}}))
    arguments = ["check", str(tmp_path / "s.yaml"), "--time", "--storage", str(tmp_path / "runs")]
    said = CliRunner().invoke(app, arguments).stdout
    assert "Expect " in said and "On top of that, the race's later rounds may take" in said
    assert "on this machine)." in said and "GPU-" not in said
    assert [path.name for path in tmp_path.iterdir()] == ["s.yaml"]
