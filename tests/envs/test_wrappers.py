"""`wrappers` and `module:Class`: what they make, and when the ground truth survives them."""

import gymnasium as gym
import numpy as np
import pytest
from envs import quirks
from envs.learners import both, quirk, trained
from typer.testing import CliRunner

from qsweep.cli import app
from qsweep.spec.planning.plan import plan_sweep
from qsweep_algos import EnvSpec, InputError
from qsweep_algos.envs.exact.model import model_of, why_no_model
from qsweep_algos.mdp import solve


def wrapper(name, **args):
    return {"class": name if ":" in name else f"envs.quirks:{name}", **args}


def lake(*wrappers):
    return EnvSpec(id="FrozenLake-v1", args={"wrappers": list(wrappers)})


def test_wrappers_of_rewards_keep_the_model_and_apply_innermost_first():
    plain = model_of("FrozenLake-v1")
    clip = wrapper("gymnasium.wrappers:ClipReward", min_reward=0, max_reward=4)
    for wrappers, paid in [
        ([wrapper("Scaled", scale=10), clip], 4),
        ([clip, wrapper("Scaled", scale=10)], 10),
    ]:
        mdp = model_of(lake(*wrappers))
        assert solve(mdp, 0.9).value == pytest.approx(paid * solve(plain, 0.9).value)
        assert mdp.time_limit == 100


@both
def test_a_learner_is_graded_on_the_wrapped_rewards(algorithm):
    env = quirk("Tabled", max_episode_steps=20, wrappers=[wrapper("Scaled", scale=0.1, shift=0.05)])
    agent = trained(algorithm, env, 300, gamma=0.5)
    results = agent.evaluate()
    assert results["return"] == pytest.approx([0.85, 0.85])
    assert agent.q_values([2])[0, 1] == pytest.approx(0.95, abs=0.05)
    assert results["q_error"].max() < 0.1


@pytest.mark.parametrize(
    "name", ["BonusByState", "Fading", "Mirrored", "gymnasium.wrappers:NormalizeReward"]
)
def test_any_other_wrapper_is_named_as_the_cost_of_the_model(name):
    spec = lake(wrapper("Scaled"), wrapper(name))
    assert f"the wrapper {name.rpartition(':')[2]} " in why_no_model(spec)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        (lake(wrapper("Scaeld")), "Did you mean 'Scaled'"),
        (lake(wrapper("Scaled", factor=2)), "cannot apply the wrapper .*Scaled.*'factor'"),
        (lake({"scale": 2}), "write each of `wrappers` as"),
        (lake(wrapper("builtins:str")), "must give a gymnasium.Env"),
        (quirk("Laddre"), "Did you mean 'Ladder'"),
        (quirk("Ladder", height=3), "unexpected keyword argument 'height'"),
    ],
)
def test_mistakes_are_named(spec, message):
    with pytest.raises(InputError, match=message):
        spec.make()


def test_a_class_needs_no_registering_and_a_registered_id_wins(monkeypatch):
    env = quirk("Ladder", stumble=0.5, max_episode_steps=1).make()
    env.reset(seed=0)
    assert (type(env.unwrapped), env.unwrapped.stumble, env.step(0)[3]) == (
        quirks.Ladder,
        0.5,
        True,
    )
    entry = gym.envs.registration.EnvSpec("Ladder-v0", quirks.Marathon)
    monkeypatch.setitem(gym.registry, "Ladder-v0", entry)
    assert type(quirk("Ladder").make().unwrapped) is quirks.Marathon


@pytest.mark.parametrize("name", ["Taxi", "CartPole", "Pong"])
def test_a_class_with_the_name_of_a_stock_env_is_the_users_own(name, monkeypatch):
    monkeypatch.setattr(quirks, name, quirks.Ladder, raising=False)
    assert type(quirk(name).make().unwrapped) is quirks.Ladder


def test_the_shipped_example_has_exact_values_for_each_cost(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    written = CliRunner().invoke(app, ["init", "wrappers"]).stdout.split()
    assert {"my_wrappers.py", "wrappers.yaml"} <= set(written)
    plan = plan_sweep("wrappers.yaml")
    assert len(plan.trials) == 6 and not plan.notes
    plain = model_of("FrozenLake-v1").reward
    for env, cost in zip(plan.spec.env, (0.001, 0.01), strict=True):
        np.testing.assert_allclose(model_of(env).reward, plain - cost)
