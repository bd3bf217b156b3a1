"""A trial's agent is built by one rule, from what was stored, whatever has changed since."""

import sys
from pathlib import Path

import numpy as np
import pytest
import stored
from pydantic import Field

from qsweep.engine.stages.tpe import propose
from qsweep.report.outputs import write_outputs
from qsweep.spec.file.document import as_yaml
from qsweep.spec.planning.agent_arguments import agent_arguments
from qsweep.spec.planning.plan import plan_sweep
from qsweep.store.extension import point_of
from qsweep_algos import Agent, Description, InputError, Metric, Settings
from qsweep_algos.rllib.algorithms import algorithm_class


class Before(Settings):
    trace: float = Field(0.5, alias="lambda")
    bonus: float = 1.0


class After(Before):
    bonus: float = 2.0


class Mine(Agent):
    settings_type = Before

    @classmethod
    def describe(cls, settings, task):
        names = ("return", "reward_loss", "reward_error")
        return Description({n: Metric(n, "max") for n in names}, 100 * len(task.seeds))

    def train(self, steps): ...
    def evaluate(self):
        return {"return": np.full(len(self.task.seeds), self.settings.trace)}

    def act(self, observations, member=0): ...
    def get_state(self): ...
    def set_state(self, state): ...


MINE = {"algorithm": "my_agent:Mine", "config": {"lambda": 0.9}}


@pytest.fixture(autouse=True)
def importable(monkeypatch):
    monkeypatch.setitem(sys.modules, "my_agent", sys.modules[__name__])


def test_a_setting_with_an_alias_reaches_the_trial():
    plan = plan_sweep(stored.SWEEP | MINE)
    kind = algorithm_class(plan.spec.algorithm)
    arguments = agent_arguments(Mine, plan.spec, plan.trials[0], Path(), {})
    assert kind(kind.get_default_config().of_trials([arguments])).evaluate()["return"] == 0.9


def test_a_changed_default_is_never_pooled_with_the_old_results(tmp_path, monkeypatch):
    folder, _ = stored.start(tmp_path, **MINE)
    (trial,) = folder.trials.values()
    monkeypatch.setattr(Mine, "settings_type", After)
    with pytest.raises(InputError, match="default of `bonus` was 1 and is now 2"):
        stored.start(tmp_path, **MINE, seeds=3)
    assert agent_arguments(Mine, folder.current.spec, trial, Path(), {})[0].bonus == 1
    both = {"lambda": 0.9, "bonus": {"grid_search": [2, 1]}}
    folder, _ = stored.start(tmp_path, **MINE | {"config": both})
    found = {t.config_id: t.resolved["bonus"] for t in folder.trials.values()}
    assert found == {"c000": 1, "c001": 2}


def test_under_optuna_too_writing_the_old_default_goes_on(tmp_path, monkeypatch):
    config = {"lambda": {"uniform": [0, 1]}}
    sweep = MINE | {"config": config, "search": {"method": "optuna", "samples": 3}}
    folder, number = stored.start(tmp_path, **sweep)
    folder.add_plan(number, propose(plan_sweep(stored.SWEEP | sweep), folder.read(), None))
    (first,) = folder.trials.values()
    monkeypatch.setattr(Mine, "settings_type", After)
    plan = plan_sweep(stored.SWEEP | sweep)
    (again,) = plan.trials_for(point_of(first), "c000", first.env, [9], "confirm")
    assert again.resolved == first.resolved
    with pytest.raises(InputError, match="default of `bonus` was 1 and is now 2"):
        stored.start(tmp_path, **sweep)
    with pytest.raises(InputError, match="`config` changed"):
        stored.start(tmp_path, **sweep | {"config": config | {"bonus": 3}})
    folder, _ = stored.start(tmp_path, **sweep | {"config": config | {"bonus": 1}}, seeds=3)
    assert [(t.seeds, t.resolved) for t in folder.trials.values()] == [
        ((0, 1), first.resolved),
        ((2,), first.resolved),
    ]


def test_what_the_env_decided_is_stored_and_stays(tmp_path, monkeypatch):
    def deciding(bonus):
        return classmethod(lambda *_: Description(resolved={"bonus": bonus}))

    monkeypatch.setattr(Mine, "describe", deciding(5.0))
    stored.start(tmp_path, **MINE)
    monkeypatch.setattr(Mine, "describe", deciding(6.0))
    folder, _ = stored.start(tmp_path, **MINE, seeds=3, env=["FrozenLake-v1", "Taxi-v3"])
    built = [
        (t.config_id, t.env.id, agent_arguments(Mine, folder.current.spec, t, Path(), {})[0].bonus)
        for t in folder.trials.values()
    ]
    assert built == [*[("c000", "FrozenLake-v1", 5)] * 2, ("c000", "Taxi-v3", 6)]


def test_a_metric_of_evaluate_is_an_objective_without_describe(monkeypatch):
    monkeypatch.setattr(Mine, "evaluate", lambda self: {"wins": np.zeros(len(self.task.seeds))})
    sweep = stored.SWEEP | MINE
    assert "wins" in plan_sweep(sweep | {"objective": {"metric": "wins", "mode": "max"}}).metrics
    with pytest.raises(InputError, match="say which way is better"):
        plan_sweep(sweep | {"objective": "wins"})
    with pytest.raises(InputError, match="Did you mean 'wins'"):
        plan_sweep(sweep | {"objective": "win"})


@pytest.mark.parametrize(
    ("keys", "seeds"),
    [
        ({}, 2),
        ({"confirm": {"seeds": 30}}, 30),
        ({"confirm": {"seeds": 30}, "seeds_per_trial": 8}, 8),
    ],
)
def test_memory_is_that_of_the_largest_trial_of_any_stage(keys, seeds):
    assert plan_sweep(stored.SWEEP | MINE | keys).memory_bytes == 100 * seeds


def test_metrics_named_like_deepmdps_do_not_make_an_agent_one(tmp_path):
    folder, number = stored.start(tmp_path, **MINE)
    attempt, _ = stored.resume(folder, number)
    stored.advance(attempt, 40, checkpoint=True, reward_loss=[1, 2], reward_error=[1, 2])
    attempt.finish()
    write_outputs(folder, folder.read())
    assert b"reward_loss" in folder.files.read("report.html")
    assert b"lambda: 0.9" in folder.files.read("best.yaml")


@pytest.mark.parametrize("word", ["none", "off", "Yes"])
def test_a_word_in_quotes_is_text_for_the_env(tmp_path, word):
    file = tmp_path / "s.yaml"
    text = "algorithm: my_agent:Mine\nsteps: 9\nenv: {id: E-v0, noise: %s}\n"
    file.write_text(text % word)
    with pytest.raises(InputError, match=r"s.yaml:3: noise.*in quotes"):
        plan_sweep(file)
    assert plan_sweep(file, [f"env.noise='{word}'"]).spec.env[0].args == {"noise": word}
    file.write_text(text % f'"{word}"')
    file.write_text(as_yaml(plan_sweep(file).document))  # as best.yaml is written
    assert plan_sweep(file).spec.env[0].args == {"noise": word}
