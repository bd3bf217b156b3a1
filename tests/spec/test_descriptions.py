"""Planning tries the user's env as a trial will meet it, so `check` and `run` refuse early."""

import subprocess
import sys

import gymnasium as gym
import pytest
from stored import SWEEP, forget_modules, run

from qsweep.ranking.leaderboard import leaderboard
from qsweep.report.sections import report_page
from qsweep.spec.planning import descriptions
from qsweep.spec.planning.plan import plan_sweep
from qsweep_algos import InputError

MODULE = """\
import gymnasium as gym, numpy as np

class Priced(gym.Env):
    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(2)
    def __init__(self, size=1): pass
    def reset(self, *, seed=None, options=None):
        return 0, {}
    def step(self, action):
        return 0, float(open("pay.csv").read()) + np.random.random(), True, False, {}

class Old(Priced):
    def step(self, action):
        return 0, 1.0, True, {}

class Lazy(gym.ActionWrapper):
    def action(self, action):
        return 0

def falling(n):
    return 0.1 - n / 50
"""


@pytest.fixture
def plan(tmp_path):
    def plan(env, more=""):
        text = f"algorithm: TabularQ\nsteps: 9\nenv: {env}\n{more}"
        (tmp_path / "s.yaml").write_text(text)
        return plan_sweep(tmp_path / "s.yaml")

    (tmp_path / "surveyed.py").write_text(MODULE)
    (tmp_path / "pay.csv").write_text("1")
    yield plan
    forget_modules(tmp_path)


@pytest.fixture
def tried(monkeypatch):
    envs = []
    monkeypatch.setattr(
        descriptions, "try_env", lambda env, *_: envs.append(env) or descriptions.Findings([])
    )
    return envs


def test_an_env_is_tried_beside_the_file_and_its_habit_is_noted_on_every_trial(plan):
    planned = plan("surveyed:Priced", "methods: {A: {}, B: {algorithm: SoftQ}}")
    assert [note for note in planned.notes if "global random generator" in note]
    assert not [note for note in planned.notes if "pay.csv" in note]
    assert all(planned.notes[0] in trial.notes for trial in planned.trials)


def test_a_habit_stays_on_the_leaderboard_and_in_the_report(plan, tmp_path):
    record = run(tmp_path, env="surveyed:Priced")
    assert [note for note in leaderboard(record).warnings if "global random generator" in note]
    assert "global random generator" in report_page(record).html()


def test_a_habit_that_would_fail_is_refused_at_the_envs_line(plan):
    with pytest.raises(InputError, match=r"s.yaml:5: .*surveyed:Old.*terminated, truncated"):
        plan("\n  - FrozenLake-v1\n  - surveyed:Old")


def test_a_file_given_for_a_module_is_told_the_modules_name(plan):
    with pytest.raises(InputError, match=r"s.yaml:3: .*as in surveyed:Name"):
        plan("surveyed.py:Priced")


def test_methods_share_a_try_and_a_grid_of_envs_gets_only_a_few(plan, tried):
    env = f"{{id: 'surveyed:Priced', size: {{grid_search: {list(range(30))}}}}}"
    assert len(plan(env, "methods: {A: {}, B: {algorithm: SoftQ}}").trials) == 60
    assert [env.args["size"] for env in tried] == list(range(8))


def test_a_stock_env_starts_no_process(plan, monkeypatch):
    monkeypatch.delattr(subprocess, "run")
    assert plan("[FrozenLake-v1, Taxi-v3, qsweep/Garnet-v0]").notes == []


def test_a_missing_exact_metric_names_the_wrapper_that_costs_it(plan, tried):
    env = "{id: FrozenLake-v1, wrappers: [{class: 'surveyed:Lazy'}]}"
    with pytest.raises(InputError, match=r"s.yaml:4: .*no exact model: the wrapper Lazy"):
        plan(env, "objective: regret")


def test_a_networks_schedule_that_goes_wrong_late_in_the_run_is_refused(tmp_path, plan):
    text = "algorithm: DeepQ\nenv: CartPole-v1\nsteps: %s\nconfig:\n  lr: %s"
    schedule = "{kind: custom, function: 'surveyed:falling'}"
    (tmp_path / "s.yaml").write_text(text % (4, schedule))
    assert plan_sweep(tmp_path / "s.yaml").trials
    (tmp_path / "s.yaml").write_text(text % (9, schedule))
    with pytest.raises(InputError, match=r"s.yaml:5: config.step_size: .*falling"):
        plan_sweep(tmp_path / "s.yaml")


class Local(gym.Env):
    __module__ = "__main__"


@pytest.mark.parametrize(
    "keys",
    [{"env": Local}, {"env": "Local-v0"}, {"env": "__main__:Local"}, {"algorithm": "__main__:A"}],
)
def test_what_the_calling_script_defines_is_refused_with_what_to_do(keys, monkeypatch):
    monkeypatch.setattr(sys.modules["__main__"], "Local", Local, raising=False)
    monkeypatch.setitem(gym.registry, "Local-v0", gym.envs.registration.EnvSpec("Local-v0", Local))
    with pytest.raises(InputError, match=r"other processes, which cannot see .*Move it to a"):
        plan_sweep(SWEEP | keys)
