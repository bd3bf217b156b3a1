"""`kind: custom`. tests/tabular/test_twin.py holds the kernels against it, too."""

import math
from pathlib import Path

import numpy as np
import pytest
from tabular.cases import build, env_of, table

from qsweep.spec.planning.agent_arguments import agent_arguments
from qsweep.spec.planning.plan import plan_sweep
from qsweep.spec.user_code.sources import beside
from qsweep_algos import InputError
from qsweep_algos.tabular.agent import TabularQAgent


def spike(n, at):
    return (n == at) * 0.5


def scalar_only(n):
    return 1 / math.sqrt(n)


def relative(n):
    return n / n.max()


def line(n, start, slope):
    return start + slope * n


def custom(name, **keys):
    return {"kind": "custom", "function": f"{__name__}:{name}", **keys}


def sweep(step_size):
    config = {"step_size": step_size}
    return {"name": "s", "algorithm": "TabularQ", "env": "Taxi-v3", "steps": 900, "config": config}


@pytest.mark.parametrize("count", ["visits", "steps"])
def test_every_count_is_exact_however_large_and_after_a_resume(count):
    env, step_size = env_of([[[(1.0, 0, 1.0, True)]]]), custom("spike", at=300_001, count=count)
    agent, resumed = build(env, step_size=step_size), build(env, step_size=step_size)
    agent.train(300_000)
    assert table(agent).item() == 0
    resumed.train(10)
    resumed.set_state(agent.get_state())
    for steps in (1, 100_000):
        resumed.train(steps)
        assert table(resumed).item() == 0.5


@pytest.mark.parametrize(
    ("step_size", "message"),
    [
        (custom("scalar_only"), "NumPy array of counts.*TypeError"),
        (custom("relative"), "two values for one count"),
        (custom("spike", att=3), "unexpected keyword argument 'att'"),
        (custom("spiek"), "Did you mean 'spike'"),
        (custom("line", start=2, slope=0), "gives 2 at n = 1, but .* between 0 and 1"),
        (custom("line", start=1, slope=-1 / 800), r"gives -0.00\d+ at n = 80\d"),
    ],
)
def test_a_function_that_cannot_serve_is_refused_by_check(step_size, message):
    with pytest.raises(InputError, match=message):
        plan_sweep(sweep(step_size))


def test_it_is_never_called_past_the_runs_end():
    step_size = custom("line", start=1, slope=-1 / 1000)
    agent = build("Taxi-v3", total_steps=1000, step_size=step_size)
    agent.train(1000)
    assert table(agent).any()


def test_the_shipped_schedule_learns_and_is_promised_nothing():
    plan = plan_sweep(Path(__file__).parents[1] / "tune_configs/own_schedule.yaml", ["seeds=2"])
    assert [t.convergence.label for t in plan.trials] == ["unproven", "unproven", "converges"]
    with beside(plan.folder):
        arguments = agent_arguments(TabularQAgent, plan.spec, plan.trials[0], plan.folder, {})
        agent = TabularQAgent(*arguments)
        before = agent.evaluate()["q_error"]
        agent.train(300_000)
    assert np.all(agent.evaluate()["q_error"] < before / 2)
